#include "cachewright/journal.hpp"
#include "support/mysql_fixture.hpp"

namespace support::mysql_table_test {

using MySqlTable = WithMySql;
using ByName = cw::MySqlTable<&User::name>;

TEST_F(MySqlTable, NamesWhatIsMissing) {
  EXPECT_THAT([&] { Users(db, "nowhere"); }, fails_with<cw::InvalidArgument>("nowhere"));
  EXPECT_THAT([&] { Users(db, "users", {{{"name", "nick"}}}); },
              fails_with<cw::InvalidArgument>("no column `nick`"));
  EXPECT_THAT([&] { Users(db, "users", {{{"nick", "name"}}}); },
              fails_with<cw::InvalidArgument>("no field nick"));
  EXPECT_THAT([&] { ByName(db, "users"); }, fails_with<cw::InvalidArgument>("unique index"));
}

TEST_F(MySqlTable, MapsOddNamesAndACompositeKey) {
  db.execute(
      "CREATE TABLE `a``b; --` (`order` VARBINARY(9), ID INT, `?` BIGINT, PRIMARY KEY (ID, "
      "`order`))");
  using Table = cw::MySqlTable<&User::name, &User::id>;
  const Table table{db, "a`b; --", {.columns = {{"name", "order"}, {"balance", "?"}}}};
  std::vector<std::pair<Table::Key, User>> rows;
  std::vector<Table::Key> keys;
  for (std::uint64_t at = 0; at < 5000; ++at) {
    const User user{
        at / 3, {static_cast<char>(0xfd + at % 3), '\0'}, static_cast<std::int64_t>(at)};
    rows.emplace_back(keys.emplace_back(user.name, user.id), user);
  }
  table.save_many(rows);
  std::size_t scanned = 0;
  table.scan_keys(
      [&](const std::vector<Table::Key>& page) { return (scanned += page.size()) > 0; });
  EXPECT_EQ(scanned, 5000U);
  table.erase_many({keys[1], keys[2], keys[3]});
  const auto found = table.load_many(keys);
  for (std::size_t at = 0; at < keys.size(); ++at) {
    ASSERT_EQ(found.at(at), at >= 1 && at <= 3 ? std::nullopt : std::optional{rows[at].second});
  }
}

TEST_F(MySqlTable, LoadsABatchWithOneQuery) {
  users.save(42, ada);
  UserCache cache{users};
  const auto baseline = mysql().status("Com_stmt_execute");
  const auto before = mysql().status("Com_stmt_execute");
  EXPECT_EQ(*cache.get_many(std::views::iota(0U, 100U)).at(42), ada);
  EXPECT_EQ(mysql().status("Com_stmt_execute") - before, before - baseline + 1);
}

TEST_F(MySqlTable, SavesABatchWholeOrNotAtAll) {
  EXPECT_THROW(users.save_many({{42, ada}, {1, {1, "a", 0}}, {2, {2, std::string(99, 'x'), 0}}}),
               cw::Rejected);
  EXPECT_FALSE(users.load(42));
}

TEST_F(MySqlTable, RefusesAKeyThatIsNotTheValuesOwn) {
  UserCache cache{users};
  EXPECT_THAT([&] { cache.put(43, ada); }, fails_with<cw::Rejected>("key differs"));
  cache.put(42, ada);
  EXPECT_THAT([&] { cache.update(42, [](User& user) { ++user.id; }); },
              fails_with<cw::Rejected>("key differs"));
}

TEST_F(MySqlTable, NeverOverwritesAnotherRowThroughASecondUniqueIndex) {
  db.execute("ALTER TABLE users ADD UNIQUE (name)");
  const Users table{db, "users"};
  table.save(42, {42, "Ada", 1});
  table.save(42, ada);
  EXPECT_THAT([&] { table.save(7, {7, "Ada", 0}); }, fails_with<cw::Rejected>("unique index"));
  EXPECT_EQ(table.load(42), ada);
}

TEST_F(MySqlTable, CachesTheRowAsTheServerStoredIt) {
  db.execute(
      "CREATE TABLE computed (id INT PRIMARY KEY, name CHAR(9), balance BIGINT AS (id * 2))");
  UserCache cache{Users{db, "computed"}};
  cache.put(42, {42, "Ada  ", 0});
  EXPECT_EQ(*cache.get(42), (User{42, "Ada", 84}));
  EXPECT_EQ(cache.stats().loads, 0U);
}

TEST_F(MySqlTable, UpdatesLoseNoIncrementWithEitherLock) {
  db.execute("ALTER TABLE users ADD version INT NOT NULL");
  const Users optimistic{db, "users", {.version_column = "version"}};
  for (const Users& table : {optimistic, users}) {
    optimistic.save(42, ada);
    std::atomic<int> acknowledged{0};
    in_parallel(4, [&](int) {
      for (int round = 0; round < 25; ++round) {
        const auto add = [&] { table.update(42, [](User& user) { ++user.balance; }); };
        acknowledged += testing::Value(add, testing::Throws<cw::Conflict>()) ? 0 : 1;
      }
    });
    EXPECT_GT(acknowledged, 50);
    EXPECT_EQ(table.load(42).value().balance, 100 + acknowledged);
    EXPECT_FALSE(table.update(7, [](User&) { FAIL(); }));
  }
  const auto always_overtaken = [&](User&) { optimistic.save(42, ada); };
  EXPECT_THROW(optimistic.update(42, always_overtaken), cw::Conflict);
}

TEST_F(MySqlTable, AUuidIsAKeyInAnySpelling) {
  if (!mysql().is_mariadb) GTEST_SKIP() << "MySQL has no such type";
  db.execute("CREATE TABLE things (name UUID PRIMARY KEY, id INT, balance BIGINT)");
  const ByName table{db, "things"};
  cw::WriteThrough<std::string, User> cache{table};
  const std::string usual = "123e4567-e89b-12d3-a456-426655440000";
  const std::string other = "123E4567E89B12D3A456426655440000";
  EXPECT_FALSE(cache.get(other));
  cache.put(usual, {1, usual, 1});
  EXPECT_EQ(copy_of(cache.get_many({other, "junk"}).at(0)), (User{1, usual, 1}));
  EXPECT_EQ(cache.warm(table), 1U);
  cache.erase(other);
  EXPECT_FALSE(cache.get(usual));
  EXPECT_THROW(cache.put("junk", {1, "junk", 1}), cw::Rejected);
}

TEST_F(MySqlTable, KeysThatDifferByPaddingAreOneUnderACollationWithLevels) {
  if (!mysql().is_mariadb) GTEST_SKIP() << "MySQL's collations with levels do not pad";
  for (const std::string collation : {"as_ci", "ai_ci", "as_cs", "ai_cs", "nopad_as_ci"}) {
    db.execute("CREATE OR REPLACE TABLE people (name VARCHAR(20) COLLATE utf8mb4_uca1400_" +
               collation + " PRIMARY KEY, id INT, balance BIGINT)");
    const ByName table{db, "people"};
    table.save("é", {1, "é", 0});
    for (const std::string key : {"é\u00a0", "é \u2003\u00a0 ", "É\u00a0", "e\u00a0", "é\u00a0x",
                                  "é \u200b", "e\u0301\u3000", "\u00a0"}) {
      EXPECT_EQ(table.identity(key) == table.identity("é"), table.load(key).has_value())
          << collation << ' ' << key;
    }
  }
}

class Spellings : public WithMySql, public testing::WithParamInterface<std::array<std::string, 3>> {
 protected:
  ByName create() {
    db.execute("CREATE TABLE people (name VARCHAR(20) COLLATE " + GetParam()[0] +
               " PRIMARY KEY, id INT, balance BIGINT)");
    return {db, "people"};
  }

