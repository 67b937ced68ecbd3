// A client gets over closed connections unnoticed, and does not flood a server that refuses it.

#include "support/redis_fixture.hpp"
#include "support/redis_groups.hpp"

namespace support::reconnection_test {

class Reconnection : public WithRedis {
 protected:
  /// Reads for two seconds. Expects `count` to grow by no more than a burst and a trickle.
  static void expect_few_connections(Reading& cache, const std::function<long()>& count, long burst,
                                     long each_second) {
    const auto start = std::chrono::steady_clock::now();
    const auto elapsed = [&] { return std::chrono::steady_clock::now() - start; };
    const long before = count();
    for (int key = 100; elapsed() < 2s; ++key) EXPECT_FALSE(cache.get(key));
    const long opened = count() - before;
    EXPECT_LE(opened,
              burst + each_second * std::chrono::ceil<std::chrono::seconds>(elapsed()).count());
  }

  static void fail_a_snapshot(const RedisServer& redis) {
    std::filesystem::create_directory(redis.file("dump.rdb"));
    redis.command({"CONFIG", "SET", "save", "3600 1"});
    redis.command({"BGSAVE"});
    ASSERT_TRUE(
        eventually([&] { return redis.command({"INFO"}).contains("rdb_last_bgsave_status:err"); }));
  }
};

TEST_F(Reconnection, ACallThatSpansNodesSurvivesAMishapOnAllOfThem) {
  RedisCluster cluster;
  Through cache{std::ref(store), via(cluster.url(), {.capacity = 0})};
  const auto keys = std::views::iota(0, 20);
  const auto on_every_node = [&](std::initializer_list<std::string_view> words) {
    for (const auto& node : cluster.servers) node->command(words);
  };
  const auto survive = [&](const std::function<void()>& call) {
    call();
    on_every_node({"CLIENT", "KILL", "TYPE", "normal"});
    EXPECT_NO_THROW(call());
    on_every_node({"SCRIPT", "FLUSH"});
    EXPECT_NO_THROW(call());
  };
  survive([&] { EXPECT_TRUE(cache.build_filter([&] { return keys; }, {})); });
  survive([&] { cache.clear(); });
  survive([&] { cache.invalidate_many(keys); });
  survive([&] { static_cast<void>(cache.get_many(keys)); });
  cluster.move_slot_of("cw:t:1", [&] { survive([&] { cache.invalidate_many(keys); }); });
  EXPECT_EQ(cache.stats().remote_errors, 0U);
}

TEST_F(Reconnection, AServerThatRefusesCommandsKeepsItsConnections) {
  const auto node = HandMadeCluster::start_node();
  const HandMadeCluster cluster{{node.get()}};
  const RedisServer& single = server;
  for (const RedisServer* redis : {&single, static_cast<const RedisServer*>(node.get())}) {
    Reading cache{std::ref(store),
                  via(redis == &server ? server.url() : HandMadeCluster::url_of({redis}))};
    fail_a_snapshot(*redis);
    expect_few_connections(
        cache, [&] { return info_of(*redis, "total_connections_received"); }, 4, 0);
    redis->command({"CONFIG", "SET", "save", ""});
    EXPECT_TRUE(comes_to_hit(cache, 1));
  }
}

TEST_F(Reconnection, AServerThatRefusesConnectionsGetsFew) {
  namespace redis = cw::detail::redis;
  redis::Connection admin{redis::Address{server.url()}, 20s};
  const auto attempts = [&] {
    const redis::Reply stats = admin.run({"INFO", "stats"});
    return std::stol(std::string{redis::info_field(*stats, "total_connections_received")}) +
           std::stol(std::string{redis::info_field(*stats, "rejected_connections")});
  };
  Through cache{std::ref(store), shared()};
  for (const auto& [setting, refusing, usual] :
       {std::array<std::string, 3>{"maxclients", "1", "100"},
        std::array<std::string, 3>{"requirepass", "changed", server.password}}) {
    admin.run({"CONFIG", "SET", setting, refusing});
    for (const char* type : {"normal", "pubsub"}) admin.run({"CLIENT", "KILL", "TYPE", type});
    expect_few_connections(cache, attempts, 25, 4);
    admin.run({"CONFIG", "SET", setting, usual});
    ASSERT_TRUE(eventually([&] {
      return !testing::Value([&] { cache.put(1, "new"); }, testing::Throws<cw::Error>());
    }));
    EXPECT_TRUE(comes_to_hit(cache, 1));
  }
}

}  // namespace support::reconnection_test
