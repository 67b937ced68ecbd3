#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "cachewright/eviction/strategy.hpp"

namespace cachewright::detail {

/// First-in, first-out queues of slots, linked through one array at four bytes a slot. A slot is
/// in at most one queue, and leaves it only at the front.
class SlotQueues {
 public:
  struct Queue {
    Slot front = 0;
    Slot back = 0;
    std::uint32_t size = 0;
  };

  void reserve(std::size_t slots) {
    next_.reserve(slots);
    next_.resize(slots, unqueued);
  }

  [[nodiscard]] bool is_queued(Slot slot) const noexcept { return next_[slot] != unqueued; }

  /// The slot behind the front, or the front itself if it is alone. The queue must not be empty.
  [[nodiscard]] Slot second(const Queue& queue) const noexcept { return next_[queue.front]; }

  void push(Queue& queue, Slot slot) noexcept {
    (queue.size++ == 0 ? queue.front : next_[queue.back]) = slot;
    queue.back = next_[slot] = slot;
  }

  Slot pop(Queue& queue) noexcept {
    const Slot slot = queue.front;
    queue.front = next_[slot];
    next_[slot] = unqueued;
    --queue.size;
    return slot;
  }

 private:
  static constexpr Slot unqueued = ~Slot{0};

  std::vector<Slot> next_;
};

}  // namespace cachewright::detail
