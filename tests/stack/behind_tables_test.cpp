// WriteBehind over tables with constraints, triggers and defaults.

#include "cachewright/journal.hpp"
#include "cachewright/runtime/random.hpp"
#include "support/mysql_fixture.hpp"

namespace support::behind_tables_test {

struct Folder {
  std::uint64_t id = 0;
  std::optional<std::uint64_t> parent;
};
CACHEWRIGHT_FIELDS(Folder, id, parent)

struct Subscriber {
  std::uint64_t id = 0;
  std::string name;
  std::int64_t balance = 0;
  std::string plan;
  bool operator==(const Subscriber&) const = default;
};
CACHEWRIGHT_FIELDS(Subscriber, id, name, balance, plan)

struct Stamped {
  std::uint64_t id = 0;
  std::int64_t balance = 0;
  std::chrono::sys_time<std::chrono::microseconds> at;
};
CACHEWRIGHT_FIELDS(Stamped, id, balance, at)

struct Kinds {
  std::uint64_t id = 0;
  double real = 0;
  std::string price, size, doc;
  std::vector<unsigned char> bytes;
  unsigned bits = 0;
  std::chrono::year_month_day day{};
  std::chrono::sys_time<std::chrono::microseconds> at;
  std::chrono::microseconds span{};
  std::optional<int> nothing;
  bool operator==(const Kinds&) const = default;
};
CACHEWRIGHT_FIELDS(Kinds, id, real, price, size, doc, bytes, bits, day, at, span, nothing)

class BehindTables : public WithMySql {
 protected:
  template <class Table>
  cw::WriteBehind<std::uint64_t, typename Table::Value> behind(const Table& table,
                                                               const std::string& name = "a") {
    return {table,
            cw::Journal{directory / name, {cw::Durability::process_crash}},
            {.timeout = 20s},
            {.max_delay = cw::never, .shutdown_timeout = 0s}};
  }

  cw::MySqlTable<&Folder::id> create_below(const std::string& name, const std::string& parent) {
    db.execute("CREATE TABLE " + name +
               " (id BIGINT UNSIGNED PRIMARY KEY, parent BIGINT UNSIGNED," +
               " FOREIGN KEY (parent) REFERENCES " + parent + " (id) ON DELETE CASCADE)");
    return {db, name};
  }

  [[nodiscard]] int count(const std::string& from) const {
    return db.query<int>("SELECT COUNT(*) FROM " + from).at(0);
  }

  /// Of rows that the server has inserted or updated.
  [[nodiscard]] int writes() const {
    int sum = 0;
    for (const auto& row : db.query<std::pair<std::string, std::string>>(
             "SHOW GLOBAL STATUS WHERE variable_name IN ('Handler_write', 'Handler_update')")) {
      sum += std::stoi(row.second);
    }
    return sum;
  }

