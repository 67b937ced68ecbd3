#pragma once

#include <atomic>
#include <functional>
#include <utility>

#include "cachewright/core/agenda.hpp"
#include "cachewright/core/error.hpp"
#include "cachewright/core/process.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright {
namespace detail {
class Job;
}

/// A clock for tests: time moves only in `advance`. It must outlive the caches that use it.
class ManualClock {
 public:
  [[nodiscard]] Instant now() const noexcept { return now_.load(std::memory_order_relaxed); }

  /// Moves time on, then runs on this thread the background work that has come due: periodic
  /// expiry, retries and flushes. Thread-safe.
  void advance(Duration span) {
    detail::require(span >= Duration{0}, "a clock cannot go back");
    Instant from = now();
    while (!now_.compare_exchange_weak(
        from, std::min(detail::after(from, span), detail::end_of_time - 1))) {
    }
    agenda_.run_due(now());
  }

 private:
  friend class detail::Job;

  std::atomic<Instant> now_{0};
  detail::Agenda agenda_{0};
};

namespace detail {

/// The system's monotonic clock, or a manual one.
class Clock {
 public:
  explicit Clock(ManualClock* manual) noexcept
      : manual_{manual}, lag_{manual != nullptr ? Duration{0} : coarse_lag()} {}

  /// Cheap enough for a hit; may be a few milliseconds behind.
  [[nodiscard, gnu::always_inline]] Instant now() const noexcept {
    if (manual_ != nullptr) [[unlikely]] {
      return manual_->now();
    }
    return coarse_now();
  }

  /// The time that jobs are scheduled in.
  [[nodiscard]] Instant exact_now() const noexcept {
    return manual_ != nullptr ? manual_->now() : precise_now();
  }

  /// When something that began at `start` expires: early by the clock's lag, so never late.
  [[nodiscard]] Instant expiry(Instant start, Duration ttl) const noexcept {
    return after(start, ttl - lag_);
  }

  [[nodiscard]] ManualClock* manual() const noexcept { return manual_; }

 private:
  ManualClock* manual_;
  Duration lag_;
};

/// Recurring background work. Declare it after the members that it uses: its destructor waits for
/// a run in progress.
class Job {
 public:
  /// `run` returns when to run next, or `end_of_time`. It first runs when `run_by` asks.
  Job(const Clock& clock, std::function<Instant()> run)
      : agenda_{clock.manual() != nullptr ? clock.manual()->agenda_ : per_process<Agenda>()},
        task_{std::move(run)} {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { cancel(); }

  void run_by(Instant due) {
    if (home_.is_here()) agenda_.run_by(task_, due);
  }

  void cancel() {
    if (home_.is_here()) agenda_.cancel(task_);
  }

 private:
  HomeProcess home_;
  Agenda& agenda_;
  Agenda::Task task_;
};

}  // namespace detail
}  // namespace cachewright
