#pragma once

#include <string>

#include "cachewright/local/options.hpp"
#include "cachewright/monitor/histogram.hpp"

namespace cachewright {

/// Counts since the cache was made, and its state now. Hits include cached absence.
struct Stats {
  std::uint64_t local_hits = 0;
  std::uint64_t local_misses = 0;
  std::uint64_t remote_hits = 0;
  std::uint64_t remote_misses = 0;
  std::uint64_t loads = 0;         ///< Keys asked of the store.
  std::uint64_t queries = 0;       ///< Calls of a loader; a batch is one.
  std::uint64_t shared_loads = 0;  ///< Misses answered by another caller's load.
  std::uint64_t filtered = 0;      ///< Misses that the Bloom filter answered.
  std::uint64_t audited = 0;       ///< Cached entries compared with the store.
  std::uint64_t stale = 0;         ///< Those of them that differed.

  std::uint64_t load_errors = 0;
  std::uint64_t remote_errors = 0;
  std::uint64_t background_errors = 0;  ///< Failures that reached no caller.
  std::uint64_t warnings = 0;
  std::string last_problem{};  ///< The message of the latest of those two kinds.

  RemovalCounts removals{};  ///< From the in-process tier.
  std::size_t weight = 0;
  std::size_t capacity = 0;

  /// These three are the load limit's, which caches may share.
  std::size_t loads_running = 0;
  std::size_t loads_waiting = 0;
  std::uint64_t loads_refused = 0;
  bool is_store_breaker_open = false;
  bool is_remote_breaker_open = false;
  bool is_local_bypassed = false;  ///< Other processes' invalidations cannot be heard.
  bool is_remote_full = false;     ///< The shared tier had no room for the last value.

  Histogram load_latency{};    ///< Of a call of the loader.
  Histogram remote_latency{};  ///< Of a call of the shared tier.
  Histogram write_latency{};   ///< From a write's fence to its invalidation, or to the journal.
};

struct BacklogStats {
  std::uint64_t pending = 0;       ///< Rows with changes that have yet to reach the store, about.
  std::uint64_t dead_letters = 0;  ///< Rejected rows that the journal keeps.
  /// Of the oldest pending change. One from an earlier run counts from the opening.
  Duration age{0};
};

}  // namespace cachewright
