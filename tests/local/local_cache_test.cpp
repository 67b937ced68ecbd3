#include <random>

#include "cachewright/local/table.hpp"
#include "support/fixtures.hpp"

namespace support::local_cache_test {

using Cache = cw::LocalCache<int, std::string>;
using Cause = cw::RemovalCause;

std::size_t by_length(int /*key*/, const std::string& value) {
  return value.size();
}

TEST(LocalCache, StoresReplacesAndErases) {
  Cache cache;
  cache.put(1, "one");
  cache.put(1, "uno");
  EXPECT_EQ(copy_of(cache.get(1)), "uno");
  EXPECT_EQ(cache.size(), 1U);
  EXPECT_TRUE(cache.erase(1));
  EXPECT_FALSE(cache.erase(1));
  EXPECT_FALSE(cache.get(1));
  EXPECT_EQ(cache.stats().hits, 1U);
  EXPECT_EQ(cache.stats().misses, 1U);
}

TEST(LocalCache, TakesTextCompositeKeysAndMoveOnlyValues) {
  cw::LocalCache<std::string, std::unique_ptr<int>> by_text;
  for (int size = 0; size < 70; ++size)
    by_text.put(std::string(static_cast<std::size_t>(size), 'a'), std::make_unique<int>(size));
  EXPECT_EQ(**by_text.get("aaa"), 3);
  EXPECT_EQ(**by_text.get(std::string_view{}), 0);
  EXPECT_EQ(by_text.size(), 70U);
  cw::LocalCache<std::pair<User, int>, int> by_parts;
  by_parts.put({{1, "Ada", 2}, 3}, 4);
  EXPECT_TRUE(by_parts.get({{1, "Ada", 2}, 3}));
  EXPECT_FALSE(by_parts.get({{2, "Ada", 1}, 3}));
}

TEST(LocalCache, UsesAllOfItsCapacityAndNoMore) {
  for (const int capacity : {0, 1, 7, 1024, 40'000}) {
    Cache cache{{.capacity = static_cast<std::size_t>(capacity)}};
    for (int key = 0; key < capacity; ++key) cache.put(key, {});
    EXPECT_EQ(cache.stats().removals.evicted, 0U);
    for (int key = 1; key <= 3000; ++key) {
      cache.put(-key, {});
      ASSERT_EQ(static_cast<bool>(cache.get(-key)), capacity > 0);
    }
    EXPECT_EQ(cache.size(), static_cast<std::size_t>(capacity));
  }
}

TEST(LocalCache, GetsManyInOrder) {
  Cache cache;
  std::vector<int> keys;
  for (int key = 0; key < 50; ++key) {
    if (key % 2 == 0) cache.put(key, std::to_string(key));
    keys.push_back(key);
  }
  const auto found = cache.get_many(keys);
  for (std::size_t at = 0; at < 50; ++at)
    EXPECT_EQ(copy_of(found.at(at)), at % 2 == 0 ? Row{std::to_string(at)} : Row{});
}

TEST(LocalCache, ExpiresOnTimeWhateverTheHits) {
  cw::ManualClock clock;
  Cache cache{{.ttl = 100ms, .clock = &clock}};
  cache.put(1, "default");
  cache.put(2, "longer", 200ms);
  cache.put(3, "for ever", cw::never);
  clock.advance(99ms);
  EXPECT_TRUE(cache.get(1));
  clock.advance(1ms);
  EXPECT_FALSE(cache.get(1));
  EXPECT_TRUE(cache.get(2));
  clock.advance(cw::never);
  EXPECT_FALSE(cache.get(2));
  EXPECT_TRUE(cache.get(3));
}

TEST(LocalCache, ChoosesATtlFromTheValue) {
  cw::ManualClock clock;
  Cache cache{{.ttl_for = [](int, const std::string& value) { return 1s * value.size(); },
               .clock = &clock}};
  cache.put(1, "a");
  cache.put(2, "ab");
  cache.put(3, "old");
  cache.put(3, "");
  EXPECT_FALSE(cache.get(3));
  clock.advance(1s);
  EXPECT_FALSE(cache.get(1));
  EXPECT_TRUE(cache.get(2));
}

TEST(LocalCache, RefusesANegativeTtl) {
  EXPECT_THAT([] { Cache{{.ttl = -1ms}}; }, fails_with<cw::InvalidArgument>("ttl"));
  EXPECT_THAT([] { Cache{}.put(1, {}, -1ms); }, fails_with<cw::InvalidArgument>("ttl"));
}

TEST(LocalCache, FreesDeadEntriesWhileIdle) {
  cw::ManualClock clock;
  const auto token = std::make_shared<int>();
  cw::LocalCache<int, std::shared_ptr<int>> cache{{.clock = &clock}};
  for (int key = 0; key < 5000; ++key) cache.put(key, token, key % 5 == 0 ? 1h : 2s);
  clock.advance(2s);
  EXPECT_EQ(cache.size(), 1000U);
  EXPECT_EQ(token.use_count(), 1001);
  EXPECT_EQ(cache.stats().removals.expired, 4000U);
}

TEST(LocalCache, SweepsByTheSystemClockToo) {
  Latch removed{1};
  Cache cache{
      {.ttl = 50ms, .on_removal = [&](int, const std::string&, Cause) { removed.count_down(); }}};
  cache.put(1, {});
  removed.wait();
  EXPECT_EQ(cache.size(), 0U);
}

TEST(LocalCache, ClearsALargeCacheAtOnceAndFreesItLater) {
  cw::ManualClock clock;
  int cleared = 0;
  Cache cache{{.capacity = 10'000,
               .on_removal = [&](int, const std::string&,
                                 Cause cause) { cleared += cause == Cause::cleared ? 1 : 0; },
               .clock = &clock}};
  for (int key = 0; key < 10'000; ++key) cache.put(key, "old");
  cache.clear();
  EXPECT_EQ(cleared, 0);
  EXPECT_EQ(cache.size(), 0U);
  for (int key = 0; key < 3000; ++key) cache.put(key, "new");
  clock.advance(0ms);
  EXPECT_EQ(cleared, 10'000);
  EXPECT_EQ(cache.weight(), 3000U);
  EXPECT_EQ(copy_of(cache.get(0)), "new");
  EXPECT_FALSE(cache.get(9999));
}

TEST(LocalCache, TellsTheListenerWhyAndLetsItUseTheCache) {
  cw::ManualClock clock;
  std::vector<std::pair<std::string, Cause>> heard;
  int errors = 0;
  Cache cache{{.capacity = 1,
               .on_removal =
                   [&](int, const std::string& value, Cause cause) {
                     heard.emplace_back(value, cause);
                     cache.erase(-1);
                     throw std::runtime_error{"listener"};
                   },
               .on_event = counting(errors),
               .clock = &clock}};
  cache.put(1, "a");
  cache.put(1, "b");
  cache.put(2, "c");
  cache.erase(2);
  cache.put(3, "d");
  cache.clear();
  cache.put(4, "e");
  clock.advance(1h);
  EXPECT_EQ(heard, (decltype(heard){{"a", Cause::replaced},
                                    {"b", Cause::evicted},
                                    {"c", Cause::erased},
                                    {"d", Cause::cleared},
                                    {"e", Cause::expired}}));
  EXPECT_EQ(errors, 5);
}

TEST(LocalCache, AnEntryTooHeavyToFitEvictsNothing) {
  Cache cache{{.capacity = 10, .weigher = by_length}};
  cache.put(1, "12345");
  cache.put(2, "123");
  cache.put(2, "12345678901");
  EXPECT_TRUE(cache.get(1));
  EXPECT_FALSE(cache.get(2)) << "the older value must not be served";
  EXPECT_EQ(cache.weight(), 5U);
}

TEST(LocalCache, FitsEntriesHeavierThanAStripeOnManyThreads) {
  constexpr std::size_t capacity = std::size_t{64} << 20;
  cw::LocalCache<int, std::size_t> cache{
      {.capacity = capacity, .weigher = [](int, std::size_t weight) { return weight; }}};
  in_parallel(4, [&](int thread) {
    std::mt19937 random{static_cast<unsigned>(thread)};
    for (int step = 0; step < 3000; ++step) {
      cache.put(static_cast<int>(random() % 2000),
                random() % (step % 50 == 0 ? capacity : 200'000));
    }
  });
  std::size_t total = 0;
  for (int key = 0; key < 2000; ++key) total += copy_of(cache.get(key)).value_or(0);
  EXPECT_LE(total, capacity);
  EXPECT_NEAR(static_cast<double>(total), static_cast<double>(cache.weight()), 10);
  cache.put(-1, capacity);
  EXPECT_TRUE(cache.get(-1));
  EXPECT_EQ(cache.size(), 1U);
}

TEST(LocalCache, NeverMissesAResidentKeyWhileItGrowsAndIsOverwritten) {
  Cache cache{{.capacity = ~std::size_t{0}}};
  for (int key = 0; key < 64; ++key) cache.put(key, {});
  std::atomic<bool> is_growing{true};
  in_parallel(2, [&](int thread) {
    for (int key = 64; thread == 0 && key < 60'000; ++key)
      cache.put(key % 3 == 0 ? key % 64 : key, {});
    if (thread == 0) is_growing = false;
    for (int key = 0; is_growing; ++key) ASSERT_TRUE(cache.get(key % 64));
  });
}

/// All of these share one hash, and a comparison can run a step of the test's own.
struct Colliding {
  bool operator==(const Colliding& other) const {
    if (other.on_compare != nullptr) (*other.on_compare)();
    return id == other.id;
  }

  int id;
  const std::function<void()>* on_compare = nullptr;
};

}  // namespace support::local_cache_test

template <>
struct std::hash<support::local_cache_test::Colliding> {
  std::size_t operator()(const auto& /*key*/) const noexcept { return 0; }
};

namespace support::local_cache_test {

TEST(LocalCache, FindsAKeyThoughTheTableGrowsInMidProbe) {
  cw::LocalCache<Colliding, int> cache;
  cache.put({1}, 1);
  cache.put({2}, 2);
  int next = 3;
  const std::function<void()> grow = [&] {
    for (const int last = next * 4; next < last && next < 200; ++next) cache.put({next}, next);
  };
  EXPECT_EQ(copy_of(cache.get({2, &grow})), 2);
  EXPECT_EQ(copy_of(cache.get({150})), 150);
}

TEST(Bucket, MatchesTagsTheSameWithAndWithoutVectors) {
  std::mt19937_64 random{1};
  for (int round = 0; round < 20'000; ++round) {
    const std::uint64_t word = random() & (round % 2 == 0 ? 0x8181818181818181 : ~std::uint64_t{0});
    const auto tag = static_cast<std::uint8_t>(word >> random() % 8 * 8);
    ASSERT_EQ(cw::detail::matching_bytes(word, tag),
              cw::detail::matching_bytes_portable(word, tag));
  }
}

}  // namespace support::local_cache_test
