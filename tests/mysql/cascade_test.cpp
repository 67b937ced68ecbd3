// A cache's own write reaches other cached rows through foreign keys and triggers.

#include "cachewright/journal.hpp"
#include "cachewright/redis.hpp"
#include "support/mysql_fixture.hpp"

namespace support::mysql_cascade_test {

struct Child {
  std::uint64_t id = 0;
  std::optional<std::uint64_t> parent;
};
CACHEWRIGHT_FIELDS(Child, id, parent)

using Children = cw::MySqlTable<&Child::id>;
using ChildCache = cw::WriteThrough<std::uint64_t, Child>;

class Cascade : public WithMySql {
 protected:
  Children create(const std::string& name, const std::string& parent, const std::string& action) {
    db.execute("CREATE TABLE " + name +
               " (id BIGINT UNSIGNED PRIMARY KEY, parent BIGINT UNSIGNED," +
               " FOREIGN KEY (parent) REFERENCES " + parent + " (id) ON DELETE " + action + ')');
    return {db, name};
  }

  /// The keys from 1 to 5 that have rows.
  template <class Cache>
  static std::vector<std::uint64_t> present(Cache& cache) {
    std::vector<std::uint64_t> keys;
    for (const auto& row : cache.get_many({1U, 2U, 3U, 4U, 5U})) {
      if (row) keys.push_back(row->id);
    }
    return keys;
  }

