#pragma once

// How readers keep a node alive without writing to it.
//
// A reader announces the node in one of its thread's hazard slots, then checks that the table
// still points to it. A writer that unlinks a node retires it: the table's reference is dropped
// only once a scan finds the node in no slot. Either the reader sees the unlinking or the scan
// sees the announcement, because both sides put a full fence between their store and their load.
//
// Thread records are recycled and never freed. So a slot can be released from any thread, even
// after its own has ended, and what a thread retired stays where `reclaim_all` finds it.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "cachewright/core/platform.hpp"
#include "cachewright/core/process.hpp"
#include "cachewright/core/spare_blocks.hpp"
#include "cachewright/core/spin_mutex.hpp"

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

/// Zero, or a node's address, perhaps with `awaited` set.
using HazardSlot = std::atomic<std::uintptr_t>;

/// Asks a slot's holder to reclaim when it lets go. A hint: if it is lost, a later scan does it.
inline constexpr std::uintptr_t awaited = 1;

/// A thread scans once the pressure of what it has retired adds up to this.
inline constexpr std::size_t reclaim_pressure = 64;

struct Retired {
  const Counted* node;
  Destroy destroy;
};

struct alignas(cache_line) ThreadRecord {
  /// The last slot is never kept: a reader that needs it takes a reference count at once.
  std::array<HazardSlot, 8> slots{};
  alignas(cache_line) std::size_t index = 0;
  ThreadRecord* next = nullptr;
  std::atomic<bool> in_use{true};
  alignas(cache_line) SpareBlocks spare;
  alignas(cache_line) SpinMutex mutex;
  std::vector<Retired> retired;  // Guarded by `mutex`, as is `pressure`.
  std::size_t pressure = 0;

  /// Null if only the last is left.
  [[nodiscard, gnu::always_inline]] HazardSlot* free_slot() noexcept {
    HazardSlot* slot = slots.data();
    while (slot->load(std::memory_order_acquire) != 0) [[unlikely]] {
      if (++slot == &slots.back()) return nullptr;
    }
    return slot;
  }
};

CACHEWRIGHT_PROCESS_WIDE inline constinit std::atomic<ThreadRecord*> thread_records{nullptr};
CACHEWRIGHT_PROCESS_WIDE inline constinit thread_local ThreadRecord* own_record = nullptr;

/// Set while this thread runs background work for a cache. A value may own that very cache, whose
/// destructor waits for the work to end, so nothing is destroyed until then.
CACHEWRIGHT_PROCESS_WIDE inline constinit thread_local bool defers_reclaiming = false;

/// In a forked child, forgets what a thread that no longer exists was in the middle of.
inline void unlock_records_after_fork() noexcept {
  for (ThreadRecord* record = thread_records.load(); record != nullptr; record = record->next) {
    new (&record->retired) std::vector<Retired>;
    record->mutex.unlock();
  }
}

CACHEWRIGHT_PROCESS_WIDE [[gnu::noinline]] inline ThreadRecord& adopt_record() {
  // A key's destructor runs after those of thread-local objects, which may still use a cache.
  static const pthread_key_t on_exit = [] {
    pthread_key_t key{};
    pthread_key_create(&key, [](void* record) {
      own_record = nullptr;
      static_cast<ThreadRecord*>(record)->in_use.store(false, std::memory_order_release);
    });
    pthread_atfork(nullptr, nullptr, unlock_records_after_fork);
    return key;
  }();
  ThreadRecord* record = thread_records.load();
  while (record != nullptr && record->in_use.exchange(true, std::memory_order_acquire)) {
    record = record->next;
  }
  if (record == nullptr) {
    record = new ThreadRecord;
    record->next = thread_records.load();
    do {
      record->index = record->next != nullptr ? record->next->index + 1 : 0;
    } while (!thread_records.compare_exchange_weak(record->next, record));
  }
  pthread_setspecific(on_exit, record);
  return *(own_record = record);
}

[[nodiscard]] inline ThreadRecord& this_thread_record() {
  if (own_record == nullptr) [[unlikely]] {
    return adopt_record();
  }
  return *own_record;
}

/// Drops what `owner` retired and no slot holds. With `chase`, holders finish the job.
[[gnu::noinline]] inline void reclaim(ThreadRecord& owner, bool chase) noexcept {
  if (defers_reclaiming) return;
  std::vector<Retired> batch;
  {
    const std::lock_guard lock{owner.mutex};
    if (owner.retired.empty()) return;
    batch.swap(owner.retired);
    owner.retired.reserve(reclaim_pressure);
    owner.pressure = 0;
  }
#if !defined(__SANITIZE_THREAD__)  // g++ refuses a fence there; the lock above stands in for it.
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
  for (ThreadRecord* reader = thread_records.load(); reader != nullptr; reader = reader->next) {
    for (HazardSlot& slot : reader->slots) {
      std::uintptr_t held = slot.load();
      if (held == 0) continue;
      const auto found = std::find_if(batch.begin(), batch.end(), [&](const Retired& each) {
        return reinterpret_cast<std::uintptr_t>(each.node) == (held & ~awaited);
      });
      if (found == batch.end()) continue;
      {
        const std::lock_guard lock{owner.mutex};
        owner.retired.push_back(std::exchange(*found, batch.back()));
      }
      batch.pop_back();
      if (chase) slot.compare_exchange_strong(held, held | awaited);
    }
  }
  for (const Retired& each : batch) drop_reference(each.node, each.destroy);
}

[[gnu::noinline]] inline void reclaim_all() noexcept {
  for (ThreadRecord* record = thread_records.load(); record != nullptr; record = record->next) {
    reclaim(*record, true);
  }
}

/// Hands over the table's reference to an unlinked node. May run destructors: hold no lock.
inline void retire(Retired node, std::size_t pressure) noexcept {
  ThreadRecord& record = this_thread_record();
  {
    const std::lock_guard lock{record.mutex};
    record.retired.push_back(node);
    record.pressure += pressure;
    if (record.pressure < reclaim_pressure) return;
  }
  reclaim(record, false);
}

/// Keeps one node alive: by a hazard slot if it has one, else by a reference count.
class Pin {
 public:
  Pin() = default;

  /// Takes over `slot`, which holds `node`; with no slot, takes over one reference.
  Pin(const Counted* node, Destroy destroy, HazardSlot* slot = nullptr) noexcept
      : node_{node}, destroy_{destroy}, slot_{slot} {}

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
      const bool is_awaited = (slot_->load(std::memory_order_relaxed) & awaited) != 0;
      slot_->store(0, std::memory_order_release);
      if (is_awaited) [[unlikely]] {
        reclaim_all();
      }
    } else if (node_ != nullptr) {
      drop_reference(node_, destroy_);
    }
  }

 private:
  const Counted* node_ = nullptr;
  Destroy destroy_ = nullptr;
  HazardSlot* slot_ = nullptr;
};

}  // namespace cachewright::detail
