#pragma once

#include <atomic>

#include "cachewright/eviction/heat.hpp"
#include "cachewright/eviction/history.hpp"
#include "cachewright/eviction/min_tree.hpp"
#include "cachewright/eviction/strategy.hpp"

namespace cachewright {

/// Evicts the entry that was used least often, and among equals the oldest.
///
/// Counts stop at 16, outlive eviction for a while, and halve each time that eight times the
/// capacity has been evicted, so the cache follows a hot set that moves.
class Lfu {
 public:
  void reserve(std::size_t slots) { order_.reserve(slots); }

  void on_insert(Entry& entry, std::uint64_t hash) noexcept {
    ++size_;
    const auto past = history_.take(hash, era());
    const int heat = past ? detail::heated(past->heat) : 0;
    entry.set_mark(era() + static_cast<std::uint32_t>(heat));
    rank(entry);
  }

  void on_hit(Entry& entry) noexcept {
    const std::uint32_t now = era();
    const int heat = heat_of(entry, now);
    if (heat < detail::max_heat)
      entry.set_mark(now + static_cast<std::uint32_t>(detail::heated(heat)));
  }

  void on_erase(Entry& entry, std::uint64_t hash) noexcept {
    --size_;
    history_.remember(hash, {heat_of(entry, era()), 0}, era());
    order_.set(entry.slot(), detail::MinTree::unused);
  }

  /// Hits only raise the entry's mark; the order catches up when the entry comes up for eviction.
  Slot victim(Entries entries) noexcept {
    history_.fit(size_);
    age();
    for (std::size_t steps_left = entries.size();; --steps_left) {
      const auto slot = static_cast<Slot>(order_.index_of_lowest());
      if (order_.lowest() >> tie_bits == score_of(*entries[slot]) || steps_left == 0) return slot;
      rank(*entries[slot]);
    }
  }

 private:
  static constexpr int tie_bits = 22;

  [[nodiscard]] std::uint32_t era() const noexcept {
    return static_cast<std::uint32_t>(era_.load(std::memory_order_relaxed));
  }

  static int heat_of(const Entry& entry, std::uint32_t era) noexcept {
    return static_cast<std::int32_t>(entry.mark() - era);
  }

  /// The entry's score in full, which does not wrap round as its mark does.
  [[nodiscard]] std::uint64_t score_of(const Entry& entry) const noexcept {
    return era_.load(std::memory_order_relaxed) + static_cast<std::uint64_t>(heat_of(entry, era()));
  }

  void rank(const Entry& entry) noexcept {
    order_.set(entry.slot(), score_of(entry) << tie_bits | rankings_++ % (1U << tie_bits));
  }

  void age() noexcept {
    evictions_.count(size_);
    if (const std::uint32_t passed = evictions_.in<3>() - era(); passed != 0) {
      era_.store(era_.load(std::memory_order_relaxed) + passed, std::memory_order_relaxed);
    }
  }

  std::size_t size_ = 0;
  std::uint64_t rankings_ = 0;
  detail::StripeRelativeCounter evictions_;
  detail::MinTree order_;
  alignas(detail::cache_line) std::atomic<std::uint64_t> era_{0};  // All that a hit reads.
  detail::History history_;
};

}  // namespace cachewright
