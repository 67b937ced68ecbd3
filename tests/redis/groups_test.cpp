#include "cachewright/runtime/random.hpp"
#include "cachewright/testing.hpp"
#include "support/redis_fixture.hpp"
#include "support/redis_groups.hpp"

namespace support::groups_test {

/// A writer and a reader that share nothing but the group.
template <class Group>
class WithGroup : public WithRedis {
 protected:
  static Group& group() {
    static Group servers;
    return servers;
  }

  [[nodiscard]] Options grouped(Options options = {}) const {
    options.remote = cw::Redis{group().url(), {.timeout = 20s}}.tier(tier);
    return options;
  }

  [[nodiscard]] std::string entry(int key) const {
    return "cw:" + tier + ':' + std::to_string(key);
  }

  /// Writes, trying again through an outage, and expects to be read.
  void expect_write_to_be_seen() {
    ++version;
    const std::string value =
        std::to_string(version) + std::string(version % 2 == 0 ? 0 : 5000, 'v');
    EXPECT_TRUE(eventually([&] {
      return !testing::Value([&] { writer.put(1, value); }, testing::Throws<cw::WriteError>());
    }));
    EXPECT_EQ(copy_of(reader.get(1, cw::fresh)), value);
    EXPECT_TRUE(comes_to(reader, 1, value));
  }

  /// The replica takes over without the last deletes.
  void lose_the_last_writes(const std::string& key, const std::function<void()>& writes) {
    RedisServer& primary = group().primary_of(key);
    RedisServer& replica = group().replica_of(primary);
    ASSERT_TRUE(
        eventually([&] { return replica.command({"DBSIZE"}) == primary.command({"DBSIZE"}); }));
    const std::string password = replica.password;
    replica.command({"CONFIG", "SET", "masterauth", "wrong"});
    primary.command({"CLIENT", "KILL", "TYPE", "replica"});
    writes();
    group().kill_primary_of(key,
                            [&] { replica.command({"CONFIG", "SET", "masterauth", password}); });
    ASSERT_EQ(replica.command({"EXISTS", key}), "1") << "the delete was to be lost";
  }

  void check_failover_that_loses_deletes() {
    // Its client is gone before the failover, so it replays nothing.
    const auto write_and_leave = [&] {
      store.set(1, "new");
      Reading{std::ref(store), grouped()}.invalidate(1);
    };
    ASSERT_TRUE(comes_to_hit(reader, 1));
    lose_the_last_writes(entry(1), write_and_leave);
    EXPECT_EQ(copy_of(reader.get(1, cw::fresh)), "new");
    EXPECT_TRUE(comes_to_hit(reader, 1));
    expect_write_to_be_seen();
  }

