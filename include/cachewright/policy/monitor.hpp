#pragma once

#include <mutex>

#include "cachewright/core/event.hpp"
#include "cachewright/core/thread_counters.hpp"
#include "cachewright/policy/stats.hpp"

namespace cachewright::detail {

enum class Tally : std::uint8_t {
  local_miss,
  remote_hit,
  remote_miss,
  load,
  query,
  shared_load,
  filtered,
  audited,
  stale,
  load_error,
  remote_error,
  background_error,
  warning,
  count
};

/// One cache's counts and timings, and the way to the user's hook.
class Monitor {
 public:
  /// Times a load or a write.
  class Span {
   public:
    Span(Monitor& monitor, Event::Kind kind)
        : hook_{monitor.hook_},
          kind_{kind},
          stopwatch_{kind == Event::Kind::load ? monitor.loads_ : monitor.writes_,
                     static_cast<bool>(hook_)} {}

    void end(std::size_t keys, const std::exception_ptr& error = {}) noexcept {
      const std::chrono::nanoseconds duration = stopwatch_.stop();
      if (hook_)
        report(hook_,
               {kind_, kind_ == Event::Kind::load ? "load" : "write", error, keys, duration});
    }

   private:
    const EventHook& hook_;
    Event::Kind kind_;
    Latencies::Stopwatch stopwatch_;
  };

  explicit Monitor(EventHook hook) : hook_{std::move(hook)} {}

  void add(Tally tally, std::uint64_t amount = 1) { tallies_.add(tally, amount); }

  /// For errors and warnings. Keeps a trace of them even if the user has no hook.
  [[nodiscard]] EventHook hook_for_problems() {
    return [this](const Event& event) {
      add(event.kind == Event::Kind::error ? Tally::background_error : Tally::warning);
      {
        const std::lock_guard lock{mutex_};
        last_problem_ = event.message;
      }
      report(hook_, event);
    };
  }

  [[nodiscard]] Stats stats() const {
    const auto total = [&](Tally tally) { return tallies_.total(tally); };
    const std::lock_guard lock{mutex_};
    return {.local_misses = total(Tally::local_miss),
            .remote_hits = total(Tally::remote_hit),
            .remote_misses = total(Tally::remote_miss),
            .loads = total(Tally::load),
            .queries = total(Tally::query),
            .shared_loads = total(Tally::shared_load),
            .filtered = total(Tally::filtered),
            .audited = total(Tally::audited),
            .stale = total(Tally::stale),
            .load_errors = total(Tally::load_error),
            .remote_errors = total(Tally::remote_error),
            .background_errors = total(Tally::background_error),
            .warnings = total(Tally::warning),
            .last_problem = last_problem_,
            .load_latency = loads_.snapshot(),
            .remote_latency = remote_calls.snapshot(),
            .write_latency = writes_.snapshot()};
  }

  Latencies remote_calls;

 private:
  Latencies loads_;
  Latencies writes_;
  ThreadCounters<Tally> tallies_;
  const EventHook hook_;
  mutable std::mutex mutex_;
  std::string last_problem_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail
