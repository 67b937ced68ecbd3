#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "cachewright/core/platform.hpp"

namespace cachewright::detail {

/// A lock for sections of well under a microsecond, where sleeping costs more than the wait.
class SpinMutex {
 public:
  void lock() noexcept {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      wait_and_lock();
    }
  }

  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait_and_lock() noexcept {
    constexpr unsigned spins = 128;
    constexpr unsigned yields = 64;
    for (unsigned tries = 0;
         held_.load(std::memory_order_relaxed) || held_.exchange(true, std::memory_order_acquire);
         ++tries) {
      if (tries < spins) {
        pause_briefly();
      } else if (tries < spins + yields) {
        std::this_thread::yield();
      } else {  // A yield never reaches a holder of lower priority.
        std::this_thread::sleep_for(std::chrono::microseconds{50});
      }
    }
  }

  std::atomic<bool> held_{false};
};

}  // namespace cachewright::detail
