#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/core/shared_tier.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright::detail {

/// A put or an erase that has not reached the store.
struct Change {
  std::string row;  // The key's text, or its identity where the store calls different keys equal.
  std::string key;
  std::optional<std::string> value;  // None for an erase.
  std::optional<std::string> rejection{};
  std::int64_t position = 0;  // These two are the log's own.
  std::int64_t version = 0;
};

/// What `WriteBehind` needs of a journal: the last change to each row, in the order in which the
/// rows were first changed. Thread-safe.
class ChangeLog {
 public:
  virtual ~ChangeLog() = default;

  /// Returns once all of the changes are durable, or throws `WriteError`. Calls `on_full` before
  /// it waits for room.
  virtual void append(std::span<const Change> changes, Deadline deadline,
                      const std::function<void()>& on_full) = 0;

  [[nodiscard]] virtual std::optional<Change> find(const std::string& row) = 0;

  /// The next batch. They stay pending until `complete`. One batch is out at a time.
  [[nodiscard]] virtual std::vector<Change> oldest(std::size_t count) = 0;

  /// Removes the changes, unless replaced since. Those with a `rejection` become dead letters.
  virtual void complete(std::span<const Change> changes) = 0;

  /// The row is being written past the log, so its dead letters must never be retried.
  virtual void supersede(const std::string& row) = 0;

  /// A mark that covers every change so far.
  [[nodiscard]] virtual std::int64_t mark() = 0;

  /// The highest mark whose changes are all complete.
  [[nodiscard]] virtual std::int64_t complete_up_to() = 0;

  [[nodiscard]] virtual std::uint64_t pending() const noexcept = 0;
  [[nodiscard]] virtual std::uint64_t dead() const noexcept = 0;

  /// Among as many partitions as `claim` counts.
  [[nodiscard]] virtual std::uint32_t partition_of(std::string_view row) const = 0;
  [[nodiscard]] virtual TierClaim claim() const = 0;
};

}  // namespace cachewright::detail
