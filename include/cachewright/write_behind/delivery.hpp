#pragma once

// Writes one batch to the store, in order and in as few calls as it can, and finds the changes that
// the store will not take. A call that fails is narrowed down to one change. If its error does not
// say that the row is at fault, a later change is written as a probe: if the store takes the probe
// and still fails the first change, that change is refused. If the probes fail too, the store is
// taken to be down, and no change is refused.

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cachewright/core/scoped.hpp"
#include "cachewright/runtime/random.hpp"
#include "cachewright/write_behind/failure.hpp"
#include "cachewright/write_behind/receipt.hpp"

namespace cachewright::detail {

class Delivery {
 public:
  struct Settings {
    std::size_t batch_size;
    /// The journal's id, if the store is to keep receipts.
    std::optional<std::string> journal;
    /// How many attempts in a row have ended in an outage.
    unsigned outages;
    /// The last of those had an unknown outcome, so each change gets a call of its own.
    bool follows_unknown;
    /// The changes have all failed before, so one that fails again is refused without a probe.
    bool is_retry;
    /// Refusals are likely, so the batch starts with `write_each` if the store has it.
    bool expects_refusals;
    std::function<bool()> should_stop;
    /// Whether to stop at a change with this failure, and try it again before any later one.
    std::function<bool(const WriteFailure&)> should_hold;
  };

  struct Item {
    Change change;
    std::string fields{};  // See `Destination::inspect`.
    bool is_done = false;
    std::optional<WriteFailure> refusal{};
    /// If it is refused: the number of the oldest change that was merged into it and may still be
    /// stored.
    std::int64_t replaced_from = change.place;
  };

  Delivery(Destination& destination, Batch batch, Settings settings)
      : destination_{destination},
        first_{batch.first},
        last_{batch.last},
        settings_{std::move(settings)} {
    items_.reserve(batch.changes.size());
    for (Change& change : batch.changes) items_.push_back(inspected(std::move(change)));
  }

  [[nodiscard]] std::vector<Item>& items() noexcept { return items_; }

  [[nodiscard]] Item inspected(Change change) const {
    Item item{std::move(change)};
    try {
      item.fields = destination_.inspect(item.change);
    } catch (const Undecodable&) {
      refuse(item, WriteFailure{std::current_exception()});
    }
    return item;
  }

  /// Writes the items that are not done, until `is_stopped`. Throws in an outage. Calls
  /// `retry_refused` before the first erase that follows a refusal, and at the end.
  void deliver(std::span<Item* const> line, const std::function<void()>& retry_refused = [] {}) {
    const std::size_t limit =
        settings_.follows_unknown && !can_.writes_each ? 1 : settings_.batch_size;
    std::size_t most = limit;
    std::size_t failures_retried = failures_;
    std::optional<Failed> ahead;  // One change that failed, and whose turn has not come yet.
    while (!line.empty() && !is_stopped()) {
      if (line.front()->is_done) {
        line = line.subspan(1);
      } else if (failures_retried < failures_ && !line.front()->change.value) {
        retry_refused();
        failures_retried = failures_;
      } else if (ahead && ahead->first == line.front()) {
        handle_failure(line, std::move(ahead->failure));
        ahead.reset();
      } else if (auto failed = attempt(front_of(line, most, failures_retried < failures_));
                 !failed) {
        most = std::min(2 * most, limit);
      } else if (failed->failure.kind == WriteFailure::Kind::unknown) {
        return handle_unknown_outcome(line, *failed);
      } else if (!switches_to_write_each(failed->failure)) {
        most = narrowed(*failed);
        if (failed->count == 1) ahead = std::move(failed);
      }
    }
    retry_refused();
  }

  /// The same for changes that are not in the batch. One that fails is refused without a probe.
  void deliver_again(std::span<Item* const> line) {
    const Scoped without_probes{needs_probe_, false};
    deliver(line);
  }

  /// The progress up to the first change that is not done. Every refusal has the fate `waiting`;
  /// the caller decides which become dead letters.
  [[nodiscard]] Progress progress() const {
    Progress progress{first_, last_, settings_.is_retry};
    const auto undone = std::ranges::find(items_, false, &Item::is_done);
    if (undone != items_.end()) progress.last = undone->change.place - 1;
    for (const Item& item : items_) {
      if (!item.refusal || item.replaced_from > progress.last) continue;
      progress.refusals.push_back(
          {item.change.number, Fate::waiting, item.refusal->reason, item.replaced_from});
    }
    return progress;
  }

