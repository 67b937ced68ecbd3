#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <print>
#include <string>

#include "operations/history.hpp"

namespace bench::operations {

using Counter = std::atomic<std::uint64_t>;

/// What the conductor asks of the workers. It changes these, and then raises `number`.
struct Orders {
  Counter number;
  std::atomic<bool> writers_pause, readers_pause;
  /// Asks for rows that neither the unique index nor the trigger cares about, and that no row keep
  /// a shared email. The table and its twin then act alike while only one has been altered.
  std::atomic<bool> tame_values;
  /// Writers change only the lower or the upper half of the keys. The rest stay cached as they
  /// are, so that a wrong entry is not soon overwritten.
  std::atomic<bool> write_upper_half;
  /// The order with this number asks each worker to compare its caches with the table.
  Counter compare_at;
  /// For each worker, the order with this number asks for a `put_many` that must not fail.
  std::array<Counter, worker_count> probe_at;
  /// Where the checker's own statements go. 0 while a failover has left no primary.
  std::atomic<std::uint16_t> primary_port;
};

/// What one worker has done.
struct Progress {
  static constexpr std::size_t thread_count = 4;

  /// For each thread, the number of the last order that it has carried out.
  std::array<Counter, thread_count> obeyed;
  /// Things that succeeded: each kind of change through the cache, and then these.
  enum : std::uint8_t { sql_write = Change::kind_count, fresh_read, query_read, local_hit, count };
  std::array<Counter, count> successes;

  static constexpr std::array<const char*, count> names{
      "put",        "put_many",        "update",        "erase", "write by plain SQL",
      "fresh read", "read by a query", "in-process hit"};
};

/// All that the processes share.
struct Board {
  /// Says what went wrong, the first few times.
  void complain(const std::string& what) {
    if (++complaints <= 5) std::println(stderr, "{}", what);
  }

  void complain(Counter& tally, const std::string& what) {
    ++tally;
    complain(what);
  }

  History history;
  Orders orders;
  std::array<Progress, worker_count> progress;
  Counter reads, loads, writes, refusals, failed_calls;
  Counter clashing_inserts;  ///< Puts of an absent row whose email another row holds.
  Counter wrong_answers;     ///< A row that nobody wrote, or a call that ended as it should not.
  Counter wrong_rows, wrong_at_rest;
  Counter complaints;
};

}  // namespace bench::operations
