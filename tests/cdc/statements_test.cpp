// What a change that is logged as SQL clears.

#include "cdc/follower.hpp"

namespace support::statements_test {

const std::string rds_heartbeat =
    "INSERT INTO mysql.rds_heartbeat2(id, value) values (1,1607551301234) ON DUPLICATE KEY UPDATE "
    "value = 1607551301234";
const std::string checksum =
    "REPLACE INTO `percona`.`checksums` (tbl, this_cnt, this_crc) SELECT 'users', COUNT(*) AS cnt, "
    "COALESCE(LOWER(CONV(BIT_XOR(CAST(CRC32(CONCAT_WS('#', `id`, convert(`name` using utf8mb4), "
    "CONCAT(ISNULL(`name`)))) AS UNSIGNED)), 10, 16)), 0) AS crc FROM `shop`.`users` FORCE "
    "INDEX(`PRIMARY`) WHERE ((`id` >= '1')) /*checksum chunk*/";
const std::string pt_heartbeat = "REPLACE INTO `percona`.`heartbeat` (ts, id) VALUES (NOW(), '1')";

class Statements : public WithMySql {
 protected:
  Statements() {
    for (const char* sql :
         {"DROP DATABASE IF EXISTS other", "CREATE DATABASE other",
          "CREATE DATABASE IF NOT EXISTS percona", "SET GLOBAL log_bin_trust_function_creators = 1",
          "CREATE TABLE IF NOT EXISTS mysql.rds_heartbeat2 (id INT PRIMARY KEY, value BIGINT)",
          "CREATE TABLE IF NOT EXISTS percona.checksums (tbl TEXT, this_cnt INT, this_crc TEXT)",
          "CREATE TABLE IF NOT EXISTS percona.heartbeat (ts TEXT, id INT PRIMARY KEY)",
          "CREATE TABLE other.users LIKE users", "CREATE TABLE notes (id INT, text TEXT)",
          "CREATE TABLE other.jobs (id INT)", "INSERT INTO users VALUES (1, 'a', 0)"}) {
      db.execute(sql);
    }
    const std::string pay = "UPDATE shop.users SET balance = balance + 1";
    db.execute("CREATE TRIGGER other.pay AFTER INSERT ON other.jobs FOR EACH ROW " + pay);
    db.execute("CREATE FUNCTION other.bump() RETURNS INT DETERMINISTIC BEGIN " + pay +
               "; RETURN 1; END");
    db.execute("CREATE VIEW other.people AS SELECT * FROM shop.users");
    db.execute("CREATE VIEW other.bumps AS SELECT other.bump() AS n");
  }

  Seen after_canal(cw::Cdc& consumer, const std::string& database, const std::string& sql) {
    consumer.consume(cw::MessageFormat::canal, R"({"type":"INSERT","data":null,"database":")" +
                                                   database + R"(","sql":")" + sql + "\"}");
    return tier->take();
  }

  const std::string as_sql = "SET binlog_format = STATEMENT";
  const std::shared_ptr<Recorder> tier = std::make_shared<Recorder>();
};

TEST_F(Statements, OneThatCannotTouchAFollowedTableClearsNothing) {
  Follower follower{db};
  follower.consumer.follow(follower.tier, {"users", {"id"}});
  follower.start();
  const std::vector<std::vector<std::string>> cases{
      {as_sql, rds_heartbeat},
      {as_sql, pt_heartbeat},
      {as_sql, "USE percona", checksum, "UPDATE checksums SET this_cnt = 0 WHERE tbl = 'users'"},
      {as_sql, "INSERT INTO notes SELECT id, 'it\\'s users' FROM users /* DELETE FROM users */"},
      {as_sql, "DELETE FROM notes WHERE id IN (SELECT id FROM users)"},
      {as_sql, "USE other", "INSERT INTO users VALUES (1, 'a', 0)", "UPDATE users SET name = 'b'"},
      {"USE other", "ALTER TABLE users ADD x INT", "TRUNCATE users"},
      {"RENAME TABLE other.users TO other.shop", "CREATE TABLE other.users LIKE users"},
      {"ALTER TABLE notes ADD users INT COMMENT 'users'", "CREATE INDEX users ON notes (id)"},
      {"CREATE USER users", "ALTER USER users IDENTIFIED BY 'users'", "DROP USER users"},
      {"CREATE VIEW names AS SELECT name FROM users", "CREATE DATABASE IF NOT EXISTS shop"}};
  for (const auto& statements : cases) {
    EXPECT_EQ(follower.after(statements), Seen{}) << statements.back() << follower.log.text();
  }
}

