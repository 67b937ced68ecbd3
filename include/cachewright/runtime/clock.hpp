#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>

#include "cachewright/core/time.hpp"
#include "cachewright/runtime/process.hpp"

namespace cachewright {
namespace detail {
class Clock;
class Scheduler;
}  // namespace detail

/// A clock for tests: time moves only in `advance`. It must outlive the caches that use it.
class ManualClock {
 public:
  ManualClock();

  [[nodiscard]] Instant now() const noexcept { return now_.load(std::memory_order_relaxed); }

  /// Moves time on, then runs on this thread the background work that has come due: periodic
  /// expiry, retries and flushes. Thread-safe.
  void advance(Duration span);

 private:
  friend detail::Clock;

  std::atomic<Instant> now_{0};
  std::shared_ptr<detail::Scheduler> scheduler_;
};

namespace detail {

/// Which threads run a job. Those for upkeep never run a loader, a store or a hook, so they are
/// there when user code holds every thread that the system will give.
enum class Work : std::uint8_t { upkeep, user_code };

/// The system's monotonic clock, or a manual one.
class Clock {
 public:
  explicit Clock(ManualClock* manual) noexcept;

  /// Cheap enough for a hit; may be a few milliseconds behind.
  [[nodiscard, gnu::always_inline]] Instant now() const noexcept {
    if (stored_ != nullptr) [[unlikely]] {
      return stored_->load(std::memory_order_relaxed);
    }
    return coarse_now();
  }

  /// The system's time, given a result of `now`.
  [[nodiscard, gnu::always_inline]] Instant system_time(Instant now) const noexcept {
    if (manual_ != nullptr) [[unlikely]] {
      return coarse_now();
    }
    return now;
  }

  /// The time that jobs are scheduled in.
  [[nodiscard]] Instant exact_now() const noexcept;

  /// When something that began at `start` expires: early by the clock's lag, so never late.
  [[nodiscard]] Instant expiry(Instant start, Duration ttl) const noexcept {
    return after(start, ttl - lag_);
  }

  [[nodiscard]] ManualClock* manual() const noexcept { return manual_; }
  [[nodiscard]] Scheduler& scheduler_for(Work work) const;

 private:
  const std::atomic<Instant>* stored_;
  ManualClock* manual_;
  Duration lag_;
};

/// Recurring background work. Declare it after the members that it uses: its destructor waits for
/// the runs in progress on other threads.
class Job {
 public:
  /// `run` returns when to run next, or `end_of_time`; if it throws, it runs again shortly. It
  /// first runs when `run_by` asks, and on up to `share` threads at once.
  ///
  /// Throws `Overloaded` if no thread can be started.
  Job(const Clock& clock, Work work, std::function<Instant()> run, std::size_t share = 1);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { cancel(); }

  void run_by(Instant due) noexcept;
  void run_soon() noexcept { run_by(clock_.exact_now()); }
  void cancel() noexcept;

  /// Whether this thread is inside a run.
  [[nodiscard]] bool is_running_here() const noexcept;

 private:
  HomeProcess home_;
  Clock clock_;
  Scheduler& scheduler_;
  std::shared_ptr<void> task_;
};

}  // namespace detail
}  // namespace cachewright