  int version = 0;
  const std::string tier = cw::detail::random_token();
  Through writer{std::ref(store), grouped()};
  Reading reader{std::ref(store), grouped()};
};

using Cluster = WithGroup<RedisCluster>;
using Sentinel = WithGroup<RedisSentinel>;

TEST_F(Cluster, KeepsTheSharedTierContract) {
  const auto open = [] { return cw::Redis{group().url()}.tier("contract {x}"); };
  EXPECT_NO_THROW(cw::testing::check_shared_tier_contract(*open(), *open()));
}

TEST_F(Cluster, SpreadsKeysAndReadsABatchInOneTripToEachNode) {
  for (int key = 0; key < 300; ++key) store.set(key, "old");
  const auto keys = std::views::iota(0, 300);
  static_cast<void>(writer.get_many(keys));
  EXPECT_EQ(store.batches, 1);
  std::set<const RedisServer*> used;
  for (int key = 0; key < 40; ++key) used.insert(&group().primary_of(entry(key)));
  EXPECT_EQ(used.size(), 3U);
  const auto reads_of_sockets = [&] {
    const std::string stats = (*used.begin())->command({"INFO", "stats"});
    return std::stol(stats.substr(stats.find("total_reads_processed:") + 22));
  };
  const long before = reads_of_sockets();
  static_cast<void>(reader.get_many(keys));
  EXPECT_LT(reads_of_sockets() - before, 50)
      << "a hundred keys, beside heartbeats and these questions";
  EXPECT_EQ(reader.stats().remote_hits, 300U);
  writer.invalidate_many(keys);
  EXPECT_TRUE(eventually([&] { return reader.size() == 0; }));
  EXPECT_EQ(reader.stats().remote_errors + writer.stats().remote_errors, 0U);
}

TEST_F(Cluster, StaysRightAtEveryStepOfAMovingSlot) {
  for (int round = 0; round < 2; ++round) {
    writer.put(1, "before");
    group().move_slot_of(entry(1), [&] {
      expect_write_to_be_seen();
      writer.invalidate(1);
      expect_write_to_be_seen();
    });
    expect_write_to_be_seen();
    EXPECT_TRUE(comes_to_hit(reader, 1));
  }
  EXPECT_EQ(reader.stats().remote_errors + writer.stats().remote_errors, 0U);
}

TEST_F(Cluster, AFilterThatMissedAWriteWhileItsSlotMovedEnds) {
  RedisServer& home = group().primary_of(entry(2));
  ASSERT_TRUE(writer.build_filter([] { return std::vector{1}; }, {}));
  group().move_slot_of(entry(2), [&] {
    if (store.peek(2)) return;
    writer.put(2, "new");
  });
  group().move_slot_of(entry(2), [] {}, &home);
  EXPECT_EQ(copy_of(reader.get(2, cw::fresh)), "new");
}

TEST_F(Cluster, AFailoverRevivesNoEntry) {
  check_failover_that_loses_deletes();
}

TEST_F(Cluster, AFailoverOfATagsNodeRevivesNoEntry) {
  const Options tagged{.capacity = 0, .tags_for = [](int) { return std::vector<cw::Tag>{{"x"}}; }};
  const std::string tag = "cw-tag:" + tier + ":x";
  int key = 0;
  while (&group().primary_of(entry(key)) == &group().primary_of(tag)) ++key;
  Reading lists{std::ref(store), grouped(tagged)};
  store.set(key, "old");
  static_cast<void>(lists.get(key));
  lose_the_last_writes(tag, [&] {
    store.set(key, "new");
    Reading{std::ref(store), grouped()}.invalidate(cw::Tag{"x"});
  });
  EXPECT_TRUE(eventually([&] { return !lists.stats().is_local_bypassed; }));
  EXPECT_EQ(copy_of(lists.get(key)), "new");
}

TEST_F(Cluster, ListensToANewPrimary) {
  ASSERT_TRUE(comes_to_hit(reader, 1));
  group().move_slot_of(entry(1), [] {}, &group().grow());
  ASSERT_TRUE(eventually([&] {
    return reader.get(1) && reader.explain(1).remote->content == cw::TierStatus::Content::value;
  }));
  ASSERT_TRUE(comes_to_hit(reader, 1));
  expect_write_to_be_seen();
}

TEST_F(Cluster, AFrozenShardCostsOneTimeoutAndSparesTheOthers) {
  Reading hasty{std::ref(store),
                {.capacity = 0, .remote = cw::Redis{group().url(), {.timeout = 200ms}}.tier(tier)}};
  RedisServer& frozen = group().primary_of(entry(1));
  int elsewhere = 2;
  while (&group().primary_of(entry(elsewhere)) == &frozen) ++elsewhere;
  static_cast<void>(hasty.get(elsewhere));
  frozen.freeze();
  EXPECT_EQ(copy_of(hasty.get(1)), "old");
  static_cast<void>(hasty.get(elsewhere));
  frozen.thaw();
  EXPECT_EQ(hasty.stats().remote_hits, 1U);
  group().await_health();
}

TEST(Topology, ReadsAddressesHostNamesAndSlots) {
  const std::string nodes =
      "a :7000@17000,one myself,master - 0 0 4 connected 0-9 11 [10->-b]\n"
      "b ::1:7001@17001,,shard-id=x master - 0 0 2 connected 10\n"
      "c 10.0.0.3:7002@17002 master,fail - 0 0 9 disconnected\n"
      "d 10.0.0.4:7003@17003 slave a 0 0 4 connected\n";
  const cw::detail::redis::Topology topology{nodes, {"seed", 1}, true};
  ASSERT_EQ(topology.primaries.size(), 2U);
  EXPECT_EQ(topology.primaries[0].endpoint.name(), "one:7000");
  EXPECT_EQ(std::pair(topology.index_of({"seed", 7000}), topology.index_of({"::1", 7001})),
            std::pair(0UL, 1UL));
  EXPECT_EQ(std::tuple(topology.owner_of(10), topology.owner_of(11), topology.epoch),
            std::tuple(1UL, 0UL, 9UL));
}

TEST_F(Cluster, TheWrongSchemeIsNamed) {
  EXPECT_THAT([&] { cw::Redis{group().servers[0]->url()}; },
              fails_with<cw::InvalidArgument>("redis+cluster://"));
  EXPECT_THAT([&] { cw::Redis{"redis+cluster" + server.url().substr(5)}; },
              fails_with<cw::InvalidArgument>("cluster support disabled"));
}

TEST_F(Sentinel, AFailoverRevivesNoEntry) {
  check_failover_that_loses_deletes();
}

TEST_F(Sentinel, AFailoverThereAndBackRevivesNoEntry) {
  RedisServer successor{
      {"repl-diskless-sync-delay 0\nmasterauth " + server.password, server.password}};
  server.command({"CONFIG", "SET", "repl-diskless-sync-delay", "0", "masterauth", server.password});
  const auto follow = [](const RedisServer& replica, const RedisServer& primary) {
    replica.command({"REPLICAOF", "127.0.0.1", std::to_string(primary.port())});
    ASSERT_TRUE(
        eventually([&] { return replica.command({"INFO"}).contains("master_link_status:up"); }));
  };
  follow(successor, server);
  static_cast<void>(Reading{std::ref(store), shared()}.get(1));
  ASSERT_TRUE(
      eventually([&] { return successor.command({"GETRANGE", "cw:t:1", "0", "0"}) == "V"; }));
  successor.command({"REPLICAOF", "NO", "ONE"});
  Through{std::ref(store), shared()}.put(1, "new");
  follow(server, successor);
  server.command({"REPLICAOF", "NO", "ONE"});
  EXPECT_EQ(copy_of(Reading{std::ref(store), shared()}.get(1)), "new");
}

TEST_F(Sentinel, AWriterReplaysWhatADeposedPrimaryTook) {
  Proxy to_sentinel{group().sentinel->port()};
  std::string url = group().url();
  const std::string port = std::to_string(group().sentinel->port());
  url.replace(url.find(port), port.size(), std::to_string(to_sentinel.port()));
  Through cut_off{std::ref(store), {.remote = cw::Redis{url}.tier(tier)}};
  to_sentinel.set(Proxy::Mode::refuse);
  to_sentinel.cut();
  group().sentinel->command(
      {"SENTINEL", "DEBUG", "PUBLISH-PERIOD", "60000"});  // Delays the demotion.
  group().depose_primary_of("");
  Reading moved_on{std::ref(store), grouped()};
  ASSERT_TRUE(comes_to_hit(moved_on, 1));
  cut_off.put(1, "new");
  ASSERT_EQ(copy_of(moved_on.get(1, cw::fresh)), "old") << "the documented window";
  EXPECT_TRUE(eventually([&] { return cut_off.stats().is_local_bypassed; }, 3s));
  to_sentinel.set(Proxy::Mode::relay);
  EXPECT_TRUE(comes_to(moved_on, 1, "new"));
  group().sentinel->command({"SENTINEL", "DEBUG", "PUBLISH-PERIOD", "500"});
  group().await_health();
}

TEST_F(Sentinel, SkipsADeadSentinelAndNamesAnUnknownPrimary) {
  std::string url = group().url();

  url.insert(url.find('@') + 1, "127.0.0.1:" + std::to_string(free_port()) + ',');
  EXPECT_NO_THROW(cw::Redis{url});
  url.replace(url.find("/main"), 5, "/nope");
  EXPECT_THAT([&] { cw::Redis{url}; }, fails_with<cw::InvalidArgument>("knows no primary nope"));
  EXPECT_THAT([&] { cw::Redis{group().sentinel->url()}; },
              fails_with<cw::InvalidArgument>("redis+sentinel://"));
}

}  // namespace support::groups_test
