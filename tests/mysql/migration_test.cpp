// ALTER TABLE under a running client.

#include "support/mysql_fixture.hpp"

namespace support::mysql_migration_test {

using Migration = WithMySql;

TEST_F(Migration, ANewUniqueIndexNeverMakesAPutOverwriteAnotherRow) {
  UserCache cache{users};
  cache.put(42, ada);
  db.execute("ALTER TABLE users ADD UNIQUE (name)");
  EXPECT_THROW(cache.put(7, {7, "Ada", 0}), cw::Rejected);
  EXPECT_EQ(db.query<User>("SELECT * FROM users"), std::vector{ada});
}

TEST_F(Migration, AMappingThatNoLongerFitsNamesItsColumnUntilItIsMended) {
  const std::vector<std::array<std::string, 3>> changes{
      {"MODIFY balance DOUBLE NOT NULL", "`balance`", "MODIFY balance BIGINT NOT NULL"},
      {"RENAME COLUMN name TO nick", "`name`", "RENAME COLUMN nick TO name"},
      {"DROP balance", "`balance`", "ADD balance BIGINT NOT NULL DEFAULT 100"},
      {"DROP PRIMARY KEY", "`id`", "ADD PRIMARY KEY (id)"}};
  for (const auto& [change, column, undo] : changes) {
    EXPECT_EQ(users.save(42, ada), ada);
    db.execute("ALTER TABLE users " + change);
    const std::vector<std::function<void()>> calls{
        [&] { users.save(42, ada); }, [&] { static_cast<void>(users.load(7)); },
        [&] { users.save_many({{1, {1, "", 0}}, {2, {2, "", 0}}}); }, [&] { users.erase(42); },
        [&] { users.update(42, [](User&) {}); }};
    for (const auto& call : calls)
      EXPECT_THAT(call, fails_with<cw::InvalidArgument>(column)) << change;
    db.execute("ALTER TABLE users " + undo);
    EXPECT_EQ(users.load(42), ada);
  }
}

TEST_F(Migration, AColumnThatWidensOrBecomesGeneratedIsFollowed) {
  db.execute("ALTER TABLE users MODIFY name DECIMAL(9, 1)");
  const Users table{db, "users"};
  EXPECT_THROW(table.save(1, {1, "1.25", 0}), cw::Rejected);
  db.execute("ALTER TABLE users MODIFY name DECIMAL(9, 2)");
  EXPECT_EQ(table.save(1, {1, "1.25", 0}).value().name, "1.25");
  db.execute("ALTER TABLE users MODIFY name VARCHAR(9), DROP balance, ADD balance BIGINT AS (id)");
  EXPECT_EQ(table.save(1, {1, "007", 0}), (User{1, "007", 1}));
}

TEST_F(Migration, AColumnThatIsNoLongerGeneratedIsWrittenAtOnce) {
  const std::vector<std::function<void(const Users&)>> writes{
      [&](const Users& table) { table.save(42, ada); },
      [&](const Users& table) { table.update(42, [&](User& user) { user = ada; }); }};
  for (const auto& write : writes) {
    db.execute("ALTER TABLE users DROP name, ADD name VARCHAR(20) AS (CONCAT(id)) STORED");
    const Users table{db, "users"};
    EXPECT_EQ(table.save(42, ada).value().name, "42");
    db.execute("ALTER TABLE users MODIFY name VARCHAR(20)");
    write(table);
    EXPECT_EQ(table.load(42), ada);
  }
}

TEST_F(Migration, ATransactionWhoseSnapshotIsOlderDoesNotFixTheOldDefinition) {
  db.execute("CREATE TABLE other (id INT)");
  const auto work = [&] {
    static_cast<void>(db.query<int>("SELECT id FROM other"));
    mysql().execute("ALTER TABLE users ADD UNIQUE (name)");
    static_cast<void>(users.load(1));
  };
  // Whether the transaction itself fails depends on the server.
  static_cast<void>(testing::Value([&] { db.transaction(work); }, testing::Throws<cw::Error>()));
  std::vector<std::pair<std::uint64_t, User>> namesakes;
  namesakes.reserve(16);
  for (std::uint64_t id = 0; id < 16; ++id) namesakes.emplace_back(id, User{id, "Ada", 0});
  EXPECT_THROW(users.save_many(namesakes), cw::Rejected);
}

TEST_F(Migration, ANewCollationMakesSpellingsOneRow) {
  db.execute(
      "CREATE TABLE people (name VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, id INT, balance "
      "BIGINT)");
  cw::WriteThrough<std::string, User> cache{cw::MySqlTable<&User::name>{db, "people"}};
  EXPECT_FALSE(cache.get("ada"));
  db.execute("ALTER TABLE people MODIFY name VARCHAR(9) COLLATE utf8mb4_general_ci");
  for (const int balance : {1, 2}) {
    cache.put("Ada", {1, "Ada", balance});
    EXPECT_EQ(copy_of(cache.get("ada")), (User{1, "Ada", balance}));
  }
}

struct Names {
  std::string first;
  std::string last;
};
CACHEWRIGHT_FIELDS(Names, first, last)

TEST_F(Migration, AStarFollowsItsColumns) {
  db.execute("CREATE TABLE t (first VARCHAR(9), last VARCHAR(9))");
  db.execute("INSERT INTO t VALUES ('Ada', 'Lovelace')");
  const auto read = [&] { return db.query<Names>("SELECT * FROM t LIMIT ?", 1).at(0).first; };
  for (const char* change : {"MODIFY first VARCHAR(9) AFTER last", "ADD id INT FIRST", "DROP id"}) {
    EXPECT_EQ(read(), "Ada");
    db.execute(std::string{"ALTER TABLE t "} + change);
    EXPECT_EQ(read(), "Ada") << change;
  }
  db.execute("ALTER TABLE t ADD id INT FIRST");
  EXPECT_EQ(db.transaction(read), "Ada");
}

TEST_F(Migration, TextIsNotConvertedForTheColumnAsItWas) {
  db.execute("ALTER TABLE users CONVERT TO CHARACTER SET latin1");
  const Users table{db, "users"};
  const auto write = [&](const std::string& name) {
    table.save(1, {1, name, 0});
    db.execute("UPDATE users SET balance = ? WHERE name = ?", std::string{"007"}, name);
    return db.query<std::string>("SELECT CONCAT(balance) FROM users WHERE name = ?", name).at(0);
  };
  EXPECT_EQ(write("a"), "7");
  EXPECT_EQ(write("b"), "7");
  db.execute("ALTER TABLE users CONVERT TO CHARACTER SET utf8mb4");
  EXPECT_EQ(write("😀"), "7");
  db.execute("ALTER TABLE users MODIFY balance VARCHAR(9)");
  db.execute("UPDATE users SET balance = ? WHERE name = ?", std::string{"007"}, "😀");
  EXPECT_EQ(db.query<std::string>("SELECT balance FROM users").at(0), "007");
}

TEST_F(Migration, AUserWithPrivilegesOnlyOnColumnsFollowsToo) {
  const cw::MySql narrow = limited("CREATE TEMPORARY TABLES");
  const std::string user =
      narrow.query<std::string>("SELECT SUBSTRING_INDEX(USER(), '@', 1)").at(0);
  db.execute("GRANT SELECT (id, name, balance) ON users TO " + user + "@'127.0.0.1'");
  users.save(42, ada);
  const Users table{narrow, "users"};
  EXPECT_EQ(table.load(42), ada);
  db.execute("ALTER TABLE users MODIFY balance VARCHAR(9)");
  EXPECT_THAT([&] { return table.load(42); }, fails_with<cw::InvalidArgument>("`balance`"));
}

}  // namespace support::mysql_migration_test
