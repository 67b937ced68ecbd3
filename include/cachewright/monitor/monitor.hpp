#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/core/event.hpp"
#include "cachewright/monitor/latencies.hpp"
#include "cachewright/monitor/stats.hpp"
#include "cachewright/runtime/thread_counters.hpp"
#include "cachewright/runtime/thread_state.hpp"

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

/// One cache's counts and timings, and the way to the user's hook. Thread-safe.
class Monitor {
 public:
  /// Times a load or a write. The hook hears of it only when this is destroyed, so
  /// the caller can first let go of what others are waiting for.
  class Span {
   public:
    Span(Monitor& monitor, Event::Kind kind)
        : hook_{monitor.hook_},
          kind_{kind},
          stopwatch_{kind == Event::Kind::load ? monitor.loads_ : monitor.writes_,
                     static_cast<bool>(hook_)} {}
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;

    ~Span() {
      if (has_news_) tell();
    }

    void end(std::size_t keys, const std::exception_ptr& error) noexcept {
      duration_ = stopwatch_.stop();
      has_news_ = static_cast<bool>(hook_);
      keys_ = keys;
      if (error) error_ = error;
    }

   private:
    [[gnu::noinline]] void tell() noexcept {
      report(hook_,
             {kind_, kind_ == Event::Kind::load ? "load" : "write", error_, keys_, duration_});
    }

    const EventHook& hook_;
    Event::Kind kind_;
    bool has_news_ = false;
    Latencies::Stopwatch stopwatch_;
    std::size_t keys_ = 0;
    std::chrono::nanoseconds duration_{};
    std::exception_ptr error_;
  };

  /// `hook` must outlive it.
  [[gnu::cold]] explicit Monitor(const EventHook& hook) : hook_{hook} {}

  /// Passes on what is still waiting. The hook is not called in the background after this.
  [[gnu::cold]] void stop() noexcept {
    teller_.cancel();
    tell_waiting();
  }

  void add(Tally tally, std::uint64_t amount = 1) noexcept { tallies_.add(tally, amount); }

  [[nodiscard]] Latencies::Stopwatch time_remote_call() { return {remote_calls_, false}; }

  /// Takes errors and warnings. Keeps a trace of them even if the user has no hook.
  [[nodiscard]] const EventHook& problems() const noexcept { return problems_; }

  [[gnu::cold]] void warn(std::string_view what, std::string_view cause = {}) const noexcept try {
    report(problems_, {Event::Kind::warning, std::string{what}.append(cause)});
  } catch (const std::bad_alloc&) {
    report(problems_, {Event::Kind::warning, what});
  }

  [[nodiscard]] Stats stats() const {
    const auto total = [&](Tally tally) { return tallies_.total(tally); };
    const std::scoped_lock lock{mutex_};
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
            .remote_latency = remote_calls_.snapshot(),
            .write_latency = writes_.snapshot()};
  }

 private:
  /// A problem that an upkeep thread met. Beyond so many, they are only counted.
  struct Waiting {
    std::string message;
    std::exception_ptr error;  // Null for a warning.
  };
  static constexpr std::size_t most_waiting = 256;

  [[gnu::cold]] void on_problem(const Event& event) {
    add(event.kind == Event::Kind::error ? Tally::background_error : Tally::warning);
    std::unique_lock lock{mutex_};
    last_problem_ = event.message;
    if (!this_thread.is_upkeep) {
      lock.unlock();
      report(hook_, event);
    } else if (hook_ && waiting_.size() < most_waiting) {
      waiting_.push_back({last_problem_, event.error});
      teller_.run_soon();
    }
  }

  [[gnu::cold]] Instant tell_waiting() noexcept {
    std::unique_lock lock{mutex_};
    const std::vector<Waiting> taken = std::move(waiting_);
    lock.unlock();
    for (const auto& [message, error] : taken)
      report(hook_, {error ? Event::Kind::error : Event::Kind::warning, message, error});
    return end_of_time;
  }

  Latencies loads_;
  Latencies writes_;
  Latencies remote_calls_;
  ThreadCounters<Tally> tallies_;
  const EventHook& hook_;
  const EventHook problems_ = [this](const Event& event) { on_problem(event); };
  mutable std::mutex mutex_;  // Guards the next two.
  std::string last_problem_;
  std::vector<Waiting> waiting_;
  Job teller_{Clock{nullptr}, Work::user_code, [this] { return tell_waiting(); }};
};

}  // namespace cachewright::detail
