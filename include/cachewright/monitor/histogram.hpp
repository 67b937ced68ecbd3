#pragma once

#include <array>
#include <cstdint>

namespace cachewright {

/// How long calls took. After a long run of calls under 2 µs, one in 16 is timed, and counts
/// for 16.
struct Histogram {
  /// The upper bounds of all but the last bucket, in seconds.
  static constexpr std::array<double, 13> bounds{1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 0.01,
                                                 0.03, 0.1,  0.3,  1,    3,    10};

  std::array<std::uint64_t, bounds.size() + 1> counts{};
  double seconds = 0;  ///< In all.
};

}  // namespace cachewright
