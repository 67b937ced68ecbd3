#pragma once

// How readers keep a node alive without writing to it.
//
// A reader announces the node in one of its thread's hazard slots, then checks that the table
// still points to it. A writer that unlinks a node retires it: the table's reference is dropped
// only once a scan finds the node in no slot. Either the reader sees the unlinking or the scan
// sees the announcement, because both sides put a full fence between their store and their load.
//
// Thread records are recycled and never freed. So a slot can be released from any thread, even
// after its own has ended, and what a thread retired stays where a scan finds it.

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "cachewright/core/platform.hpp"

namespace cachewright::detail {

struct Counted {
  mutable std::atomic<std::uint32_t> references{1};
};

/// Travels beside each pointer to a node, which saves every node a vtable pointer.
using Destroy = void (*)(const Counted*) noexcept;

inline void drop_reference(const Counted* node, Destroy destroy) noexcept {
  if (node->references.load(std::memory_order_acquire) == 1 ||
      node->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    destroy(node);
  }
}

/// Zero, or a node's address, perhaps with `awaited_bit` set.
using HazardSlot = std::atomic<std::uintptr_t>;

/// Asks a slot's holder to reclaim when it lets go. A hint: if it is lost, a later scan does it.
inline constexpr std::uintptr_t awaited_bit = 1;

/// A thread scans once the pressure of what it has retired adds up to this.
inline constexpr std::size_t reclaim_pressure = 64;

/// The part of a thread's record that a hit uses.
struct alignas(cache_line) ReaderRecord {
  /// The last slot is never kept: a reader that needs it takes a reference count at once.
  std::array<HazardSlot, 8> slots{};
  alignas(cache_line) std::size_t index = 0;  // No two living threads have the same.

  /// Null if only the last is left.
  [[nodiscard, gnu::always_inline]] HazardSlot* free_slot() noexcept {
    HazardSlot* slot = slots.data();
    while (slot->load(std::memory_order_acquire) != 0) [[unlikely]] {
      if (++slot == &slots.back()) return nullptr;
    }
    return slot;
  }
};

/// Null until the thread first needs it.
CACHEWRIGHT_PROCESS_WIDE inline constinit thread_local ReaderRecord* own_record = nullptr;

/// Gives this thread a record, or returns null if there is no memory for one.
ReaderRecord* adopt_record() noexcept;

/// Hands over the table's reference to an unlinked node. May run destructors: hold no lock.
void retire(const Counted* node, Destroy destroy, std::size_t pressure) noexcept;

/// Drops what any thread has retired and no slot holds. Holders drop the rest when they let go.
void reclaim_all() noexcept;

/// Memory for a node or a coroutine, from this thread's stock. Any thread may give it back.
[[nodiscard]] void* take_block(std::size_t size);
void give_block(void* block, std::size_t size) noexcept;

/// The base of small objects that come and go often, whose memory comes from that stock.
struct Stocked {
  static void* operator new(std::size_t size) { return take_block(size); }
  static void operator delete(void* block, std::size_t size) noexcept { give_block(block, size); }
};

/// Keeps one node alive: by a hazard slot if it has one, else by a reference count.
class Pin {
 public:
  Pin() = default;

  /// Takes over `slot`, which holds `node`; with no slot, takes over one reference.
  Pin(const Counted* node, Destroy destroy, HazardSlot* slot = nullptr) noexcept
      : node_{node}, destroy_{destroy}, slot_{slot} {}

  /// Adds a reference.
  [[nodiscard]] static Pin share(const Counted& node, Destroy destroy) noexcept {
    node.references.fetch_add(1, std::memory_order_relaxed);
    return {&node, destroy};
  }

  Pin(const Pin& other) noexcept : node_{other.node_}, destroy_{other.destroy_} {
    if (node_ != nullptr) node_->references.fetch_add(1, std::memory_order_relaxed);
  }

  Pin(Pin&& other) noexcept
      : node_{std::exchange(other.node_, nullptr)},
        destroy_{other.destroy_},
        slot_{std::exchange(other.slot_, nullptr)} {}

  Pin& operator=(Pin other) noexcept {
    std::swap(node_, other.node_);
    std::swap(destroy_, other.destroy_);
    std::swap(slot_, other.slot_);
    return *this;
  }

  [[gnu::always_inline]] ~Pin() {
    if (slot_ != nullptr) [[likely]] {
      const bool is_awaited = (slot_->load(std::memory_order_relaxed) & awaited_bit) != 0;
      slot_->store(0, std::memory_order_release);
      if (is_awaited) [[unlikely]] {
        reclaim_all();
      }
    } else if (node_ != nullptr) {
      drop(node_, destroy_);
    }
  }

 private:
  [[gnu::noinline]] static void drop(const Counted* node, Destroy destroy) noexcept {
    drop_reference(node, destroy);
  }

  const Counted* node_ = nullptr;
  Destroy destroy_ = nullptr;
  HazardSlot* slot_ = nullptr;
};

}  // namespace cachewright::detail
