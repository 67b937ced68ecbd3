#include "cachewright/testing.hpp"
#include "support/fixtures.hpp"

namespace support::guards_test {

class Guards : public testing::Test {
 protected:
  Guards() {
    for (int key = 0; key < 1000; ++key) store.set(key, "old");
  }

  void take_store_down() {
    store.after_load = [](int) { throw std::domain_error{"down"}; };
  }

  cw::ManualClock clock;
  MemoryStore store;
  const std::ranges::iota_view<int, int> rows{0, 1000};
};

/// Runs a step of its own half way through the keys.
struct InterruptedScan {
  void scan_keys(const std::function<bool(const std::vector<int>&)>& visit) const {
    visit({0});
    interruption();
    visit({1});
  }

  std::function<void()> interruption;
};

TEST_F(Guards, AFilterAnswersMissingKeysAndLetsEveryRowThrough) {
  Through cache{std::ref(store), {.capacity = 0}};
  ASSERT_TRUE(cache.build_filter([&] { return rows; }, {.expected_keys = 1000}));
  static_cast<void>(cache.get_many(std::views::iota(1000, 21'000)));
  EXPECT_THAT(store.loads.load(), testing::AllOf(testing::Gt(120), testing::Lt(280)));
  EXPECT_THAT(cache.get_many(rows), testing::Each(testing::IsTrue()));
  cache.put(-1, "put");
  store.set(-2, "invalidated");
  cache.invalidate(-2);
  EXPECT_TRUE(cache.get(-1) && cache.get(-2));
  store.set(-3, "imported");
  cache.clear();
  EXPECT_TRUE(cache.get(-3));
}

TEST_F(Guards, AFilterKeepsWhatWasWrittenWhileItWasBuilt) {
  Through cache{std::ref(store), {.capacity = 0}};
  Gate gate;
  store.before_save = [&](int, const std::string&) { gate.pass(); };
  std::jthread early{[&] { cache.put(-1, "began before"); }};
  gate.await_arrival();
  EXPECT_TRUE(cache.build_filter(InterruptedScan{[&] {
                                   EXPECT_TRUE(cache.get(999))
                                       << "a filter that is building lets everything through";
                                   cache.put(-2, "during");
                                   gate.open();
                                   early.join();
                                 }},
                                 {}));
  EXPECT_TRUE(cache.get(-1) && cache.get(-2) && cache.get(1));
  EXPECT_FALSE(cache.get(999));
  EXPECT_FALSE(cache.build_filter(InterruptedScan{[&] { cache.clear(); }}, {}));
  EXPECT_TRUE(cache.get(999));
}

TEST_F(Guards, AHotKeyIsRefreshedAndNoReaderLoads) {
  Reading cache{std::ref(store), {.ttl = 10s, .refresh_ahead = 2s, .clock = &clock}};
  static_cast<void>(cache.get_many({1, 2}));
  for (int second = 0; second < 1000; ++second) {
    clock.advance(1s);
    const int before = store.loads;
    ASSERT_TRUE(second % 2 == 0 ? cache.get(1) : cache.get_many({1}).at(0));
    ASSERT_EQ(store.loads, before);
  }
  EXPECT_THAT(store.loads.load(), testing::AllOf(testing::Gt(100), testing::Lt(130)));
  EXPECT_EQ(cache.size(), 1U) << "the cold key expired";
}

TEST_F(Guards, ReadersHitDuringARefreshAndAnInvalidationBeatsIt) {
  Reading cache{std::ref(store),
                {.ttl = 10s, .ttl_jitter = 0, .refresh_ahead = 2s, .clock = &clock}};
  static_cast<void>(cache.get(1));
  clock.advance(9s);
  static_cast<void>(cache.get(1));
  Gate gate;
  store.after_load = [&](int) { gate.pass(); };
  std::jthread refresher{[&] { clock.advance(0s); }};
  gate.await_arrival();
  EXPECT_EQ(copy_of(cache.get(1)), "old");
  cache.write(1, [&] { store.set(1, "new"); });
  gate.open();
  refresher.join();
  EXPECT_EQ(copy_of(cache.get(1)), "new");
}

TEST_F(Guards, ReadsOfTheSharedTierDoNotWaitForARefresh) {
  Reading cache{[&](int key) { return store.load(key); },
                {.capacity = 0,
                 .ttl = 10s,
                 .remote = std::make_shared<cw::testing::MemoryTier>(&clock),
                 .ttl_jitter = 0,
                 .timeout = 200ms,
                 .refresh_ahead = 2s,
                 .clock = &clock}};
  cache.get(1);
  clock.advance(9s);
  cache.get(1);
  Gate gate;
  store.after_load = [&](int) { gate.pass(); };
  const std::jthread refresher{[&] { clock.advance(0s); }};
  gate.await_arrival();
  EXPECT_NO_THROW(EXPECT_EQ(copy_of(cache.get(1)), "old"));
  gate.open();
}

TEST_F(Guards, AFailedRefreshIsReportedAndTheValueStays) {
  int errors = 0;
  Reading cache{std::ref(store),
                {.ttl = 10s,
                 .ttl_jitter = 0,
                 .refresh_ahead = 2s,
                 .on_event = counting(errors),
                 .clock = &clock}};
  static_cast<void>(cache.get(1));
  take_store_down();
  clock.advance(9s);
  for (int round = 0; round < 10; ++round) {
    EXPECT_TRUE(cache.get(1));
    clock.advance(1ms);
  }
  EXPECT_EQ(errors, 1);
  EXPECT_THAT([] { Aside{{.refresh_ahead = 1s}}; },
              fails_with<cw::InvalidArgument>("owns its loader"));
}

TEST_F(Guards, ACacheCanBeDestroyedWhileARefreshReadsItAndASecondDeleteIsDue) {
  const auto short_lived = [](int, const std::string&) { return 1min; };
  auto cache = std::make_unique<Reading>(std::ref(store), Options{.ttl = 2h,
                                                                  .ttl_for = short_lived,
                                                                  .refresh_ahead = 1h,
                                                                  .double_delete_delay = 1h,
                                                                  .clock = &clock});
  cache->invalidate(-1);
  static_cast<void>(cache->get(1));
  clock.advance(40s);
  static_cast<void>(cache->get(1));
  Gate gate;
  store.after_load = [&, its = cache.get()](int key) {
    key == 1 ? static_cast<void>(its->get(-2)) : gate.pass();
  };
  std::jthread refresher{[&] { clock.advance(0s); }};
  gate.await_arrival();
  Latch destroying{1};
  std::jthread opener{[&] {
    destroying.wait();
    gate.open();
  }};
  destroying.count_down();
  cache.reset();
  EXPECT_EQ(store.loads, 3);
}

TEST_F(Guards, StaleIfErrorServesOnlyWhatMerelyExpired) {
  Reading cache{std::ref(store), {.ttl = 10s, .stale_if_error = 1min, .clock = &clock}};
  static_cast<void>(cache.get_many({1, 2, 3, 4}));
  EXPECT_FALSE(cache.get(1).is_stale());
  clock.advance(10s);
  store.set(4, "new");
  EXPECT_EQ(copy_of(cache.get(4)), "new");
  take_store_down();
  EXPECT_TRUE(cache.get(1).is_stale());
  EXPECT_EQ(*cache.get_many({4, 2, 1}).at(1), "old");
  cache.invalidate(2);
  EXPECT_THROW(static_cast<void>(cache.get(2)), std::domain_error);
  clock.advance(1min);
  EXPECT_THROW(static_cast<void>(cache.get(3)), std::domain_error);
  EXPECT_TRUE(cache.get(4).is_stale());
  cache.clear();
  EXPECT_THROW(static_cast<void>(cache.get(4)), std::domain_error);
}

TEST_F(Guards, CachesShareALoadLimit) {
  const auto limit =
      std::make_shared<cw::LoadLimit>(cw::LoadLimitOptions{.concurrent = 1, .queue = 0});
  Reading first{std::ref(store), {.load_limit = limit}};
  Reading second{std::ref(store), {.load_limit = limit}};
  const HeldRead held{first, store, 1};
  EXPECT_THROW(static_cast<void>(second.get_many({2, 3})), cw::Overloaded);
  EXPECT_EQ(store.loads, 1);
}

TEST_F(Guards, WarmingBatchesReportsStopsAndSpreadsExpiry) {
  Reading cache{std::ref(store), {.ttl = 100s, .clock = &clock}};
  std::stop_source stop;
  const auto stop_half_way = [&](std::size_t done) {
    if (done >= 500) stop.request_stop();
  };
  EXPECT_EQ(
      cache.warm(rows, {.batch_size = 100, .on_progress = stop_half_way, .stop = stop.get_token()}),
      500U);
  EXPECT_EQ(store.batches, 5);
  EXPECT_EQ(cache.warm(rows), 1000U);
  EXPECT_EQ(store.loads, 1000);
  clock.advance(75s);
  EXPECT_THAT(cache.size(), testing::AllOf(testing::Gt(400U), testing::Lt(600U)));
}

TEST_F(Guards, WarmingNeverOverwritesANewerWrite) {
  Through cache{std::ref(store)};
  store.after_load = [&](int key) {
    if (key == 1) std::jthread{[&] { cache.put(0, "new"); }}.join();
  };
  cache.warm(InterruptedScan{[] {}});
  EXPECT_EQ(copy_of(cache.get(0)), "new");
}

}  // namespace support::guards_test