  TempDir directory;
};

TEST_F(BehindTables, AFolderThatWasMovedSurvivesItsOldParent) {
  const auto tree = create_below("tree", "tree");
  tree.save_many({{1, {1, {}}}, {2, {2, {}}}, {3, {3, 1}}, {4, {4, 3}}, {5, {5, 1}}});
  auto cache = behind(tree);
  cache.put(3, {3, 2});
  cache.erase(1);
  EXPECT_FALSE(cache.update(5, [](Folder&) {})) << "the cascade has taken it";
  EXPECT_TRUE(cache.flush(20s));
  EXPECT_THAT(db.query<int>("SELECT id FROM tree ORDER BY id"), testing::ElementsAre(2, 3, 4));
}

TEST_F(BehindTables, RowsSwapAUniqueValue) {
  db.execute("ALTER TABLE users ADD UNIQUE (name)");
  users.save_many({{1, {1, "a", 0}}, {2, {2, "b", 0}}});
  auto cache = behind(users);
  cache.put_many({{1, {1, "c", 0}}, {2, {2, "a", 0}}, {1, {1, "b", 0}}});
  EXPECT_TRUE(cache.flush(20s));
  EXPECT_EQ(users.load(1), (User{1, "b", 0}));
}

TEST_F(BehindTables, ABuildThatLacksAUniqueFieldKeepsItsChangesInOrder) {
  db.execute("ALTER TABLE users ADD plan VARCHAR(9) UNIQUE");
  const cw::MySqlTable<&Subscriber::id> table{db, "users"};
  table.save_many({{1, {1, "", 0, "a"}}, {2, {2, "", 0, "b"}}});
  behind(table).put_many({{2, {2, "", 1, "b"}}, {1, {1, "", 0, "c"}}, {2, {2, "", 0, "a"}}});
  cw::ManualClock stopped;  // Or that build might flush the changes itself, without their plans.
  cw::WriteBehind<std::uint64_t, User>{
      users, cw::Journal{directory / "a"}, {.clock = &stopped}, {.shutdown_timeout = 0s}}
      .put(3, {3, "", 0});
  EXPECT_TRUE(behind(table).flush(2s));
  EXPECT_EQ(table.load(2).value().plan, "a");
}

TEST_F(BehindTables, TheErasesOfAParentTableKeepTheirOrder) {
  create_below("orders", "users");
  db.execute("ALTER TABLE orders ADD other BIGINT UNSIGNED");
  db.execute("ALTER TABLE orders ADD FOREIGN KEY (other) REFERENCES users (id)");
  for (const std::uint64_t id : {1U, 2U, 3U}) users.save(id, {id, "", 0});
  db.execute("INSERT INTO orders VALUES (1, 3, 1), (2, 1, 2)");
  auto cache = behind(users);
  cache.put(1, {1, "", 0});
  cache.erase(3);
  cache.erase(1);
  cache.put(1, {1, "", 0});
  EXPECT_TRUE(cache.flush(20s));
  EXPECT_EQ(count("orders"), 0);
}

TEST_F(BehindTables, AnUpdateSeesWhatTheServerComputes) {
  db.execute("ALTER TABLE users DROP name, ADD name VARCHAR(20) AS (CONCAT(balance))");
  auto cache = behind(Users{db, "users"});
  cache.put(42, ada);
  cache.update(42, [](User& user) { EXPECT_EQ(user.name, "100"); });
}

TEST_F(BehindTables, ALockedRowHoldsUpNoOther) {
  users.save(42, ada);
  auto cache = behind(Users{cw::MySql{mysql().url(), {.timeout = 2s}}, "users"});
  cw::detail::mysql::Connection holder{cw::detail::mysql::database_of(db).address(), 20s};
  holder.command("BEGIN");
  holder.command("UPDATE users SET balance = 1 WHERE id = 42");
  cache.put_many({{42, ada}, {1, {1, "", 0}}});
  EXPECT_TRUE(eventually([&] { return !cache.flush(1ms) && count("users") == 2; }, 15s));
  holder.command("COMMIT");
  EXPECT_TRUE(cache.flush(20s));
  EXPECT_EQ(users.load(42), ada);
}

TEST_F(BehindTables, AHotKeyIsWrittenOnceUnlessATriggerCouldTell) {
  db.execute("ALTER TABLE users ADD UNIQUE (name)");
  create_below("orders", "users");
  db.execute("CREATE TABLE log (balance INT)");
  auto cache = behind(users);
  const auto put_often = [&] {
    for (int round = 0; round < 1000; ++round) cache.put(42, {42, "Ada", round});
    EXPECT_TRUE(cache.flush(20s));
  };
  const int before = writes();
  put_often();
  EXPECT_LT(writes() - before, 200);
  db.execute("CREATE TRIGGER t AFTER UPDATE ON users FOR EACH ROW INSERT log VALUES (NEW.balance)");
  put_often();
  EXPECT_EQ(count("log"), 1000);
}

TEST_F(BehindTables, ChildrenWaitForParentsInAnotherCache) {
  auto children = behind(create_below("orders", "users"), "children");
  auto parents = behind(users, "parents");
  for (std::uint64_t id = 0; id < 200; ++id) {
    parents.put(id, {id, "", 0});
    children.put(id, {id, id});
  }
  EXPECT_TRUE(children.flush(20s));
  EXPECT_EQ(count("orders"), 200);
}

TEST_F(BehindTables, AChildWaitsForAParentFromElsewhereAndHoldsUpNoOther) {
  auto children = behind(create_below("orders", "users"));
  children.put_many({{1, {1, 42}}, {2, {2, {}}}});
  EXPECT_TRUE(eventually([&] { return !children.flush(1ms) && count("orders") == 1; }));
  EXPECT_TRUE(children.get(1));
  users.save(42, ada);
  EXPECT_TRUE(children.flush(20s));
  EXPECT_EQ(count("orders"), 2);
}

TEST_F(BehindTables, ColumnsThatAPendingRowLacksStayOrGetTheirDefaults) {
  db.execute("ALTER TABLE users ADD plan VARCHAR(9) NOT NULL DEFAULT 'trial'");
  db.execute("INSERT INTO users VALUES (1, 'Ada', 100, 'gold')");
  behind(users).put_many({{1, {1, "Ada", 500}}, {2, {2, "Bob", 0}}, {3, {3, "Eve", 0}}});
  const cw::MySqlTable<&Subscriber::id> table{db, "users"};
  auto cache = behind(table);
  for (const std::uint64_t id : {1U, 2U}) cache.update(id, [](Subscriber& row) { ++row.balance; });
  const std::vector<Subscriber> wanted{
      {1, "Ada", 501, "gold"}, {2, "Bob", 1, "trial"}, {3, "Eve", 0, "trial"}};
  for (const Subscriber& row : wanted) EXPECT_EQ(copy_of(cache.get(row.id)), row);
  EXPECT_TRUE(cache.flush(20s));
  EXPECT_EQ(db.query<Subscriber>("SELECT * FROM users ORDER BY id"), wanted);
}

TEST_F(BehindTables, AnUpdateNeverPutsATimestampBack) {
  db.execute(
      "CREATE TABLE stamped (id BIGINT UNSIGNED PRIMARY KEY, balance BIGINT NOT NULL,"
      " at DATETIME(6) NOT NULL DEFAULT '2001-01-01' ON UPDATE CURRENT_TIMESTAMP(6))");
  db.execute("INSERT INTO stamped (id, balance) VALUES (1, 0)");
  auto cache = behind(cw::MySqlTable<&Stamped::id>{db, "stamped"});
  cache.update(1, [](Stamped& row) { ++row.balance; });
  cache.update(1, [&](Stamped& row) { row.balance += cache.flush(20s) ? 1 : 0; });
  EXPECT_TRUE(cache.flush(20s));
  EXPECT_EQ(count("stamped WHERE balance = 2 AND at > '2002-01-01'"), 1);
}

TEST_F(BehindTables, ARowThatATriggerRefusesInAnyWayHoldsUpNoOther) {
  for (const char* signal : {"'45000'", "'70100'", "'50000' SET MYSQL_ERRNO = 30001",
                             "'45000' SET MYSQL_ERRNO = 1213"}) {
    db.execute("DELETE FROM users");
    db.execute(std::string{"CREATE TRIGGER picky BEFORE INSERT ON users FOR EACH ROW"
                           " IF NEW.id = 3 THEN SIGNAL SQLSTATE "} +
               signal + "; END IF");
    auto cache = behind(users, cw::detail::random_token());
    for (std::uint64_t id = 0; id < 9; ++id) cache.put(id, {id, "", 0});
    EXPECT_TRUE(eventually([&] { return !cache.flush(1ms) && count("users") == 8; }, 10s))
        << signal;
    db.execute("DROP TRIGGER picky");
  }
}

TEST_F(BehindTables, ATableThatNeedsMendingKillsNoRow) {
  const std::vector<std::array<std::string, 2>> faults{
      {"CREATE TRIGGER t AFTER INSERT ON users FOR EACH ROW INSERT log VALUES (1, 2)",
       "DROP TRIGGER t"},
      {"CREATE TRIGGER t BEFORE INSERT ON users FOR EACH ROW SIGNAL SQLSTATE '45000'",
       "DROP TRIGGER t"},
      {"ALTER TABLE users ADD needed INT NOT NULL", "ALTER TABLE users DROP needed"}};
  db.execute("CREATE TABLE log (n INT)");
  auto cache = behind(users);
  for (const auto& [spoil, mend] : faults) {
    db.execute("DELETE FROM users");
    db.execute(spoil);
    for (std::uint64_t id = 0; id < 9; ++id) cache.put(id, {id, "", 0});
    cache.erase(99);
    EXPECT_FALSE(cache.flush(300ms));
    db.execute(mend);
    EXPECT_TRUE(cache.flush(20s)) << spoil;
    EXPECT_EQ(count("users"), 9);
  }
}

TEST_F(BehindTables, BadRowsAreFoundWithinOneTransaction) {
  db.execute("ALTER TABLE users ADD CHECK (balance >= 0)");
  auto cache = behind(users);
  std::vector<User> good;
  for (std::uint64_t id = 0; id < 2000; ++id) {
    const User row{id, "'\\?`é" + std::to_string(id), id % 10 == 0 ? -1 : 1};
    cache.put(id, row);
    if (row.balance > 0) good.push_back(row);
  }
  const auto commits = [&] {
    using Status = std::pair<std::string, std::string>;
    return std::stoi(db.query<Status>("SHOW GLOBAL STATUS LIKE 'Com_commit'").at(0).second);
  };
  const int before = commits();
  EXPECT_FALSE(cache.flush(20s));
  EXPECT_EQ(commits() - before, 1);
  EXPECT_EQ(cache.backlog().dead_letters, 200U);
  EXPECT_EQ(db.query<User>("SELECT * FROM users ORDER BY id"), good);
}

TEST_F(BehindTables, BesideABadRowEveryKindOfValueIsStoredAsItIsOtherwise) {
  db.execute(
      "CREATE TABLE kinds (id BIGINT UNSIGNED PRIMARY KEY CHECK (id > 0), `re?al` DOUBLE,"
      " price DECIMAL(9, 2), size ENUM('2', '1'), doc JSON, bytes BLOB, bits BIT(9), day DATE,"
      " at TIMESTAMP(6) NULL, span TIME(6), nothing INT)");
  const cw::MySqlTable<&Kinds::id> table{db, "kinds", {.columns = {{"real", "re?al"}}}};
  const std::chrono::year_month_day day{std::chrono::year{1999} / 1 / 2};
  Kinds row{~0ULL, 0.1 + 0.2, "-1.25", "1", "[\"é\"]", {0, 0xff}, 257, day, {}, -100h - 5us, {}};
  row.at = std::chrono::sys_days{day} + 3min + 7us;
  auto cache = behind(table);
  cache.put(row.id, row);
  Kinds bad = row;
  bad.id = 0;
  cache.put(0, bad);
  EXPECT_FALSE(cache.flush(20s));
  EXPECT_EQ(table.load(row.id), row);
}

TEST_F(BehindTables, ABatchThatWasCommittedBeforeAKillIsNotRepeated) {
  db.execute("CREATE TABLE log (id INT)");
  db.execute("CREATE TRIGGER t AFTER UPDATE ON users FOR EACH ROW INSERT log VALUES (NEW.id)");
  users.save(42, ada);
  behind(users).put_many({{42, ada}, {1, {1, std::string(99, 'x'), 0}}});
  std::filesystem::copy(directory / "a", directory / "killed");
  EXPECT_FALSE(behind(users).flush(20s));
  auto restarted = behind(users, "killed");
  EXPECT_FALSE(restarted.flush(20s));
  EXPECT_EQ(restarted.backlog().dead_letters, 1U);
  EXPECT_EQ(count("log"), 1);
}

TEST_F(BehindTables, ABatchThatFollowedAnOutageIsNotRepeatedEither) {
  db.execute("CREATE TABLE log (id INT)");
  db.execute("CREATE TRIGGER t AFTER UPDATE ON users FOR EACH ROW INSERT log VALUES (NEW.id)");
  users.save(42, ada);
  {
    auto cache = behind(users);
    db.execute("RENAME TABLE log TO away");
    cache.put(42, ada);
    EXPECT_FALSE(cache.flush(300ms));
    std::filesystem::copy(directory / "a", directory / "killed");
    db.execute("RENAME TABLE away TO log");
    EXPECT_TRUE(cache.flush(20s));
  }
  EXPECT_TRUE(behind(users, "killed").flush(20s));
  EXPECT_EQ(count("log"), 1);
}

TEST_F(BehindTables, AUserWhoMayNotKeepReceiptsStillFlushes) {
  db.execute("ALTER TABLE users ADD UNIQUE (name)");
  auto cache = behind(Users{limited(), "users"});
  cache.put(42, ada);
  cache.erase(1);
  cache.erase(2);
  EXPECT_TRUE(cache.flush(20s));
  EXPECT_EQ(users.load(42), ada);
}

}  // namespace support::behind_tables_test