  [[nodiscard]] bool is_stopped() const {
    return is_held || may_land_later || (settings_.is_retry && failures_ >= most_failed_retries) ||
           settings_.should_stop();
  }

  std::size_t stored = 0;
  bool is_held = false;
  bool may_land_later = false;

 private:
  using Items = std::span<Item* const>;

  /// A call of the store that failed.
  struct Failed {
    std::size_t before;  // Changes of the same transaction that came first, and were rolled back.
    std::size_t count;
    Item* first;
    WriteFailure failure;
  };

  static constexpr std::size_t most_failed_retries = 64;
  /// Until this many outages in a row, no probe is taken from beyond an erase.
  static constexpr unsigned outages_before_reordering = 5;

  static void refuse(Item& item, WriteFailure failure) {
    item.is_done = true;
    item.refusal = std::move(failure);
  }

  static std::vector<Item*> front_of(Items line, std::size_t most, bool stops_at_erase) {
    std::vector<Item*> part;
    for (std::size_t at = 0; at < line.size() && part.size() < most; ++at) {
      if (line[at]->is_done) continue;
      if (stops_at_erase && !line[at]->change.value) break;
      part.push_back(line[at]);
    }
    return part;
  }

  bool switches_to_write_each(const WriteFailure& failure) {
    if (!can_.writes_each || !(failure.is_refusal() || failure.is_of_store)) return false;
    if (!std::exchange(writes_each_, true)) return true;
    // `write_each` returns the errors of single rows, so an error that it throws is an outage.
    if (!failure.is_refusal() && !failure.is_of_lock) std::rethrow_exception(failure.error);
    return false;
  }

  /// How many changes to try next.
  [[nodiscard]] std::size_t narrowed(const Failed& failed) const {
    if (failed.before > 0) return failed.before;
    const bool seems_up = failed.failure.is_refusal() || stored > 0;
    return seems_up ? std::max<std::size_t>(failed.count / 2, 1) : 1;
  }

  /// Each unknown outcome is followed by a pause, so it takes several deliveries to find a row that
  /// causes them.
  void handle_unknown_outcome(Items line, Failed& failed) {
    const bool is_alone = failed.count == 1 && failed.first == line.front();
    if (can_.writes_each || !is_alone || (needs_probe_ && !settings_.follows_unknown))
      std::rethrow_exception(failed.failure.error);
    handle_failure(line, std::move(failed.failure));
  }

  /// The first change of `line` has failed in a call of its own. Holds the line, refuses the
  /// change, or throws if the store seems to be down. The change may also succeed when it is tried
  /// again.
  void handle_failure(Items line, WriteFailure failure) {
    Item& item = *line.front();
    if (settings_.should_hold(failure)) {
      is_held = true;
      return;
    }
    if (!failure.is_refusal() && needs_probe_) {
      // If an erase follows, the change gets more tries. Otherwise a store that fails only now and
      // then would get the erase ahead of it.
      const bool is_before_erase = std::ranges::any_of(
          line, [](const Item* each) { return !each->is_done && !each->change.value; });
      const int tries = is_before_erase && !failure.is_of_lock ? 5 : 1;
      if (is_before_erase && may_reorder() && !keeps_failing(line, tries, failure)) return;
      if (!probe_succeeds(line)) std::rethrow_exception(failure.error);
      if (!keeps_failing(line, tries, failure)) return;
    }
    ++failures_;
    refuse(item, std::move(failure));
  }

  bool keeps_failing(Items line, int tries, WriteFailure& failure) {
    for (; tries > 0 && !settings_.should_stop(); --tries) {
      std::optional<Failed> failed = attempt(line.first(1));
      if (!failed) return false;
      failure = std::move(failed->failure);
      if (failure.kind != WriteFailure::Kind::other) break;
    }
    return true;
  }

  [[nodiscard]] bool may_reorder() const noexcept {
    return settings_.outages >= outages_before_reordering && stored == 0;
  }

