// Nodes come and go, and a client stays with the cluster or the Sentinels that it joined.

#include "support/redis_fixture.hpp"
#include "support/redis_groups.hpp"

namespace support::membership_test {

class Membership : public WithRedis {
 protected:
  using Cluster = HandMadeCluster;

  // All start together, since a node takes no commands in its first two seconds.
  Membership() {
    for (auto& node : nodes) node = Cluster::start_node();
  }

  [[nodiscard]] const RedisServer* node(std::size_t at) const { return nodes.at(at).get(); }

  [[nodiscard]] Options through(std::initializer_list<std::size_t> seeds,
                                Options options = {}) const {
    std::vector<const RedisServer*> servers;
    for (const std::size_t at : seeds) servers.push_back(node(at));
    return via(Cluster::url_of(servers), std::move(options));
  }

  /// Adds a primary with no slots, and the highest epoch.
  void add_spare(Cluster& cluster, std::size_t at) const {
    node(at)->command({"CLUSTER", "SET-CONFIG-EPOCH", "100"});
    cluster.add(*node(at));
  }

  /// In both directions, for keys on every node.
  void expect_sharing(Through& one, Through& other) {
    for (int key = 0; key < 6; ++key) {
      Through& reader = key % 2 == 0 ? one : other;
      Through& writer = key % 2 == 0 ? other : one;
      const std::string value = std::to_string(++version);
      ASSERT_TRUE(comes_to_hit(reader, key));
      ASSERT_TRUE(eventually([&] {
        return !testing::Value([&] { writer.put(key, value); }, testing::Throws<cw::WriteError>());
      }));
      ASSERT_EQ(copy_of(reader.get(key, cw::fresh)), value);
      ASSERT_TRUE(comes_to(reader, key, value));
      ASSERT_TRUE(comes_to_hit(reader, key));
      writer.put(key, value + '+');
      ASSERT_TRUE(comes_to(reader, key, value + '+'));
    }
  }

  [[nodiscard]] static bool is_left_alone(const RedisServer& redis) {
    return eventually([&] { return info_of(redis, "connected_clients") == 1; });
  }

  std::array<std::unique_ptr<RedisServer>, 4> nodes;
  int version = 0;
};

TEST_F(Membership, AUrlMayNameARemovedNodeFirst) {
  Cluster ours{{node(0), node(1)}};
  add_spare(ours, 2);
  ours.remove(*node(2));
  Through writer{std::ref(store), through({0})};
  {
    Through reader{std::ref(store), through({2, 0})};
    expect_sharing(reader, writer);
  }
  EXPECT_THAT([&] { static_cast<void>(through({2})); },
              fails_with<cw::Unavailable>("serves no slot"));

  const Cluster theirs{{node(2), node(3)}};
  Through reader{std::ref(store), through({2, 0, 1})};
  expect_sharing(reader, writer);
  EXPECT_THAT([&] { static_cast<void>(through({2, 0})); },
              fails_with<cw::InvalidArgument>("different clusters"));
}

TEST_F(Membership, ARunningClientLetsARemovedNodeGoToAnotherCluster) {
  Cluster ours{{node(0), node(1)}};
  add_spare(ours, 2);
  Through cache{std::ref(store), through({2})};
  ASSERT_TRUE(comes_to_hit(cache, 1));
  ours.remove(*node(2));
  EXPECT_TRUE(is_left_alone(*node(2)));

  const Cluster theirs{{node(2), node(3)}};
  Through other{std::ref(store), through({0})};
  for (int round = 0; round < 3; ++round) {
    for (const char* type : {"normal", "pubsub"}) {
      for (const RedisServer* each : {node(0), node(1)})
        each->command({"CLIENT", "KILL", "TYPE", type});
    }
    expect_sharing(cache, other);
  }
  EXPECT_EQ(node(2)->command({"DBSIZE"}) + node(3)->command({"DBSIZE"}), "00");
}

TEST_F(Membership, CommandsDoNotFollowANodeThatLeftUnnoticed) {
  namespace redis = cw::detail::redis;
  Cluster ours{{node(0), node(1)}};
  // With no subscriber, it learns no more than a process that was stopped.
  redis::Router router{redis::Address{Cluster::url_of({node(0)})}, 4, 20s};
  const auto write = [&](const std::string& value) {
    redis::Batch batch;
    for (const char* key : {"b", "c"})  // Both are in the lower half of the slots.
      batch.add(redis::slot_of(key), 3).word("SET").word(key).word(value);
    router.run(batch);
  };
  write("before");
  ours.replace(*node(0), *node(2));
  const Cluster theirs{{node(3), node(0)}};
  EXPECT_TRUE(eventually([&] {
    return !testing::Value([&] { write("after"); }, testing::Throws<cw::Unavailable>());
  }));
  EXPECT_EQ(node(2)->command({"GET", "b"}), "after");
  EXPECT_EQ(node(3)->calls_of("set") + node(3)->calls_of("script|load"), 0U);
}

TEST_F(Membership, ASlotWithoutAPrimaryStopsTheHeartbeats) {
  const Cluster ours{{node(0), node(1)}};
  Reading cache{std::ref(store), through({0})};
  ASSERT_TRUE(comes_to_hit(cache, 1));
  node(1)->command({"CLUSTER", "DELSLOTS", "16383"});
  EXPECT_TRUE(eventually([&] { return cache.stats().is_local_bypassed; }));
  node(1)->command({"CLUSTER", "ADDSLOTS", "16383"});
  EXPECT_TRUE(comes_to_hit(cache, 1));
}

TEST_F(Membership, EveryNodeMayBeReplacedInTurn) {
  Cluster ours{{node(0), node(1)}};
  Through cache{std::ref(store), through({0, 1})};
  for (const std::size_t at : {0U, 1U}) {
    ours.replace(*node(at), *node(at + 2));
    Through other{std::ref(store), through({at + 2})};
    expect_sharing(cache, other);
  }
  EXPECT_TRUE(is_left_alone(*node(0)) && is_left_alone(*node(1)));
}

TEST_F(Membership, AClusterThatIsMadeAnewIsJoinedWithAWarning) {
  std::atomic<bool> is_warned{false};
  const auto on_event = [&](const cw::Event& event) {
    if (event.message.contains("made anew")) is_warned = true;
  };
  const Cluster before{{node(0), node(1)}};
  Through cache{std::ref(store), through({0, 1}, {.on_event = on_event})};
  ASSERT_TRUE(comes_to_hit(cache, 1));
  for (const std::size_t at : {0U, 1U}) {
    nodes.at(at)->kill();
    std::filesystem::remove(node(at)->file("nodes.conf"));
  }
  store.set(1, "new");
  for (const std::size_t at : {0U, 1U}) nodes.at(at)->start();
  const Cluster anew{{node(1), node(0)}};
  ASSERT_TRUE(comes_to_hit(cache, 2));
  EXPECT_EQ(copy_of(cache.get(1)), "new");
  EXPECT_TRUE(is_warned);
  Through other{std::ref(store), through({0})};
  expect_sharing(cache, other);
}

/// Two groups that use the same name and passwords.
class Sentinels : public WithRedis {
 protected:
  [[nodiscard]] static RedisSetup watching(const RedisServer& primary) {
    return {"sentinel monitor main 127.0.0.1 " + std::to_string(primary.port()) +
                " 1\nsentinel auth-pass main " + primary.password,
            "watch", nullptr, true};
  }

