#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "cachewright/core/scoped.hpp"
#include "cachewright/runtime/hazard.hpp"
#include "cachewright/runtime/system.hpp"
#include "cachewright/runtime/thread_state.hpp"

namespace cachewright::detail {

/// A run of a task on this thread. Runs nest if one advances a manual clock.
struct RunningTask {
  const void* task;
  const RunningTask* outer;
};

[[nodiscard]] inline std::size_t runs_on_this_thread(const void* task) noexcept {
  std::size_t runs = 0;
  for (const RunningTask* run = this_thread.task; run != nullptr; run = run->outer)
    runs += run->task == task ? 1 : 0;
  return runs;
}

/// Runs tasks when they are due. It is a timer and a pool of threads in one: an idle thread sleeps
/// until the next task is due, and one more is started whenever the last idle one takes a task.
///
/// So no task waits for another. Each has a share, the most threads that may run it at once, and
/// the shares bound the threads. Once a task exists, nothing that is done with it allocates.
class Scheduler {
 public:
  enum class Threads : std::uint8_t {
    none,  // Tasks run in `run_due`.
    for_upkeep,
    for_user_code,
  };

  class Task : public std::enable_shared_from_this<Task> {
   public:
    /// `run` returns when to run next. If it throws, it runs again shortly.
    Task(std::function<Instant()> run, std::size_t share) : run_{std::move(run)}, share_{share} {
      Queue own;
      node_ = own.extract(own.emplace(0, this));
    }

   private:
    friend Scheduler;
    using Queue = std::multimap<Instant, Task*>;

    const std::function<Instant()> run_;
    const std::size_t share_;
    std::size_t running_ = 0;  // Guarded by the scheduler's mutex, as are the next.
    Instant due_ = end_of_time;
    Queue::node_type node_;  // Empty while the task is queued, at `place_`.
    Queue::iterator place_;
  };

  /// One with threads must live for ever.
  explicit Scheduler(Threads threads) : kind_{threads} {}

  /// Throws `Overloaded` if it has no thread and cannot start one. It keeps one from then on.
  void require_thread() {
    const std::scoped_lock lock{mutex_};
    if (threads_ == 0) keep_a_thread_idle();
    if (threads_ == 0 && kind_ != Threads::none)
      throw Overloaded{"cannot start a thread for background work"};
  }

  /// Runs `task` at `due`, unless it is already due sooner.
  [[gnu::noinline]] void run_by(Task& task, Instant due) noexcept {
    const std::scoped_lock lock{mutex_};
    if (due >= task.due_) return;
    reschedule(task, due);
    if (task.node_.empty()) keep_a_thread_idle();
  }

  /// Returns once no other thread runs `task`, and never runs it again.
  [[gnu::cold]] void cancel(Task& task) noexcept {
    const std::size_t own_runs = runs_on_this_thread(&task);
    std::unique_lock lock{mutex_};
    reschedule(task, cancelled);
    finished_.wait(lock, [&] { return task.running_ == own_runs; });
  }

  /// Runs, on this thread, every task that is due at `now`.
  void run_due(Instant now) noexcept {
    std::unique_lock lock{mutex_};
    while (next_due() <= now) run_first(lock, now);
  }

 private:
  static constexpr Instant cancelled = -1;
  static constexpr Duration pause_after_failure{100};
  static constexpr std::size_t kept_idle = 2;
  static constexpr Duration longest_idleness{5000};  // Of the threads beyond those.

  [[nodiscard]] Instant next_due() const noexcept {
    return queue_.empty() ? end_of_time : queue_.begin()->first;
  }

  [[gnu::noinline]] void reschedule(Task& task, Instant due) noexcept {
    if (task.node_.empty()) task.node_ = queue_.extract(task.place_);
    task.due_ = due;
    if (due == cancelled || due == end_of_time || task.running_ == task.share_) return;
    task.node_.key() = due;
    task.place_ = queue_.insert(std::exchange(task.node_, {}));
    if (task.place_ == queue_.begin()) changed_.notify_one();
  }

  /// If the system has no thread to give, tasks wait for those that there are.
  [[gnu::noinline]] void keep_a_thread_idle() noexcept try {
    if (idle_ > 0 || kind_ == Threads::none) return;
    current_system->start_thread([](void* self) { static_cast<Scheduler*>(self)->work(); }, this);
    ++threads_;
    ++idle_;
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }

  static Instant run(const Task& task, Instant now) noexcept try {
    const RunningTask running{&task, this_thread.task};
    const Scoped state{this_thread, {this_thread.is_upkeep, true, &running}};
    return task.run_();
  } catch (...) {
    return after(now, pause_after_failure);
  }

  void run_first(std::unique_lock<std::mutex>& lock, Instant now) noexcept {
    std::shared_ptr<Task> task = queue_.begin()->second->shared_from_this();
    reschedule(*task, end_of_time);
    ++task->running_;
    lock.unlock();
    const Instant next = run(*task, now);
    lock.lock();
    --task->running_;
    reschedule(*task, std::min(task->due_, next));
    finished_.notify_all();
    lock.unlock();
    task.reset();
    reclaim_all();
    lock.lock();
  }

  void work() noexcept {
    this_thread.is_upkeep = kind_ == Threads::for_upkeep;
    std::unique_lock lock{mutex_};
    for (;;) {
      const Instant now = precise_now();
      const Instant quit_at = idle_ > kept_idle ? after(busy_at_, longest_idleness) : end_of_time;
      if (next_due() <= now) {
        if (--idle_ == 0) busy_at_ = now;
        keep_a_thread_idle();
        if (queue_.size() > 1) changed_.notify_one();  // Another thread waits for the next task.
        run_first(lock, now);
        ++idle_;
      } else if (quit_at > now) {
        changed_.wait_until(lock, Deadline{Duration{std::min(next_due(), quit_at)}});
      } else {
        break;
      }
    }
    --idle_;
    --threads_;
    changed_.notify_one();
  }

  const Threads kind_;
  std::mutex mutex_;  // Guards all below.
  ConditionVariable changed_;
  ConditionVariable finished_;
  Task::Queue queue_;
  std::size_t threads_ = 0;
  std::size_t idle_ = 0;
  Instant busy_at_ = 0;  // When every thread last had a task.
};

}  // namespace cachewright::detail
