#pragma once

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <vector>

#include "cachewright/runtime/hazard.hpp"
#include "cachewright/runtime/spare_blocks.hpp"
#include "cachewright/runtime/spin_mutex.hpp"
#include "cachewright/runtime/thread_state.hpp"

namespace cachewright::detail {

struct Retired {
  const Counted* node;
  Destroy destroy;
};

/// Nodes that wait for a scan.
class RetiredNodes {
 public:
  using Batch = std::array<Retired, reclaim_pressure>;

  /// Returns whether it is time to scan. If there is no memory to note the node, it is never
  /// freed; the first batches need none.
  bool add(Retired node, std::size_t pressure) noexcept {
    const std::lock_guard lock{mutex_};
    if (count_ < first_.size()) [[likely]] {
      first_[count_++] = node;
    } else {
      add_to_rest(node);
    }
    return (pressure_ += pressure) >= reclaim_pressure;
  }

  /// Moves out all that there are: a batch, whose size it returns, and the `rest`.
  std::size_t take(Batch& batch, std::vector<Retired>& rest) noexcept {
    const std::lock_guard lock{mutex_};
    std::copy_n(first_.begin(), count_, batch.begin());
    rest.swap(rest_);
    pressure_ = 0;
    return std::exchange(count_, 0);
  }

  [[nodiscard]] bool is_empty() noexcept {
    const std::lock_guard lock{mutex_};
    return count_ == 0;
  }

  /// In a forked child, forgets what a thread that no longer exists was in the middle of.
  void reset_after_fork() noexcept { new (this) RetiredNodes; }

 private:
  [[gnu::noinline]] void add_to_rest(Retired node) noexcept try {
    rest_.push_back(node);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }

  SpinMutex mutex_;  // Guards all below.
  std::size_t count_ = 0;
  std::size_t pressure_ = 0;
  Batch first_{};
  std::vector<Retired> rest_;
};

struct ThreadRecord : ReaderRecord {
  std::atomic<ThreadRecord*> next{nullptr};  // Among those that scans visit.
  std::atomic<bool> has_ended{false};
  ThreadRecord* next_made = nullptr;  // This and the next are guarded by the registry's mutex.
  bool is_scanned = false;
  alignas(cache_line) SpareBlocks spare;
  alignas(cache_line) RetiredNodes retired;
};

/// Every record, and those of them that scans must visit. Scans take no lock: a record that leaves
/// their list keeps its `next`, and comes back only at the front, so a scan that stands on it
/// misses none of the others.
class ThreadRegistry {
 public:
  [[nodiscard]] ThreadRecord* first() const noexcept { return scanned_.load(); }

  /// The free record with the lowest index, since those have counters of their own.
  ThreadRecord* adopt() noexcept {
    const std::lock_guard lock{mutex_};
    ThreadRecord** place = &made_;
    std::size_t index = 0;
    for (; *place != nullptr && !(*place)->has_ended; ++index) place = &(*place)->next_made;
    if (*place == nullptr && (*place = new (std::nothrow) ThreadRecord) != nullptr)
      (*place)->index = index;
    ThreadRecord* record = *place;
    if (record == nullptr) return nullptr;
    record->has_ended = false;
    if (!std::exchange(record->is_scanned, true)) {
      record->next = scanned_.load();
      scanned_ = record;
    }
    return record;
  }

  /// Spares later scans the records of ended threads that hold nothing.
  void skip_ended() noexcept {
    const std::lock_guard lock{mutex_};
    std::atomic<ThreadRecord*>* place = &scanned_;
    while (ThreadRecord* record = place->load()) {
      record->is_scanned =
          !record->has_ended || !record->retired.is_empty() ||
          std::ranges::any_of(record->slots, [](const HazardSlot& slot) { return slot != 0; });
      if (record->is_scanned) {
        place = &record->next;
      } else {
        *place = record->next.load();
      }
    }
  }

  /// Keeps a forked child from inheriting a change that is half made.
  void before_fork() noexcept { mutex_.lock(); }

  void after_fork(bool is_child) noexcept {
    for (ThreadRecord* each = made_; is_child && each != nullptr; each = each->next_made)
      each->retired.reset_after_fork();
    mutex_.unlock();
  }

