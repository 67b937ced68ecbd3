#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "cachewright/core/error.hpp"
#include "cachewright/core/process.hpp"
#include "cachewright/guard/active_load.hpp"

namespace cachewright::detail {

/// Where threads wait for another thread's load.
class Rendezvous {
 public:
  explicit Rendezvous(std::thread::id leader) noexcept : leader_{leader} {}

  /// Publishes whatever the leader wrote before it.
  void open() noexcept {
    {
      const std::lock_guard lock{mutex_};
      is_open_ = true;
    }
    opened_.notify_all();
  }

  /// Returns false at once if the leader is, through any chain of loads in any caches, waiting
  /// for this thread. Throws `Timeout` at the deadline.
  [[nodiscard]] bool wait(Deadline deadline) {
    // Only a thread inside a loader leads one load while it waits for another.
    const bool is_nested = ActiveLoad::any();
    if (is_nested && !per_process<WaitGraph>().enter(*this)) return false;
    ActiveLoad::without_permit(deadline, [&] {
      std::unique_lock lock{mutex_};
      opened_.wait_until(lock, deadline, [&] { return is_open_.load(); });
      lock.unlock();
      if (is_nested) per_process<WaitGraph>().leave();
    });
    if (!is_open_) throw Timeout{"timed out waiting for another caller's load"};
    return true;
  }

 private:
  class WaitGraph {
   public:
    bool enter(const Rendezvous& wanted) {
      const std::lock_guard lock{mutex_};
      for (const Rendezvous* next = &wanted; !next->is_open_;) {
        if (next->leader_ == std::this_thread::get_id()) return false;
        const auto waiting = waits_.find(next->leader_);
        if (waiting == waits_.end()) break;
        next = waiting->second;
      }
      waits_[std::this_thread::get_id()] = &wanted;
      return true;
    }

    void leave() {
      const std::lock_guard lock{mutex_};
      waits_.erase(std::this_thread::get_id());
    }

   private:
    std::mutex mutex_;
    std::unordered_map<std::thread::id, const Rendezvous*> waits_;
  };

  const std::thread::id leader_;
  std::mutex mutex_;
  std::condition_variable opened_;
  std::atomic<bool> is_open_{false};
};

}  // namespace cachewright::detail
