#include "support/redis_fixture.hpp"

namespace support::faults_test {

class Faults : public WithRedis {
 protected:
  [[nodiscard]] Options proxied(Options options = {}) const {
    return via(server.url_at(proxy.port()), std::move(options), 500ms);
  }

  void disconnect() {
    proxy.set(Proxy::Mode::refuse);
    proxy.cut();
  }

  Proxy proxy{server.port()};
  Through direct{std::ref(store), shared()};
};

TEST_F(Faults, AWriterThatDiesAfterItsCommitLeavesNothingStale) {
  ASSERT_TRUE(comes_to_hit(direct, 1));
  Reading doomed{std::ref(store), proxied()};
  const auto commit_and_vanish = [&] {
    EXPECT_TRUE(eventually([&] { return direct.size() == 0; }));
    std::jthread{[&] { EXPECT_EQ(copy_of(direct.get(1)), "old"); }}.join();
    store.set(1, "new");
    disconnect();
  };
  EXPECT_THAT([&] { doomed.write(1, commit_and_vanish); }, fails_as(cw::Outcome::applied));
  EXPECT_EQ(copy_of(direct.get(1)), "new");
}

TEST_F(Faults, AWriterWhoseFenceWasLostInvalidatesAfterwards) {
  Reading reader{std::ref(store), shared()};
  direct.write(1, [&] {
    server.command({"DEL", "cw:t:1"});
    std::jthread{[&] { static_cast<void>(reader.get(1)); }}.join();
    store.set(1, "new");
  });
  EXPECT_TRUE(comes_to(reader, 1, "new"));
}

TEST_F(Faults, WithoutRedisReadsGoOnAndWritesAreNotApplied) {
  std::atomic<int> errors{0};
  Through cache{std::ref(store), proxied({.on_event = counting(errors)})};
  disconnect();
  EXPECT_EQ(copy_of(cache.get(1)), "old");
  EXPECT_EQ(errors, 1);
  EXPECT_THAT([&] { cache.put(1, "new"); }, fails_as(cw::Outcome::not_applied));
  EXPECT_EQ(store.saves, 0);
  proxy.set(Proxy::Mode::relay);
  EXPECT_TRUE(comes_to_hit(cache, 1));
}

TEST_F(Faults, AnInvalidationThatFailedIsReplayed) {
  Through bold{std::ref(store), proxied({.write_without_remote = true})};
  Reading careful{std::ref(store), proxied()};
  store.set(2, "old");
  static_cast<void>(direct.get_many({1, 2}));
  disconnect();
  bold.put(1, "new");
  store.set(2, "new");
  EXPECT_THAT([&] { careful.invalidate(2); }, fails_as(cw::Outcome::applied));
  proxy.set(Proxy::Mode::relay);
  EXPECT_EQ(copy_of(bold.get(1)), "new");
  EXPECT_EQ(copy_of(careful.get(2)), "new");
  EXPECT_TRUE(comes_to(direct, 1, "new"));
  EXPECT_TRUE(comes_to(direct, 2, "new"));
}

TEST_F(Faults, ACutOffTierStopsServingWithinTheBoundAndComesBack) {
  Reading reader{std::ref(store), proxied({.max_staleness = 200ms})};
  for (const bool is_silent : {true, false}) {
    ASSERT_TRUE(comes_to_hit(reader, 1));
    is_silent ? proxy.set(Proxy::Mode::stall) : disconnect();
    const std::string value = is_silent ? "stalled" : "cut";
    direct.put(1, value);
    std::this_thread::sleep_for(200ms);  // The bound itself, which is in real time.
    EXPECT_EQ(copy_of(reader.get(1)), value);
    proxy.set(Proxy::Mode::relay);
    ASSERT_TRUE(comes_to_hit(reader, 1));
    EXPECT_EQ(copy_of(reader.get(1)), value);
  }
}

TEST_F(Faults, ANoticeLostWithItsConnectionEmptiesTheTier) {
  Reading reader{std::ref(store), proxied({.max_staleness = 1h})};
  ASSERT_TRUE(comes_to_hit(reader, 1));
  disconnect();
  direct.put(1, "new");
  proxy.set(Proxy::Mode::relay);
  EXPECT_TRUE(comes_to(reader, 1, "new"));
}

TEST_F(Faults, AFrozenRedisCostsOneTimeout) {
  std::atomic<int> timeouts{0};
  Reading reader{std::ref(store), proxied({.on_event = counting<cw::Timeout>(timeouts)})};
  server.freeze();
  for (int key = 2; key < 50; ++key) EXPECT_FALSE(reader.get(key));
  EXPECT_EQ(timeouts, 1);
  server.thaw();
  EXPECT_TRUE(comes_to_hit(reader, 1));
}

TEST_F(Faults, ADemotedPrimaryIsNoLongerTrusted) {
  Reading reader{std::ref(store), shared({.max_staleness = 200ms})};
  ASSERT_TRUE(comes_to_hit(reader, 1));
  const RedisServer successor;  // Its password differs, so the link stays down.
  server.command({"REPLICAOF", "127.0.0.1", std::to_string(successor.port())});
  store.set(1, "new");
  EXPECT_TRUE(comes_to(reader, 1, "new"));
}

TEST_F(Faults, ASnapshotRevivesNoDeletedEntry) {
  static_cast<void>(direct.get(1));
  server.command({"SAVE"});
  direct.put(1, "new");
  server.kill();
  server.start();
  ASSERT_THAT(server.command({"GET", "cw:t:1"}), HasSubstr("old"));
  EXPECT_EQ(copy_of(direct.get(1, cw::fresh)), "new");
}

TEST_F(Faults, AFullRedisServesNothingStaleUnderAnyPolicy) {
  for (const char* policy : {"noeviction", "allkeys-lru", "allkeys-lfu", "allkeys-random",
                             "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"}) {
    server.command({"CONFIG", "SET", "maxmemory", "0"});
    static_cast<void>(direct.get_many(std::views::iota(0, 20)));
    server.command({"CONFIG", "SET", "maxmemory-policy", policy});
    server.command({"CONFIG", "SET", "maxmemory", "1"});
    for (int key = 0; key < 20; ++key) {
      const std::string value = policy + std::string(key % 2 == 0 ? 0 : 5000, 'v');
      direct.put(key, value);
      EXPECT_EQ(copy_of(direct.get(key)), value);
      EXPECT_EQ(copy_of(direct.get(key, cw::fresh)), value);
    }
  }
}

}  // namespace support::faults_test
