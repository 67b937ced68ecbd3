#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <limits>
#include <memory>
#include <mutex>

#include "cachewright/ports/change_log.hpp"
#include "cachewright/runtime/call.hpp"
#include "cachewright/runtime/listeners.hpp"
#include "cachewright/runtime/signal.hpp"

namespace cachewright::detail {

/// Where callers ask the flusher for progress, and wait for it. It may outlive the flusher.
class FlushRequests {
 public:
  explicit FlushRequests(std::shared_ptr<ChangeLog> log) : log_{std::move(log)} { publish(); }

  /// Waits until every change up to `mark` has left the line, and `is_enough()` holds, or else
  /// until the deadline.
  Procedure await_line(Call& call, std::int64_t mark, Deadline deadline,
                       std::function<bool()> is_enough, bool& is_over) {
    for (Deadline next_request{};;) {
      std::shared_ptr<Latch> progress;
      const bool asks = has_passed(next_request);
      {
        const std::scoped_lock lock{mutex_};
        is_over = settled_ >= mark && is_enough();
        if (is_over || has_passed(deadline)) co_return;
        progress = progressed_.next();
        wanted_ = std::max(wanted_, mark);
      }
      // Asking again also cuts a backoff short, at a pace that a struggling store can bear.
      if (asks) {
        wants_retry_ = true;
        flushers.for_each([](const auto& run_now) { run_now(); });
        next_request = deadline_in(Duration{200});
      }
      co_await call.wait_without_thread(*progress, std::min(deadline, next_request));
    }
  }

  /// The same on this thread.
  bool await_line(
      std::int64_t mark, Duration timeout, std::function<bool()> is_enough = [] { return true; }) {
    Call call{timeout};
    bool is_over = false;
    await_line(call, mark, call.deadline(), std::move(is_enough), is_over).check();
    return is_over;
  }

  /// Waits until no change so far is pending. Dead letters make it fail once.
  Procedure flush(Call& call, Deadline deadline, bool& is_flushed) {
    const std::int64_t mark = log_->mark();
    co_await await_line(call, mark, deadline, [&] { return first_waiting_ > mark; }, is_flushed);
    is_flushed = is_flushed && !has_new_dead_letters_.exchange(false);
  }

  bool flush(Duration timeout) {
    Call call{timeout};
    bool is_flushed = false;
    flush(call, call.deadline(), is_flushed).check();
    return is_flushed;
  }

  /// Tells those who wait how far the log is. Returns whether one of them needs more.
  bool publish(bool has_new_dead_letters = false) {
    if (has_new_dead_letters) has_new_dead_letters_ = true;
    const std::scoped_lock lock{mutex_};
    settled_ = log_->settled();
    first_waiting_ = log_->first_waiting().value_or(std::numeric_limits<std::int64_t>::max());
    progressed_.notify();
    return settled_ < wanted_;
  }

  /// Whether someone has asked since the last call.
  [[nodiscard]] bool take_request() noexcept { return wants_retry_.exchange(false); }

  /// The flusher, for as long as there is one.
  Listeners<std::function<void()>> flushers;

 private:
  const std::shared_ptr<ChangeLog> log_;
  std::atomic<bool> wants_retry_{false};
  std::atomic<bool> has_new_dead_letters_{false};
  std::mutex mutex_;  // Guards all below.
  Signal progressed_;
  std::int64_t settled_ = 0;
  std::int64_t first_waiting_ = 0;
  std::int64_t wanted_ = 0;
};

}  // namespace cachewright::detail
