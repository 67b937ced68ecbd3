#include "support/failing_new.hpp"
#include "support/redis_fixture.hpp"

namespace support::memory_test {

using Memory = WithRedis;

thread_local int allocations_left = 0;

TEST_F(Memory, AFailedAllocationLeavesTheConnectionsInStep) {
  for (int failing = 0; failing < 120; ++failing) {
    Through cache{std::ref(store), shared({.capacity = 0})};
    allocations_left = failing;
    fails_allocation = [] { return allocations_left-- == 0; };
    try {
      cache.put(failing, std::string(1000, 'v'));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it may fail.
    }
    fails_allocation = nullptr;
    const int key = 1000 + failing;
    ASSERT_NO_THROW(cache.put(key, "new")) << failing;
    ASSERT_EQ(copy_of(cache.get(key)), "new") << failing;
    ASSERT_THAT(cache.stats().last_problem, testing::Not(HasSubstr("wrong length"))) << failing;
  }
}

}  // namespace support::memory_test
