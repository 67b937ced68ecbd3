#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "common/measure.hpp"
#include "common/shared_memory.hpp"

namespace bench {

inline constexpr std::size_t key_count = 64;
inline constexpr std::size_t version_limit = 1 << 15;
inline constexpr std::chrono::milliseconds staleness_bound{1000};

/// What all processes know: when each version of each key was first acknowledged, and the tallies.
/// A key's row holds its version, which only rises.
struct Ledger {
  using Versions = std::array<std::atomic<std::int64_t>, key_count>;

  /// What had been acknowledged when a read began.
  struct Start {
    std::int64_t own;
    std::int64_t anywhere;
    Clock::time_point time = Clock::now();
  };

  void acknowledge(std::size_t key, std::int64_t version, Versions& own) {
    const Clock::rep now = Clock::now().time_since_epoch().count();
    for (std::int64_t covered = acknowledged[key] + 1; covered <= version; ++covered) {
      Clock::rep unset = 0;
      time_of(key, covered).compare_exchange_strong(unset, now);
    }
    raise_to(acknowledged[key], version);
    raise_to(own[key], version);
    ++writes;
  }

  /// Counts a read, and returns whether it kept the promises. `may_lag` is for a read that may be
  /// up to `bound` behind, such as one that another process's in-process tier may answer.
  bool judge(std::size_t key, const Start& start, std::int64_t version, bool may_lag,
             Clock::duration bound = staleness_bound) {
    ++reads;
    if (version >= start.anywhere) return true;

    const Clock::duration lag =
        start.time.time_since_epoch() - Clock::duration{time_of(key, version + 1)};
    const bool is_stale = !may_lag || version < start.own;
    ++(is_stale ? stale : lag > bound ? too_old : lagging);
    raise_to(longest_lag, lag.count());
    return !is_stale && lag <= bound;
  }

  std::atomic<Clock::rep>& time_of(std::size_t key, std::int64_t version) {
    return times.at(key).at(static_cast<std::size_t>(version));
  }

  Versions acknowledged;
  std::array<std::array<std::atomic<Clock::rep>, version_limit>, key_count> times;
  std::atomic<std::uint64_t> reads, loads, writes, errors, stale, lagging, too_old, unequal_at_rest;
  std::atomic<Clock::rep> longest_lag;
};

}  // namespace bench