  [[nodiscard]] std::string url_from(std::uint16_t first_port) const {
    return "redis+sentinel://:" + server.password + "@127.0.0.1:" + std::to_string(first_port) +
           ",127.0.0.1:" + std::to_string(second.port()) +
           ",127.0.0.1:" + std::to_string(third.port()) + "/main?sentinel_password=watch";
  }

  const RedisServer elsewhere{{"", server.password}};
  const RedisServer foreign{watching(elsewhere)};
  RedisServer second{watching(server)};
  RedisServer third{watching(server)};
};

TEST_F(Sentinels, OneOfAnotherGroupIsOutvotedAtTheStart) {
  Through{std::ref(store), via(url_from(foreign.port()))}.put(1, "new");
  EXPECT_EQ(server.command({"EXISTS", "cw:t:1"}), "1");
}

TEST_F(Sentinels, OneThatComesToWatchAnotherGroupIsOutvoted) {
  foreign.command({"SENTINEL", "REMOVE", "main"});
  foreign.command({"SENTINEL", "MONITOR", "main", "127.0.0.1", std::to_string(server.port()), "1"});
  Through cache{std::ref(store), via(url_from(foreign.port()))};
  // In one write, so that the client finds no moment without a primary.
  namespace redis = cw::detail::redis;
  redis::Connection{redis::Address{foreign.url()}, 20s}.run(
      redis::Pipeline{}
          .command({"SENTINEL", "REMOVE", "main"})
          .command(
              {"SENTINEL", "MONITOR", "main", "127.0.0.1", std::to_string(elsewhere.port()), "1"}));
  EXPECT_TRUE(
      eventually([&] { return !foreign.command({"CLIENT", "LIST"}).contains("cmd=sentinel"); }));
  cache.put(1, "new");
  EXPECT_EQ(server.command({"EXISTS", "cw:t:1"}), "1");
}

TEST_F(Sentinels, OneOfAnotherGroupIsNotFollowedWhileTheOthersAreDown) {
  Through cache{std::ref(store), via(url_from(foreign.port()))};
  second.kill();
  third.kill();
  EXPECT_TRUE(eventually([&] { return cache.stats().is_local_bypassed; }));
  cache.put(1, "new");
  EXPECT_EQ(server.command({"EXISTS", "cw:t:1"}), "1");
  second.start();
  EXPECT_TRUE(comes_to_hit(cache, 1));
}

using MovedAddress = WithRedis;

TEST_F(MovedAddress, AClientListensWhereItsCommandsGo) {
  const RedisServer successor{{"", server.password}};
  Proxy name{server.port()};
  Reading reader{std::ref(store), via(server.url_at(name.port()))};
  Through writer{std::ref(store), via(successor.url())};
  name.point_at(successor.port());
  server.command({"SCRIPT", "FLUSH"});  // Only the connections for commands are made again.
  ASSERT_TRUE(comes_to_hit(reader, 1));
  for (const char* value : {"new", "newer"}) {
    writer.put(1, value);
    ASSERT_TRUE(comes_to(reader, 1, value));
    ASSERT_TRUE(comes_to_hit(reader, 1));
  }
  EXPECT_TRUE(eventually([&] { return info_of(server, "connected_clients") == 1; }));
}

}  // namespace support::membership_test
