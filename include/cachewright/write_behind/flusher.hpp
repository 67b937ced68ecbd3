#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>

#include "cachewright/core/scoped.hpp"
#include "cachewright/write_behind/backlog_age.hpp"
#include "cachewright/write_behind/batch_writer.hpp"
#include "cachewright/write_behind/flush_requests.hpp"

namespace cachewright::detail {

/// Decides when batches are written, and writes them in the background. Thread-safe.
class Flusher {
 public:
  struct Parts {
    ChangeLog& log;
    Destination& destination;
    FlushedCache& cache;
    FlushRequests& requests;
    Clock clock;
    EventHook on_event;
  };

  Flusher(Parts parts, FlushOptions options)
      : parts_{std::move(parts)}, options_{std::move(options)} {
    attempt([&] { writer_.prepare(); });
    parts_.requests.publish();
    if (log_.pending() > 0) run_soon();
  }
  Flusher(const Flusher&) = delete;
  Flusher& operator=(const Flusher&) = delete;

  ~Flusher() {
    stop_at_ = deadline_in(options_.shutdown_timeout);
    log_.stop_upkeep_at(stop_at_);
    // A hook that calls `exit` gets here from inside the job, which cannot wait for itself.
    if (!job_.is_running_here()) attempt([&] { parts_.requests.flush(options_.shutdown_timeout); });
    stop_at_ = Deadline{};
    serving_.reset();
    job_.cancel();
  }

  [[nodiscard]] Duration age() const { return age_.age(now()); }

  void on_append(std::size_t changes) {
    const Instant moment = parts_.clock.now();
    age_.on_append(moment, changes);
    if (is_backing_off_) return;
    const Pace wanted = log_.pending() >= options_.batch_size ? Pace::at_once : Pace::in_time;
    if (asked_.load() >= wanted) return;
    asked_ = wanted;
    job_.run_by(after(now(), wanted == Pace::at_once ? Duration{0} : options_.max_delay));
  }

  /// For a `put` that is waiting for room.
  void hurry() {
    if (!is_backing_off_) run_soon();
  }

 private:
  /// How soon a run has been asked for, since the last one began.
  enum class Pace : std::uint8_t { none, in_time, at_once };

  class Backoff {
   public:
    Duration next() noexcept { return std::exchange(delay_, std::min(delay_ * 2, longest)); }

   private:
    static constexpr Duration longest{5000};
    Duration delay_{50};
  };

  [[nodiscard]] Instant now() const noexcept { return parts_.clock.exact_now(); }
  [[nodiscard]] bool should_stop() const noexcept { return has_passed(stop_at_.load()); }
  void run_soon() { job_.run_by(now()); }

  void run_for_caller() {
    run_soon();
    if (ManualClock* manual = parts_.clock.manual()) manual->advance(Duration{0});
  }

  template <class Work>
  bool attempt(Work work) noexcept {
    try {
      const OnExit warning{[&] { pass_on_warnings(); }};
      work();
      return true;
    } catch (...) {
      report_current_error(parts_.on_event);
      return false;
    }
  }

  void pass_on_warnings() noexcept try {
    for (const std::string& warning : log_.take_warnings())
      report(parts_.on_event, {Event::Kind::warning, warning});
  } catch (...) {
    report_current_error(parts_.on_event);
  }

  Instant run() {
    asked_ = Pace::none;
    if (should_stop()) return end_of_time;
    if (now() < writer_.paused_until) return writer_.paused_until;
    bool is_held = false;
    is_backing_off_ = !attempt([&] { is_held = write_batches(); });
    publish();
    if (is_backing_off_) return after(now(), backoff_.next());
    backoff_ = {};
    if (is_held) return after(now(), Duration{10});
    const bool has_line = log_.settled() < log_.mark();
    return std::min(after(now(), has_line ? std::max(options_.max_delay, Duration{1}) : never),
                    log_.first_waiting() ? std::max(retry_at_, now() + 1) : end_of_time);
  }

  /// Returns whether the line is held up, to wait for another cache.
  bool write_batches() {
    using Result = BatchWriter::Result;
    if (parts_.requests.take_request()) retry_at_ = 0;
    for (bool goes_on = log_.pending() > 0; goes_on && !is_paused();) {
      writer_.prepare();
      if (now() >= retry_at_) retry_waiting();
      if (is_paused()) break;
      const Result result = writer_.write_next([&] { retry_waiting(); });
      if (result == Result::is_held) return true;
      goes_on = publish() || result == Result::has_more;
    }
    return false;
  }

  [[nodiscard]] bool is_paused() const { return should_stop() || now() < writer_.paused_until; }

  void retry_waiting() {
    if (!log_.first_waiting()) retry_backoff_ = {};
    const Instant start = now();
    while (log_.first_waiting() && writer_.retry_waiting() && !is_paused()) {
    }
    // Retries get at most a sixth of the time, so that slow failures do not hold up new changes.
    const Duration taken{std::max(now(), writer_.paused_until) - start};
    retry_at_ = after(now(), std::max(retry_backoff_.next(), 5 * taken));
  }

  /// Returns whether a caller is waiting for more.
  bool publish() {
    age_.on_progress(log_.first_waiting().value_or(log_.settled() + 1) - 1);
    return parts_.requests.publish(std::exchange(writer_.has_new_dead_letters, false));
  }

  const Parts parts_;
  const FlushOptions options_;
  ChangeLog& log_ = parts_.log;
  BacklogAge age_{log_, parts_.clock.now()};
  std::atomic<Pace> asked_{Pace::none};
  std::atomic<bool> is_backing_off_{false};
  std::atomic<Deadline> stop_at_{Deadline::max()};
  Backoff backoff_;  // The job's own, as are the next two.
  Backoff retry_backoff_;
  Instant retry_at_ = 0;
  Job job_{parts_.clock, Work::user_code, [this] { return run(); }};
  BatchWriter writer_{{log_,
                       parts_.destination,
                       parts_.cache,
                       parts_.clock,
                       options_,
                       parts_.on_event,
                       [this] { return should_stop(); },
                       {&log_, [this] { run_soon(); }, [this] { return age(); }}}};
  std::shared_ptr<void> serving_ = parts_.requests.flushers.add([this] { run_for_caller(); });
};

}  // namespace cachewright::detail
