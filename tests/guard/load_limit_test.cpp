#include "support/fixtures.hpp"

namespace support::load_limit_test {

using cw::detail::deadline_in;

TEST(LoadLimit, QueuesSomeAndTurnsTheRestAway) {
  cw::LoadLimit limit{{.concurrent = 1, .queue = 1}};
  limit.acquire(deadline_in(1h));
  EXPECT_THAT([&] { limit.acquire(deadline_in(1ms)); }, fails_with<cw::Overloaded>("timed out"));
  std::jthread waiter{[&] { limit.acquire(deadline_in(1h)); }};
  ASSERT_TRUE(eventually([&] { return limit.waiting() == 1; }));
  EXPECT_THAT([&] { limit.acquire(deadline_in(1h)); },
              fails_with<cw::Overloaded>("already waiting"));
  limit.release();
  waiter.join();
  EXPECT_EQ(limit.running(), 1U);
}

TEST(LoadLimit, NeverExceedsItsConcurrency) {
  cw::LoadLimit limit{{.concurrent = 3}};
  std::atomic<int> inside{0};
  in_parallel(8, [&](int) {
    for (int round = 0; round < 500; ++round) {
      limit.acquire(deadline_in(1h));
      EXPECT_LE(++inside, 3);
      std::this_thread::yield();
      --inside;
      limit.release();
    }
  });
}

TEST(LoadLimit, SpacesLoadsOut) {
  cw::LoadLimit limit{{.per_second = 0.001}};
  limit.acquire(deadline_in(1h));
  limit.release();
  EXPECT_THROW(limit.acquire(deadline_in(5ms)), cw::Overloaded);
}

}  // namespace support::load_limit_test
