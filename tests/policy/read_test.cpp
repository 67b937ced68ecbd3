#include <set>

#include "support/fixtures.hpp"

namespace support::read_test {

class Read : public testing::Test {
 protected:
  Read() {
    for (int key = 0; key < 100; ++key) store.set(key, std::to_string(key));
  }

  cw::ManualClock clock;
  MemoryStore store;
  Reading cache{std::ref(store), {.clock = &clock}};
};

TEST_F(Read, LoadsOnceAndThenHits) {
  EXPECT_EQ(copy_of(cache.get(1)), "1");
  EXPECT_EQ(copy_of(cache.get(1)), "1");
  EXPECT_EQ(store.loads, 1);
  EXPECT_EQ(cache.stats().local_hits, 1U);
  EXPECT_EQ(cache.stats().loads, 1U);
}

TEST_F(Read, RemembersAbsenceBrieflyAndUntilAWrite) {
  EXPECT_FALSE(cache.get(-1));
  clock.advance(8s);
  EXPECT_FALSE(cache.get(-1));
  EXPECT_EQ(store.loads, 1);
  clock.advance(2s);
  EXPECT_FALSE(cache.get(-1));
  EXPECT_EQ(store.loads, 2);
  cache.write(-1, [&] { store.set(-1, "new"); });
  EXPECT_EQ(copy_of(cache.get(-1)), "new");
}

TEST_F(Read, MissingKeysDoNotPushOutRealOnes) {
  Reading small{std::ref(store), {.capacity = 100}};
  for (int key = 99; key > -5000; --key) static_cast<void>(small.get(key));
  EXPECT_EQ(small.size(), 100U);
  EXPECT_EQ(small.stats().removals.evicted, 0U);
}

TEST_F(Read, ShortensTtlsByUpToATenth) {
  static_cast<void>(cache.get_many(std::views::iota(0, 100)));
  clock.advance(270s - 1ms);
  EXPECT_EQ(cache.size(), 100U);
  clock.advance(15s);
  EXPECT_THAT(cache.size(), testing::AllOf(testing::Gt(20U), testing::Lt(80U)));
  clock.advance(15s + 1ms);
  EXPECT_EQ(cache.size(), 0U);
}

TEST_F(Read, TakesTheTtlFromTheValueAndNeverOverflows) {
  Reading chosen{
      std::ref(store),
      {.ttl_for = [](int, const std::string& value) { return value == "1" ? 1s : cw::never; },
       .clock = &clock}};
  static_cast<void>(chosen.get_many({1, 2}));
  clock.advance(24h * 365 * 60);
  EXPECT_EQ(chosen.size(), 1U);
}

TEST_F(Read, NamesTheOptionThatIsWrong) {
  EXPECT_THAT([] { Aside{{.ttl = -1s}}; }, fails_with<cw::InvalidArgument>("ttl must"));
  EXPECT_THAT([] { Aside{{.ttl_jitter = 1}}; }, fails_with<cw::InvalidArgument>("ttl_jitter"));
  EXPECT_THAT([] { Aside{{.absent_ttl = -1s}}; }, fails_with<cw::InvalidArgument>("absent_ttl"));
}

TEST_F(Read, GetsManyInOrderWithOneQuery) {
  static_cast<void>(cache.get(2));
  std::vector<Row> rows;
  for (const auto& each : cache.get_many({3, -1, 2, 3, 1})) rows.push_back(copy_of(each));
  EXPECT_EQ(rows, (std::vector<Row>{"3", {}, "2", "3", "1"}));
  EXPECT_EQ(store.batches, 1);
  EXPECT_EQ(store.loads, 4);
  cache.invalidate_many(std::set{1, 2});
  EXPECT_EQ(cache.size(), 1U);
}

TEST_F(Read, CacheAsideTakesEitherKindOfLoader) {
  Aside aside;
  EXPECT_EQ(*aside.get_many({1, 2}, [&](int key) { return store.load(key); }).at(1), "2");
  EXPECT_EQ(
      *aside
           .get_many({2, 3, 4}, [&](const std::vector<int>& keys) { return store.load_many(keys); })
           .at(2),
      "4");
  EXPECT_EQ(store.loads, 4);
  EXPECT_THAT(
      [&] {
        return aside.get_many({7, 8}, [](const std::vector<int>&) { return std::vector<Row>(1); });
      },
      fails_with<cw::InvalidArgument>("1 results for 2 keys"));
}

TEST_F(Read, SharesOneLoadAmongAllWhoMiss) {
  for (const int key : {1, -1}) {
    store.loads = 0;
    Latch started{16};
    store.after_load = [&](int) { started.wait(); };
    in_parallel(16, [&](int) {
      started.count_down();
      EXPECT_EQ(copy_of(cache.get(key)), store.peek(key));
    });
    EXPECT_EQ(store.loads, 1);
  }
}

TEST_F(Read, OverlappingBatchesShareLoadsWithoutDeadlock) {
  store.after_load = [](int) { std::this_thread::yield(); };
  in_parallel(8, [&](int thread) {
    std::vector<int> keys;
    keys.reserve(100);
    for (int step = 0; step < 100; ++step)
      keys.push_back((thread * 13 + step * (thread % 2 == 0 ? 1 : 99)) % 100);
    for (std::size_t from = 0; from < 100; from += 20) {
      EXPECT_EQ(*cache.get_many(std::span{keys}.subspan(from, 20)).front(),
                std::to_string(keys[from]));
    }
  });
  EXPECT_EQ(store.loads, 100);
}

TEST_F(Read, PassesALoadersExceptionOnAndCachesNothing) {
  store.after_load = [](int) { throw std::domain_error{"down"}; };
  EXPECT_THROW(static_cast<void>(cache.get(1)), std::domain_error);
  EXPECT_THROW(static_cast<void>(cache.get_many({1, 2})), std::domain_error);
  store.after_load = nullptr;
  EXPECT_EQ(copy_of(cache.get(1)), "1");
  EXPECT_EQ(cache.stats().load_errors, 2U);
}

TEST_F(Read, AFollowerKeepsItsOwnDeadline) {
  Reading impatient{std::ref(store), {.timeout = 5ms}};
  const HeldRead held{impatient, store, 1};
  EXPECT_THROW(static_cast<void>(impatient.get(1)), cw::Timeout);
}

TEST_F(Read, ALoaderMayReadOtherKeysOnOnePermit) {
  Aside aside{
      {.load_limit = std::make_shared<cw::LoadLimit>(cw::LoadLimitOptions{.concurrent = 1})}};
  std::function<Row(int)> chain = [&](int key) {
    return key == 0 ? "" : *aside.get(key - 1, chain) + 'x';
  };
  EXPECT_EQ(*aside.get_many({3, 2, 5}, chain).at(2), "xxxxx")
      << "a batch's other keys are no cycle";
}

TEST_F(Read, ACycleIsAnError) {
  Aside aside;
  std::function<Row(int)> ring = [&](int key) { return copy_of(aside.get((key + 1) % 3, ring)); };
  EXPECT_THROW(static_cast<void>(aside.get(0, ring)), cw::LoadCycle);
}

TEST_F(Read, ACycleAcrossThreadsAndCachesIsAnError) {
  std::array<Aside, 2> caches{Aside{{.timeout = 1h}}, Aside{{.timeout = 1h}}};
  std::array<std::atomic<bool>, 2> has_begun{};
  Latch both_loading{2};
  std::function<Row(int)> other = [&](int key) {
    const auto mine = static_cast<std::size_t>(key);
    if (!has_begun.at(mine).exchange(true)) both_loading.arrive_and_wait();
    return copy_of(caches.at(1 - mine).get(1 - key, other));
  };
  in_parallel(2, [&](int key) {
    EXPECT_THROW(static_cast<void>(caches.at(static_cast<std::size_t>(key)).get(key, other)),
                 cw::LoadCycle);
  });
}

TEST_F(Read, ALoaderLendsItsPermitToTheLoadThatItWaitsFor) {
  const auto limit = std::make_shared<cw::LoadLimit>(cw::LoadLimitOptions{.concurrent = 1});
  Aside aside{{.timeout = 1h, .load_limit = limit}};
  const auto plain = [](int) { return Row{"inner"}; };
  std::jthread queued;
  const auto outer = [&](int) {
    queued = std::jthread{[&] { EXPECT_TRUE(aside.get(2, plain)); }};
    EXPECT_TRUE(eventually([&] { return limit->waiting() == 1; }));
    return copy_of(aside.get(2, plain));
  };
  EXPECT_EQ(copy_of(aside.get(1, outer)), "inner");
}

TEST_F(Read, StopsAskingAStoreThatTimesOutAndRecovers) {
  store.after_load = [](int) { throw cw::Timeout{"slow"}; };
  for (int key = 0; key < 10; ++key)
    EXPECT_THROW(static_cast<void>(cache.get(key)), cw::Unavailable);
  EXPECT_EQ(store.loads, 2);
  store.after_load = nullptr;
  clock.advance(1s);
  EXPECT_TRUE(cache.get(1) && cache.get(2));
}

TEST_F(Read, SurvivesItsCacheBeingDestroyedDuringALoad) {
  auto doomed = std::make_unique<Reading>(std::ref(store));
  const HeldRead held{*doomed, store, 1};
  doomed.reset();
  EXPECT_EQ(store.loads, 1);
}

}  // namespace support::read_test
