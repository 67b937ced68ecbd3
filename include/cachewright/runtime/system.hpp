#pragma once

// Time, randomness, threads and waiting. All but the adapters get these from one interface, so that
// a simulator can run many processes on one thread.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "cachewright/core/error.hpp"
#include "cachewright/core/platform.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright::detail {

class System {
 public:
  [[nodiscard]] virtual Deadline now() noexcept = 0;

  /// Where a hit reads the time, or null if that is the operating system's coarse clock.
  [[nodiscard]] virtual const std::atomic<Instant>* stored_time() noexcept = 0;

  [[nodiscard]] virtual std::uint64_t random_seed() = 0;

  /// The thread is detached. Throws if there is none to be had.
  virtual void start_thread(void (*run)(void*), void* argument) = 0;

  /// As `wait_until` and `notify_one` or `notify_all`.
  virtual void wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                    Deadline deadline) noexcept = 0;
  virtual void notify(std::condition_variable& changed, bool all) noexcept = 0;

 protected:
  ~System() = default;
};

class OperatingSystem final : public System {
 public:
  Deadline now() noexcept override { return std::chrono::steady_clock::now(); }
  const std::atomic<Instant>* stored_time() noexcept override { return nullptr; }

  std::uint64_t random_seed() override {
    std::uint64_t seed = 0;
    if (getentropy(&seed, sizeof seed) != 0) throw Error{"the system gives no random bytes"};
    return seed;
  }

  void start_thread(void (*run)(void*), void* argument) override {
    std::thread{run, argument}.detach();
  }

  void wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
            Deadline deadline) noexcept override {
    if (deadline == Deadline::max()) return changed.wait(lock);
    changed.wait_until(lock, deadline);
  }

  void notify(std::condition_variable& changed, bool all) noexcept override {
    if (all) return changed.notify_all();
    changed.notify_one();
  }
};

CACHEWRIGHT_PROCESS_WIDE inline constinit OperatingSystem operating_system;

/// Only a simulator changes it, before any cache is made.
CACHEWRIGHT_PROCESS_WIDE inline constinit System* current_system = &operating_system;

[[nodiscard]] inline Instant instant_of(Deadline moment) noexcept {
  return std::chrono::duration_cast<Duration>(moment.time_since_epoch()).count();
}

[[nodiscard]] inline Instant precise_now() noexcept {
  return instant_of(current_system->now());
}

[[nodiscard]] inline Deadline deadline_in(Duration timeout) noexcept {
  return current_system->now() + std::clamp(timeout, Duration{0}, Duration{end_of_time});
}

[[nodiscard]] inline bool has_passed(Deadline deadline) noexcept {
  return deadline != Deadline::max() && current_system->now() >= deadline;
}

/// As `std::condition_variable`, through the `System`.
class ConditionVariable {
 public:
  void notify_one() noexcept { current_system->notify(native_, false); }
  void notify_all() noexcept { current_system->notify(native_, true); }

  /// May return early.
  void wait_until(std::unique_lock<std::mutex>& lock, Deadline deadline) noexcept {
    current_system->wait(native_, lock, deadline);
  }

  template <std::predicate IsOver>
  bool wait_until(std::unique_lock<std::mutex>& lock, Deadline deadline, IsOver is_over) {
    for (; !is_over(); wait_until(lock, deadline)) {
      if (has_passed(deadline)) return false;
    }
    return true;
  }

  template <std::predicate IsOver>
  void wait(std::unique_lock<std::mutex>& lock, IsOver is_over) {
    wait_until(lock, Deadline::max(), is_over);
  }

 private:
  std::condition_variable native_;
};

inline void sleep_for(Duration span) {
  std::mutex mutex;
  std::unique_lock lock{mutex};
  ConditionVariable{}.wait_until(lock, deadline_in(span), [] { return false; });
}

}  // namespace cachewright::detail
