#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "cachewright/journal/format.hpp"

namespace cachewright::detail::journal {

/// The changes that have left the line without reaching the store, by number.
class SetAside {
 public:
  struct Entry : SetAsideNote {
    std::uint64_t row;   // Its hash.
    std::uint64_t size;  // Of the change's frame.
  };

  [[nodiscard]] const std::map<std::int64_t, Entry>& all() const noexcept { return entries_; }
  [[nodiscard]] const std::set<std::int64_t>& waiting() const noexcept { return waiting_; }
  [[nodiscard]] std::size_t dead() const noexcept { return entries_.size() - waiting_.size(); }

  /// About what they take in a new file.
  [[nodiscard]] std::uint64_t bytes() const noexcept { return bytes_; }

  [[nodiscard]] std::vector<std::int64_t> waiting_between(std::int64_t first,
                                                          std::int64_t last) const {
    if (last < first) return {};
    return {waiting_.lower_bound(first), waiting_.upper_bound(last)};
  }

  /// Oldest first.
  [[nodiscard]] std::vector<std::int64_t> of_row(std::uint64_t row) const {
    std::vector<std::int64_t> numbers;
    for (auto each = by_row_.lower_bound({row, 0}); each != by_row_.end() && each->first == row;
         ++each) {
      numbers.push_back(each->second);
    }
    return numbers;
  }

  [[nodiscard]] bool has(std::uint64_t row, Fate fate) const {
    for (const std::int64_t number : of_row(row)) {
      if (const Entry& entry = entries_.at(number); entry.fate == fate && !entry.is_superseded)
        return true;
    }
    return false;
  }

  /// The offset of the row's last waiting change before `offset`.
  [[nodiscard]] std::optional<std::uint64_t> waiting_before(std::uint64_t row,
                                                            std::uint64_t offset) const {
    std::optional<std::uint64_t> last;
    for (const std::int64_t number : of_row(row)) {
      const Entry& entry = entries_.at(number);
      if (entry.fate == Fate::waiting && entry.offset < offset) last = entry.offset;
    }
    return last;
  }

  /// If it throws, it has changed nothing.
  void set(std::int64_t number, Entry entry) {
    const std::uint64_t bytes = bytes_of(entry);
    SetAside added;
    added.by_row_.emplace(entry.row, number);
    if (entry.fate == Fate::waiting) added.waiting_.insert(number);
    added.entries_.emplace(number, std::move(entry));
    release(number);
    by_row_.merge(added.by_row_);
    waiting_.merge(added.waiting_);
    entries_.merge(added.entries_);
    bytes_ += bytes;
  }

  void release(std::int64_t number) {
    unsaved.insert(number);
    const auto found = entries_.find(number);
    if (found == entries_.end()) return;
    by_row_.erase({found->second.row, number});
    waiting_.erase(number);
    bytes_ -= bytes_of(found->second);
    entries_.erase(found);
  }

  /// The store has a change to the row that is newer than those before the number `before`, so
  /// they must never reach it. Those that were waiting end, and dead letters are only marked.
  void supersede(std::uint64_t row,
                 std::int64_t before = std::numeric_limits<std::int64_t>::max()) {
    for (const std::int64_t number : of_row(row)) {
      Entry& entry = entries_.at(number);
      if (number >= before) break;
      if (entry.fate == Fate::waiting) {
        release(number);
      } else if (!entry.is_superseded) {
        unsaved.insert(number);
        entry.is_superseded = true;
      }
    }
  }

  /// The numbers whose state the file does not have yet.
  std::set<std::int64_t> unsaved;

 private:
  static std::uint64_t bytes_of(const Entry& entry) noexcept {
    return entry.size + 2 * sizeof(FrameHead) + entry.reason.size();
  }

  std::map<std::int64_t, Entry> entries_;
  std::set<std::pair<std::uint64_t, std::int64_t>> by_row_;
  std::set<std::int64_t> waiting_;
  std::uint64_t bytes_ = 0;
};

}  // namespace cachewright::detail::journal
