#pragma once

#include <stop_token>

#include "cachewright/core/time.hpp"

namespace cachewright {

/// For one read. The timeout and the token end the caller's wait, and not the load, which goes on
/// in the background and is cached. An in-process hit is answered whatever they say.
///
/// Inside a transaction or a loader, a blocking read loads on its own thread. There the timeout
/// only bounds its waits for other callers, and the token is only looked at first.
struct ReadOptions {
  /// The read then throws `Timeout`, or under `stale_if_error` gets the expired value. It does not
  /// lengthen the cache's own `timeout`.
  Duration timeout = never;
  /// The read throws `Cancelled` once this fires.
  std::stop_token stop{};
  /// Skips the in-process tier, and so sees every write that any process has finished.
  bool fresh = false;
};

/// Short for `ReadOptions{.fresh = true}`.
inline constexpr struct Fresh {
  operator ReadOptions() const noexcept { return {.fresh = true}; }
} fresh{};

namespace detail {

[[nodiscard]] inline bool may_end_early(const ReadOptions& options) noexcept {
  return options.timeout != never || options.stop.stop_possible();
}

}  // namespace detail
}  // namespace cachewright
