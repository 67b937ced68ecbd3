// A table's writes have the effect of the statements that a person would write.

#include <random>

#include "support/mysql_fixture.hpp"

namespace support::mysql_statements_test {

using Rows = std::vector<std::pair<std::uint64_t, User>>;

/// What makes a table more than plain. `@` stands for its name.
struct Feature {
  const char* name;
  std::vector<std::string> statements;
};

const std::vector<Feature> features{
    {"Plain", {}},
    {"UniqueIndex", {"ALTER TABLE @ ADD UNIQUE (name)"}},
    {"UniqueDefault",
     {"ALTER TABLE @ ADD slot INT UNIQUE", "UPDATE @ SET slot = id",
      "ALTER TABLE @ ALTER slot SET DEFAULT 1"}},
    {"NoDefault", {"ALTER TABLE @ ADD secret INT NOT NULL"}},
    {"Counter", {"ALTER TABLE @ ADD serial INT AUTO_INCREMENT UNIQUE"}},
    {"Check",
     {"ALTER TABLE @ ADD floor INT DEFAULT 0", "UPDATE @ SET floor = -9",
      "ALTER TABLE @ ADD CHECK (balance >= floor)"}},
    {"Triggers",
     {"CREATE TRIGGER @_new BEFORE INSERT ON @ FOR EACH ROW SET NEW.name = UPPER(NEW.name)",
      "CREATE TRIGGER @_in BEFORE INSERT ON @ FOR EACH ROW INSERT INTO @_log (what) VALUES "
      "(NEW.id)",
      "CREATE TRIGGER @_up AFTER UPDATE ON @ FOR EACH ROW INSERT INTO @_log (what) VALUES "
      "(-NEW.balance)"}}};

/// A cache writes to `ours`, and plain SQL to `twin`. The parameter's flag limits the user.
class Twins : public WithMySql, public testing::WithParamInterface<std::tuple<Feature, bool>> {
 protected:
  Twins() {
    on_both(
        {"CREATE TABLE @ (id INT UNSIGNED PRIMARY KEY, name VARCHAR(9) NOT NULL, balance INT NOT "
         "NULL)",
         "CREATE TABLE @_log (at INT AUTO_INCREMENT PRIMARY KEY, what INT)"});
    cache.emplace(Users{std::get<1>(GetParam()) ? limited() : db, "ours"});
    Rows first;
    for (std::uint64_t id = 0; id < 20; ++id)
      first.emplace_back(id, User{id, std::to_string(id), 0});
    save(first);
    on_both(std::get<0>(GetParam()).statements);
  }

  void on_both(const std::vector<std::string>& statements) const {
    for (const std::string table : {"ours", "twin"}) {
      for (std::string sql : statements) {
        for (std::size_t at = 0; (at = sql.find('@')) != std::string::npos;)
          sql.replace(at, 1, table);
        db.execute(sql);
      }
    }
  }

  void save(const Rows& rows) {
    const auto by_hand = [&] {
      for (const auto& [id, row] : rows) {
        db.execute(db.query<int>("SELECT 1 FROM twin WHERE id = ?", id).empty()
                       ? "INSERT INTO twin (name, balance, id) VALUES (?, ?, ?)"
                       : "UPDATE twin SET name = ?, balance = ? WHERE id = ?",
                   row.name, row.balance, id);
      }
    };
    const auto is_rejected = [](const auto& work) {
      return testing::Value(work, testing::Throws<cw::Rejected>());
    };
    EXPECT_EQ(is_rejected([&] {
                rows.size() == 1 ? cache->put(rows[0].first, rows[0].second)
                                 : cache->put_many(rows);
              }),
              is_rejected([&] { db.transaction(by_hand); }));
  }

  [[nodiscard]] auto content_of(const std::string& table) const {
    auto& database = cw::detail::mysql::database_of(db);
    return std::pair{database.read("SELECT * FROM " + table + " ORDER BY id", {}).rows,
                     db.query<int>("SELECT what FROM " + table + "_log ORDER BY at")};
  }

