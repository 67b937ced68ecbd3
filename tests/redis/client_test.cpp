#include "support/redis_fixture.hpp"

namespace support::redis_client_test {

using RedisClient = WithRedis;

TEST_F(RedisClient, UsesAUserADatabaseAndASocket) {
  server.command({"ACL", "SETUSER", "app", "on", ">p@ss", "allkeys", "allchannels", "+@all"});
  Through first{std::ref(store),
                via("redis://app:p%40ss@127.0.0.1:" + std::to_string(server.port()) + "/3")};
  Reading second{std::ref(store),
                 via("redis+unix://:" + server.password + '@' + server.socket() + "?db=3")};
  first.put(1, "new");
  EXPECT_EQ(copy_of(second.get(1)), "new");
  EXPECT_EQ(store.loads, 0);
  EXPECT_EQ(server.command({"DBSIZE"}), "0");
}

TEST_F(RedisClient, NamesWhatIsWrongAndNeverThePassword) {
  const std::string address = "127.0.0.1:" + std::to_string(server.port());
  const std::map<std::string, std::string> causes{
      {"redis://:hunter2@" + address, "wrong user name or password"},
      {"redis://" + address, "needs a password"},
      {server.url() + "/99", "no database 99"},
      {"redis://:hunter2@" + address + "/x", "not a number"},
      {"http://:hunter2@" + address, "scheme"},
      {"redis://:hunter2@", "no host"}};
  for (const auto& each : causes) {
    EXPECT_THAT([&] { cw::Redis{each.first}; },
                testing::ThrowsMessage<cw::InvalidArgument>(
                    testing::AllOf(HasSubstr(each.second), testing::Not(HasSubstr("hunter2")))));
  }
  server.kill();
  EXPECT_THAT([&] { cw::Redis{server.url()}; }, fails_with<cw::Unavailable>(address));
}

TEST_F(RedisClient, RefusesToStartWithoutItsChannel) {
  server.command({"ACL", "SETUSER", "deaf", "on", ">x", "~*", "resetchannels", "+@all"});
  EXPECT_THAT([&] { Aside{via("redis://deaf:x@127.0.0.1:" + std::to_string(server.port()))}; },
              fails_with<cw::InvalidArgument>("NOPERM"));
}

TEST_F(RedisClient, RefusesToStartWithoutASubcommandThatItReliesOn) {
  server.command(
      {"ACL", "SETUSER", "limited", "on", ">x", "~*", "&*", "+@all", "-client", "+client|id"});
  EXPECT_THAT([&] { Aside{via("redis://limited:x@127.0.0.1:" + std::to_string(server.port()))}; },
              fails_with<cw::InvalidArgument>("refuses a command"));
}

TEST_F(RedisClient, ConcurrentCallersShareConnectionsAndGetTheirOwnReplies) {
  for (int key = 0; key < 32; ++key)
    store.set(key, std::string(static_cast<std::size_t>(key) * 3000, 'v'));
  Proxy proxy{server.port()};
  Reading cache{std::ref(store), via(server.url_at(proxy.port()), {.capacity = 0})};
  in_parallel(32, [&](int key) {
    for (int round = 0; round < 30; ++round) {
      EXPECT_EQ(cache.get(key)->size(), static_cast<std::size_t>(key) * 3000);
      if (key == 0 && round == 20) proxy.cut();
    }
  });
  EXPECT_GT(cache.stats().remote_hits, 32U * 20);
  const std::string clients = server.command({"CLIENT", "LIST"});
  EXPECT_LT(std::ranges::count(clients, '\n'), 16);
}

TEST_F(RedisClient, KeepsAwkwardBytesAsData) {
  using Cache = cw::CacheAside<std::string, std::string>;
  const cw::Redis other{server.url()};
  Cache first{{.remote = cw::Redis{server.url()}.tier("a:{b}")}};
  Cache second{{.remote = other.tier("a:{b}")}};
  const std::string awkward{"' \"{x}\r\nFLUSHALL\r\n%s\0:", 22};
  std::string value = awkward + std::string(1 << 20, '\0');
  EXPECT_EQ(*first.get(awkward, [&](const std::string&) { return value; }), value);
  EXPECT_EQ(*second.get(awkward, [](const std::string&) { return "loaded"; }), value);
  first.invalidate(awkward);
  EXPECT_TRUE(eventually([&] { return second.size() == 0; }));
  EXPECT_THAT([&] { first.invalidate(std::string(20'000, 'k')); },
              fails_with<cw::InvalidArgument>("the key takes"));
}

TEST_F(RedisClient, RefusesAnOversizedValueBeforeTheStoreHasIt) {
  Through cache{std::ref(store), shared()};
  EXPECT_THAT([&] { cache.put(1, std::string(cw::max_value_bytes, 'v')); },
              fails_with<cw::InvalidArgument>("64 MiB"));
  EXPECT_EQ(store.saves, 0);
}

TEST_F(RedisClient, ReconnectsAndReloadsItsScriptsUnnoticed) {
  Through cache{std::ref(store), shared({.capacity = 0})};
  for (int round = 0; round < 3; ++round) {
    server.command({"CLIENT", "KILL", "TYPE", "normal"});
    cache.put(1, std::string(4 << 20, 'v'));
    server.command({"SCRIPT", "FLUSH"});
    cache.put(1, "new");
  }
  EXPECT_EQ(copy_of(cache.get(1)), "new");
  EXPECT_EQ(store.loads, 0);
  EXPECT_EQ(cache.stats().remote_errors, 0U);
}

TEST_F(RedisClient, WritingToAClosedSocketRaisesNoSignal) {
  namespace redis = cw::detail::redis;
  redis::Connection connection{redis::Address{server.url()}, 20s};
  server.kill();
  for (int round = 0; round < 3; ++round) {
    EXPECT_THROW(connection.run(redis::Pipeline{}.command({"PING"})), cw::Unavailable);
  }
}

}  // namespace support::redis_client_test
