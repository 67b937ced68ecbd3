#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "cachewright/core/change_log.hpp"
#include "cachewright/policy/backlog_age.hpp"
#include "cachewright/policy/sink.hpp"
#include "cachewright/policy/write.hpp"

namespace cachewright {

/// A change that the store will not take. It stays in the journal.
struct DeadLetter {
  std::string key;  ///< The key's text.
  std::string reason;
};

struct FlushOptions {
  /// The most rows in one transaction. A full batch is flushed at once.
  std::size_t batch_size = 4096;
  /// The longest that a change waits for its batch to fill.
  Duration max_delay{100};
  /// How long the destructor keeps flushing. What is left stays in the journal.
  Duration shutdown_timeout{5000};
  /// Runs on a background thread.
  std::function<void(const DeadLetter&)> on_dead_letter{};
};

namespace detail {

/// Moves a log's changes to the store, in the background. A batch leaves the log only after the
/// store has it and the shared tier has been invalidated, so a crash at worst repeats it.
template <class EngineType>
class Flusher {
 public:
  using Key = typename EngineType::Key;
  using Value = typename EngineType::Value;

  Flusher(std::shared_ptr<EngineType> engine, ChangeLog& log, FlushOptions options)
      : engine_{std::move(engine)}, log_{log}, options_{std::move(options)} {
    require(options_.batch_size > 0, "batch_size must be positive");
    require(options_.max_delay >= Duration{0}, "max_delay must not be negative");
    require(options_.shutdown_timeout >= Duration{0}, "shutdown_timeout must not be negative");
    if (engine_->remote) {
      claim(true);
      claimer_.run_by(after(precise_now(), claim_period));
    }
    if (log_.pending() > 0) job_.run_by(clock().exact_now());
  }
  Flusher(const Flusher&) = delete;
  Flusher& operator=(const Flusher&) = delete;

  ~Flusher() {
    try {
      drain(options_.shutdown_timeout);
    } catch (...) {
      report_current_error(engine_->options.on_event);
    }
    is_stopping_ = true;
    job_.cancel();
    claimer_.cancel();
    if (engine_->remote && !is_ousted_ && log_.pending() == 0) {
      engine_->remote->attempt([&](SharedTier& tier) { tier.release(log_.claim()); });
    }
  }

  /// Whether another journal has taken the keys over.
  [[nodiscard]] bool is_ousted() const noexcept { return is_ousted_.load(); }

  [[nodiscard]] Duration age() const { return age_.age(clock().exact_now()); }

  void on_append(std::size_t changes) {
    age_.on_append(clock().now(), changes);
    if (is_backing_off_) return;
    const Duration delay = log_.pending() >= options_.batch_size ? Duration{0} : options_.max_delay;
    job_.run_by(after(clock().exact_now(), delay));
  }

  /// For a `put` that is waiting for room.
  void hurry() {
    if (!is_backing_off_) job_.run_by(clock().exact_now());
  }

  bool flush(Duration timeout) { return drain(timeout) && !has_new_dead_letters_.exchange(false); }

  /// Returns whether every change so far has left the log.
  bool drain(Duration timeout) {
    const Deadline deadline = deadline_in(timeout);
    const std::int64_t mark = log_.mark();
    std::unique_lock lock{mutex_};

    // Asking again also cuts a backoff short, at a pace that a struggling store can bear.
    for (Deadline next{}; flushed_ < mark && next < deadline && timeout > Duration{0};) {
      wanted_ = std::max(wanted_, mark);
      lock.unlock();
      job_.run_by(clock().exact_now());
      if (ManualClock* manual = clock().manual()) manual->advance(Duration{0});
      lock.lock();
      next = std::min(deadline, deadline_in(Duration{200}));
      progressed_.wait_until(lock, next, [&] { return flushed_ >= mark; });
    }
    return flushed_ >= mark;
  }

 private:
  static constexpr Duration first_backoff{50};
  static constexpr Duration longest_backoff{5000};
  static constexpr Duration claim_period{1000};

  [[nodiscard]] const Clock& clock() const noexcept { return engine_->local.clock(); }

  /// Losing the keys is final: by the time they were free again, the rows here could be outdated.
  void claim(bool is_first) {
    TierClaim claim = log_.claim();
    claim.take_over = claim.take_over && is_first;
    std::optional<std::string> objection;
    if (is_ousted_) objection = "another journal has taken over";
    try {
      if (!objection)
        engine_->remote->call([&](SharedTier& tier) { objection = tier.claim(claim); });
    } catch (const Unavailable&) {
      if (!engine_->options.write_without_remote) throw;
    }
    if (!objection) return;
    is_ousted_ = true;
    throw InvalidArgument{"the journal cannot have its keys: " + *objection +
                          ". Drain the owner, or set take_over to abandon what it holds"};
  }

