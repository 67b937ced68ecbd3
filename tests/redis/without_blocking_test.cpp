#include "support/redis_fixture.hpp"
#include "support/replying_store.hpp"

namespace support::without_blocking_test {

class WithoutBlocking : public WithRedis {};

TEST_F(WithoutBlocking, CallsReturnWhileRedisIsFrozenAndEndOnceItThaws) {
  Through cache{std::ref(store), shared()};
  server.freeze();
  auto read = cache.get_async(2);
  auto many = cache.get_many_async({3, 4});
  auto put = cache.put_async(1, "new");
  auto invalidation = cache.invalidate_async(5);
  auto begun = cache.begin_write_async(6);
  EXPECT_THROW(result_of(cache.get_async(7, {.timeout = 10ms})), cw::Timeout);
  EXPECT_THROW(static_cast<void>(cache.get(7, {.timeout = 10ms})), cw::Timeout);
  EXPECT_EQ(store.peek(1), "old");
  server.thaw();
  EXPECT_FALSE(result_of(std::move(read)));
  EXPECT_EQ(result_of(std::move(many)).size(), 2U);
  result_of(std::move(put));
  result_of(std::move(invalidation));
  result_of(result_of(std::move(begun)).finish_async());
  EXPECT_EQ(copy_of(Reading(std::ref(store), shared()).get(1)), "new");
  EXPECT_EQ(cache.stats().remote_errors, 0U);
}

TEST_F(WithoutBlocking, ReadsThatArriveTogetherShareCommandsAndTwoProcessesShareLoads) {
  for (int key = 0; key < 2000; ++key) store.set(key, std::to_string(key));
  Reading here{std::ref(store), shared({.capacity = 0})};
  Reading there{std::ref(store), shared()};
  const auto read_all = [](Reading& cache) {
    std::vector<cw::Async<cw::Ref<std::string>>> reads;
    reads.reserve(4000);
    for (int key = 0; key < 4000; ++key) reads.push_back(cache.get_async(key / 2));
    for (int key = 0; auto& read : reads)
      EXPECT_EQ(copy_of(result_of(std::move(read))), std::to_string(key++ / 2));
  };
  in_parallel(2, [&](int index) { read_all(index == 0 ? here : there); });
  EXPECT_EQ(store.loads, 2000);
  const std::uint64_t before = server.calls_of("mget");
  read_all(here);
  EXPECT_LT(server.calls_of("mget") - before, 1000U);
}

}  // namespace support::without_blocking_test
