#include "support/mysql_fixture.hpp"

namespace support::mysql_client_test {

using MySqlClient = WithMySql;

TEST_F(MySqlClient, RunsTheUsersOwnStatements) {
  const std::string awkward{"'\"`\\\n\0?; --😀", 15};
  db.execute(
      "CREATE TABLE notes (id INT AUTO_INCREMENT PRIMARY KEY, note TEXT) AUTO_INCREMENT = 7");
  EXPECT_EQ(
      db.execute("INSERT INTO notes (note) VALUES (?), (?)", awkward, std::nullopt).last_insert_id,
      7U);
  EXPECT_EQ(db.query<Row>("SELECT note FROM notes ORDER BY id"), (std::vector<Row>{awkward, {}}));
  EXPECT_EQ(db.execute("INSERT INTO users VALUES (?, ?, ?)", 42, "Ada", 100).affected_rows, 1U);
  EXPECT_EQ(db.query<User>("SELECT balance, name AS NAME, id FROM users WHERE id = ?", 42).at(0),
            ada);
  EXPECT_EQ(
      (db.query<std::tuple<int, double>>("SELECT SUM(balance), AVG(balance) FROM users").at(0)),
      std::tuple(100, 100.0));
  EXPECT_THAT([&] { return db.query<User>("SELECT id FROM users"); },
              fails_with<cw::InvalidArgument>("`name`"));
  EXPECT_THAT([&] { return db.query<int>("SELECT ?, ?", 1); },
              fails_with<cw::InvalidArgument>("2 placeholders"));
  EXPECT_THAT([&] { db.execute("START TRANSACTION"); },
              fails_with<cw::InvalidArgument>("MySql::transaction"));
}

TEST_F(MySqlClient, ConnectsThroughASocket) {
  const cw::MySql local{"mysql://app:" + mysql().password + "@/shop?socket=" + mysql().socket()};
  EXPECT_EQ(local.query<int>("SELECT COUNT(*) FROM users").at(0), 0);
}

TEST_F(MySqlClient, NamesWhatIsWrongAndNeverThePassword) {
  const std::string address = "@127.0.0.1:" + std::to_string(mysql().port());
  EXPECT_THAT([&] { cw::MySql{"mysql://app:hunter2" + address + "/shop"}; },
              testing::ThrowsMessage<cw::InvalidArgument>(
                  testing::AllOf(HasSubstr("Access denied"), testing::Not(HasSubstr("hunter2")))));
  EXPECT_THAT([&] { cw::MySql{mysql().url() + "ping"}; },
              fails_with<cw::InvalidArgument>("shopping"));
  EXPECT_THAT([&] { cw::MySql{"postgres://app" + address}; },
              fails_with<cw::InvalidArgument>("scheme"));
}

TEST_F(MySqlClient, ErrorsCarryTheServersNumberAndState) {
  const auto carries = [](unsigned number, const char* state) {
    return testing::Throws<cw::Error>(
        testing::AllOf(testing::Property(&cw::Error::number, number),
                       testing::Property(&cw::Error::sqlstate, state)));
  };
  db.execute("ALTER TABLE users ADD UNIQUE (name)");
  UserCache cache{users};
  cache.put(42, ada);
  EXPECT_THAT([&] { db.execute("INSERT INTO users VALUES (42, '', 0)"); }, carries(1062, "23000"));
  EXPECT_THAT([&] { cache.put(7, {7, "Ada", 0}); }, carries(1062, "23000"));
  EXPECT_THAT([&] { cache.put_many({{1, {1, "", 0}}, {7, {7, "Ada", 0}}}); },
              carries(1062, "23000"));
  EXPECT_THAT([&] { return db.query<int>("SELECT 1 FROM nowhere"); }, carries(1146, "42S02"));
  EXPECT_THAT([&] { cache.put(7, ada); }, carries(0, ""));
}

TEST_F(MySqlClient, ReconnectsForReadsAndForWritesThatWereNotSent) {
  Proxy proxy{mysql().port()};
  const Users far{cw::MySql{mysql().url_at(proxy.port())}, "users"};
  far.save(42, ada);
  proxy.set(Proxy::Mode::lose_reply);
  EXPECT_EQ(far.load(42), ada);
  proxy.cut();
  far.erase(42);
  proxy.set(Proxy::Mode::refuse);
  proxy.cut();
  EXPECT_THAT([&] { far.save(42, ada); }, fails_as(cw::Outcome::not_applied));
  EXPECT_THROW(static_cast<void>(far.load(42)), cw::Unavailable);
  EXPECT_FALSE(users.load(42));
}

TEST_F(MySqlClient, NeverRepeatsAWriteOfUnknownOutcome) {
  Proxy proxy{mysql().port()};
  const cw::MySql far{mysql().url_at(proxy.port())};
  users.save(42, ada);
  const auto add = [&] { far.execute("UPDATE users SET balance = balance + ?", 1); };
  add();
  proxy.set(Proxy::Mode::lose_reply);
  EXPECT_THAT(add, fails_as(cw::Outcome::unknown));
  EXPECT_THAT([&] { far.transaction([&] { add(), proxy.set(Proxy::Mode::lose_reply); }); },
              fails_as(cw::Outcome::unknown));
  EXPECT_THAT([&] { far.transaction([&] { proxy.set(Proxy::Mode::lose_reply), add(); }); },
              fails_as(cw::Outcome::not_applied));
  EXPECT_EQ(users.load(42).value().balance, 103);
}

TEST_F(MySqlClient, WritingToAClosedSocketRaisesNoSignal) {
  Proxy proxy{mysql().port()};
  const cw::MySql far{mysql().url_at(proxy.port())};
  const auto write_much = [&] {
    far.execute("DO ?", "");
    proxy.cut();
    far.execute("DO ?", std::string(8 << 20, 'v'));
  };
  EXPECT_THAT([&] { far.transaction(write_much); }, fails_as(cw::Outcome::not_applied));
}

TEST_F(MySqlClient, TimesOutOnASilentServer) {
  Proxy proxy{mysql().port()};
  const cw::MySql far{mysql().url_at(proxy.port()), {.timeout = 1s}};
  proxy.set(Proxy::Mode::stall);
  EXPECT_THROW(static_cast<void>(far.query<int>("SELECT 1")), cw::Timeout);
  proxy.set(Proxy::Mode::relay);
  EXPECT_EQ(far.query<int>("SELECT 1").at(0), 1);
}

TEST_F(MySqlClient, StopsAWriteThatItHasGivenUpOn) {
  users.save(42, ada);
  const cw::MySql hasty{mysql().url(), {.timeout = 1s}};
  EXPECT_THAT([&] { hasty.execute("UPDATE users SET balance = SLEEP(?)", 3); },
              fails_as(cw::Outcome::unknown));
  EXPECT_EQ(db.query<int>("SELECT balance FROM users FOR UPDATE").at(0), 100);
}

TEST_F(MySqlClient, AFailedProcedureLeavesNoTransactionInThePool) {
  db.execute(
      "CREATE PROCEDURE half() BEGIN START TRANSACTION; INSERT INTO users VALUES (1, '', 0); "
      "INSERT INTO users VALUES (1, '', 0); END");
  EXPECT_THROW(db.execute("CALL half()"), cw::Rejected);
  EXPECT_FALSE(users.load(1));
  db.execute("DROP PROCEDURE half");
}

TEST_F(MySqlClient, ReportsAnErrorThatComesWithTheRows) {
  users.save_many({{1, {1, "a", 0}}, {2, {2, "b", 0}}});
  EXPECT_THROW(db.execute("SELECT (SELECT id FROM users WHERE id <= o.id) FROM users o"),
               cw::WriteError);
}

TEST_F(MySqlClient, ATransactionSeesItsOwnWritesAndPublishesOnlyItsCommit) {
  UserCache cache{users};
  cache.put(42, ada);
  const auto rename = [&] {
    EXPECT_EQ(cache.update(42, [](User& user) { user.name = "Eve"; })->name, "Eve");
    EXPECT_EQ(cache.get(42)->name, "Eve");
    std::jthread{[&] { EXPECT_EQ(cache.get(42)->name, "Ada"); }}.join();
    return 7;
  };
  EXPECT_THROW(db.transaction([&] { throw std::domain_error{std::to_string(rename())}; }),
               std::domain_error);
  EXPECT_EQ(cache.get(42)->name, "Ada");
  EXPECT_EQ(db.transaction(rename), 7);
  EXPECT_EQ(cache.get(42)->name, "Eve");
}

TEST_F(MySqlClient, AnOldSnapshotNeverFillsTheCache) {
  UserCache cache{users};
  users.save(42, ada);
  db.transaction([&] {
    EXPECT_EQ(users.load(42), ada);
    std::jthread{[&] { cache.erase(42); }}.join();
    EXPECT_TRUE(cache.get(42));
  });
  EXPECT_FALSE(cache.get(42));
}

TEST_F(MySqlClient, ATransactionThatLostADeadlockCommitsNothingMore) {
  users.save_many({{1, {1, "a", 0}}, {2, {2, "b", 0}}});
  Latch both_locked{2};
  std::atomic<int> failures{0};
  in_parallel(2, [&](int thread) {
    const auto add = [&](int id) {
      db.execute("UPDATE users SET balance = balance + 1 WHERE id = ?", id);
    };
    const auto careless = [&] {
      add(1 + thread);
      both_locked.arrive_and_wait();
      static_cast<void>(
          testing::Value([&] { add(2 - thread); }, testing::Throws<cw::WriteError>()));
      add(1);
    };
    failures +=
        testing::Value([&] { db.transaction(careless); }, fails_as(cw::Outcome::not_applied)) ? 1
                                                                                              : 0;
  });
  EXPECT_EQ(failures, 1);
  EXPECT_EQ(db.query<int>("SELECT SUM(balance) FROM users").at(0), 3);
}

TEST_F(MySqlClient, ReadsFromAReplicaOnlyOnceItHasCaughtUp) {
  const MySqlServer primary;  // The shared one's history would drop the replica's database.
  MySqlServer replica{&primary};
  primary.execute("CREATE TABLE users (id BIGINT UNSIGNED PRIMARY KEY, name TEXT, balance BIGINT)");
  const cw::MySql both{primary.url(), {.replicas = {replica.url()}}};
  const auto answering_port = [&] { return both.query<int>("SELECT @@port").at(0); };
  const Users table{both, "users"};
  ASSERT_TRUE(eventually([&] { return answering_port() == replica.port(); }));
  replica.execute("STOP REPLICA SQL_THREAD");
  table.save(42, ada);
  EXPECT_EQ(table.load(42), ada);
  EXPECT_EQ(answering_port(), primary.port());
  replica.execute("START REPLICA SQL_THREAD");
  ASSERT_TRUE(eventually([&] { return answering_port() == replica.port(); }));
  replica.kill();
  EXPECT_EQ(table.load(42), ada);
}

}  // namespace support::mysql_client_test
