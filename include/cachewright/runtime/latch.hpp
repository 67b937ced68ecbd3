#pragma once

#include <atomic>
#include <mutex>

#include "cachewright/core/linked_list.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::detail {

/// Something to wait for, with a thread or without one. Whatever was written before `open` is
/// visible afterwards. A waiter may destroy it once `wait_until` or `remove` has returned.
class Latch {
 public:
  class Waiter : public Listed<Waiter> {
   public:
    /// Called under the latch's lock.
    virtual void wake() noexcept = 0;

   protected:
    ~Waiter() = default;
  };

  [[nodiscard]] bool is_open() const noexcept { return is_open_.load(); }

  [[gnu::noinline]] void open() noexcept {
    const std::scoped_lock lock{mutex_};
    is_open_ = true;
    while (Waiter* waiter = waiters_.pop_front()) waiter->wake();
    opened_.notify_all();
  }

  void close() noexcept { is_open_ = false; }

  [[gnu::noinline]] void wait_until(Deadline deadline) noexcept {
    std::unique_lock lock{mutex_};
    opened_.wait_until(lock, deadline, [&] { return is_open(); });
  }

  /// Wakes `waiter` once it is open, which may be now.
  void add(Waiter& waiter) noexcept {
    const std::scoped_lock lock{mutex_};
    if (is_open()) {
      waiter.wake();
    } else {
      waiters_.push_back(waiter);
    }
  }

  void remove(Waiter& waiter) noexcept {
    const std::scoped_lock lock{mutex_};
    waiters_.remove(waiter);
  }

 private:
  std::atomic<bool> is_open_{false};
  std::mutex mutex_;
  ConditionVariable opened_;
  LinkedList<Waiter> waiters_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail
