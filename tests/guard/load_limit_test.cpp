#include "cachewright/guard/permits.hpp"
#include "support/fixtures.hpp"

namespace support::load_limit_test {

/// Holds a permit, as a load does.
class Load {
 public:
  Load(cw::LoadLimit& limit, cw::Duration timeout) : permit_{limit.permits()} {
    cw::detail::Call call{timeout};
    if (!permit_.try_take()) permit_.wait(call, call.deadline()).check();
    permit_.require_held();
  }

 private:
  cw::detail::Permit permit_;
};

TEST(LoadLimit, QueuesSomeAndTurnsTheRestAway) {
  cw::LoadLimit limit{{.concurrent = 1, .queue = 1}};
  std::optional<Load> first{std::in_place, limit, 1h};
  std::optional<Load> second;
  EXPECT_THAT([&] { Load(limit, 1ms); }, fails_with<cw::Overloaded>("timed out"));
  std::jthread waiter{[&] { second.emplace(limit, 1h); }};
  ASSERT_TRUE(eventually([&] { return limit.waiting() == 1; }));
  EXPECT_THAT([&] { Load(limit, 1h); }, fails_with<cw::Overloaded>("already waiting"));
  first.reset();
  waiter.join();
  EXPECT_EQ(limit.running(), 1U);
}

TEST(LoadLimit, NeverExceedsItsConcurrency) {
  cw::LoadLimit limit{{.concurrent = 3}};
  std::atomic<int> inside{0};
  in_parallel(8, [&](int) {
    for (int round = 0; round < 500; ++round) {
      const Load load{limit, 1h};
      EXPECT_LE(++inside, 3);
      std::this_thread::yield();
      --inside;
    }
  });
}

TEST(LoadLimit, SpacesLoadsOut) {
  cw::LoadLimit limit{{.per_second = 0.001}};
  static_cast<void>(Load{limit, 1h});
  EXPECT_THROW(Load(limit, 5ms), cw::Overloaded);
}

}  // namespace support::load_limit_test
