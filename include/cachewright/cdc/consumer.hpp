#pragma once

#include <map>
#include <mutex>
#include <stop_token>
#include <thread>

#include "cachewright/cdc/change_mapper.hpp"
#include "cachewright/cdc/commit_visibility.hpp"
#include "cachewright/cdc/messages/decoder.hpp"
#include "cachewright/cdc/replacement/detector.hpp"
#include "cachewright/cdc/targets.hpp"
#include "cachewright/mysql/client.hpp"

namespace cachewright {

/// Invalidates caches as their tables change, whoever changes them. Only `stats` is thread-safe.
class Cdc {
 public:
  /// `database` is the primary: it defines the tables, and knows when a commit is visible.
  /// `on_event` hears of each clearing and each failure.
  ///
  /// Throws `InvalidArgument`, saying what to grant, if the user lacks a privilege.
  explicit Cdc(MySql database, EventHook on_event = {})
      : handle_{std::move(database)}, on_event_{std::move(on_event)} {
    detail::require(!database_.address().database.empty(), "the MySQL URL names no database");
    static_cast<void>(detail::cdc::CommitVisibility{database_}.are_visible());
    database_.primary().start_polling();
  }

  /// Adds a rule for a cache, which must outlive this, or for a bare shared tier such as
  /// `redis.tier("users")`. Throws `InvalidArgument` if the rule does not fit its table.
  template <class Cache>
    requires requires(Cache&& cache, const CdcRule& rule) { detail::cdc::target_for(cache, rule); }
  void follow(Cache&& cache, const CdcRule& rule) {
    detail::cdc::Target target = detail::cdc::target_for(cache, rule);
    detail::require(!rule.reload || target.reload, "reload needs a cache that owns its loader");
    if (!rule.reload) target.reload = nullptr;
    mapper_.add(rule, target.is_private);
    targets_.push_back(std::move(target));
    detector_.add(rule.table);
  }

  /// Applies the source's changes until it ends or `stop` is requested. Failures are reported and
  /// retried, and the source is told of nothing that has not been applied.
  ///
  /// Returns false if it was stopped with changes unapplied, which a pipe cannot deliver again.
  bool run(detail::cdc::ChangeSource& source, const std::stop_token& stop = {}) {
    const bool needs_detector = source.may_omit_statements();
    if (needs_detector) {
      detector_.start();
    } else {
      detector_.stop();
    }
    const bool is_complete = follow_source(source, stop, needs_detector);
    detector_.stop();
    return is_complete;
  }

  /// Applies messages from a queue of your own. Acknowledge them once this returns; if it throws,
  /// call it again. A message that cannot be read clears the caches.
  ///
  /// It also clears the caches of tables that were truncated or replaced, so while the queue is
  /// idle, call it about once a second with no messages.
  void consume(MessageFormat format, std::span<const CdcMessage> messages) {
    detector_.start();
    mapper_.begin_batch();
    detail::cdc::MessageDecoder& decoder = decoders_.try_emplace(format, format).first->second;
    for (const CdcMessage& message : messages) {
      decoder.decode(message, mapper_, [&] {
        return "message " + std::to_string(&message - messages.data() + 1) + " of the batch";
      });
    }
    note_replaced_tables();
    apply();
    if (mapper_.pending_count() > 0) throw Unavailable{"a commit is not yet known to be visible"};
    mapper_.latest_change.reset();
    publish();
  }

  /// The same for messages without their keys and topics, which only flattened rows need.
  void consume(MessageFormat format, std::span<const std::string_view> values) {
    std::vector<CdcMessage> messages;
    for (const std::string_view value : values) messages.push_back({value});
    consume(format, messages);
  }

  void consume(MessageFormat format, const CdcMessage& message) {
    consume(format, std::span{&message, 1});
  }

  void consume(MessageFormat format, std::string_view value) { consume(format, CdcMessage{value}); }

  [[nodiscard]] CdcStats stats() const {
    const std::scoped_lock lock{mutex_};
    return published_;
  }

 private:
  static constexpr std::size_t batch_size = 16'384;
  static constexpr std::size_t most_pending = 500'000;
  static constexpr Duration retry_pause{200};
  static constexpr Duration usual_commit{3};

  bool follow_source(detail::cdc::ChangeSource& source, const std::stop_token& stop,
                     bool needs_detector) {
    using Flow = detail::cdc::ChangeSource::Flow;
    for (bool has_ended = false;
         (!has_ended || mapper_.pending_count() > 0) && !stop.stop_requested();) {
      Flow flow = Flow::ended;
      const bool is_read = has_ended || attempt([&] { flow = gather(source); });
      has_ended = is_read && flow == Flow::ended;
      if (needs_detector) source.keep_mark(note_replaced_tables());
      while (!attempt([&] { apply(); })) {
        if (stop.stop_requested()) return false;
      }
      if (mapper_.pending_count() > 0) continue;
      if (is_read && flow != Flow::delivered) mapper_.latest_change.reset();
      attempt([&] { source.acknowledge(false); });
    }
    return mapper_.pending_count() == 0 && attempt([&] { source.acknowledge(true); });
  }

