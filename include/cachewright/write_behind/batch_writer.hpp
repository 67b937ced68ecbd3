#pragma once

#include <atomic>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/engine/remote.hpp"
#include "cachewright/engine/unit_of_work.hpp"
#include "cachewright/runtime/clock.hpp"
#include "cachewright/write_behind/batch_order.hpp"
#include "cachewright/write_behind/options.hpp"
#include "cachewright/write_behind/refusal_policy.hpp"
#include "cachewright/write_behind/sibling_wait.hpp"

namespace cachewright::detail {

/// What writing batches needs of the cache.
class FlushedCache {
 public:
  using Keys = std::vector<std::string_view>;  // Their texts. One that does not parse is skipped.

  virtual ~FlushedCache() = default;

  /// Runs `change` as a write to the keys in both tiers, and then `settle` with the keys fenced in
  /// this process. If `change` throws, or the shared tier fails, `settle` does not run.
  virtual void write(const Keys& keys, const std::function<void()>& change,
                     const std::function<void()>& settle) = 0;

  /// The store's rules, as they are now.
  virtual void note_rules(const WriteRules& rules) = 0;
};

/// Takes one batch at a time from the log to the store. A change leaves the log only after the
/// store has it and the shared tier has been invalidated. For one thread at a time.
class BatchWriter {
 public:
  struct Parts {
    ChangeLog& log;
    Destination& destination;
    FlushedCache& cache;
    const Clock& clock;
    const FlushOptions& options;
    const EventHook& on_event;
    std::function<bool()> should_stop;
    SiblingWait::Sibling as_sibling;
  };

  enum class Result : std::uint8_t { drained, has_more, is_held };

  explicit BatchWriter(Parts parts) : parts_{std::move(parts)} {}

  /// Finds out what the store has of a batch that was cut short, and what its rules are now.
  void prepare() {
    WriteRules rules = parts_.destination.ask_rules();
    if (is_in_doubt_ && log_.pending() > 0) settle_by_receipt();
    if (std::exchange(is_in_doubt_, false)) log_.put_back();
    rules_ = std::move(rules);
    parts_.cache.note_rules(rules_);
    log_.merge_by(rules_);
  }

  /// Throws in an outage. Calls `retry` first if the batch has a row with a waiting change.
  Result write_next(const std::function<void()>& retry) {
    // After repeated outages the batch is made larger: a bad row could fill a small one, and leave
    // no other row to use as a probe.
    const std::size_t count = std::max<std::size_t>(batch_size(), outages_ > 3 ? 1024 : 0);
    Batch batch = log_.next(count);
    if (batch.changes.empty()) return Result::drained;
    if (batch.meets_waiting) retry();
    if (parts_.clock.exact_now() < paused_until) return Result::drained;
    const bool is_full = batch.is_full;
    siblings_.note_busy_siblings();
    Delivery delivery{parts_.destination, std::move(batch), delivery_settings(false)};
    ++outages_;
    run(delivery, [&] {
      MergeFallback fallback{delivery, log_, rules_.merging};
      delivery.deliver(in_order(delivery.items(), rules_.merging),
                       [&] { fallback.retry_refused(); });
      // If a full batch keeps failing, its changes are set aside in the end, since good rows may be
      // waiting behind it.
      const bool may_block_others = is_full && outages_ > 5;
      if (!delivery.is_stopped() && refusal_policy_.is_outage(delivery) && !may_block_others)
        fail_all(delivery);
    });
    outages_ = 0;
    if (delivery.is_held) return Result::is_held;
    return is_full ? Result::has_more : Result::drained;
  }

  /// Tries some of the waiting changes, going on from the last call. Returns whether the store took
  /// some, and more are left.
  bool retry_waiting() {
    Batch batch = log_.waiting_from(next_retry_, batch_size());
    if (batch.changes.empty()) batch = log_.waiting_from(0, batch_size());
    if (batch.changes.empty()) return false;
    const std::int64_t last = batch.last;
    const bool is_full = batch.is_full;
    Delivery delivery{parts_.destination, std::move(batch), delivery_settings(true)};
    run(delivery, [&] { delivery.deliver(in_order(delivery.items(), WriteRules::Merging::none)); });
    const std::int64_t reached = delivery.progress().last;
    next_retry_ = is_full || reached < last ? reached + 1 : 0;
    return delivery.stored > 0 && next_retry_ != 0;
  }

  /// Nothing may be written before this time, since an earlier write could still land.
  Instant paused_until = 0;
  bool has_new_dead_letters = false;

 private:
  [[nodiscard]] std::size_t batch_size() const noexcept { return parts_.options.batch_size; }

  [[nodiscard]] Delivery::Settings delivery_settings(bool is_retry) {
    const auto should_hold = [this, is_retry](const WriteFailure& failure) {
      return !is_retry && failure.kind == WriteFailure::Kind::foreign_key &&
             siblings_.should_hold();
    };
    return {.batch_size = batch_size(),
            .journal = rules_.needs_receipt ? std::optional{journal_} : std::nullopt,
            .outages = outages_,
            .follows_unknown = follows_unknown_,
            .is_retry = is_retry,
            .expects_refusals = is_retry || had_refusals_,
            .should_stop = parts_.should_stop,
            .should_hold = should_hold};
  }

