#pragma once

#include <atomic>
#include <coroutine>

#include "cachewright/runtime/latch.hpp"
#include "cachewright/runtime/procedure.hpp"

namespace cachewright::detail {

/// How a procedure waits. This base is a blocking call, whose procedures never suspend: they wait
/// on the caller's own thread.
class Call {
 public:
  class [[nodiscard]] Wait {
   public:
    /// One that is over already.
    Wait() = default;
    Wait(Call& call, Latch& latch, Deadline deadline) noexcept
        : call_{&call}, latch_{&latch}, deadline_{deadline} {}

    [[nodiscard]] bool await_ready() const noexcept { return call_ == nullptr; }
    void await_suspend(std::coroutine_handle<> procedure) const {
      call_->suspend(procedure, *latch_, deadline_);
    }
    void await_resume() const {
      if (call_ != nullptr && deadline_ != Deadline::max()) call_->require_not_stopped();
    }

   private:
    Call* call_ = nullptr;
    Latch* latch_ = nullptr;
    Deadline deadline_{};
  };

  /// A call for background work ends early once `is_stopped` holds.
  explicit Call(Duration timeout, const std::atomic<bool>* is_stopped = nullptr) noexcept
      : timeout_{timeout}, is_stopped_{is_stopped} {}
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  virtual ~Call() = default;

  /// Fixed when it is first needed, since most calls never wait.
  [[nodiscard]] Deadline deadline() noexcept {
    if (deadline_ == Deadline{}) deadline_ = deadline_in(timeout_);
    return deadline_;
  }

  /// After progress: the next wait gets the whole timeout.
  void renew_deadline() noexcept { deadline_ = {}; }

  /// To be awaited. Ask the latch afterwards whether it opened. A wait with a deadline also ends,
  /// and throws, if the call is stopped.
  Wait wait(Latch& latch, Deadline until) noexcept {
    if (!has_thread()) return {*this, latch, until};
    latch.wait_until(until);
    return {};
  }

  /// For a wait that may be long: a call that has borrowed a thread gives it back meanwhile.
  Procedure wait_without_thread(Latch& latch, Deadline until) {
    const bool had_thread = has_thread();
    leave_thread();
    co_await wait(latch, until);
    if (had_thread) co_await take_thread();
  }

  /// Whether the call may block, as it must to run a loader.
  [[nodiscard]] virtual bool has_thread() const noexcept { return true; }
  [[nodiscard]] virtual bool try_take_thread() noexcept { return true; }
  virtual Procedure take_thread() { return {}; }
  virtual void leave_thread() noexcept {}

  /// Says whether it only waits for another caller's load, which is of no use once it is unwanted.
  void note_following(bool is_following) noexcept {
    is_following_ = is_following;
    if (is_unwanted_) is_following_ = true;  // It may have been interrupted, so it stays stopped.
  }

  [[nodiscard]] bool is_stopped() const noexcept {
    return (is_stopped_ != nullptr && *is_stopped_) || (is_following_ && is_unwanted_);
  }

  void require_not_stopped() const {
    if (is_stopped()) refuse();
  }

  [[noreturn, gnu::cold]] static void refuse() { throw Error{"the cache was destroyed"}; }

 protected:
  /// Its caller has stopped waiting for it. Thread-safe.
  void note_unwanted() noexcept { is_unwanted_ = true; }

 private:
  /// Is to resume `procedure` once the latch is open, or at the deadline.
  virtual void suspend(std::coroutine_handle<> /*procedure*/, Latch& /*latch*/,
                       Deadline /*deadline*/) {}

  Duration timeout_;
  const std::atomic<bool>* is_stopped_;
  Deadline deadline_{};
  std::atomic<bool> is_following_{false};
  std::atomic<bool> is_unwanted_{false};
};

}  // namespace cachewright::detail
