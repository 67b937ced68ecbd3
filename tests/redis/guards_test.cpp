#include "support/redis_fixture.hpp"

namespace support::redis_guards_test {

class SharedGuards : public WithRedis {
 protected:
  [[nodiscard]] bool is_filtered(int key) {
    const auto before = reader.stats().filtered;
    static_cast<void>(reader.get(key));
    return reader.stats().filtered > before;
  }

  Through builder{std::ref(store), shared()};
  Reading reader{std::ref(store), shared({.capacity = 0})};
};

TEST_F(SharedGuards, AFilterServesEveryProcessAndLeavesNoEntries) {
  ASSERT_TRUE(
      builder.build_filter([&] { return std::views::iota(0, 2000); }, {.expected_keys = 2000}));
  static_cast<void>(reader.get_many(std::views::iota(2000, 12'000)));
  EXPECT_THAT(store.loads.load(), testing::AllOf(testing::Gt(50), testing::Lt(160)));
  EXPECT_EQ(std::stoi(server.command({"DBSIZE"})), store.loads + 2);
  store.loads = 0;
  static_cast<void>(reader.get_many(std::views::iota(0, 2000)));
  EXPECT_EQ(store.loads, 2000);
}

TEST_F(SharedGuards, AKeyJoinsTheFilterBeforeItsWriteCommits) {
  ASSERT_TRUE(builder.build_filter([&] { return std::vector{1}; }, {}));
  Through other{std::ref(store), shared()};
  EXPECT_TRUE(is_filtered(2));
  other.write(2, [&] {
    server.command({"DEL", "cw:t:2"});  // As if the writer had died and its fence had expired.
    std::jthread{[&] { EXPECT_FALSE(is_filtered(2)); }}.join();
  });
  other.invalidate(3);
  EXPECT_FALSE(is_filtered(3));
}

TEST_F(SharedGuards, AFilterIsRebuiltWhileServingAndKeepsWritesMadeMeanwhile) {
  ASSERT_TRUE(builder.build_filter([&] { return std::vector{1, 2}; }, {}));
  const auto interrupt = [&](int key) {
    EXPECT_TRUE(is_filtered(9));
    builder.invalidate(3);
    return key;
  };
  ASSERT_TRUE(builder.build_filter(
      [&] { return std::views::single(1) | std::views::transform(interrupt); }, {}));
  EXPECT_TRUE(is_filtered(2));
  EXPECT_FALSE(is_filtered(3) || is_filtered(1));
}

TEST_F(SharedGuards, ABuildWaitsOutTheFencesThatCameBeforeIt) {
  builder.put(2, "new");
  const auto tier = shared().remote;
  EXPECT_GT(tier->begin_filter({1024, 1}, std::string(16, '0')), 5s);
}

TEST_F(SharedGuards, AFilterThatMayHaveLostBitsLetsEverythingThrough) {
  int key = 100;
  for (const auto& mishap : std::vector<std::function<void()>>{
           [&] { builder.clear(); }, [&] { server.command({"DEL", "cw-gen:t:filter"}); },
           [&] { server.command({"SAVE"}), server.kill(), server.start(); }}) {
    ASSERT_TRUE(builder.build_filter([&] { return std::vector{1}; }, {}));
    EXPECT_TRUE(is_filtered(++key));
    mishap();
    EXPECT_FALSE(is_filtered(key));
  }
}

TEST_F(SharedGuards, OneProcessRefreshesWhileAllKeepHitting) {
  cw::ManualClock clock;
  const Options options{.ttl = 1h, .refresh_ahead = 10min, .clock = &clock};
  Reading first{std::ref(store), shared(options)};
  Reading second{std::ref(store), shared(options)};
  static_cast<void>(reader.get(1));  // With five minutes to live, so it is due at once.
  store.set(1, "refreshed");
  Gate gate;
  store.after_load = [&](int) { gate.pass(); };
  EXPECT_EQ(copy_of(first.get(1)), "old");
  std::jthread refresher{[&] { clock.advance(0s); }};
  gate.await_arrival();
  EXPECT_EQ(copy_of(second.get(1)), "old");
  clock.advance(0s);
  gate.open();
  refresher.join();
  EXPECT_TRUE(
      eventually([&] { return clock.advance(50ms), copy_of(second.get(1)) == "refreshed"; }));
  EXPECT_EQ(store.loads, 2);
}

TEST_F(SharedGuards, AnotherProcesssInvalidationBeatsARefresh) {
  cw::ManualClock clock;
  Reading cache{std::ref(store), shared({.ttl = 1h, .refresh_ahead = 10min, .clock = &clock})};
  static_cast<void>(reader.get(1));
  static_cast<void>(cache.get(1));
  store.after_load = [&](int) {
    store.set(1, "new");
    server.command({"DEL", "cw:t:1"});
  };
  clock.advance(0s);
  EXPECT_EQ(store.loads, 2);
  EXPECT_EQ(copy_of(reader.get(1)), "new");
}

TEST_F(SharedGuards, AWaiterTakesOverFromADeadHolder) {
  cw::TierEntry entry{"1"};
  shared().remote->lease(std::array{&entry}, std::string(16, '0'), 50ms, false);
  ASSERT_EQ(entry.state, cw::TierEntry::State::leased);
  EXPECT_EQ(copy_of(reader.get(1)), "old");
  entry.key = "2";
  shared().remote->lease(std::array{&entry}, std::string(16, '0'), 1h, false);
  EXPECT_THROW(static_cast<void>(Reading(std::ref(store), shared({.timeout = 20ms})).get(2)),
               cw::Timeout);
}

}  // namespace support::redis_guards_test