  [[noreturn]] static void fail_all(Delivery& delivery) {
    for (Delivery::Item& item : delivery.items()) item.is_done = false;
    std::rethrow_exception(delivery.items().front().refusal.value().error);
  }

  /// Also after an outage, what the store has taken leaves the log.
  void run(Delivery& delivery, const std::function<void()>& deliver) {
    FlushedCache::Keys keys;
    keys.reserve(delivery.items().size());
    for (const Delivery::Item& item : delivery.items()) keys.emplace_back(item.change.key);
    std::exception_ptr outage;
    std::vector<std::pair<DeadLetter, Fate>> to_announce;
    is_in_doubt_ = true;
    parts_.cache.write(
        keys, [&] { outage = outage_in(delivery, deliver); },
        [&] { log_.settle(progress_with_fates(delivery, outage == nullptr, to_announce)); });
    is_in_doubt_ = outage != nullptr;
    refusal_policy_.forget_before(
        log_.first_waiting().value_or(std::numeric_limits<std::int64_t>::max()));
    for (const auto& [letter, fate] : to_announce) announce(letter, fate);
    if (outage) std::rethrow_exception(outage);
  }

  std::exception_ptr outage_in(Delivery& delivery, const std::function<void()>& deliver) {
    std::exception_ptr outage;
    try {
      deliver();
    } catch (...) {
      outage = std::current_exception();
    }
    follows_unknown_ = delivery.may_land_later;
    if (delivery.may_land_later) {
      paused_until = after(parts_.clock.exact_now(), fence_duration);
      if (UnitOfWork* unit = UnitOfWork::current()) unit->note_unknown_outcome();
    }
    return outage;
  }

  /// Decides the fate of each refusal. If the delivery was cut short, no change becomes a dead
  /// letter, since `MergeFallback` may not have retried it yet.
  Progress progress_with_fates(Delivery& delivery, bool is_whole,
                               std::vector<std::pair<DeadLetter, Fate>>& to_announce) {
    Progress progress = delivery.progress();
    const bool is_retry = progress.is_of_retry;
    is_whole = is_whole && (is_retry || !delivery.is_stopped());
    std::int64_t first_waiting = log_.first_waiting().value_or(progress.last);
    const bool has_lagging_sibling = siblings_.has_one_behind_by(RefusalPolicy::longest_wait / 2);
    if (is_retry && delivery.stored > 0) refusal_policy_.on_stored();
    auto refusal = progress.refusals.begin();
    for (const Delivery::Item& item : delivery.items()) {
      const std::int64_t number = item.change.number;
      if (!item.refusal || refusal == progress.refusals.end() || refusal->number != number)
        continue;
      if (is_whole && number <= progress.last) {
        refusal->fate = refusal_policy_.fate_of(
            number, *item.refusal,
            {parts_.clock.exact_now(), first_waiting < number, has_lagging_sibling});
      }
      if (refusal->fate == Fate::waiting) first_waiting = std::min(first_waiting, number);
      if (refusal->fate != Fate::waiting || !is_retry)
        to_announce.emplace_back(DeadLetter{item.change.key, refusal->reason}, refusal->fate);
      ++refusal;
    }
    if (!is_retry) had_refusals_ = !progress.refusals.empty();
    return progress;
  }

  void announce(const DeadLetter& letter, Fate fate) {
    const bool is_dead = fate != Fate::waiting;
    if (is_dead) has_new_dead_letters = true;
    report(parts_.on_event,
           {Event::Kind::warning,
            "the change to key " + letter.key +
                (is_dead ? " is a dead letter: " : " is set aside, to be tried again: ") +
                letter.reason});
    if (!is_dead) return;
    try {
      if (parts_.options.on_dead_letter) parts_.options.on_dead_letter(letter);
    } catch (...) {
      report_current_error(parts_.on_event);
    }
  }

  /// Brings the log up to date from the store's receipt. The keys are invalidated again, since the
  /// batch may have been cut short between its commit and its invalidation.
  void settle_by_receipt() {
    const std::optional<std::string> receipt = parts_.destination.receipt(journal_);
    const std::optional<Progress> progress = receipt ? progress_in(*receipt) : std::nullopt;
    if (!progress) return;
    const std::vector<std::string> keys = log_.keys_in(*progress);
    if (keys.empty()) return;
    parts_.cache.write({keys.begin(), keys.end()}, [] {}, [&] { log_.settle(*progress); });
  }

  const Parts parts_;
  ChangeLog& log_ = parts_.log;
  const std::string journal_ = log_.claim().journal;
  WriteRules rules_;
  RefusalPolicy refusal_policy_;
  SiblingWait siblings_{parts_.as_sibling};
  bool is_in_doubt_ = true;  // The store may have more of the last batch than the log knows.
  bool had_refusals_ = false;
  bool follows_unknown_ = false;
  unsigned outages_ = 0;
  std::int64_t next_retry_ = 0;
};

}  // namespace cachewright::detail
