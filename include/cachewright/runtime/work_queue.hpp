#pragma once

#include <cstddef>
#include <memory>
#include <mutex>

#include "cachewright/core/function_ref.hpp"
#include "cachewright/core/scoped.hpp"
#include "cachewright/runtime/clock.hpp"
#include "cachewright/runtime/system.hpp"
#include "cachewright/runtime/thread_state.hpp"
#include "cachewright/runtime/work_item.hpp"

namespace cachewright::detail {

/// Runs items in order of arrival, on as few background threads as keep the queue moving: one,
/// unless items block or are slow. Make it with `make_shared`; an item may drop the last owner.
class WorkQueue : public std::enable_shared_from_this<WorkQueue> {
 public:
  explicit WorkQueue(std::size_t most_threads)
      : job_{Clock{nullptr}, Work::user_code, [this] { return work(); }, most_threads} {}

  void post(WorkItem& item) noexcept {
    const std::scoped_lock lock{mutex_};
    items_.push_back(item);
    ask_for_a_thread();
  }

  /// Empties `items`.
  void post(LinkedList<WorkItem>& items) noexcept {
    if (items.empty()) return;
    const std::scoped_lock lock{mutex_};
    while (WorkItem* item = items.pop_front()) items_.push_back(*item);
    ask_for_a_thread();
  }

  /// An item says that it is about to block, or has stopped doing so.
  void note_blocking(bool is_blocking) noexcept {
    const std::scoped_lock lock{mutex_};
    blocked_ = is_blocking ? blocked_ + 1 : blocked_ - 1;
    ask_for_a_thread();
  }

  /// From now on, items start only in `finish_here`.
  void close() noexcept {
    const std::scoped_lock lock{mutex_};
    is_closed_ = true;
  }

  /// Runs items on this thread until there is none and `is_done`, which it asks after each
  /// `notify`.
  void finish_here(FunctionRef<bool()> is_done) noexcept {
    std::unique_lock lock{mutex_};
    for (;;) {
      if (run_next(lock)) continue;
      if (is_done()) return;
      changed_.wait_until(lock, Deadline::max());
    }
  }

  void notify() noexcept {
    const std::scoped_lock lock{mutex_};
    changed_.notify_all();
  }

 private:
  enum class Asked : std::uint8_t { no, to_check, at_once };

  /// The queue is too slow if fewer than so many items start in such a time.
  static constexpr std::size_t fewest_starts = 10;
  static constexpr Duration check_period{2};

  void ask_for_a_thread() noexcept {
    if (is_closed_) return changed_.notify_all();
    const Asked wanted = threads_ > blocked_ ? Asked::to_check : Asked::at_once;
    if (items_.empty() || asked_ >= wanted) return;
    asked_ = wanted;
    starts_ = 0;
    job_.run_by(after(precise_now(), wanted == Asked::at_once ? Duration{0} : check_period));
  }

  bool run_next(std::unique_lock<std::mutex>& lock) noexcept {
    WorkItem* item = items_.pop_front();
    if (item == nullptr) return false;
    ++starts_;
    ask_for_a_thread();
    lock.unlock();
    item->run();
    lock.lock();
    return true;
  }

  Instant work() noexcept {
    const std::shared_ptr<WorkQueue> self = weak_from_this().lock();
    if (!self) return end_of_time;
    // This may go on for ever, so removed values cannot wait for its end.
    const Scoped reclaiming{this_thread.defers_reclaiming, false};
    std::unique_lock lock{mutex_};
    asked_ = Asked::no;
    if (threads_ <= blocked_ || starts_ < fewest_starts) {
      ++threads_;
      // Where several are free, one is enough.
      while (!is_closed_ && run_next(lock) &&
             (threads_ <= blocked_ + 1 || starts_ < fewest_starts)) {
      }
      --threads_;
    }
    ask_for_a_thread();
    return end_of_time;
  }

  std::mutex mutex_;  // Guards all below.
  ConditionVariable changed_;
  LinkedList<WorkItem> items_;
  std::size_t threads_ = 0;
  std::size_t blocked_ = 0;
  std::size_t starts_ = 0;  // Since a thread was last asked for.
  Asked asked_ = Asked::no;
  bool is_closed_ = false;
  Job job_;
};

}  // namespace cachewright::detail