  /// Marks the caches of replaced tables for clearing. Returns a digest of the tables' state, which
  /// may be stored once those caches have been cleared.
  std::string note_replaced_tables() {
    detail::cdc::ReplacementDetector::Findings findings = detector_.take();
    for (const std::string& table : findings.replaced) {
      mapper_.on_replaced(table, "the table was truncated, altered or replaced");
    }
    for (const std::string& mark : std::exchange(mapper_.resumed_marks, {})) {
      for (const std::string& table : detector_.replaced_since(mark)) {
        mapper_.on_replaced(table, "it may have been truncated or replaced while no consumer ran");
      }
    }
    try {
      if (!findings.failure.empty()) throw Unavailable{findings.failure};
    } catch (const Error&) {
      note_error();
    }
    return std::move(findings.mark);
  }

  template <class Step>
  bool attempt(Step step) {
    try {
      step();
      publish();
      return true;
    } catch (const Error&) {
      note_error();
      std::this_thread::sleep_for(retry_pause);
      return false;
    }
  }

  void note_error() {
    ++stats_.errors;
    detail::report_current_error(on_event_);
    publish();
  }

  void publish() {
    const auto now = std::chrono::floor<Duration>(detail::cdc::WallClock::now().time_since_epoch());
    const Duration latest{mapper_.latest_change.value_or(now.count())};
    stats_.lag = now - std::clamp(latest, Duration{0}, now);
    const std::scoped_lock lock{mutex_};
    published_ = stats_;
  }

  /// Waits for one change, and then takes only what is already there.
  detail::cdc::ChangeSource::Flow gather(detail::cdc::ChangeSource& source) {
    using Flow = detail::cdc::ChangeSource::Flow;
    mapper_.begin_batch();
    Flow flow = source.poll(mapper_, Duration{100});
    const Instant until = detail::after(detail::coarse_now(), Duration{50});
    while (flow == Flow::delivered && mapper_.pending_count() < batch_size &&
           detail::coarse_now() < until) {
      flow = source.poll(mapper_, Duration{0});
      if (flow == Flow::idle) return Flow::delivered;
    }
    return flow;
  }

  /// Applies the pending invalidations. If their commits may not be visible yet, they stay pending,
  /// and are applied again with the next batch.
  void apply() {
    if (const auto now = database_.primary().takeovers(); std::exchange(takeovers_, now) != now)
      mapper_.on_doubt(nullptr, "another server has taken over, and may lack the last changes");
    if (mapper_.pending_count() == 0) return;
    if (mapper_.pending_count() > most_pending)
      mapper_.clear_all("too many changes await their commit");
    detail::cdc::CommitVisibility commits{database_};
    if (!await(commits, usual_commit)) {
      invalidate();  // Most of the batch is visible, and should not wait for the rest.
      ++stats_.repeats;
      if (!await(commits, retry_pause)) return;
    }
    invalidate();
    for (std::size_t rule = 0; rule < targets_.size(); ++rule) {
      finish(targets_[rule], std::exchange(mapper_.pending[rule], {}).targets);
    }
    mapper_.last_warning.clear();
  }

  bool await(detail::cdc::CommitVisibility& commits, Duration limit) {
    const detail::Deadline deadline = detail::deadline_in(limit);
    try {
      for (std::chrono::microseconds pause{50}; !commits.are_visible();
           pause = std::min(pause * 2, decltype(pause){2000})) {
        if (detail::has_passed(deadline)) return false;
        std::this_thread::sleep_for(pause);
      }
      return true;
    } catch (const Error&) {
      note_error();
      std::this_thread::sleep_until(deadline);
      return false;
    }
  }

  void invalidate() {
    for (std::size_t rule = 0; rule < targets_.size(); ++rule) {
      detail::cdc::Invalidations& invalidations = mapper_.pending[rule];
      invalidations.targets.drop_repeats();
      while (invalidations.size() > 0 && !targets_[rule].invalidate(invalidations)) {
        mapper_.clear(rule, "a key does not fit the cache's key type");
      }
    }
  }

  void finish(const detail::cdc::Target& target, const TierTargets& applied) {
    stats_.keys += applied.keys.size();
    stats_.tags += applied.tags.size();
    stats_.clears += applied.everything ? 1 : 0;
    try {
      if (target.reload) target.reload(applied);
    } catch (...) {  // The keys are invalid, so the next reader loads them.
      note_error();
    }
  }

  const MySql handle_;
  detail::mysql::Database& database_ = detail::mysql::database_of(handle_);
  const EventHook on_event_;
  std::uint64_t takeovers_ = database_.primary().takeovers();
  CdcStats stats_;
  detail::cdc::ChangeMapper mapper_{database_, stats_, on_event_};
  std::vector<detail::cdc::Target> targets_;                       // One for each rule.
  std::map<MessageFormat, detail::cdc::MessageDecoder> decoders_;  // For `consume`.
  detail::cdc::ReplacementDetector detector_{database_};
  mutable std::mutex mutex_;
  CdcStats published_;  // Guarded by `mutex_`.
};

}  // namespace cachewright
