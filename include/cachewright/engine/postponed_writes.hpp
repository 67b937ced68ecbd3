#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "cachewright/engine/fence.hpp"
#include "cachewright/engine/remote.hpp"

namespace cachewright::detail {

/// Invalidations that are still to be made: second deletes, and retries after the shared tier
/// failed. Their targets stay fenced in this process until then. Thread-safe.
class PostponedWrites {
 public:
  /// `remote` may be null.
  [[gnu::cold]] PostponedWrites(const Settings& settings, LocalState& local, Remote* remote)
      : usual_delay_{settings.double_delete_delay},
        local_{local},
        remote_{remote},
        job_{local.clock(), remote != nullptr ? Work::upkeep : Work::user_code,
             [this] { return run(); }} {}

  /// Tries once more what is overdue. What is not yet due expires in the shared tier by itself.
  [[gnu::cold]] ~PostponedWrites() {
    job_.cancel();
    run();
  }

  /// Takes over a write's fences. `has_failed` says that the shared tier may not know of it.
  [[gnu::cold]] void add(Duration delay, std::vector<Fence>& fences,
                         std::unique_ptr<SharedWrite>& shared, bool has_failed) noexcept try {
    for (Fence& fence : fences) fence.end_loads();
    if (shared) shared->postpone(has_failed);
    Postponed& write =
        *new Postponed{{}, after(local_.clock().exact_now(), delay), std::move(shared)};
    for (const Fence& fence : fences) write.size += fence.size();
    write.fences.swap(fences);
    std::unique_lock lock{mutex_};
    job_.run_by(write.due);
    queues_[delay == Duration{0} ? 0 : delay == usual_delay_ ? 1 : 2].push_back(write);
    const bool is_too_long = (backlog_ += write.size) > longest_backlog;
    lock.unlock();
    if (is_too_long) clear_after(delay);
  } catch (const std::bad_alloc&) {
    clear_after(delay);
  }

  /// Replaces all that is waiting by one `clear`, which bounds the memory, and needs none.
  [[gnu::cold]] void clear_after(Duration delay) noexcept {
    Queue replaced;
    Fence fence{local_, {.everything = true}};
    if (remote_ != nullptr) remote_->owe_clearing();
    const std::scoped_lock lock{mutex_};
    clearing_due_ = std::max(clearing_due_, after(local_.clock().exact_now(), delay));
    for (Queue& queue : queues_) {
      while (Postponed* write = queue.pop_front()) {
        clearing_due_ = std::max(clearing_due_, write->due);
        backlog_ -= write->size;
        replaced.push_back(*write);
      }
    }
    clearing_fence_ = std::move(fence);
    ++clearings_;
    job_.run_by(clearing_due_);
  }

 private:
  static constexpr std::size_t longest_backlog = 200'000;
  static constexpr std::size_t most_at_once = 1024;
  static constexpr Duration retry_delay{100};

  struct Postponed : Listed<Postponed> {
    Instant due;
    std::unique_ptr<SharedWrite> shared;
    std::size_t size = 0;
    std::vector<Fence> fences{};
  };

  /// Owns its writes.
  struct Queue : LinkedList<Postponed> {
    [[gnu::cold]] ~Queue() {
      while (Postponed* write = pop_front()) delete write;
    }
  };

  [[gnu::cold]] Instant run() noexcept {
    for (;;) {
      const Instant now = local_.clock().exact_now();
      if (!clear_if_due(now) || !settle_some(now))
        return after(local_.clock().exact_now(), retry_delay);
      const std::scoped_lock lock{mutex_};
      Instant next = clearings_ > 0 ? clearing_due_ : end_of_time;
      for (const Queue& queue : queues_)
        next = queue.empty() ? next : std::min(next, queue.first()->due);
      if (next > now) return next;
    }
  }

  /// These two return false if the tier failed.
  [[gnu::cold]] bool clear_if_due(Instant now) noexcept {
    Fence lifted;
    std::unique_lock lock{mutex_};
    const std::size_t asked = clearings_;
    if (asked == 0 || clearing_due_ > now) return true;
    lock.unlock();
    if (remote_ != nullptr && !remote_->try_clear()) return false;
    lock.lock();
    clearings_ -= asked;
    if (clearings_ == 0) lifted = std::move(clearing_fence_);
    return true;
  }

  [[gnu::cold]] bool settle_some(Instant now) noexcept {
    Queue taken;
    Queue settled;
    std::array<SharedWrite*, most_at_once> writes;
    std::unique_lock lock{mutex_};
    for (Queue& queue : queues_) {
      while (!queue.empty() && queue.first()->due <= now && taken.size() < most_at_once) {
        writes[taken.size()] = queue.first()->shared.get();
        taken.push_back(*queue.pop_front());
      }
    }
    lock.unlock();
    const std::size_t count = taken.size();
    const bool is_sent = try_settle({writes.data(), count});
    lock.lock();
    while (Postponed* write = taken.pop_front()) {
      const bool is_settled = is_sent && (!write->shared || write->shared->is_settled());
      backlog_ -= is_settled ? write->size : 0;
      (is_settled ? settled : queues_[0]).push_back(*write);
    }
    return settled.size() == count;
  }

  bool try_settle(std::span<SharedWrite* const> writes) noexcept try {
    if (remote_ != nullptr && !writes.empty()) remote_->settle(writes);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  const Duration usual_delay_;
  LocalState& local_;
  Remote* const remote_;
  std::mutex mutex_;  // Guards all below.
  /// One for each delay that there is, so that each is in order of time: none, the usual one, and
  /// that of an unknown outcome.
  std::array<Queue, 3> queues_;
  std::size_t backlog_ = 0;
  std::size_t clearings_ = 0;  // Asked for, and not yet made.
  Instant clearing_due_ = 0;
  Fence clearing_fence_;
  Job job_;
};

}  // namespace cachewright::detail
