#pragma once

#include "cachewright/runtime/clock.hpp"
#include "cachewright/runtime/scheduler.hpp"

namespace cachewright {

CACHEWRIGHT_INLINE ManualClock::ManualClock()
    : scheduler_{std::make_shared<detail::Scheduler>(detail::Scheduler::Threads::none)} {}

CACHEWRIGHT_INLINE void ManualClock::advance(Duration span) {
  detail::require(span >= Duration{0}, "a clock cannot go back");
  Instant from = now();
  while (!now_.compare_exchange_weak(
      from, std::min(detail::after(from, span), detail::end_of_time - 1))) {
  }
  scheduler_->run_due(now());
}

namespace detail {

struct Schedulers {
  Scheduler upkeep{Scheduler::Threads::for_upkeep};
  Scheduler user_code{Scheduler::Threads::for_user_code};
};

CACHEWRIGHT_INLINE Clock::Clock(ManualClock* manual) noexcept
    : stored_{manual != nullptr ? &manual->now_ : current_system->stored_time()},
      manual_{manual},
      lag_{stored_ != nullptr ? Duration{0} : coarse_lag()} {}

CACHEWRIGHT_INLINE Instant Clock::exact_now() const noexcept {
  return stored_ != nullptr ? now() : precise_now();
}

CACHEWRIGHT_INLINE Scheduler& Clock::scheduler_for(Work work) const {
  if (manual_ != nullptr) return *manual_->scheduler_;
  auto& schedulers = per_process<Schedulers>();
  return work == Work::upkeep ? schedulers.upkeep : schedulers.user_code;
}

[[gnu::cold]] CACHEWRIGHT_INLINE Job::Job(const Clock& clock, Work work,
                                          std::function<Instant()> run, std::size_t share)
    : clock_{clock},
      scheduler_{clock.scheduler_for(work)},
      task_{std::make_shared<Scheduler::Task>(std::move(run), share)} {
  scheduler_.require_thread();
}

CACHEWRIGHT_INLINE void Job::run_by(Instant due) noexcept {
  if (home_.is_here()) scheduler_.run_by(*static_cast<Scheduler::Task*>(task_.get()), due);
}

CACHEWRIGHT_INLINE bool Job::is_running_here() const noexcept {
  return runs_on_this_thread(task_.get()) > 0;
}

CACHEWRIGHT_INLINE void Job::cancel() noexcept {
  if (home_.is_here()) scheduler_.cancel(*static_cast<Scheduler::Task*>(task_.get()));
}

}  // namespace detail
}  // namespace cachewright
