#pragma once

// What `WriteBehind` needs of a journal. Changes are numbered, and stand in line in that order.
// One leaves the line when the store has it, or when it is set aside so that the others can go on.

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/core/time.hpp"
#include "cachewright/ports/shared_tier.hpp"
#include "cachewright/ports/write_rules.hpp"

namespace cachewright::detail {

/// A put or an erase that has not reached the store.
struct Change {
  std::string row;  // The key's text, or its identity where the store calls different keys equal.
  std::string key;
  std::optional<std::string> value;  // None for an erase.
  std::int64_t number = 0;
  /// In a batch, the number of the oldest change that this one stands for.
  std::int64_t place = number;
};

/// What becomes of a change that is set aside. Stored in journals: never renumber.
enum class Fate : std::uint8_t {
  waiting = 0,     // It is still pending, and is tried again.
  rejected = 1,    // A dead letter, since the store refuses it.
  unreadable = 2,  // A dead letter, since this build cannot decode it.
};

struct Refusal {
  std::int64_t number;
  Fate fate;
  std::string reason;
  /// The row's changes from this number on, which the refused one had replaced, are to wait.
  std::int64_t replaced_from = number;
};

/// The store has every change in line with a number from `first` to `last`, but for the refusals.
struct Progress {
  std::int64_t first = 0;
  std::int64_t last = 0;
  bool is_of_retry = false;  // It is about the waiting changes instead.
  std::vector<Refusal> refusals{};
};

/// Stands for every pending change with a number from `first` to `last`.
struct Batch {
  std::vector<Change> changes;
  std::int64_t first = 0;
  std::int64_t last = 0;
  bool is_full = false;        // More changes follow.
  bool meets_waiting = false;  // One of its rows has a change that is waiting.
};

/// Thread-safe. Only the appends and `settle` wait for the disk.
class ChangeLog {
 public:
  virtual ~ChangeLog() = default;

  /// Returns once all of the changes are durable, or throws `WriteError`. Calls `on_full` before
  /// it waits for room.
  virtual void append(std::span<const Change> changes, Deadline deadline,
                      const std::function<void()>& on_full) = 0;

  /// Visits the row's pending changes, newest first, until `visit` returns false.
  virtual void history(const std::string& row, const std::function<bool(Change)>& visit) = 0;

  /// Until this is called, no change is left out.
  virtual void merge_by(const WriteRules& rules) = 0;

  /// Up to `count` merged changes from the front of the line. They stay in it until `settle`.
  [[nodiscard]] virtual Batch next(std::size_t count) = 0;

  /// The store can get no more of the last batch, so what is left of it may be merged again.
  virtual void put_back() = 0;

  /// Up to `count` waiting changes, from the number `first` on.
  [[nodiscard]] virtual Batch waiting_from(std::int64_t first, std::size_t count) = 0;

  /// The keys of the changes that `settle` would affect.
  [[nodiscard]] virtual std::vector<std::string> keys_in(const Progress& progress) = 0;

  /// Has no effect the second time, or if it would leave a gap in the line. It holds at once; if
  /// the disk fails, that is a warning, and a later call writes it.
  virtual void settle(const Progress& progress) = 0;

  /// Writes what `settle` could not. Throws `WriteError` (`not_applied`) if it still cannot.
  virtual void require_saved() = 0;

  /// The row has been written past the log, so its dead letters must never be retried.
  virtual void supersede(const std::string& row) = 0;

  /// Whether the row has a change with this fate that no later one has superseded.
  [[nodiscard]] virtual bool has_set_aside(const std::string& row, Fate fate) = 0;

  /// Gives up the log's own upkeep at that time, so that it holds up no shutdown.
  virtual void stop_upkeep_at(Deadline deadline) noexcept = 0;

  /// The number of the newest change.
  [[nodiscard]] virtual std::int64_t mark() const noexcept = 0;

  /// Every change up to this number has left the line.
  [[nodiscard]] virtual std::int64_t settled() const noexcept = 0;

  /// The number of the oldest waiting change, if there is one.
  [[nodiscard]] virtual std::optional<std::int64_t> first_waiting() = 0;

  /// Rows in line, and waiting changes.
  [[nodiscard]] virtual std::uint64_t pending() const noexcept = 0;
  [[nodiscard]] virtual std::uint64_t dead() const noexcept = 0;

  /// What an operator should know, and has not been told yet.
  [[nodiscard]] virtual std::vector<std::string> take_warnings() = 0;

  /// Among as many partitions as `claim` counts.
  [[nodiscard]] virtual std::uint32_t partition_of(std::string_view row) const = 0;
  [[nodiscard]] virtual TierClaim claim() const = 0;
};

}  // namespace cachewright::detail
