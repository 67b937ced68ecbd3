#pragma once

#include <atomic>
#include <coroutine>
#include <optional>

#include "cachewright/engine/context.hpp"
#include "cachewright/guard/permits.hpp"
#include "cachewright/runtime/alarms.hpp"
#include "cachewright/runtime/work_queue.hpp"

namespace cachewright::detail {

/// A call that holds no thread while it waits. Its procedure runs on a `WorkQueue`, a step at a
/// time, and may block there only while it has one of `threads`.
class AsyncCall : public Call, public WorkItem, private Latch::Waiter {
 public:
  AsyncCall(Duration timeout, const std::atomic<bool>* is_stopped, WorkQueue& queue, Alarms& alarms,
            Permits& threads) noexcept
      : Call{timeout, is_stopped}, queue_{queue}, alarms_{alarms}, thread_{threads} {
    static_cast<void>(deadline());  // Its time in the queue counts.
  }

  /// Whether this thread is inside one of its steps.
  [[nodiscard]] bool is_running_here() const noexcept { return thread_context.call == this; }

  /// Ends a wait that has a deadline, if the call has been stopped.
  void interrupt() noexcept {
    if (!is_stopped()) return;
    for (unsigned state = state_; (state & (may_end_early | woken)) == may_end_early;) {
      if (!state_.compare_exchange_weak(state, state | woken)) continue;
      if ((state & armed) != 0) queue_.post(*this);
      return;
    }
  }

  [[nodiscard]] bool has_thread() const noexcept final { return has_thread_; }

  bool try_take_thread() noexcept final {
    if (!thread_.try_take()) return false;
    if (!std::exchange(has_thread_, true)) queue_.note_blocking(true);
    return true;
  }

  Procedure take_thread() final {
    if (try_take_thread()) co_return;
    co_await thread_.wait(*this, deadline());
    if (!thread_.is_held()) throw Timeout{"timed out waiting behind other asynchronous calls"};
    static_cast<void>(try_take_thread());
  }

  void leave_thread() noexcept final {
    if (std::exchange(has_thread_, false)) queue_.note_blocking(false);
    thread_.give_back();
  }

 private:
  /// The bits of `state_`. Whoever sets the second of `armed` and `woken` posts the call.
  static constexpr unsigned armed = 1;
  static constexpr unsigned woken = 2;
  static constexpr unsigned may_end_early = 4;

  virtual Procedure start() = 0;
  [[nodiscard]] virtual Context inner_context() noexcept { return {}; }

  /// Gets the procedure's failure, if any. It may destroy the call.
  virtual void finish(const std::exception_ptr& failure) noexcept = 0;

  void run() noexcept final {
    std::exception_ptr failure;
    try {
      step();
      if (!procedure_.has_ended()) return arm();
      std::exchange(procedure_, {}).check();
    } catch (...) {
      failure = std::current_exception();
    }
    leave_thread();
    finish(failure);
  }

  void step() {
    const Scoped nested{thread_context, inner_context()};
    thread_context.call = this;
    if (latch_ == nullptr) {
      procedure_ = start();
    } else {
      latch_->remove(*this);
      alarm_.reset();
      suspended_.resume();
    }
  }

  void suspend(std::coroutine_handle<> procedure, Latch& latch, Deadline until) final {
    const bool has_deadline = until != Deadline::max();
    state_ = has_deadline ? may_end_early : 0;
    if (has_deadline) alarm_.emplace(alarms_, static_cast<Latch::Waiter&>(*this), until);
    suspended_ = procedure;
    latch_ = &latch;
  }

  void arm() noexcept {
    latch_->add(*this);
    interrupt();
    if ((state_.fetch_or(armed) & woken) != 0) queue_.post(*this);
  }

  void wake() noexcept final {
    if ((state_.fetch_or(woken) & (armed | woken)) == armed) queue_.post(*this);
  }

  WorkQueue& queue_;
  Alarms& alarms_;
  Permit thread_;
  bool has_thread_ = false;
  Procedure procedure_;

  // Of the last wait.
  std::coroutine_handle<> suspended_;
  Latch* latch_ = nullptr;
  std::optional<Alarms::Alarm> alarm_;
  std::atomic<unsigned> state_{0};
};

}  // namespace cachewright::detail
