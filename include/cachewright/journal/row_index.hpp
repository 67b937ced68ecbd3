#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "cachewright/codec/stable_hash.hpp"
#include "cachewright/runtime/random.hpp"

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

  /// Makes sure that so many more can be added without allocating.
  void reserve(std::size_t count) {
    const std::size_t total = recent_.size() + count;
    if (total > recent_.capacity()) recent_.reserve(std::min(2 * total, segment_size));
    const std::size_t closings = total > segment_size ? (total - 1) / segment_size : 0;
    segments_.reserve(segments_.size() + closings);
    if (spare_entries_.size() < closings) spare_entries_.resize(closings);
    for (auto& entries : spare_entries_) entries.reserve(segment_size);
  }

  /// Offsets must rise.
  void add(std::uint64_t hash, std::uint64_t offset) {
    if (recent_.size() == segment_size) close_segment();
    std::uint16_t& slot = slots_[slot_of(hash)];
    if (slot > gone_) {
      recent_[slot - 1U].is_newest = false;
    } else {
      ++rows_;
    }
    recent_.push_back({hash, offset, slot, true});
    slot = static_cast<std::uint16_t>(recent_.size());
  }

  /// The offset of the row's last change before `before`. After a hash collision it is another
  /// row's, so the caller must check.
  [[nodiscard]] std::optional<std::uint64_t> find(std::uint64_t hash, std::uint64_t before) const {
    for (std::size_t place = slots_[slot_of(hash)]; place > gone_;
         place = recent_[place - 1].earlier) {
      if (recent_[place - 1].offset < before) return recent_[place - 1].offset;
    }
    for (std::size_t left = segments_.size(); left > 0; --left) {
      const std::vector<std::uint64_t>& entries = segments_[left - 1].entries;
      const auto later = std::ranges::lower_bound(entries, entry(hash, before, false));
      if (later == entries.begin() || (later[-1] ^ hash) >> hash_shift != 0) continue;
      return offset_of(later[-1]);
    }
    return std::nullopt;
  }

  void forget_before(std::uint64_t offset) {
    for (; !segments_.empty(); segments_.erase(segments_.begin())) {
      Segment& oldest = segments_.front();
      rows_ -= oldest.rows;
      if (oldest.last_offset < offset) continue;
      std::erase_if(oldest.entries, [&](std::uint64_t each) { return offset_of(each) < offset; });
      oldest.rows = static_cast<std::size_t>(std::ranges::count_if(oldest.entries, is_newest));
      rows_ += oldest.rows;
      return;
    }
    for (; gone_ < recent_.size() && recent_[gone_].offset < offset; ++gone_)
      rows_ -= recent_[gone_].is_newest ? 1U : 0U;
  }

  /// A row counts once in each segment that it is in.
  [[nodiscard]] std::size_t rows() const noexcept { return rows_; }

 private:
  struct Recent {
    std::uint64_t hash;
    std::uint64_t offset;
    std::uint16_t earlier;  // The place of the row's change before this one.
    bool is_newest;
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

  /// The row's slot, or else a free one.
  [[nodiscard]] std::uint16_t slot_of(std::uint64_t hash) const noexcept {
    auto at = static_cast<std::uint16_t>(hash);
    while (slots_[at] != 0 && recent_[slots_[at] - 1U].hash != hash) ++at;
    return at;
  }

  void close_segment() {
    Segment segment{{}, recent_.back().offset, 0};
    if (!spare_entries_.empty()) {
      segment.entries.swap(spare_entries_.back());
      spare_entries_.pop_back();
    }
    segment.entries.reserve(recent_.size() - gone_);
    for (const Recent& each : std::span{recent_}.subspan(gone_)) {
      segment.entries.push_back(entry(each.hash, each.offset, each.is_newest));
      segment.rows += each.is_newest ? 1U : 0U;
    }
    std::ranges::sort(segment.entries);
    if (!segment.entries.empty()) segments_.push_back(std::move(segment));
    recent_.clear();
    gone_ = 0;
    std::ranges::fill(slots_, 0);
  }

  std::vector<Segment> segments_;
  std::vector<std::vector<std::uint64_t>> spare_entries_;  // For the next segments.
  std::vector<Recent> recent_;                             // A place in it counts from 1.
  std::size_t gone_ = 0;  // The places up to this one are forgotten.
  /// The place of each row's newest change, by linear probing.
  std::vector<std::uint16_t> slots_ = std::vector<std::uint16_t>(2 * segment_size);
  std::size_t rows_ = 0;
};

}  // namespace cachewright::detail::journal
