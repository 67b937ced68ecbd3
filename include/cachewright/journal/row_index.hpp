#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cachewright/codec/stable_hash.hpp"
#include "cachewright/core/random.hpp"

namespace cachewright::detail::journal {

/// Never stored. Seeded, so that nobody can choose rows that collide.
[[nodiscard]] CACHEWRIGHT_PROCESS_WIDE inline std::uint64_t row_hash(std::string_view row) {
  static const std::uint64_t seed = random_word();
  return stable_hash(row, seed);
}

/// Finds the offsets of a row's changes. The newest are in a hash table. Older ones are sorted into
/// segments, where each takes 8 bytes, so that a long backlog needs little memory.
class RowIndex {
 public:
  static constexpr std::uint64_t most_offset = (std::uint64_t{1} << 40) - 1;

  /// Offsets must rise.
  void add(std::uint64_t hash, std::uint64_t offset) {
    if (recent_.size() == segment_size) close_segment();
    recent_.push_back({hash, offset});
    newest_[hash] = offset;
  }

  /// The row's last change before the offset `before`; now and then another row's.
  [[nodiscard]] std::optional<std::uint64_t> find(std::uint64_t hash, std::uint64_t before) const {
    if (const auto found = newest_.find(hash); found != newest_.end()) {
      if (found->second < before) return found->second;
      const auto later = std::ranges::lower_bound(recent_, before, {}, &Recent::offset);
      for (auto each = std::make_reverse_iterator(later); each != recent_.rend(); ++each) {
        if (each->hash == hash) return each->offset;
      }
    }
    for (auto segment = segments_.rbegin(); segment != segments_.rend(); ++segment) {
      const auto later = std::ranges::lower_bound(segment->entries, entry(hash, before, false));
      if (later == segment->entries.begin() || (later[-1] ^ hash) >> hash_shift != 0) continue;
      return offset_of(later[-1]);
    }
    return std::nullopt;
  }

  void forget_before(std::uint64_t offset) {
    for (; !segments_.empty(); segments_.pop_front()) {
      Segment& oldest = segments_.front();
      rows_in_segments_ -= oldest.rows;
      if (oldest.last_offset < offset) continue;
      std::erase_if(oldest.entries, [&](std::uint64_t each) { return offset_of(each) < offset; });
      oldest.rows = static_cast<std::size_t>(std::ranges::count_if(oldest.entries, is_newest));
      rows_in_segments_ += oldest.rows;
      return;
    }
    for (; !recent_.empty() && recent_.front().offset < offset; recent_.pop_front()) {
      const auto found = newest_.find(recent_.front().hash);
      if (found->second == recent_.front().offset) newest_.erase(found);
    }
  }

  /// A row counts once in each segment that it is in.
  [[nodiscard]] std::size_t rows() const noexcept { return rows_in_segments_ + newest_.size(); }

 private:
  struct Recent {
    std::uint64_t hash;
    std::uint64_t offset;
  };

  struct Segment {
    std::vector<std::uint64_t> entries;
    std::uint64_t last_offset;
    std::size_t rows;
  };

  static constexpr std::size_t segment_size = 32'768;
  static constexpr int hash_shift = 41;

  /// The top of the hash, the offset, and whether it is the row's newest in the segment.
  static std::uint64_t entry(std::uint64_t hash, std::uint64_t offset, bool newest) noexcept {
    return hash >> hash_shift << hash_shift | offset << 1 | (newest ? 1 : 0);
  }
  static std::uint64_t offset_of(std::uint64_t entry) noexcept { return entry >> 1 & most_offset; }
  static bool is_newest(std::uint64_t entry) noexcept { return (entry & 1) != 0; }

  void close_segment() {
    Segment segment{{}, recent_.back().offset, newest_.size()};
    segment.entries.reserve(recent_.size());
    for (const auto [hash, offset] : recent_)
      segment.entries.push_back(entry(hash, offset, newest_[hash] == offset));
    std::ranges::sort(segment.entries);
    rows_in_segments_ += segments_.emplace_back(std::move(segment)).rows;
    recent_.clear();
    newest_.clear();
  }

  std::deque<Segment> segments_;
  std::size_t rows_in_segments_ = 0;
  std::deque<Recent> recent_;
  std::unordered_map<std::uint64_t, std::uint64_t> newest_;  // Offsets in `recent_`, by hash.
};

}  // namespace cachewright::detail::journal
