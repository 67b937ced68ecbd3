// Keys whose hash or `==` throws, or that differ from themselves. The simulator fails allocations.

#include <cmath>
#include <future>

#include "support/fixtures.hpp"

namespace support::odd_keys_test {

struct Moody {
  int id;

  /// Throws at the call that finds it at zero.
  static inline std::atomic<int> calls_left{-1};

  static void use() {
    if (calls_left-- == 0) throw std::domain_error{"moody"};
  }

  bool operator==(const Moody& other) const { return use(), id == other.id; }
};

}  // namespace support::odd_keys_test

template <>
struct std::hash<support::odd_keys_test::Moody> {
  std::size_t operator()(const support::odd_keys_test::Moody& key) const {
    return key.use(), static_cast<std::size_t>(key.id % 2);
  }
};

namespace support::odd_keys_test {

TEST(OddKeys, AThrowingHashOrComparisonFailsOnlyItsCall) {
  for (int failing = 0; failing < 120; ++failing) {
    std::array<int, 6> rows{};
    const auto row_of = [&](const Moody& key) -> int& {
      return rows.at(static_cast<std::size_t>(key.id));
    };
    cw::ReadThrough<Moody, int> cache{[&](const Moody& key) { return row_of(key); },
                                      {.capacity = 3}};
    cw::LocalCache<Moody, int> local{{.capacity = 2}};
    Moody::calls_left = failing;
    int failures = 0;
    for (int step = 0; step < 12; ++step) {
      try {
        const Moody key{step * step % 6};
        static_cast<void>(cache.get(key));
        if (step % 2 == 0) cache.write(key, [&] { ++row_of(key); });
        local.put(key, step);
      } catch (const std::domain_error&) {
        ++failures;
      }
    }
    Moody::calls_left = -1;
    EXPECT_LE(failures, 1);
    for (int id = 0; id < 6; ++id) ASSERT_EQ(*cache.get({id}), row_of({id})) << failing;
    EXPECT_EQ(local.size(), 2U);
  }
}

TEST(OddKeys, NanIsLoadedEachTimeAndNeverCached) {
  const double nan = std::nan("");
  cw::ReadThrough<double, int> cache{[](double) { return 7; }};
  std::promise<int> answer;
  cache.get_async(nan, [&](const auto& value, const auto&) { answer.set_value(*value); });
  EXPECT_EQ(answer.get_future().get(), 7);
  cache.write(nan, [] {});
  EXPECT_EQ(*cache.get(nan), 7);
  EXPECT_EQ(cache.size(), 0U);
}

}  // namespace support::odd_keys_test
