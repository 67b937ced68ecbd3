#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "cachewright/core/hazard.hpp"
#include "cachewright/core/scoped.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright::detail {

/// Background work in order of time. A task is queued at most once and never runs beside itself,
/// so the queue is bounded by the number of tasks.
///
/// With workers, it is the timer and the pool in one: an idle worker sleeps until the next task
/// is due, and one more is started whenever the last idle one takes a task.
class Agenda {
 public:
  struct Task {
    std::function<Instant()> run;  // Returns when to run next. Must not throw.
    Instant due = end_of_time;
    bool running = false;
    bool is_posted = false;  // The agenda owns it.
  };

  /// With no workers, tasks run only in `run_due`. An agenda with workers must live for ever.
  explicit Agenda(std::size_t max_workers = 16) : max_workers_{max_workers} {}

  /// Runs `task` at `due`, unless it is already due sooner.
  void run_by(Task& task, Instant due) {
    const std::lock_guard lock{mutex_};
    if (due >= task.due) return;
    queue_.erase({task.due, &task});
    task.due = due;
    if (task.running) return;
    enqueue(task);
    keep_a_worker_idle();
  }

  /// Runs `work` once, soon. The caller bounds how many it posts.
  template <class Work>
  void post(Work work) {
    auto task = std::make_unique<Task>(
        Task{[work = std::move(work)] { return work(), end_of_time; }, 0, false, true});
    const std::lock_guard lock{mutex_};
    keep_a_worker_idle();
    task->due = precise_now();
    enqueue(*task.release());
    changed_.notify_one();
  }

  /// Returns once `task` is neither queued nor running, and never runs it again.
  void cancel(Task& task) {
    std::unique_lock lock{mutex_};
    queue_.erase({task.due, &task});
    task.due = cancelled;
    finished_.wait(lock, [&] { return !task.running; });
  }

  /// Runs, on this thread, every task that is due at `now`.
  void run_due(Instant now) {
    std::unique_lock lock{mutex_};
    while (!queue_.empty() && queue_.begin()->first <= now) run_first(lock);
  }

 private:
  static constexpr Instant cancelled = -1;

  void enqueue(Task& task) {
    const auto position = queue_.emplace(task.due, &task).first;
    if (position == queue_.begin()) changed_.notify_one();
  }

  void keep_a_worker_idle() {
    if (idle_ > 0 || workers_ == max_workers_) return;
    std::thread{[this] { work(); }}.detach();
    ++workers_;
    ++idle_;
  }

  void run_first(std::unique_lock<std::mutex>& lock) {
    Task& task = *queue_.extract(queue_.begin()).value().second;
    task.due = end_of_time;
    task.running = true;
    lock.unlock();
    const Instant next = [&] {
      const Scoped deferring{defers_reclaiming, true};
      return task.run();
    }();
    lock.lock();
    task.running = false;
    task.due = std::min(task.due, next);
    if (task.due != cancelled && task.due != end_of_time) enqueue(task);
    finished_.notify_all();
    const bool is_posted = task.is_posted;
    lock.unlock();
    if (is_posted) delete &task;
    reclaim_all();
    lock.lock();
  }

  [[noreturn]] void work() {
    std::unique_lock lock{mutex_};
    for (;;) {
      if (queue_.empty()) {
        changed_.wait(lock);
      } else if (const Instant due = queue_.begin()->first; due > precise_now()) {
        changed_.wait_until(lock, Deadline{Duration{due}});
      } else {
        --idle_;
        keep_a_worker_idle();
        if (queue_.size() > 1) changed_.notify_one();  // Another worker takes over the watch.
        run_first(lock);
        ++idle_;
      }
    }
  }

  const std::size_t max_workers_;
  std::mutex mutex_;  // Guards all below, and every task's `due` and `running`.
  std::condition_variable changed_;
  std::condition_variable finished_;
  std::set<std::pair<Instant, Task*>> queue_;
  std::size_t workers_ = 0;
  std::size_t idle_ = 0;
};

}  // namespace cachewright::detail
