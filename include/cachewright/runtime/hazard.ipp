#pragma once

#include <pthread.h>

#include <new>
#include <vector>

#include "cachewright/runtime/thread_registry.hpp"
#include "cachewright/runtime/thread_state.hpp"

namespace cachewright::detail {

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
