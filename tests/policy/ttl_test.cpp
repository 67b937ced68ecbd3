#include "support/fixtures.hpp"

namespace support::ttl_test {

class Ttl : public testing::Test {
 protected:
  Ttl() { store.set(1, "old"); }

  MemoryStore store;
  cw::ManualClock clock;
};

TEST_F(Ttl, CountsFromTheEndOfTheLoad) {
  Reading cache{std::ref(store), {.ttl = 1s, .clock = &clock}};
  store.after_load = [&](int) { clock.advance(2s); };
  static_cast<void>(cache.get(1));
  EXPECT_TRUE(cache.try_get(1));
}

TEST_F(Ttl, AShortLivedValueIsRefreshedAtHalfOfItsLife) {
  const auto two_minutes = [](int, const std::string&) { return 2min; };
  Reading cache{
      std::ref(store),
      {.ttl = 1h, .ttl_for = two_minutes, .ttl_jitter = 0, .refresh_ahead = 5min, .clock = &clock}};
  for (int second = 0; second < 590; ++second) {
    static_cast<void>(cache.get(1));
    clock.advance(1s);
  }
  EXPECT_EQ(store.loads, 10);
  EXPECT_EQ(cache.stats().local_misses, 1U);
}

}  // namespace support::ttl_test