  /// The shared tier can lose the claim, and another journal can take over.
  Instant claim_again() noexcept {
    try {
      claim(false);
    } catch (...) {
      report_current_error(engine_->options.on_event);
    }
    return is_ousted_ ? end_of_time : after(precise_now(), claim_period);
  }

  Instant run() noexcept {
    if (clock().exact_now() < paused_until_) return paused_until_;
    try {
      do {
        flush_batch();
      } while (note_progress() && !is_stopping_);
      backoff_ = first_backoff;
      is_backing_off_ = false;
      const Duration delay = log_.pending() > 0 ? std::max(options_.max_delay, Duration{1}) : never;
      return after(clock().exact_now(), delay);
    } catch (...) {
      report_current_error(engine_->options.on_event);
      is_backing_off_ = true;
      return after(clock().exact_now(),
                   std::exchange(backoff_, std::min(backoff_ * 2, longest_backoff)));
    }
  }

  /// Returns whether another batch should follow at once.
  bool note_progress() {
    const std::int64_t flushed = log_.complete_up_to();
    age_.on_progress(flushed);
    const std::lock_guard lock{mutex_};
    flushed_ = flushed;
    progressed_.notify_all();
    return flushed_ < wanted_ || log_.pending() >= options_.batch_size;
  }

  void flush_batch() {
    std::vector<Change> batch = log_.oldest(options_.batch_size);
    if (batch.empty()) return;
    if (engine_->remote) claim(false);
    Targets<Key> targets;
    std::vector<Change*> changes;  // One for each of the targets' keys.
    for (Change& change : batch) {
      if (auto key = parse_key<Key>(change.key)) {
        targets.keys.push_back(std::move(*key));
        changes.push_back(&change);
      } else {
        change.rejection = "the key does not fit this build's key type";
      }
    }
    UnitOfWork::run([&](UnitOfWork& unit) {
      Write<EngineType>::in(unit, engine_).announce(targets);
      save(targets.keys, changes);
    });
    complete(batch, with_other_spellings(*engine_, std::move(targets)));
  }

  void complete(const std::vector<Change>& batch, const Targets<Key>& targets) {
    {
      // Or a read could keep a pending value that the store has rejected or altered.
      const LocalFence fence{engine_->local, targets};
      log_.complete(batch);
    }
    for (const Change& change : batch) {
      if (change.rejection) announce_dead_letter({change.key, *change.rejection});
    }
  }

  void announce_dead_letter(const DeadLetter& letter) noexcept {
    has_new_dead_letters_ = true;
    report(engine_->options.on_event,
           {Event::Kind::warning,
            "the change to key " + letter.key + " is a dead letter: " + letter.reason});
    try {
      if (options_.on_dead_letter) options_.on_dead_letter(letter);
    } catch (...) {
      report_current_error(engine_->options.on_event);
    }
  }

  /// Saves what it can, and halves the batch until each row that the store rejects stands alone.
  void save(std::span<const Key> keys, std::span<Change* const> changes) {
    typename Sink<Key, Value>::Rows saved;
    std::vector<Key> erased;
    for (std::size_t at = 0; at < keys.size(); ++at) {
      Change& change = *changes[at];
      if (change.rejection) continue;
      if (!change.value) {
        erased.push_back(keys[at]);
      } else if (auto value = decode_value<Value>(*change.value)) {
        saved.emplace_back(keys[at], std::move(*value));
      } else {
        change.rejection = "the value does not fit this build's value type";
      }
    }
    if (saved.empty() && erased.empty()) return;
    try {
      static_cast<Sink<Key, Value>&>(*engine_->source).apply(saved, erased);
    } catch (const Rejected& rejected) {
      if (changes.size() == 1) {
        changes.front()->rejection = rejected.what();
        return;
      }
      const std::size_t half = keys.size() / 2;
      save(keys.first(half), changes.first(half));
      save(keys.subspan(half), changes.subspan(half));
    } catch (const WriteError& error) {
      // It could still land, on top of whatever came next.
      if (error.outcome() == Outcome::unknown)
        paused_until_ = after(clock().exact_now(), intent_duration);
      throw;
    }
  }

  const std::shared_ptr<EngineType> engine_;
  ChangeLog& log_;
  const FlushOptions options_;
  BacklogAge age_{log_, clock().now()};
  Duration backoff_ = first_backoff;  // The job's own, as is `paused_until_`.
  Instant paused_until_ = 0;
  std::atomic<bool> is_ousted_{false};
  std::atomic<bool> is_backing_off_{false};
  std::atomic<bool> is_stopping_{false};
  std::atomic<bool> has_new_dead_letters_{false};
  std::mutex mutex_;
  std::condition_variable progressed_;
  std::int64_t flushed_ = log_.complete_up_to();  // Guarded by `mutex_`, as is `wanted_`.
  std::int64_t wanted_ = 0;
  Job job_{clock(), [this] { return run(); }};
  Job claimer_{Clock{nullptr}, [this] { return claim_again(); }};
};

}  // namespace detail
}  // namespace cachewright
