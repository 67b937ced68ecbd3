// The whole public surface, on real servers.

#include "cachewright/journal.hpp"
#include "cachewright/redis.hpp"
#include "support/mysql_fixture.hpp"

namespace support::public_names_test {

class Stack : public WithMySql {
 protected:
  RedisServer server;
  cw::Redis redis{server.url()};
  TempDir directory;
};

TEST_F(Stack, EveryPolicyWorksOverRedisAndMySql) {
  cw::LocalCache<std::uint64_t, User, cw::Lru> local{{.capacity = 10'000, .ttl = 5min}};
  local.put(42, ada);
  EXPECT_EQ(local.get(42)->name, "Ada");

  cw::WriteThrough<std::uint64_t, User> through{
      users, {.capacity = 10'000, .remote = redis.tier("users")}};
  through.put(42, ada);
  EXPECT_EQ(through.update(42, [](User& user) { user.balance += 10; })->balance, 110);

  const auto find_user = [&](std::uint64_t id) { return users.load(id); };
  cw::ReadThrough<std::uint64_t, User> reading{
      find_user, {.capacity = 10'000, .ttl = 5min, .remote = redis.tier("users")}};
  const std::vector<cw::Ref<User>> some = reading.get_many(std::vector<std::uint64_t>{7, 42});
  EXPECT_FALSE(some.at(0));
  EXPECT_EQ(some.at(1)->balance, 110);
  EXPECT_EQ(reading.stats().remote_hits, 1U);

  cw::CacheAside<std::uint64_t, User> aside{{.capacity = 10'000}};
  EXPECT_EQ(aside.get(42, find_user)->name, "Ada");
  aside.write(42, [&] { db.execute("UPDATE users SET name = 'Eve'"); });
  EXPECT_EQ(aside.get(42, find_user)->name, "Eve");

  through.erase(42);
  EXPECT_FALSE(reading.get(42));

  cw::WriteBehind<std::uint64_t, User> behind{std::make_shared<Users>(users),
                                              cw::Journal{directory / "users.journal"},
                                              {.capacity = 10'000}};
  behind.put(42, ada);
  behind.put(7, {7, "Bob", 0});
  behind.erase(7);
  EXPECT_TRUE(behind.flush(5s));
  EXPECT_EQ(db.query<User>("SELECT * FROM users"), std::vector{ada});
}

TEST_F(Stack, ATableScanBuildsAFilterAndWarmsACache) {
  users.save_many({{42, ada}, {7, {7, "Bob", 0}}});
  UserCache cache{users, {.remote = redis.tier("users")}};
  EXPECT_TRUE(cache.build_filter(users, {.expected_keys = 100}));
  EXPECT_EQ(cache.warm(users), 2U);
  EXPECT_TRUE(cache.get(7) && !cache.get(8));
  EXPECT_EQ(cache.stats().queries, 1U);
}

TEST_F(Stack, AnInsertUnderAnotherSpellingEndsAbsenceInRedis) {
  db.execute("CREATE TABLE people (name VARCHAR(20) PRIMARY KEY, id INT, balance BIGINT)");
  const cw::MySqlTable<&User::name> people{db, "people"};
  cw::WriteThrough<std::string, User> writer{people, {.remote = redis.tier("people")}};
  cw::ReadThrough<std::string, User> reader{people,
                                            {.remote = cw::Redis{server.url()}.tier("people")}};
  EXPECT_THAT([&] { writer.build_filter(people, {}); },
              fails_with<cw::InvalidArgument>("spellings"));
  EXPECT_FALSE(reader.get("ada"));
  writer.put("Ada", ada);
  EXPECT_EQ(copy_of(reader.get("ada", cw::fresh)), ada);
  writer.write("ADA", [&] { db.execute("DELETE FROM people"); });
  EXPECT_TRUE(eventually([&] { return !reader.get("ada"); }));
}

}  // namespace support::public_names_test
