#pragma once

#include <algorithm>
#include <mutex>
#include <new>
#include <vector>

#include "cachewright/runtime/hazard.hpp"
#include "cachewright/runtime/spare_blocks.hpp"
#include "cachewright/runtime/spin_mutex.hpp"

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
    const std::scoped_lock lock{mutex_};
    if (count_ < first_.size()) [[likely]] {
      first_[count_++] = node;
    } else {
      add_to_rest(node);
    }
    return (pressure_ += pressure) >= reclaim_pressure;
  }

  /// Moves out all that there are: a batch, whose size it returns, and the `rest`.
  std::size_t take(Batch& batch, std::vector<Retired>& rest) noexcept {
    const std::scoped_lock lock{mutex_};
    std::copy_n(first_.begin(), count_, batch.begin());
    rest.swap(rest_);
    pressure_ = 0;
    return std::exchange(count_, 0);
  }

  [[nodiscard]] bool is_empty() noexcept {
    const std::scoped_lock lock{mutex_};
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
    const std::scoped_lock lock{mutex_};
    ThreadRecord** place = &made_;
    std::size_t index = 0;
    for (; *place != nullptr && !(*place)->has_ended; ++index) place = &(*place)->next_made;
    if (*place == nullptr) *place = new (std::nothrow) ThreadRecord;
    ThreadRecord* record = *place;
    if (record == nullptr) return nullptr;
    record->index = index;
    record->has_ended = false;
    if (!std::exchange(record->is_scanned, true)) {
      record->next = scanned_.load();
      scanned_ = record;
    }
    return record;
  }

  /// Spares later scans the records of ended threads that hold nothing.
  void skip_ended() noexcept {
    const std::scoped_lock lock{mutex_};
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

}  // namespace cachewright::detail
