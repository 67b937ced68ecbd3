#include <random>

#include "cachewright/runtime/thread_registry.hpp"
#include "support/fixtures.hpp"

namespace support::ref_test {

/// Counts its live copies through the pointer's use count.
using Token = std::shared_ptr<int>;
using Tokens = cw::LocalCache<int, Token>;

TEST(Ref, OutlivesEvictionItsThreadAndItsCache) {
  const auto token = std::make_shared<int>(7);
  std::vector<cw::Ref<Token>> handles;
  {
    Tokens cache{{.capacity = 4}};
    cache.put(1, token);
    // More than a thread has hazard slots.
    std::jthread{[&] {
      std::generate_n(std::back_inserter(handles), 20, [&] { return cache.get(1); });
    }}.join();
    handles.push_back(handles.front());
    cache.erase(1);
    for (int key = 2; key < 500; ++key) cache.put(key, nullptr);
  }
  for (const auto& handle : handles) EXPECT_EQ(**handle, 7);
  EXPECT_EQ(token.use_count(), 2);
  handles.clear();
  EXPECT_EQ(token.use_count(), 1) << "the last handle frees the value";
}

TEST(Ref, IsEmptyOnceMovedFrom) {
  Tokens cache;
  cache.put(1, nullptr);
  std::array<cw::Ref<Token>, 2> handles{cache.get(1), {}};
  handles[1] = std::move(handles[0]);
  EXPECT_FALSE(handles[0]);
  EXPECT_TRUE(handles[1]);
}

TEST(Ref, HeldForLongKeepsOnlyItsOwnValue) {
  const auto token = std::make_shared<int>(0);
  Tokens cache{{.capacity = 100'000}};
  cache.put(0, token);
  const auto held = cache.get(0);
  for (int round = 0; round < 10'000; ++round) cache.put(0, token);
  EXPECT_LT(token.use_count(), 100);
}

TEST(Ref, ASmallCacheHoldsNoRemovedValueBack) {
  const auto token = std::make_shared<int>(0);
  Tokens cache{{.capacity = 10}};
  for (int key = 0; key < 50; ++key) cache.put(key, token);
  EXPECT_LE(token.use_count(), 12) << "one may be with a background sweep";
}

TEST(Ref, AValueMayOwnACacheWhoseSweepWouldFreeIt) {
  cw::ManualClock clock;
  cw::LocalCache<int, std::shared_ptr<Tokens>> outer{{.capacity = 100'000}};
  auto inner =
      std::make_shared<Tokens>(cw::LocalOptions<int, Token>{.capacity = 1, .clock = &clock});
  inner->put(1, nullptr, 1s);
  const std::weak_ptr<Tokens> watched = inner;
  outer.put(1, std::move(inner));
  outer.erase(1);
  clock.advance(1s);
  EXPECT_TRUE(eventually([&] { return watched.expired(); }));
}

template <class Eviction>
void stress() {
  constexpr int keys = 6000;
  auto cache = std::make_unique<cw::LocalCache<int, std::string, Eviction>>(
      cw::LocalOptions<int, std::string>{.capacity = 2048});
  const auto value_of = [](int key) { return std::string(32, 'v') + std::to_string(key); };
  std::mutex mutex;
  std::vector<std::pair<int, cw::Ref<std::string>>> kept(32);
  for (unsigned round = 0; round < 3; ++round) {
    in_parallel(4, [&](int thread) {
      std::minstd_rand random{round * 4 + static_cast<unsigned>(thread) + 1};
      for (int step = 0; step < 8000; ++step) {
        const int key = static_cast<int>(random() % keys % (random() % 2 == 0 ? 8 : keys));
        auto hit = cache->get(key);
        ASSERT_TRUE(!hit || *hit == value_of(key));
        if (!hit || step % 4 == 0) cache->put(key, value_of(key));
        if (step % 17 == 0) cache->erase(key);
        if (step == 7000 && thread == 0) cache->clear();
        if (step % 16 != 0) continue;
        const std::scoped_lock lock{mutex};
        kept[random() % kept.size()] = {key, std::move(hit)};
        ASSERT_LE(cache->size(), 2048U);
      }
    });
  }
  cache.reset();
  for (const auto& [key, handle] : kept) EXPECT_TRUE(!handle || *handle == value_of(key));
}

TEST(Ref, StaysRightUnderStress) {
  stress<cw::Adaptive>();
  stress<cw::Lru>();
  stress<cw::Lfu>();
  stress<cw::Ttl>();
}

TEST(Ref, ThreadsThatHaveEndedCostLaterWritesNothing) {
  cw::LocalCache<int, int> cache;
  cache.put(0, 0);
  cw::Ref<int> kept;
  Latch all_reading{100};
  in_parallel(100, [&](int thread) {
    cw::Ref<int> own = cache.get(0);
    if (thread == 0) kept = std::move(own);
    all_reading.arrive_and_wait();
  });
  for (int value = 1; value < 200; ++value) cache.put(0, value);
  int scanned = 0;
  for (auto* each = cw::detail::thread_registry.first(); each != nullptr; each = each->next)
    ++scanned;
  EXPECT_LT(scanned, 30);
  EXPECT_EQ(*kept, 0) << "a slot of an ended thread still counts";
}

}  // namespace support::ref_test
