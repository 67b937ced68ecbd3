#include <list>
#include <random>

#include "support/fixtures.hpp"

namespace support::strategies_test {

template <class Eviction>
class Replay {
 public:
  explicit Replay(std::size_t capacity) : cache_{{.capacity = capacity, .ttl = cw::never}} {}

  bool request(int key) {
    if (cache_.get(key)) return true;
    cache_.put(key, {});
    return false;
  }

  /// The hit ratio of `count` random requests among `keys` keys from `first`.
  double uniform(int first, unsigned keys, int count) {
    int hits = 0;
    for (int step = 0; step < count; ++step)
      hits += request(first + static_cast<int>(random_() % keys)) ? 1 : 0;
    return 100.0 * hits / count;
  }

 private:
  cw::LocalCache<int, std::string, Eviction> cache_;
  std::mt19937 random_{1};
};

TEST(Lru, IsExactInASmallCache) {
  Replay<cw::Lru> replay{20};
  std::list<int> order;
  std::mt19937 random{1};
  for (int step = 0; step < 5000; ++step) {
    const int key = static_cast<int>(random() % 40);
    ASSERT_EQ(replay.request(key), order.remove(key) == 1) << step;
    order.push_front(key);
    order.resize(std::min<std::size_t>(order.size(), 20));
  }
}

TEST(Lfu, EvictsTheLeastUsed) {
  cw::LocalCache<int, std::string, cw::Lfu> cache{{.capacity = 3}};
  for (const int key : {1, 2, 3}) cache.put(key, {});
  for (const int key : {1, 1, 1, 3, 3, 2}) EXPECT_TRUE(cache.get(key));
  cache.put(4, {});
  EXPECT_FALSE(cache.get(2));
  cache.put(5, {});
  EXPECT_FALSE(cache.get(4));
  EXPECT_TRUE(cache.get(1) && cache.get(3));
}

TEST(Ttl, EvictsWhatExpiresSoonest) {
  cw::LocalCache<int, std::string, cw::Ttl> cache{{.capacity = 3}};
  cache.put(1, {}, 1h);
  cache.put(2, {}, 2h);
  cache.put(3, {}, cw::never);
  cache.put(1, {}, 3h);
  cache.put(4, {}, 4h);
  EXPECT_FALSE(cache.get(2));
  cache.put(5, {}, 5h);
  EXPECT_FALSE(cache.get(1));
  EXPECT_TRUE(cache.get(3));
}

TEST(Adaptive, KeepsMostOfALoopThatIsTooLong) {
  Replay<cw::Adaptive> replay{1000};
  int hits = 0;
  for (int step = 0; step < 30'000; ++step) hits += replay.request(step % 1500) ? 1 : 0;
  EXPECT_GT(hits, 17'500) << "the optimum is about 19,000, and LRU gets none";
}

TEST(Adaptive, LearnsThatRecencyIsAllThatMatters) {
  Replay<cw::Adaptive> replay{1000};
  int hits = 0;
  for (int key = 0; key < 30'000; ++key) {
    replay.request(key);
    hits += replay.request(key - 20 - key * 7 % 250) ? 1 : 0;
  }
  EXPECT_GT(hits, 27'000);
}

template <class Eviction>
class Frequency : public testing::Test {};
using FrequencyStrategies = testing::Types<cw::Adaptive, cw::Lfu>;
TYPED_TEST_SUITE(Frequency, FrequencyStrategies, );

TYPED_TEST(Frequency, ACrawlerCostsTheHotSetUnderTwoPoints) {
  Replay<TypeParam> replay{2000};
  replay.uniform(0, 1600, 30'000);
  for (int key = 0; key < 20'000; ++key) replay.request(1'000'000 + key);
  EXPECT_GT(replay.uniform(0, 1600, 1600), 98.0);
}

TYPED_TEST(Frequency, FollowsAHotSetThatMoves) {
  Replay<TypeParam> replay{1000};
  replay.uniform(0, 900, 40'000);
  replay.uniform(5000, 900, 30'000);
  EXPECT_GT(replay.uniform(5000, 900, 5000), 95.0);
}

}  // namespace support::strategies_test
