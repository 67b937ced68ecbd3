// Tables that are emptied or swapped while their stream says nothing.

#include <sys/stat.h>

#include "cachewright/cdc/kafka.hpp"
#include "cdc/brokers.hpp"
#include "cdc/follower.hpp"

namespace support::replaced_tables_test {

class ReplacedTables : public WithMySql {
 protected:
  /// Makes a table with three rows, and a twin of it, and follows the table.
  std::shared_ptr<Recorder> follow_new(const std::string& name, const std::string& options = "") {
    db.execute("CREATE TABLE " + name + " (id INT PRIMARY KEY, n INT) " + options);
    db.execute("CREATE TABLE " + name + "_twin (id INT PRIMARY KEY, n INT)");
    db.execute("INSERT INTO " + name + " VALUES (1, 0), (2, 0), (11, 0)");
    db.execute("INSERT INTO " + name + "_twin VALUES (1, 1), (2, 1)");
    auto tier = std::make_shared<Recorder>();
    consumer.follow(tier, {name, {"id"}});
    return tier;
  }

  /// A source that stays idle.
  cw::FileSource open_pipe() {
    const std::string path = directory / "pipe";
    mkfifo(path.c_str(), 0600);
    writer.open(path, std::ios::in | std::ios::out);
    return {path, cw::MessageFormat::maxwell};
  }

  const std::string in_parts =
      "PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (10), PARTITION b VALUES LESS THAN "
      "(20))";
  TempDir directory;
  std::fstream writer;
  Log log;
  cw::Cdc consumer{cw::MySql{url_with_least_grants(mysql())}, log.hook()};
};

TEST_F(ReplacedTables, AreNoticedWhileTheSourceIsIdle) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> cases{
      {"", {"TRUNCATE t0", "INSERT INTO t0 VALUES (1, 0), (2, 0), (12, 0)"}},
      {"", {"DROP TABLE t1", "CREATE TABLE t1 LIKE t1_twin"}},
      {"", {"RENAME TABLE t2 TO t2_old, t2_twin TO t2"}},
      {"ENGINE = MyISAM", {"TRUNCATE t3"}},
      {in_parts, {"ALTER TABLE t4 TRUNCATE PARTITION b"}},
      {in_parts, {"ALTER TABLE t5 DROP PARTITION b"}},
      {in_parts, {"ALTER TABLE t6 EXCHANGE PARTITION a WITH TABLE t6_twin"}},
      {in_parts,
       {"DELETE FROM t7_twin", "INSERT INTO t7_twin SELECT * FROM t7 PARTITION (a)",
        "ALTER TABLE t7 EXCHANGE PARTITION a WITH TABLE t7_twin"}}};
  std::vector<std::shared_ptr<Recorder>> tiers;
  tiers.reserve(cases.size());
  for (const auto& each : cases) {
    tiers.push_back(follow_new('t' + std::to_string(tiers.size()), each.first));
  }
  cw::FileSource source = open_pipe();
  const std::jthread thread = running(consumer, source);
  for (std::size_t at = 0; at < cases.size(); ++at) {
    tiers[at]->take();
    for (const std::string& sql : cases[at].second) db.execute(sql);
    EXPECT_TRUE(eventually([&] { return tiers[at]->has("*"); }, 10s)) << at << log.text();
  }
}

TEST_F(ReplacedTables, OtherTablesAndOrdinaryWorkClearNothing) {
  const auto busy = follow_new("busy");
  const auto parted = follow_new("parted", in_parts);
  const auto emptied = follow_new("emptied");
  cw::FileSource source = open_pipe();
  const std::jthread thread = running(consumer, source);
  for (const char* sql : {"DELETE FROM busy", "UPDATE parted SET n = 1", "FLUSH TABLES"}) {
    db.execute(sql);
    db.execute("TRUNCATE emptied");
    ASSERT_TRUE(eventually([&] { return emptied->take().contains("*"); }));
  }
  EXPECT_EQ(busy->take(), Seen{});
  EXPECT_EQ(parted->take(), Seen{});
  EXPECT_EQ(consumer.stats().errors, 0U) << log.text();
}

TEST_F(ReplacedTables, OneThatWaitsForALockIsNoticedAndHoldsUpNoOther) {
  const auto locked = follow_new("locked");
  const auto other = follow_new("other");
  cw::FileSource source = open_pipe();
  const std::jthread thread = running(consumer, source);
  cw::detail::mysql::Connection session{cw::detail::mysql::database_of(db).address(), 20s};
  session.command("LOCK TABLES locked WRITE");
  db.execute("TRUNCATE other");
  EXPECT_TRUE(eventually([&] { return other->has("*"); }));
  EXPECT_EQ(locked->take(), Seen{});
  session.command("TRUNCATE locked");
  session.command("UNLOCK TABLES");
  EXPECT_TRUE(eventually([&] { return locked->has("*"); }));
}

TEST_F(ReplacedTables, AreNoticedAcrossALostConnection) {
  Proxy proxy{mysql().port()};
  const auto tier = follow_new("t");
  cw::Cdc cut_off{cw::MySql{mysql().url_at(proxy.port())}};
  cut_off.follow(tier, {"t", {"id"}});
  proxy.set(Proxy::Mode::refuse);
  proxy.cut();
  db.execute("TRUNCATE t");
  proxy.set(Proxy::Mode::relay);
  EXPECT_TRUE(eventually([&] {
    cut_off.consume(cw::MessageFormat::maxwell, "");
    return tier->has("*");
  }));
}

TEST_F(ReplacedTables, AreNoticedAfterAKafkaConsumerWasDown) {
  if (cw::detail::thread_sanitizer) GTEST_SKIP() << "it crashes on librdkafka's C11 threads";
  const auto emptied = follow_new("emptied");
  const auto kept = follow_new("kept");
  const auto unrecorded = follow_new("unrecorded");
  MockKafka kafka{1};
  const auto run_until_change = [&](int id) {
    const auto tier = std::make_shared<Recorder>();
    cw::Cdc own{db};
    own.follow(emptied, {"emptied", {"id"}});
    own.follow(kept, {"kept", {"id"}});
    if (id == 2) own.follow(unrecorded, {"unrecorded", {"id"}});
    own.follow(tier, {"users", {"id"}});
    kafka.publish({change_of_user(id)});
    cw::KafkaSource source{
        {.brokers = kafka.brokers(),
         .topics = {"changes"},
         .properties = {{"session.timeout.ms", "3000"}, {"heartbeat.interval.ms", "300"}}},
        cw::MessageFormat::maxwell};
    const std::jthread thread = running(own, source);
    EXPECT_TRUE(eventually([&] { return tier->has(std::to_string(id)); }));
    EXPECT_EQ(tier->take(), Seen{std::to_string(id)});
  };
  run_until_change(1);
  EXPECT_EQ(emptied->take(), Seen{});
  db.execute("TRUNCATE emptied");
  db.execute("TRUNCATE unrecorded");
  run_until_change(2);
  EXPECT_EQ(unrecorded->take(), Seen{"*"});
  EXPECT_EQ(emptied->take(), Seen{"*"});
  EXPECT_EQ(kept->take(), Seen{});
}

}  // namespace support::replaced_tables_test