  std::optional<UserCache> cache;
};

INSTANTIATE_TEST_SUITE_P(AfterAnAlter, Twins,
                         testing::Combine(testing::ValuesIn(features), testing::Bool()),
                         [](const auto& each) {
                           return std::get<0>(each.param).name +
                                  std::string{std::get<1>(each.param) ? "Limited" : ""};
                         });

TEST_P(Twins, StayEqual) {
  std::mt19937 random{1};
  for (int step = 0; step < 60; ++step) {
    Rows rows;
    const std::uint64_t keys = step % 2 == 0 ? 20 : 40;
    for (std::size_t count = std::array{1U, 1U, 3U, 12U, 70U}[random() % 5]; count > 0; --count) {
      const std::uint64_t id = random() % keys;
      const std::string name = 'n' + std::to_string(random() % (step % 3 == 0 ? 30 : 100'000));
      rows.emplace_back(id, User{id, name, static_cast<int>(random() % 100) - 3});
    }
    save(rows);
    const std::uint64_t erased = 20 + random() % 20;
    cache->erase(erased);
    db.execute("DELETE FROM twin WHERE id = ?", erased);
    ASSERT_TRUE(content_of("ours") == content_of("twin")) << "at step " << step;
  }
}

using Statements = WithMySql;
using Moment = std::chrono::sys_seconds;

struct Stamped {
  std::uint64_t id = 0;
  int count = 0;
  Moment changed;
};
CACHEWRIGHT_FIELDS(Stamped, id, count, changed)

TEST_F(Statements, AColumnThatUpdatesItselfAdvancesUnlessItIsSet) {
  db.execute(
      "CREATE TABLE t (id INT PRIMARY KEY, count INT, changed TIMESTAMP NOT NULL"
      " DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP)");
  cw::WriteThrough<std::uint64_t, Stamped> cache{cw::MySqlTable<&Stamped::id>{db, "t"}};
  const Moment old{1'000'000'000s};
  const auto put_all = [&](int count) {
    std::vector<std::pair<std::uint64_t, Stamped>> rows;
    rows.reserve(16);
    for (std::uint64_t id = 0; id < 16; ++id) rows.emplace_back(id, Stamped{id, count, old});
    cache.put_many(rows);
  };
  put_all(0);
  EXPECT_GT(cache.update(1, [](Stamped& row) { ++row.count; })->changed, old);
  cache.put(2, {2, 1, old});
  EXPECT_GT(cache.get(2)->changed, old);
  EXPECT_EQ(cache.update(3, [&](Stamped& row) { row.changed = old + 1s; })->changed, old + 1s);
  put_all(5);
  EXPECT_EQ(cache.get(3)->changed, old);
  EXPECT_GT(cache.get(15)->changed, old);
}

TEST_F(Statements, ConcurrentWritersOfNewAndErasedKeysAllSucceed) {
  UserCache cache{users};
  in_parallel(4, [&](int thread) {
    for (std::uint64_t id = 0; id < 100; ++id) {
      const auto write = [&] {
        cache.put_many(
            {{1000 + id, {1000 + id, "", thread}}, {2000 + id, {2000 + id, "", thread}}});
        thread % 2 == 0 ? cache.put(1, {1, "", thread}) : cache.erase(1);
      };
      EXPECT_NO_THROW(write());
    }
  });
  EXPECT_EQ(db.query<int>("SELECT COUNT(*) FROM users WHERE id > 1").at(0), 200);
}

TEST_F(Statements, ATransactionSavesRowsThatItsSnapshotHasWrong) {
  users.save_many({{1, {1, "", 0}}, {2, {2, "", 0}}, {3, {3, "", 0}}});
  db.transaction([&] {
    EXPECT_TRUE(users.load(1));
    mysql().execute("UPDATE users SET id = id + 10");
    users.save(1, {1, "", 1});
    users.save(11, {11, "", 1});
    users.save_many({{2, {2, "", 1}}, {3, {3, "", 1}}, {12, {12, "", 1}}, {13, {13, "", 1}}});
  });
  EXPECT_EQ(db.query<int>("SELECT balance FROM users"), std::vector(6, 1));
}

TEST_F(Statements, APlainTableTakesABatchInOneStatementAndIsSeldomDescribed) {
  Rows rows;
  for (std::uint64_t id = 0; id < 512; ++id) rows.emplace_back(id, User{id, "", 0});
  users.save(7, rows[7].second);
  const auto writes = [] { return mysql().status("Com_insert") + mysql().status("Com_update"); };
  const auto before = writes();
  users.save_many(rows);
  EXPECT_EQ(writes() - before, 1U);
  const auto described = mysql().status("Com_show_create_table");
  for (std::uint64_t id = 500; id < 530; ++id) {
    users.save(id, {id, "", 1});
    users.update(id, [](User& user) { ++user.balance; });
    static_cast<void>(users.load_many({id, 600, 601}));
    users.erase(id);
  }
  EXPECT_LT(mysql().status("Com_show_create_table") - described, 15U);
}

}  // namespace support::mysql_statements_test