TEST_F(Statements, OneThatMayReachAFollowedTableClears) {
  db.execute("CREATE TABLE other.teams (id BIGINT PRIMARY KEY)");
  db.execute("INSERT INTO other.teams VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9)");
  db.execute(
      "ALTER TABLE users ADD FOREIGN KEY (balance) REFERENCES other.teams (id) ON DELETE CASCADE");
  Follower follower{db};
  follower.consumer.follow(follower.tier, {"users", {"id"}});
  follower.start();
  const std::vector<std::string> cases{
      "INSERT INTO jobs VALUES (1)",
      "UPDATE people SET name = 'b'",
      "INSERT INTO users VALUES (bump(), '', 0)",
      "INSERT INTO shop.notes (id) SELECT n FROM users u JOIN users v ON u.id = v.id, bumps",
      "DO other.bump()",
      "UPDATE users a, (`shop` . `users` b) SET b.name = 'c'",
      "UPDATE users a /*!50000 JOIN shop.users b */ SET b.name = 'd'",
      "DELETE b FROM users a LEFT JOIN shop.users b USING (id)",
      "DELETE FROM teams WHERE id = 9",
      "RENAME TABLE shop.users TO users_2, users TO shop.users"};
  for (const std::string& sql : cases) {
    EXPECT_EQ(follower.after({as_sql, "USE other", sql}), Seen{"*"}) << sql;
  }
}

TEST_F(Statements, OnlyTheTableThatIsWrittenIsCleared) {
  Follower follower{db};
  follower.consumer.follow(follower.tier, {"users", {"id"}});
  follower.consumer.follow(tier, {"notes", {"id"}});
  follower.start();
  tier->take();
  EXPECT_EQ(follower.after({as_sql, "INSERT INTO notes SELECT id, name FROM users"}), Seen{});
  EXPECT_EQ(tier->take(), Seen{"*"});
}

TEST_F(Statements, ALoadedFileClearsOnlyItsTable) {
  const TempDir directory;
  const MySqlServer server{nullptr, {"--secure-file-priv=" + (directory / "").string()}};
  const cw::MySql own{server.url()};
  own.execute("CREATE TABLE a (id INT)");
  own.execute("CREATE TABLE b (id INT)");
  std::ofstream{directory / "rows"} << "1\n";
  Follower follower{own};
  follower.consumer.follow(follower.tier, {"a", {"id"}});
  follower.start();
  const std::string load = "LOAD DATA INFILE '" + (directory / "rows").string() + "' INTO TABLE ";
  EXPECT_EQ(follower.after({as_sql, load + 'b'}), Seen{}) << follower.log.text();
  EXPECT_EQ(follower.after({as_sql, load + 'a'}), Seen{"*"});
}

TEST_F(Statements, WhatTheUserCannotSeeIsInDoubtUnlessItIsBookkeeping) {
  cw::Cdc consumer{cw::MySql{url_with_least_grants(mysql())}};
  consumer.follow(tier, {"users", {"id"}});
  for (const std::string& sql : {rds_heartbeat, checksum, pt_heartbeat}) {
    EXPECT_EQ(after_canal(consumer, "", sql), Seen{}) << sql;
  }
  EXPECT_EQ(after_canal(consumer, "other", "DROP TABLE users"), Seen{});
  EXPECT_EQ(after_canal(consumer, "other", "DROP TABLE other.a, users"), Seen{"*"});
  EXPECT_EQ(after_canal(consumer, "other", "INSERT INTO jobs VALUES (1)"), Seen{"*"});
  EXPECT_EQ(after_canal(consumer, "shop", "INSERT INTO notes VALUES (1, '')"), Seen{"*"});
}

TEST_F(Statements, ATriggerCountsThoughItIsNewOrHasBeenDroppedSince) {
  cw::Cdc consumer{cw::MySql{mysql().modest_url_at(mysql().port())}};
  consumer.follow(tier, {"users", {"id"}});
  const std::string insert = "INSERT INTO notes VALUES (1, '')";
  EXPECT_EQ(after_canal(consumer, "shop", insert), Seen{});
  EXPECT_EQ(after_canal(consumer, "shop", "DROP TRIGGER gone"), Seen{"*"});
  db.execute("CREATE TRIGGER wipe AFTER INSERT ON notes FOR EACH ROW DELETE FROM users");
  EXPECT_EQ(after_canal(consumer, "shop", insert), Seen{"*"});
}

}  // namespace support::statements_test
