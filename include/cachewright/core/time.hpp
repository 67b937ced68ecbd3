#pragma once

#include <sys/time.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <ctime>

namespace cachewright {

using Duration = std::chrono::milliseconds;

/// As a TTL or a timeout: no limit.
inline constexpr Duration never = Duration::max();

/// Milliseconds on a cache's clock, which starts near zero and never goes back.
using Instant = std::int64_t;

namespace detail {

inline constexpr int instant_bits = 41;

/// About 69 years. No clock reaches it, so it stands for "never".
inline constexpr Instant end_of_time = (Instant{1} << instant_bits) - 1;

/// `start + span`, saturating at `end_of_time`.
[[nodiscard]] constexpr Instant after(Instant start, Duration span) noexcept {
  return span.count() >= end_of_time - start ? end_of_time : start + span.count();
}

#ifdef CLOCK_MONOTONIC_COARSE
/// A seventh of the cost of `std::chrono::steady_clock`, and behind it by up to `coarse_lag()`.
[[nodiscard, gnu::always_inline]] inline Instant coarse_now() noexcept {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return time.tv_sec * 1000 + static_cast<std::uint32_t>(time.tv_nsec) / 1'000'000;
}

[[nodiscard]] inline Duration coarse_lag() noexcept {
  timespec step{};
  clock_getres(CLOCK_MONOTONIC_COARSE, &step);
  return std::chrono::ceil<Duration>(std::chrono::nanoseconds{step.tv_nsec});
}
#else
[[nodiscard]] inline Instant coarse_now() noexcept {
  return std::chrono::floor<Duration>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

[[nodiscard]] inline Duration coarse_lag() noexcept {
  return Duration{0};
}
#endif

[[nodiscard]] inline timeval to_timeval(Duration span) noexcept {
  const Duration::rep count = std::clamp<Duration::rep>(span.count(), 0, 1'000'000'000);
  return {count / 1000, static_cast<suseconds_t>(count % 1000 * 1000)};
}

/// The end of a wait. Always in real time, since a blocked thread cannot advance a manual clock.
using Deadline = std::chrono::steady_clock::time_point;

}  // namespace detail
}  // namespace cachewright
