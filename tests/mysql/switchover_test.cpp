#include "cachewright/redis.hpp"
#include "support/mysql_pair.hpp"

namespace support::mysql_switchover_test {

using Switchover = WithMySqlPair;
using UserReader = cw::ReadThrough<std::uint64_t, User>;

auto own_query(const cw::MySql& db) {
  return [db](std::uint64_t id) {
    return std::optional{db.query<User>("SELECT * FROM users WHERE id = ?", id).at(0)};
  };
}

TEST_F(Switchover, ATableNeverReadsTheDemotedPrimary) {
  std::vector<Users> tables;
  tables.reserve(5);
  while (tables.size() < 5) tables.emplace_back(connect(), "users");
  switch_over();
  name.point_at(second.port());
  set_balance(second, 2);
  second.execute("INSERT INTO users VALUES (2, 'Eve', 2)");
  EXPECT_EQ(tables[0].load(1).value().balance, 2);
  EXPECT_TRUE(tables[1].load(2));
  EXPECT_TRUE(tables[2].load_many({2, 3}).at(0));
  EXPECT_EQ(tables[3].update(1, [](User& user) { ++user.balance; }).value().balance, 3);
  EXPECT_EQ(UserReader{tables[4]}.warm(tables[4]), 2U);
}

TEST_F(Switchover, ATableIsUnavailableUntilTheNameHasMoved) {
  // This user may write to a read-only server.
  const Users table{cw::MySql{first.url_at(name.port()), {.replicas = {first.url()}}}, "users"};
  switch_over();
  set_balance(second, 2);
  EXPECT_THAT([&] { return table.load(1); }, fails_with<cw::Unavailable>("read-only"));
  EXPECT_THAT([&] { table.save(1, {1, "", 3}); }, fails_as(cw::Outcome::not_applied));
  EXPECT_THAT([&] { table.erase(1); }, fails_as(cw::Outcome::not_applied));
  name.point_at(second.port());
  EXPECT_EQ(table.load(1).value().balance, 2);
}

TEST_F(Switchover, WhatOwnStatementsCachedMeanwhileDoesNotStay) {
  const RedisServer redis;
  UserReader cache{own_query(connect()), {.remote = cw::Redis{redis.url()}.tier("t")}};
  EXPECT_EQ(balance_in(cache), 1);
  switch_over();
  set_balance(second, 2);
  cache.invalidate(1);
  EXPECT_TRUE(eventually([&] { return !balance_in(cache); }, 10s));
  name.point_at(second.port());
  EXPECT_TRUE(eventually([&] { return balance_in(cache) == 2; }, 10s));
}

TEST_F(Switchover, AReadOnlySpellKeepsATablesCacheAndAnswersPlainQueries) {
  std::atomic<int> warnings{0};
  const cw::MySql db = connect({.on_event = [&](const cw::Event&) { ++warnings; }});
  UserReader cache{Users{db, "users"}};
  EXPECT_EQ(balance_in(cache), 1);
  first.demote();
  ASSERT_TRUE(eventually([&] { return warnings > 0; }, 10s));
  EXPECT_EQ(db.query<int>("SELECT balance FROM users").at(0), 1);
  first.promote();
  EXPECT_FALSE(cache.get(2));
  EXPECT_EQ(cache.size(), 1U);
}

TEST_F(Switchover, AFailoverEndsTheRowsThatItLost) {
  const cw::MySql db = connect();
  UserCache table{Users{db, "users"}};
  UserReader own{own_query(db)};
  second.promote();
  table.put(1, {1, "Ada", 2});
  EXPECT_EQ(balance_in(own), 2);
  name.point_at(second.port());
  name.cut();
  EXPECT_TRUE(eventually([&] { return table.size() + own.size() == 0; }, 10s));
  EXPECT_EQ(balance_in(table), 1);
  EXPECT_EQ(balance_in(own), 1);
}

TEST_F(Switchover, AClientThatStartsHalfWayThroughFollows) {
  switch_over();
  UserReader cache{Users{connect(), "users"}};
  EXPECT_EQ(balance_in(cache), 1);
  name.point_at(second.port());
  set_balance(second, 2);
  EXPECT_TRUE(eventually([&] { return balance_in(cache) == 2; }, 10s));
}

TEST_F(Switchover, AUrlOfAReplicaKeepsWorkingThroughAPromotionAndBack) {
  name.point_at(second.port());
  const cw::MySql db = connect();
  UserReader table{Users{db, "users"}, {.capacity = 0}};
  UserReader own{own_query(db), {.capacity = 0}};
  for (const auto step : {&MySqlServer::demote, &MySqlServer::promote, &MySqlServer::demote}) {
    (second.*step)();
    EXPECT_EQ(balance_in(table), 1);
    name.cut();
    EXPECT_EQ(balance_in(own), 1);
  }
}

}  // namespace support::mysql_switchover_test
