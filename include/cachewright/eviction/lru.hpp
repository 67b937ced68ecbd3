#pragma once

#include <atomic>

#include "cachewright/eviction/min_tree.hpp"
#include "cachewright/eviction/strategy.hpp"

namespace cachewright {

/// Evicts the entry that was used longest ago.
///
/// A hit only stamps the entry with the time, counted in insertions; the order catches up when
/// the entry comes up for eviction. Hits between two insertions therefore tie, except in stripes
/// of under 128 entries, where each one moves the time on.
class Lru {
 public:
  void reserve(std::size_t slots) {
    order_.reserve(slots);
    exact_.store(slots <= exact_slots, std::memory_order_relaxed);
  }

  void on_insert(Entry& entry, std::uint64_t /*hash*/) noexcept {
    const std::uint64_t now = tick();
    entry.set_mark(static_cast<std::uint32_t>(now));
    order_.set(entry.slot(), now);
    tick();  // Later hits rank above this insertion.
  }

  void on_hit(Entry& entry) noexcept {
    const auto now = static_cast<std::uint32_t>(now_.load(std::memory_order_relaxed));
    if (entry.mark() == now) return;
    entry.set_mark(exact_.load(std::memory_order_relaxed) ? static_cast<std::uint32_t>(tick())
                                                          : now);
  }

  void on_erase(Entry& entry, std::uint64_t /*hash*/) noexcept {
    order_.set(entry.slot(), detail::MinTree::unused);
  }

  Slot victim(Entries entries) noexcept {
    // Bounded, because other threads may stamp entries as fast as this one reorders them.
    for (std::size_t steps_left = entries.size();; --steps_left) {
      const auto slot = static_cast<Slot>(order_.index_of_lowest());
      const std::uint32_t since =
          entries[slot]->mark() - static_cast<std::uint32_t>(order_.lowest());
      if (since == 0 || steps_left == 0) return slot;
      order_.set(slot, order_.lowest() + since);
    }
  }

 private:
  static constexpr std::size_t exact_slots = 128;

  std::uint64_t tick() noexcept {
    const std::uint64_t next = now_.load(std::memory_order_relaxed) + 1;
    now_.store(next, std::memory_order_relaxed);
    return next;
  }

  std::atomic<std::uint64_t> now_{0};
  std::atomic<bool> exact_{true};
  detail::MinTree order_;
};

}  // namespace cachewright