  /// Whether the store takes a later change. Tries the next one, the last, and then random ones,
  /// since bad rows may be next to each other.
  bool probe_succeeds(Items line) {
    const std::vector<Item*> ahead = front_of(line, line.size(), !may_reorder());
    if (ahead.size() < 2 || (may_reorder() && !destination_.can_load(ahead.back()->change)))
      return false;
    const std::size_t tries = std::min<std::size_t>(stored > 0 ? 16 : 2, ahead.size() - 1);
    for (std::size_t tried = 0; tried < tries && !settings_.should_stop(); ++tried) {
      const bool is_random = tried + (settings_.outages > 0 ? 1 : 0) > 1;
      const std::size_t at = is_random    ? 1 + random_word() % (ahead.size() - 1)
                             : tried == 0 ? 1
                                          : ahead.size() - 1;
      const auto is_of_row = [&](const Item* each) {
        return each->change.row == ahead[at]->change.row;
      };
      if (*std::ranges::find_if(ahead, is_of_row) != ahead[at]) continue;
      if (may_reorder() && can_.has_transactions ? would_take(*ahead[at])
                                                 : !attempt({&ahead[at], 1}))
        return true;
    }
    return false;
  }

  /// Writes the change and rolls it back.
  bool would_take(const Item& item) {
    struct Taken : std::exception {};
    try {
      destination_.transaction([&] {
        const Change* const change = &item.change;
        destination_.write({&change, 1});
        throw Taken{};
      });
    } catch (const Taken&) {
      return true;
    } catch (...) {  // NOLINT(bugprone-empty-catch): it is tried again in its turn.
    }
    return false;
  }

  /// Writes `part`, in one transaction if the store has them. Ends early if `should_stop` says so.
  std::optional<Failed> attempt(Items part) {
    Items call = part;
    std::size_t written = 0;
    const auto undo = [&] {
      for (Item* item : part) {
        item->is_done = false;
        item->refusal.reset();
      }
      written = 0;
    };
    try {
      destination_.transaction([&] {
        for (undo(); written < part.size() && (written == 0 || !settings_.should_stop());) {
          call = next_run(part.subspan(written));
          write(call);
          written += call.size();
        }
        call = part;
        if (settings_.journal && count_stored(part) > 0)
          destination_.keep_receipt(*settings_.journal, receipt_for(progress()));
      });
      stored += count_stored(part);
      return std::nullopt;
    } catch (...) {
      auto before = static_cast<std::size_t>(call.data() - part.data());
      if (can_.has_transactions) undo();
      if (!can_.has_transactions) stored += std::exchange(before, 0);
      WriteFailure failure{std::current_exception()};
      may_land_later = may_land_later || failure.kind == WriteFailure::Kind::unknown;
      return Failed{before, call.size(), call.front(), std::move(failure)};
    }
  }

  static std::size_t count_stored(Items part) {
    return static_cast<std::size_t>(std::ranges::count_if(
        part, [](const Item* item) { return item->is_done && !item->refusal; }));
  }

  /// The changes at the front of `rest` that one call of the store can write.
  [[nodiscard]] Items next_run(Items rest) const {
    const Item& first = *rest.front();
    if (!writes_each_ && !(first.change.value ? can_.saves_many : can_.erases_many))
      return rest.first(1);
    return {rest.begin(), std::ranges::find_if(rest, [&](const Item* item) {
              return item->change.value.has_value() != first.change.value.has_value() ||
                     item->fields != first.fields;
            })};
  }

  /// Writes `run`. If one change has to hold up the rest, narrows `run` to it and throws its error.
  void write(Items& run) {
    std::vector<const Change*> changes;
    changes.reserve(run.size());
    for (const Item* item : run) changes.push_back(&item->change);
    std::vector<std::exception_ptr> errors;
    if (writes_each_) errors = destination_.write_each(changes);
    if (!writes_each_) destination_.write(changes);
    for (std::size_t at = 0; at < run.size(); ++at) {
      run[at]->is_done = true;
      if (errors.empty() || !errors[at]) continue;
      if (settings_.should_hold(run[at]->refusal.emplace(errors[at]))) {
        run = run.subspan(at, 1);
        std::rethrow_exception(errors[at]);
      }
    }
  }

  Destination& destination_;
  const Destination::Abilities can_ = destination_.abilities();
  const std::int64_t first_;
  const std::int64_t last_;
  const Settings settings_;
  std::vector<Item> items_;  // By place.
  bool writes_each_ = can_.writes_each && settings_.expects_refusals;
  bool needs_probe_ = !settings_.is_retry;
  std::size_t failures_ = 0;  // Changes that were refused by a call of their own.
};

}  // namespace cachewright::detail