 private:
  SpinMutex mutex_;  // Guards changes to both lists.
  ThreadRecord* made_ = nullptr;
  std::atomic<ThreadRecord*> scanned_{nullptr};
};

CACHEWRIGHT_PROCESS_WIDE inline constinit ThreadRegistry thread_registry;

/// The key whose destructor frees a thread's record. It runs after the destructors of thread-local
/// objects, which may still use a cache.
CACHEWRIGHT_PROCESS_WIDE inline pthread_key_t record_key() noexcept {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* record) {
      own_record = nullptr;
      static_cast<ThreadRecord*>(record)->has_ended = true;
    });
    pthread_atfork([] { thread_registry.before_fork(); }, [] { thread_registry.after_fork(false); },
                   [] { thread_registry.after_fork(true); });
    return made;
  }();
  return key;
}

[[gnu::noinline]] CACHEWRIGHT_INLINE ReaderRecord* adopt_record() noexcept {
  const pthread_key_t key = record_key();
  ThreadRecord* record = thread_registry.adopt();
  if (record != nullptr) pthread_setspecific(key, record);
  return own_record = record;
}

/// Null if it has none, and there is no memory for one.
[[nodiscard]] inline ThreadRecord* this_thread_record() noexcept {
  return static_cast<ThreadRecord*>(own_record != nullptr ? own_record : adopt_record());
}

/// Drops the nodes that no slot holds, and gives the others to `keeper`. With `chase`, holders
/// finish the job. Returns whether it met the record of an ended thread.
inline bool drop_unheld(Retired* nodes, std::size_t count, RetiredNodes& keeper,
                        bool chase) noexcept {
#if !defined(__SANITIZE_THREAD__)  // g++ refuses a fence there; the lock in `take` stands in.
  std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
  bool has_met_ended = false;
  for (ThreadRecord* reader = thread_registry.first(); reader != nullptr; reader = reader->next) {
    has_met_ended = has_met_ended || reader->has_ended;
    for (HazardSlot& slot : reader->slots) {
      std::uintptr_t held = slot.load();
      for (std::size_t at = 0; held != 0 && at < count; ++at) {
        if (reinterpret_cast<std::uintptr_t>(nodes[at].node) != (held & ~awaited_bit)) continue;
        keeper.add(std::exchange(nodes[at], nodes[count - 1]), 0);
        --count;
        if (chase) slot.compare_exchange_strong(held, held | awaited_bit);
        break;
      }
    }
  }
  for (std::size_t at = 0; at < count; ++at) drop_reference(nodes[at].node, nodes[at].destroy);
  return has_met_ended;
}

[[gnu::noinline]] inline bool reclaim(RetiredNodes& retired, bool chase) noexcept {
  RetiredNodes::Batch batch;
  std::vector<Retired> rest;
  const std::size_t count = retired.take(batch, rest);
  const bool has_met_ended = count > 0 && drop_unheld(batch.data(), count, retired, chase);
  if (!rest.empty()) drop_unheld(rest.data(), rest.size(), retired, chase);
  return has_met_ended;
}

[[nodiscard]] inline bool may_reclaim() noexcept {
  return !this_thread.is_upkeep && !this_thread.defers_reclaiming;
}

/// With `ended_only`, leaves the nodes of living threads to them.
inline void reclaim_from_all(bool ended_only) noexcept {
  bool has_met_ended = false;
  for (ThreadRecord* record = thread_registry.first(); record != nullptr; record = record->next) {
    has_met_ended = has_met_ended || record->has_ended;
    if (!ended_only || record->has_ended) reclaim(record->retired, true);
  }
  if (has_met_ended) thread_registry.skip_ended();
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void reclaim_all() noexcept {
  if (may_reclaim()) reclaim_from_all(false);
}

CACHEWRIGHT_INLINE void retire(const Counted* node, Destroy destroy,
                               std::size_t pressure) noexcept {
  ThreadRecord* record = this_thread_record();
  if (record == nullptr) record = thread_registry.first();
  if (record == nullptr) return drop_reference(node, destroy);  // So nobody is reading.
  if (record->retired.add({node, destroy}, pressure) && may_reclaim() &&
      reclaim(record->retired, false))
    reclaim_from_all(true);
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void* take_block(std::size_t size) {
  ThreadRecord* record = this_thread_record();
  if (record == nullptr) throw std::bad_alloc{};
  return record->spare.take(size);
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void give_block(void* block, std::size_t size) noexcept {
  if (own_record == nullptr) return ::operator delete(block);
  static_cast<ThreadRecord*>(own_record)->spare.give(block, size);
}

}  // namespace cachewright::detail
