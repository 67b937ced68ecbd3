// The consumer, when its URL leads to another server than before, or than it seems to.

#include "cdc/recorder.hpp"
#include "support/mysql_pair.hpp"

namespace support::server_change_test {

/// Follows a table into a recorder, on a thread.
struct Following {
  Following(const cw::MySql& db, const cw::CdcRule& rule,
            const std::filesystem::path& checkpoint = {})
      : consumer{db, log.hook()}, source{db, checkpoint} {
    consumer.follow(tier, rule);
    thread = std::jthread{[this](const std::stop_token& stop) { consumer.run(source, stop); }};
  }

  [[nodiscard]] bool sees(const std::string& name) const {
    return eventually([&] { return tier->has(name); }, 15s);
  }

  const std::shared_ptr<Recorder> tier = std::make_shared<Recorder>();
  Log log;
  cw::Cdc consumer;
  cw::BinlogSource source;
  std::jthread thread;
};

using ServerChange = WithMySqlPair;
const cw::CdcRule by_id{"users", {"id"}};

TEST_F(ServerChange, TheBinlogSourceReportsADemotionAndFollowsTheName) {
  Following following{connect(), by_id};
  ASSERT_TRUE(following.sees("*"));
  following.tier->take();
  switch_over();
  EXPECT_TRUE(eventually([&] { return following.consumer.stats().errors > 0; }, 15s));
  EXPECT_THAT(following.log.text(), HasSubstr("read-only"));
  name.point_at(second.port());
  ASSERT_TRUE(following.sees("*"));
  EXPECT_TRUE(eventually(
      [&, balance = 1]() mutable {
        set_balance(second, ++balance);
        return following.tier->has("1");
      },
      15s));
}

TEST_F(ServerChange, ACheckpointPastTheNewPrimaryClears) {
  const TempDir directory;
  second.promote();
  {
    Following following{connect(), by_id, directory / "checkpoint"};
    ASSERT_TRUE(following.sees("*"));
    const std::string lost = "UPDATE users SET balance = 2";
    first.execute(first.is_mariadb ? "SET STATEMENT gtid_domain_id = 7 FOR " + lost : lost);
    ASSERT_TRUE(following.sees("1"));
  }
  name.point_at(second.port());
  EXPECT_TRUE(Following(connect(), by_id, directory / "checkpoint").sees("*"));
}

TEST_F(ServerChange, AFailoverWhileNoConsumerRanClears) {
  const TempDir directory;
  ASSERT_TRUE(Following(connect(), by_id, directory / "checkpoint").sees("*"));
  second.promote();
  set_balance(first, 99);
  name.point_at(second.port());
  EXPECT_TRUE(Following(connect(), by_id, directory / "checkpoint").sees("*"));
}

TEST_F(ServerChange, ACheckpointOfFormatOneResumesOnASuccessorThatHasItAll) {
  const TempDir directory;
  const char* gtids = first.is_mariadb ? "SELECT CONCAT('mariadb-gtid ', @@global.gtid_binlog_pos)"
                                       : "SELECT CONCAT('mysql-gtid ', @@global.gtid_executed)";
  std::ofstream{directory / "checkpoint"} << "cachewright checkpoint 1\n"
                                          << connect().query<std::string>(gtids).at(0) << '\n';
  first.execute("INSERT INTO users VALUES (2, '', 0)");
  switch_over();
  name.point_at(second.port());
  const Following following{connect(), by_id, directory / "checkpoint"};
  ASSERT_TRUE(following.sees("2"));
  EXPECT_EQ(following.tier->take(), Seen{"2"});
}

TEST_F(ServerChange, AFailoverClearsWhateverTheSource) {
  const auto tier = std::make_shared<Recorder>();
  cw::Cdc consumer{connect()};
  consumer.follow(tier, by_id);
  second.promote();
  name.point_at(second.port());
  name.cut();
  EXPECT_TRUE(eventually(
      [&] {
        consumer.consume(cw::MessageFormat::maxwell, R"({"type":"heartbeat"})");
        return tier->has("*");
      },
      15s));
}

TEST_F(ServerChange, AUuidGivesItsUsualText) {
  if (!first.is_mariadb) GTEST_SKIP() << "MySQL has no such type";
  const std::string key = "123e4567-e89b-12d3-a456-426655440000";
  first.execute("CREATE OR REPLACE TABLE users (id UUID PRIMARY KEY)");
  Following following{connect(), by_id};
  ASSERT_TRUE(following.sees("*"));
  first.execute("INSERT INTO users VALUES ('" + key + "')");
  EXPECT_TRUE(following.sees(key));
  following.thread = {};
  for (const std::string spelling :
       {"123E4567-E89B-12D3-A456-426655440000", "Ej5FZ+ibEtOkVkJmVUQ="}) {
    following.tier->take();
    following.consumer.consume(
        cw::MessageFormat::maxwell,
        R"({"table":"users","type":"delete","data":{"id":")" + spelling + "\"}}");
    EXPECT_TRUE(following.tier->has(key)) << spelling;
  }
}

TEST(Dialect, IsNotTakenFromTheVersionThatAServerAnnounces) {
  if (!find_program({"mariadbd", "mysqld"}).ends_with("mariadbd"))
    GTEST_SKIP() << "MySQL cannot pretend";
  const MySqlServer server{nullptr, {"--version=8.0.11"}};
  const cw::MySql db{server.url()};
  db.execute("CREATE TABLE users (id BIGINT UNSIGNED PRIMARY KEY, name TEXT, balance BIGINT)");
  Following following{db, by_id};
  ASSERT_TRUE(following.sees("*"));
  std::vector<std::pair<std::uint64_t, User>> rows;
  rows.reserve(16);
  for (std::uint64_t id = 0; id < 16; ++id) rows.emplace_back(id, User{id, "", 0});
  Users{db, "users"}.save_many(rows);
  EXPECT_TRUE(following.sees("15"));
}

}  // namespace support::server_change_test
