#pragma once

#include <map>
#include <mutex>
#include <utility>

#include "cachewright/runtime/clock.hpp"
#include "cachewright/runtime/latch.hpp"

namespace cachewright::detail {

/// Wakes waiters at their deadlines, on one thread however many are due at once. Thread-safe.
class Alarms {
 public:
  /// Set for as long as it lives.
  class Alarm {
   public:
    Alarm(Alarms& all, Latch::Waiter& waiter, Deadline deadline) : all_{all}, waiter_{waiter} {
      const Instant due = std::min(instant_of(deadline) + 1, end_of_time);
      const std::scoped_lock lock{all.mutex_};
      place_ = all.set_.emplace(due, this);
      if (place_ == all.set_.begin()) all.job_.run_by(due);
    }
    Alarm(const Alarm&) = delete;
    Alarm& operator=(const Alarm&) = delete;

    ~Alarm() {
      const std::scoped_lock lock{all_.mutex_};
      leave();
    }

   private:
    friend Alarms;

    void leave() noexcept {
      if (place_ != all_.set_.end()) all_.set_.erase(std::exchange(place_, all_.set_.end()));
    }

    Alarms& all_;
    Latch::Waiter& waiter_;
    std::multimap<Instant, Alarm*>::iterator place_;
  };

 private:
  Instant ring() noexcept {
    const Instant now = precise_now();
    const std::scoped_lock lock{mutex_};
    while (!set_.empty() && set_.begin()->first <= now) {
      Alarm& due = *set_.begin()->second;
      due.leave();
      due.waiter_.wake();
    }
    return set_.empty() ? end_of_time : set_.begin()->first;
  }

  std::mutex mutex_;
  std::multimap<Instant, Alarm*> set_;  // Guarded by `mutex_`.
  Job job_{Clock{nullptr}, Work::user_code, [this] { return ring(); }};
};

}  // namespace cachewright::detail
