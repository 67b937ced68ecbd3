#include "cachewright/journal.hpp"
#include "cachewright/redis.hpp"
#include "cdc/follower.hpp"

namespace support::binlog_test {

class Binlog : public WithMySql {
 protected:
  void follow_users(const std::filesystem::path& checkpoint = {}, const std::string& url = "") {
    follower.consumer.follow(follower.tier, {"users", {"id"}});
    ASSERT_EQ(follower.start(checkpoint, url), Seen{"*"});
  }

  static std::string insert(int id) {
    return "INSERT INTO users VALUES (" + std::to_string(id) + ", 'a', 0)";
  }

  const bool is_mariadb = cw::detail::mysql::database_of(db).is_mariadb();
  TempDir directory;
  Follower follower{db};
};

TEST_F(Binlog, InvalidatesOldAndNewKeysInEveryImage) {
  follow_users();
  for (const std::string image : {"FULL", "MINIMAL", "NOBLOB"}) {
    const std::string set = "SET binlog_row_image = " + image;
    EXPECT_EQ(follower.after({set, insert(1), insert(2)}), (Seen{"1", "2"}));
    EXPECT_EQ(follower.after({set, "UPDATE users SET name = 'b' WHERE id = 2"}), Seen{"2"});
    EXPECT_EQ(follower.after({set, "UPDATE users SET id = ~0 WHERE id = 1"}),
              (Seen{"1", "18446744073709551615"}));
    EXPECT_EQ(follower.after({set, "BEGIN", "SAVEPOINT a", "DELETE FROM users", "COMMIT"}),
              (Seen{"2", "18446744073709551615"}));
  }
}

TEST_F(Binlog, TagsTakeTheValuesBeforeAndAfter) {
  db.execute(
      "CREATE TABLE t (id INT PRIMARY KEY, y YEAR, b BIT(9), e ENUM('a','b'), m MEDIUMINT, w "
      "CHAR(99) CHARSET utf16)");
  follower.consumer.follow(follower.tier, {.table = "t", .tags = {"all", "{y}/{b}/{e}/{m}/{w}"}});
  follower.start();
  EXPECT_EQ(follower.after(
                {"INSERT INTO t VALUES (1, 2024, 257, 'b', -3, '1€')", "UPDATE t SET e = 'a'"}),
            (Seen{"#all", "#2024/257/a/-3/1€", "#2024/257/A/-3/1€", "#2024/257/b/-3/1€",
                  "#2024/257/B/-3/1€"}));
  EXPECT_EQ(follower.after({"SET binlog_row_image = MINIMAL", "DELETE FROM t"}), Seen{"*"});
}

TEST_F(Binlog, ClearsWhenInDoubtAndGoesOn) {
  follow_users();
  std::vector<std::vector<std::string>> doubts{
      {"TRUNCATE users"},
      {"SET binlog_format = STATEMENT", insert(1)},
      {"XA START 'x'", insert(2), "XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"},
      {"RENAME TABLE users TO old", "CREATE TABLE users LIKE old"},
      {"ALTER TABLE users MODIFY id BIGINT UNSIGNED AFTER balance"}};
  if (is_mariadb) {
    doubts.push_back({"SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10",
                      "INSERT INTO users VALUES ('compressed', 0, 3)",
                      "SET GLOBAL log_bin_compress = OFF"});
  } else {
    doubts.push_back(
        {"SET binlog_transaction_compression = ON", "INSERT INTO users VALUES ('', 0, 3)"});
  }
  for (const auto& statements : doubts) {
    EXPECT_TRUE(follower.after(statements).contains("*")) << statements.back();
  }
  EXPECT_EQ(follower.after({"CREATE TABLE users_2 (id INT)", "XA START 'y'",
                            "INSERT INTO users_2 VALUES (1)", "XA END 'y'", "XA PREPARE 'y'",
                            "XA COMMIT 'y'", "ANALYZE TABLE users", "FLUSH LOGS",
                            "INSERT INTO users VALUES ('a', 5, 9)"}),
            Seen{"9"});
}

TEST_F(Binlog, ACascadeClearsAndOtherChangesToTheParentDoNot) {
  db.execute(
      "CREATE TABLE orders (id INT PRIMARY KEY, user BIGINT UNSIGNED, FOREIGN KEY (user) "
      "REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE)");
  db.execute(
      "CREATE TABLE items (id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders (id) ON "
      "DELETE SET NULL)");
  follower.consumer.follow(follower.tier, {"items", {"id"}});
  follower.start();
  EXPECT_EQ(follower.after({insert(1), "INSERT INTO orders VALUES (2, 1)",
                            "INSERT INTO items VALUES (3, 2)", "UPDATE users SET balance = 5"}),
            Seen{"3"});
  EXPECT_EQ(follower.after({"UPDATE users SET id = 7"}), Seen{"*"});
  EXPECT_EQ(follower.after({"DELETE FROM users"}), Seen{"*"});
  EXPECT_THAT(follower.log.text(), HasSubstr("cascades from `users`"));
}

TEST_F(Binlog, ReadsTheDefinitionsAgainAfterAGap) {
  follow_users();
  follower.stop();
  db.execute("ALTER TABLE users ADD decoy BIGINT UNSIGNED DEFAULT 99 FIRST");
  EXPECT_EQ(follower.start(), Seen{"*"});
  EXPECT_EQ(follower.after({"INSERT INTO users VALUES (99, 1, '', 0)"}), Seen{"1"});
}

TEST_F(Binlog, ResumesFromItsCheckpointUnlessThatIsPurged) {
  follow_users(directory / "checkpoint");
  if (!is_mariadb) {
    const auto tagged = "SET gtid_next = 'AUTOMATIC:a_tag'";
    EXPECT_EQ(follower.after({tagged, insert(5), tagged, insert(6)}), (Seen{"5", "6"}));
  }
  follower.stop();
  EXPECT_THAT(read_file(directory / "checkpoint"), HasSubstr("-gtid "));
  db.execute(insert(1));
  EXPECT_EQ(follower.start(directory / "checkpoint"), Seen{"1"});
  follower.stop();
  db.execute(insert(2));
  db.execute("FLUSH LOGS");
  const auto end = cw::detail::cdc::binlog_end(cw::detail::mysql::database_of(db)).value();
  ASSERT_TRUE(eventually([&] {
    db.execute("PURGE BINARY LOGS TO '" + end.file + '\'');
    return cw::detail::mysql::database_of(db).read("SHOW BINARY LOGS", {}).rows.size() == 1;
  }));
  EXPECT_EQ(follower.start(directory / "checkpoint"), Seen{"*"});
  EXPECT_THAT(follower.log.text(), HasSubstr("position is lost"));
}

TEST_F(Binlog, ResumesByFileAndOffset) {
  const auto end = cw::detail::cdc::binlog_end(cw::detail::mysql::database_of(db)).value();
  const auto write = [&](int server) {
    std::ofstream{directory / "checkpoint"} << "cachewright checkpoint 1\r\nfile " << server << ' '
                                            << end.position << ' ' << end.file << "\r\n";
  };
  write(mysql().port());
  follower.consumer.follow(follower.tier, {"users", {"id"}});
  for (const int id : {1, 2}) {
    db.execute("FLUSH LOGS");
    db.execute(insert(id));
    EXPECT_EQ(follower.start(directory / "checkpoint"), Seen{std::to_string(id)});
    follower.stop();
  }
  write(1);
  EXPECT_EQ(follower.start(directory / "checkpoint"), Seen{"*"});
}

TEST_F(Binlog, LosesNothingWhenEitherServerIsAway) {
  Proxy proxy{mysql().port()};
  follow_users(directory / "checkpoint", mysql().url_at(proxy.port()));
  proxy.set(Proxy::Mode::refuse);
  proxy.cut();
  db.execute(insert(1));
  proxy.set(Proxy::Mode::relay);
  EXPECT_EQ(follower.after({}), Seen{"1"});

  const auto errors = follower.consumer.stats().errors;
  follower.tier->is_down = true;
  db.execute(insert(2));
  ASSERT_TRUE(eventually([&] { return follower.consumer.stats().errors > errors; }));
  follower.stop();
  follower.tier->is_down = false;
  Follower successor{db};
  successor.consumer.follow(successor.tier, {"users", {"id"}});
  EXPECT_TRUE(successor.start(directory / "checkpoint").contains("2"));
}

TEST_F(Binlog, SaysWhatToChange) {
  const auto open = [&](const std::string& url) { const cw::BinlogSource source{cw::MySql{url}}; };
  db.execute("SET GLOBAL binlog_format = MIXED");
  EXPECT_THAT([&] { open(mysql().url()); }, fails_with<cw::InvalidArgument>("set it to ROW"));
  db.execute("SET GLOBAL binlog_format = ROW");
  db.execute("CREATE USER cdc@'127.0.0.1' IDENTIFIED BY 'x'");
  const std::string url = "mysql://cdc:x@127.0.0.1:" + std::to_string(mysql().port()) + "/shop";
  db.execute("GRANT SELECT ON shop.* TO cdc@'127.0.0.1'");
  for (const std::string grant :
       {"GRANT REPLICATION CLIENT ON *.*", "GRANT REPLICATION SLAVE ON *.*"}) {
    EXPECT_THAT([&] { open(url); }, fails_with<cw::InvalidArgument>(grant));
    db.execute(grant + " TO cdc@'127.0.0.1'");
  }
  db.execute(
      "CREATE TABLE child (id BIGINT UNSIGNED, FOREIGN KEY (id) REFERENCES users (id) ON DELETE "
      "CASCADE)");
  cw::Cdc modest{cw::MySql{url}};
  modest.follow(follower.tier, {"child", {"id"}});
  modest.consume(cw::MessageFormat::maxwell,
                 R"({"table":"users","type":"delete","data":{"id":1}})");
  EXPECT_EQ(follower.tier->take(), Seen{"*"});
  open(url);

  std::ofstream{directory / "notes"} << "precious\n";
  EXPECT_THAT(([&] { const cw::BinlogSource source{db, directory / "notes"}; }),
              fails_with<cw::InvalidArgument>("not a checkpoint"));
}

TEST_F(Binlog, EndsAbsenceFeedsTheFilterAndReloads) {
  UserCache cache{users, {.absent_ttl = 1h}};
  follower.consumer.follow(cache, {.table = "users", .key = {"id"}, .reload = true});
  follower.start();
  ASSERT_TRUE(cache.build_filter(users, {}));
  EXPECT_FALSE(cache.get(1));
  follower.after({insert(1), insert(2)});
  const auto loads = cache.stats().loads;
  EXPECT_TRUE(cache.get(1) && cache.get(2));
  EXPECT_EQ(cache.stats().loads, loads);
  follower.stop();
}

TEST_F(Binlog, ReachesEverySpellingInRedis) {
  const RedisServer redis;
  db.execute(
      "CREATE TABLE people (id BIGINT UNSIGNED, name VARCHAR(20) PRIMARY KEY, balance BIGINT)");
  cw::ReadThrough<std::string, User> cache{
      cw::MySqlTable<&User::name>{db, "people"},
      {.remote = cw::Redis{redis.url()}.tier("p"), .absent_ttl = 1h}};
  follower.consumer.follow(cw::Redis{redis.url()}.tier("p"), {"people", {"name"}});
  follower.start();
  EXPECT_FALSE(cache.get("ada", cw::fresh));
  follower.after({"INSERT INTO people VALUES (1, 'Ada', 0)"});
  EXPECT_TRUE(cache.get("ada", cw::fresh));
  follower.stop();
}

TEST_F(Binlog, TheEchoOfAFlushKeepsANewerPendingValue) {
  cw::WriteBehind<std::uint64_t, User> cache{
      users, cw::Journal{directory / "journal"}, {}, {.max_delay = 1h}};
  follower.consumer.follow(cache, {.table = "users", .key = {"id"}, .reload = true});
  follower.start(directory / "checkpoint");
  follower.stop();
  cache.put(42, ada);
  ASSERT_TRUE(cache.flush(20s));
  cache.put(42, {42, "Newer", 1});
  follower.start(directory / "checkpoint");
  EXPECT_EQ(cache.get(42)->name, "Newer");
  ASSERT_TRUE(cache.flush(20s));
  EXPECT_EQ(users.load(42)->name, "Newer");
  follower.stop();
}

TEST_F(Binlog, ADelayKeepsALaggingReplicasRowOut) {
  const RedisServer redis;
  Reading cache{[row = 0](int) mutable { return Row{row++ == 0 ? "lagging" : "new"}; },
                {.remote = cw::Redis{redis.url()}.tier("t")}};
  cw::Cdc consumer{db};
  consumer.follow(cw::Redis{redis.url()}.tier("t"),
                  {.table = "users", .key = {"id"}, .double_delete_delay = 1min});
  consumer.consume(cw::MessageFormat::maxwell,
                   R"({"table":"users","type":"insert","data":{"id":1}})");
  EXPECT_EQ(copy_of(cache.get(1)), "lagging");
  EXPECT_EQ(copy_of(cache.get(1)), "new");
}

/// A semi-synchronous primary with no replica logs a commit, and then holds it back.
void check_held_commit(const std::vector<std::string>& options) {
  const MySqlServer server{nullptr, options};
  const cw::MySql db{server.url(), {.timeout = 60s}};
  const bool is_mariadb = cw::detail::mysql::database_of(db).is_mariadb();
  const std::string setting =
      is_mariadb ? "SET GLOBAL rpl_semi_sync_master_" : "SET GLOBAL rpl_semi_sync_source_";
  if (!is_mariadb) db.execute("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'");
  db.execute("CREATE TABLE t (id INT PRIMARY KEY)");
  Reading cache{[&](int id) {
    return db.query<int>("SELECT id FROM t WHERE id = ?", id).empty() ? Row{"old"} : "new";
  }};
  Follower follower{db};
  follower.consumer.follow(cache, {"t", {"id"}});
  follower.consumer.follow(follower.tier, {"t", {"id"}});
  follower.start();
  for (const char* change : {"wait_point = AFTER_SYNC", "timeout = 50000", "enabled = ON"})
    db.execute(setting + change);
  std::jthread writer{[&] { db.execute("INSERT INTO t VALUES (1)"); }};
  EXPECT_TRUE(eventually([&] { return follower.tier->has("1"); }));
  EXPECT_EQ(copy_of(cache.get(1)), "old");
  db.execute(setting + "enabled = OFF");
  writer.join();
  follower.after({});
  EXPECT_EQ(copy_of(cache.get(1)), "new");
}

TEST_F(Binlog, AnEventThatComesBeforeItsCommitLeavesNothingStale) {
  check_held_commit({});
  if (!is_mariadb) check_held_commit({"--gtid-mode=OFF"});
}

}  // namespace support::binlog_test
