#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>
#include <optional>

#include "cachewright/eviction/heat.hpp"

namespace cachewright::detail {

/// Remembers the heat (see heat.hpp) of keys that have left the cache, in four bytes each. A key's
/// hash selects a set of eight records, and it replaces the coldest. About one lookup in 250 finds
/// another key's record.
class History {
 public:
  static constexpr unsigned note_bits = 9;

  struct Record {
    int heat;
    unsigned note;  // The strategy's own.
  };

  /// Sizes the history for a full stripe. If the allocation fails, it keeps its old size.
  void fit(std::size_t stripe_size) noexcept {
    if (stripe_size < outgrown_at_) return;
    outgrown_at_ = stripe_size + stripe_size / 2 + 1;
    // A small cache gets more records per entry: they cost little, and it gains most from them.
    const std::size_t records =
        std::max(5 * stripe_size / 2, std::min<std::size_t>(32 * stripe_size, 3072));
    const std::size_t sets = records / ways + 1;
    if (sets <= set_count_) return;
    // calloc's pages come when they are touched, so a large stripe does not pause to zero them.
    std::size_t room = (sets + 1) * sizeof(Set);
    if (void* block = std::calloc(room, 1)) {
      block_.reset(block);
      sets_ = static_cast<Set*>(std::align(alignof(Set), sets * sizeof(Set), block, room));
      set_count_ = sets;
    }
  }

  void remember(std::uint64_t hash, Record record, std::uint32_t era) noexcept {
    if (set_count_ == 0) return;
    Set& set = set_of(hash);
    std::uint32_t coldest = 0;
#pragma GCC unroll 8
    for (unsigned way = 0; way < ways; ++way) {
      const auto chill =
          static_cast<std::uint32_t>(max_heat - heat_of<score_bits>(set.words[way], era));
      coldest = std::max(coldest, (set.words[way] == 0 ? 1U << score_bits : chill) * ways + way);
    }
    const std::uint32_t score = era + static_cast<std::uint32_t>(std::max(record.heat, min_heat));
    set.words[coldest % ways] =
        (fingerprint(hash) << note_bits | record.note) << score_bits | score % (1U << score_bits);
  }

  /// Finds and forgets the key's record.
  [[nodiscard]] std::optional<Record> take(std::uint64_t hash, std::uint32_t era) noexcept {
    if (set_count_ == 0) return std::nullopt;
    for (std::uint32_t& word : set_of(hash).words) {
      if (word >> (note_bits + score_bits) != fingerprint(hash)) continue;
      const Record record{heat_of<score_bits>(word, era), (word >> score_bits) % (1U << note_bits)};
      word = 0;
      return record;
    }
    return std::nullopt;
  }

 private:
  static constexpr unsigned ways = 8;
  static constexpr int score_bits = 12;
  static constexpr int min_heat = -2048;

  struct alignas(32) Set {
    std::array<std::uint32_t, ways> words;  // Fingerprint, note and score; zero if unused.
  };

  static std::uint32_t fingerprint(std::uint64_t hash) noexcept {
    return std::max(static_cast<std::uint32_t>(hash >> 53), 1U);
  }

  Set& set_of(std::uint64_t hash) noexcept {
    return sets_[std::uint64_t{static_cast<std::uint32_t>(hash >> 16)} * set_count_ >> 32];
  }

  std::unique_ptr<void, void (*)(void*)> block_{nullptr, std::free};
  Set* sets_ = nullptr;
  std::size_t set_count_ = 0;
  std::size_t outgrown_at_ = 0;
};

}  // namespace cachewright::detail