  template <class Cache>
  void expect_one_row(Cache& cache) {
    const auto balances = [&] {
      std::vector<std::int64_t> found;
      for (const auto& user : cache.get_many({one, other}))
        found.push_back(user ? user->balance : 0);
      return found;
    };
    EXPECT_THAT(balances(), testing::Each(0));
    cache.put(one, {1, one, 1});
    EXPECT_THAT(balances(), testing::Each(1));
    cache.put(other, {1, other, 2});
    EXPECT_THAT(balances(), testing::Each(2));
    EXPECT_THAT(balances(), testing::Each(2));
    EXPECT_EQ(cache.stats().local_hits, 2U);
    cache.erase(other);
    EXPECT_THAT(balances(), testing::Each(0));
  }

  const std::string one = GetParam()[1];
  const std::string other = GetParam()[2];
  ByName table = create();
};

INSTANTIATE_TEST_SUITE_P(Equal, Spellings,
                         testing::ValuesIn(std::vector<std::array<std::string, 3>>{
                             {"utf8mb4_general_ci", "Ada", "ada  "},
                             {"utf8mb4_unicode_ci", "Straße", "STRASSE\u00a0"},
                             {"utf8mb4_czech_ci", "Chata", "chata"},
                             {"utf8mb4_bin", "Ada", "Ada "},
                             {"latin1_swedish_ci", "José", "jose"}}));

TEST_P(Spellings, AreOneRowWhenWrittenThrough) {
  cw::WriteThrough<std::string, User> cache{table};
  expect_one_row(cache);
  EXPECT_NE(table.identity(one), table.identity(one + 'x'));
}

TEST_P(Spellings, AreOneRowForALoaderThatBorrowsTheIdentity) {
  cw::CacheAside<std::string, User> cache{
      {.identity = [&](const std::string& key) { return table.identity(key); }}};
  const auto load = [&](const std::string& key) { return table.load(key); };
  EXPECT_FALSE(cache.get(one, load));
  cache.write(other, [&] { table.save(other, {1, other, 1}); });
  EXPECT_TRUE(cache.get(one, load));
}

TEST_P(Spellings, AreOneRowWhilePending) {
  const TempDir directory;
  cw::WriteBehind<std::string, User> cache{
      table, cw::Journal{directory / "journal"}, {}, {.max_delay = 1h}};
  expect_one_row(cache);
  EXPECT_THROW(cache.put("\xff", {1, "\xff", 0}), cw::Error);
}

}  // namespace support::mysql_table_test