  using Keys = std::vector<std::uint64_t>;
};

TEST_F(Cascade, AnEraseEndsItsSubtreeAndNothingElse) {
  ChildCache tree{create("tree", "tree", "CASCADE")};
  tree.put_many({{1, {1, {}}}, {2, {2, 1}}, {3, {3, 2}}, {4, {4, {}}}, {5, {5, 4}}});
  EXPECT_EQ(present(tree), (Keys{1, 2, 3, 4, 5}));
  const auto loads = tree.stats().loads;
  tree.erase(1);
  EXPECT_EQ(present(tree), (Keys{4, 5}));
  EXPECT_EQ(tree.stats().loads - loads, 3U);
}

TEST_F(Cascade, ReachesOtherProcessesThroughATableThatNobodyCaches) {
  const RedisServer redis;
  create("orders", "users", "CASCADE");
  const Children table = create("items", "orders", "SET NULL");
  cw::ReadThrough<std::uint64_t, Child> items{table, {.remote = cw::Redis{redis.url()}.tier("i")}};
  ChildCache elsewhere{Children{cw::MySql{mysql().url()}, "items"},
                       {.remote = cw::Redis{redis.url()}.tier("i")}};
  const TempDir directory;
  cw::WriteBehind<std::uint64_t, User> behind{users, cw::Journal{directory / "journal"}};
  users.save(42, ada);
  db.execute("INSERT INTO orders VALUES (7, 42)");
  elsewhere.put(1, {1, 7});
  behind.erase(42);
  ASSERT_TRUE(behind.flush(20s));
  EXPECT_EQ(elsewhere.get(1, cw::fresh)->parent, std::nullopt);
}

TEST_F(Cascade, IsFencedBeforeItsCommit) {
  const RedisServer redis;
  ChildCache orders{create("orders", "users", "CASCADE"),
                    {.remote = cw::Redis{redis.url()}.tier("o")}};
  users.save(42, ada);
  orders.put(1, {1, 42});
  db.transaction([&] {
    users.erase(42);
    EXPECT_THAT(redis.command({"GET", "cw:o:1"}), testing::StartsWith("W"));
  });
  EXPECT_FALSE(orders.get(1));
}

TEST_F(Cascade, FollowsAForeignKeyThatIsAddedLater) {
  db.execute("CREATE TABLE orders (id BIGINT UNSIGNED PRIMARY KEY, parent BIGINT UNSIGNED)");
  const cw::MySql modest = limited();
  ChildCache orders{Children{modest, "orders"}};
  UserCache cache{Users{modest, "users"}};
  cache.erase(42);
  cache.put(42, ada);
  orders.put(1, {1, 42});
  db.execute("ALTER TABLE orders ADD FOREIGN KEY (parent) REFERENCES users (id) ON DELETE CASCADE");
  cache.erase(42);
  EXPECT_FALSE(orders.get(1));
}

TEST_F(Cascade, ClearsWhereTheRowsAreTooMany) {
  ChildCache orders{create("orders", "users", "CASCADE")};
  users.save(42, ada);
  std::vector<std::pair<std::uint64_t, Child>> rows;
  rows.reserve(10'010);
  for (std::uint64_t id = 0; id < 10'010; ++id) rows.emplace_back(id, Child{id, 42});
  orders.put_many(rows);
  EXPECT_TRUE(orders.get(10'009));
  users.erase(42);
  EXPECT_FALSE(orders.get(10'009));
}

TEST_F(Cascade, AChangeOfAReferencedColumnEndsTheChildsOldAndNewKeys) {
  db.execute("ALTER TABLE users ADD UNIQUE (name)");
  db.execute(
      "CREATE TABLE profiles (id INT, name VARCHAR(20) PRIMARY KEY, balance BIGINT,"
      " FOREIGN KEY (name) REFERENCES users (name) ON UPDATE CASCADE)");
  UserCache cache{users};
  cw::WriteThrough<std::string, User> profiles{cw::MySqlTable<&User::name>{db, "profiles"}};
  cache.put(42, ada);
  profiles.put("Ada", ada);
  const std::vector<std::function<void(const std::string&)>> renames{
      [&](const std::string& name) { cache.put(42, {42, name, 0}); },
      [&](const std::string& name) { cache.update(42, [&](User& user) { user.name = name; }); },
      [&](const std::string& name) { cache.put_many({{1, {1, "Bob", 0}}, {42, {42, name, 0}}}); }};
  std::string name = "Ada";
  for (const auto& rename : renames) {
    EXPECT_TRUE(profiles.get(name) && !profiles.get(name + 'x'));
    rename(name + 'x');
    EXPECT_TRUE(!profiles.get(name) && profiles.get(name + 'x'));
    name += 'x';
  }
  const auto loads = profiles.stats().loads;
  cache.put(42, {42, name, 5});
  EXPECT_TRUE(profiles.get(name));
  EXPECT_EQ(profiles.stats().loads, loads);
}

TEST_F(Cascade, ATriggerClearsTheCachesOfTheTablesThatItWrites) {
  ChildCache orders{create("orders", "users", "RESTRICT")};
  UserCache cache{users};
  cache.put(42, ada);
  db.execute("CREATE TABLE log (what VARCHAR(20))");
  db.execute(
      "CREATE TRIGGER logged AFTER INSERT ON orders FOR EACH ROW"
      " INSERT INTO log SELECT name FROM users WHERE id = NEW.parent");
  orders.put(1, {1, 42});
  EXPECT_EQ(cache.size(), 1U) << "it only reads that table";
  db.execute("DROP TRIGGER logged");
  db.execute("CREATE TRIGGER logged AFTER INSERT ON orders FOR EACH ROW INSERT log VALUES ('x')");
  db.execute("CREATE PROCEDURE charge() UPDATE `users` SET balance = balance - 1");
  db.execute("CREATE TRIGGER charged AFTER INSERT ON log FOR EACH ROW CALL charge()");
  orders.put(2, {2, 42});
  EXPECT_EQ(cache.get(42)->balance, 99);
  orders.erase(2);
  EXPECT_EQ(cache.size(), 1U) << "no trigger fires on a delete";
}

TEST_F(Cascade, ATriggerWhoseBodyIsHiddenClearsEveryOtherCache) {
  if (!mysql().is_mariadb) GTEST_SKIP() << "MySQL shows a trigger whole or not at all";
  create("orders", "users", "RESTRICT");
  db.execute(
      "CREATE TRIGGER charged AFTER INSERT ON orders FOR EACH ROW UPDATE users SET balance = 0");
  const cw::MySql modest = limited();
  UserCache cache{Users{modest, "users"}};
  cache.put(42, ada);
  Children{modest, "orders"}.save(1, {1, 42});
  EXPECT_EQ(cache.get(42)->balance, 0);
}

TEST_F(Cascade, FollowsAColumnThatATriggerChanges) {
  db.execute("ALTER TABLE users ADD code BIGINT UNSIGNED UNIQUE");
  db.execute(
      "CREATE TABLE orders (id BIGINT UNSIGNED PRIMARY KEY, parent BIGINT UNSIGNED,"
      " FOREIGN KEY (parent) REFERENCES users (code) ON UPDATE CASCADE)");
  db.execute("INSERT INTO users VALUES (42, 'Ada', 1, 1)");
  db.execute("CREATE TRIGGER coded BEFORE UPDATE ON users FOR EACH ROW SET NEW.code = NEW.balance");
  ChildCache orders{Children{db, "orders"}};
  orders.put(1, {1, 1});
  Users{db, "users"}.save(42, ada);
  EXPECT_EQ(orders.get(1)->parent, 100U);
}

TEST_F(Cascade, ATriggersEraseComesBackToItsOwnTableButItsCountingDoesNot) {
  create("orders", "users", "CASCADE ON UPDATE CASCADE");
  db.execute(
      "CREATE TRIGGER counted AFTER INSERT ON orders FOR EACH ROW"
      " UPDATE users SET balance = balance + 1 WHERE id = NEW.parent");
  db.execute(
      "CREATE TRIGGER closed AFTER DELETE ON orders FOR EACH ROW"
      " DELETE FROM users WHERE id = OLD.parent");
  ChildCache orders{Children{db, "orders"}};
  users.save(42, ada);
  orders.put(1, {1, 42});
  orders.put(2, {2, 42});
  EXPECT_EQ(orders.size(), 2U);
  orders.erase(1);
  EXPECT_EQ(present(orders), Keys{});
}

TEST_F(Cascade, PassesThroughATableOfAnotherDatabaseEvenIfItIsHidden) {
  db.execute("CREATE DATABASE elsewhere");
  db.execute(
      "CREATE TABLE elsewhere.orders (id BIGINT UNSIGNED PRIMARY KEY, parent BIGINT UNSIGNED,"
      " FOREIGN KEY (parent) REFERENCES shop.users (id) ON DELETE CASCADE)");
  create("items", "elsewhere.orders", "CASCADE");
  for (const cw::MySql& client : {db, limited()}) {
    users.save(42, ada);
    db.execute("INSERT INTO elsewhere.orders VALUES (7, 42)");
    ChildCache items{Children{client, "items"}};
    items.put(1, {1, 7});
    Users{client, "users"}.erase(42);
    EXPECT_FALSE(items.get(1));
  }
  db.execute("DROP TABLE items");
  db.execute("DROP DATABASE elsewhere");
}

TEST_F(Cascade, ATriggerThatChangesTheKeyEndsItsAbsence) {
  db.execute("CREATE TRIGGER moved BEFORE INSERT ON users FOR EACH ROW SET NEW.id = NEW.id % 10");
  UserCache cache{Users{db, "users"}};
  EXPECT_EQ(present(cache), Keys{});
  cache.put(42, ada);
  EXPECT_EQ(present(cache), Keys{2});
  cache.put_many({{13, {13, "", 0}}, {4, {4, "", 0}}});
  EXPECT_EQ(present(cache), (Keys{2, 3, 4}));
}

TEST_F(Cascade, FollowsATriggerThroughAViewThatItReads) {
  ChildCache orders{create("orders", "users", "RESTRICT")};
  UserCache cache{users};
  cache.put(42, ada);
  db.execute(
      "CREATE FUNCTION charge() RETURNS INT DETERMINISTIC"
      " BEGIN UPDATE users SET balance = 0; RETURN 1; END");
  db.execute("CREATE VIEW charging AS SELECT charge() AS done");
  db.execute(
      "CREATE TRIGGER charged AFTER INSERT ON orders FOR EACH ROW"
      " SET @done = (SELECT done FROM charging)");
  orders.put(1, {1, {}});
  EXPECT_EQ(cache.get(42)->balance, 0);
}

}  // namespace support::mysql_cascade_test
