#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>

#include "cachewright/ports/change_log.hpp"
#include "cachewright/runtime/clock.hpp"
#include "cachewright/runtime/listeners.hpp"

namespace cachewright::detail {

/// Where callers ask the flusher for progress, and wait for it. It may outlive the flusher.
class FlushRequests {
 public:
  explicit FlushRequests(std::shared_ptr<ChangeLog> log) : log_{std::move(log)} { publish(); }

  /// Waits until every change up to `mark` has left the line, and `is_enough()` holds.
  bool await_line(
      std::int64_t mark, Duration timeout,
      const std::function<bool()>& is_enough = [] { return true; }) {
    const Deadline deadline = deadline_in(timeout);
    const auto is_over = [&] { return settled_ >= mark && is_enough(); };
    std::unique_lock lock{mutex_};
    // Asking again also cuts a backoff short, at a pace that a struggling store can bear.
    for (Deadline next{}; !is_over() && next < deadline && timeout > Duration{0};) {
      wanted_ = std::max(wanted_, mark);
      wants_retry_ = true;
      lock.unlock();
      flushers.for_each([](const auto& run_now) { run_now(); });
      lock.lock();
      next = std::min(deadline, deadline_in(Duration{200}));
      progressed_.wait_until(lock, next, is_over);
    }
    return is_over();
  }

  /// Waits until no change so far is pending.
  bool await_all(Duration timeout) {
    const std::int64_t mark = log_->mark();
    return await_line(mark, timeout, [&] { return first_waiting_ > mark; });
  }

  /// Tells those who wait how far the log is. Returns whether one of them needs more.
  bool publish() {
    const std::scoped_lock lock{mutex_};
    settled_ = log_->settled();
    first_waiting_ = log_->first_waiting().value_or(std::numeric_limits<std::int64_t>::max());
    progressed_.notify_all();
    return settled_ < wanted_;
  }

  /// Whether someone has asked since the last call.
  [[nodiscard]] bool take_request() noexcept { return wants_retry_.exchange(false); }

  /// The flusher, for as long as there is one.
  Listeners<std::function<void()>> flushers;

 private:
  const std::shared_ptr<ChangeLog> log_;
  std::atomic<bool> wants_retry_{false};
  std::mutex mutex_;  // Guards all below.
  ConditionVariable progressed_;
  std::int64_t settled_ = 0;
  std::int64_t first_waiting_ = 0;
  std::int64_t wanted_ = 0;
};

}  // namespace cachewright::detail
