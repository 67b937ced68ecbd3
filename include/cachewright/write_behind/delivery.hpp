#pragma once

// Writes one batch to the store, in order and in as few calls as it can, and finds the changes that
// the store will not take. A call that fails is narrowed down to one change. If its error does not
// say that the row is at fault, a later change is tried as a witness: if the store takes that and
// still fails the first, the first is refused. Otherwise there is an outage, and nothing is.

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
  struct Plan {
    std::size_t batch_size;
    /// The journal's id, if the store is to keep receipts.
    std::optional<std::string> journal;
    /// How many attempts in a row have ended in an outage.
    unsigned outages;
    /// The last of those had an unknown outcome, so each change gets a call of its own.
    bool follows_unknown;
    /// The changes have all failed before, so one that fails again needs no witness.
    bool is_retry;
    /// The last batch had refusals, so this one begins with a store's way of finding them.
    bool expects_refusals;
    std::function<bool()> should_stop;
    /// Whether to stop at a change that failed so, and try it again before any later one.
    std::function<bool(const WriteFailure&)> should_hold;
  };

  struct Item {
    Change change;
    std::string fields{};  // See `Destination::inspect`.
    bool is_done = false;
    std::optional<WriteFailure> refusal{};
    /// If it is refused: the oldest of those that it replaced which may yet be stored.
    std::int64_t replaced_from = change.place;
  };

  Delivery(Destination& destination, Batch batch, Plan plan)
      : destination_{destination}, first_{batch.first}, last_{batch.last}, plan_{std::move(plan)} {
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

  /// Tries those that are not done, until it is to stop. Throws in an outage. Where there have been
  /// refusals, it calls `make_up` before the next erase, and at the end.
  void deliver(std::span<Item* const> line, const std::function<void()>& make_up = [] {}) {
    const std::size_t limit = plan_.follows_unknown && !can_.writes_each ? 1 : plan_.batch_size;
    std::size_t most = limit;
    std::size_t made_up = failures_;
    std::optional<Failed> ahead;  // One change that failed, and whose turn has not come yet.
    while (!line.empty() && !is_stopped()) {
      if (line.front()->is_done) {
        line = line.subspan(1);
      } else if (made_up < failures_ && !line.front()->change.value) {
        make_up();
        made_up = failures_;
      } else if (ahead && ahead->first == line.front()) {
        judge(line, std::move(ahead->failure));
        ahead.reset();
      } else if (auto failed = attempt(front_of(line, most, made_up < failures_)); !failed) {
        most = std::min(2 * most, limit);
      } else if (failed->failure.kind == WriteFailure::Kind::unknown) {
        return judge_unknown(line, *failed);
      } else if (!turns_to_each(failed->failure)) {
        most = narrowed(*failed);
        if (failed->count == 1) ahead = std::move(failed);
      }
    }
    make_up();
  }

  /// The same for changes that are not in the batch, and that need no witness.
  void deliver_again(std::span<Item* const> line) {
    const Scoped trusting{needs_witness_, false};
    deliver(line);
  }

  /// Up to the first change that is not done. Each refusal is still `waiting`.
  [[nodiscard]] Progress progress() const {
    Progress progress{first_, last_, plan_.is_retry};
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
    return is_held || may_land_later || (plan_.is_retry && failures_ >= most_failed_retries) ||
           plan_.should_stop();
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
  /// Until then, a witness never passes an erase.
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

  bool turns_to_each(const WriteFailure& failure) {
    if (!can_.writes_each || !(failure.is_refusal() || failure.is_of_store)) return false;
    if (!std::exchange(writes_each_, true)) return true;
    // That way a row's own error is returned, so one that is thrown is an outage.
    if (!failure.is_refusal() && !failure.is_of_lock) std::rethrow_exception(failure.error);
    return false;
  }

  /// How many changes to try next.
  [[nodiscard]] std::size_t narrowed(const Failed& failed) const {
    if (failed.before > 0) return failed.before;
    const bool seems_up = failed.failure.is_refusal() || stored > 0;
    return seems_up ? std::max<std::size_t>(failed.count / 2, 1) : 1;
  }

  /// Each such failure is followed by a pause, so a row that causes them takes several to find.
  void judge_unknown(Items line, Failed& failed) {
    const bool is_alone = failed.count == 1 && failed.first == line.front();
    if (can_.writes_each || !is_alone || (needs_witness_ && !plan_.follows_unknown))
      std::rethrow_exception(failed.failure.error);
    judge(line, std::move(failed.failure));
  }

  /// The first of `line` has failed by itself.
  void judge(Items line, WriteFailure failure) {
    Item& item = *line.front();
    if (plan_.should_hold(failure)) {
      is_held = true;
      return;
    }
    if (!failure.is_refusal() && needs_witness_) {
      // A store that fails now and then must not get an erase out of order.
      const bool is_before_erase = std::ranges::any_of(
          line, [](const Item* each) { return !each->is_done && !each->change.value; });
      const int tries = is_before_erase && !failure.is_of_lock ? 5 : 1;
      if (is_before_erase && may_reorder() && !keeps_failing(line, tries, failure)) return;
      if (!has_witness(line)) std::rethrow_exception(failure.error);
      if (!keeps_failing(line, tries, failure)) return;
    }
    ++failures_;
    refuse(item, std::move(failure));
  }

  bool keeps_failing(Items line, int tries, WriteFailure& failure) {
    for (; tries > 0 && !plan_.should_stop(); --tries) {
      std::optional<Failed> failed = attempt(line.first(1));
      if (!failed) return false;
      failure = std::move(failed->failure);
      if (failure.kind != WriteFailure::Kind::other) break;
    }
    return true;
  }

  [[nodiscard]] bool may_reorder() const noexcept {
    return plan_.outages >= outages_before_reordering && stored == 0;
  }

  /// Tries the next change, the last, and then any, since bad ones may come together.
  bool has_witness(Items line) {
    const std::vector<Item*> ahead = front_of(line, line.size(), !may_reorder());
    if (ahead.size() < 2 || (may_reorder() && !destination_.can_load(ahead.back()->change)))
      return false;
    const std::size_t tries = std::min<std::size_t>(stored > 0 ? 16 : 2, ahead.size() - 1);
    for (std::size_t tried = 0; tried < tries && !plan_.should_stop(); ++tried) {
      const bool is_random = tried + (plan_.outages > 0 ? 1 : 0) > 1;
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

  /// In one transaction, if the store has them. It ends early when it is to stop.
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
        for (undo(); written < part.size() && (written == 0 || !plan_.should_stop());) {
          call = next_run(part.subspan(written));
          write(call);
          written += call.size();
        }
        call = part;
        if (plan_.journal && count_stored(part) > 0)
          destination_.keep_receipt(*plan_.journal, receipt_for(progress()));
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

  /// As many as one call takes.
  [[nodiscard]] Items next_run(Items rest) const {
    const Item& first = *rest.front();
    if (!writes_each_ && !(first.change.value ? can_.saves_many : can_.erases_many))
      return rest.first(1);
    return {rest.begin(), std::ranges::find_if(rest, [&](const Item* item) {
              return item->change.value.has_value() != first.change.value.has_value() ||
                     item->fields != first.fields;
            })};
  }

  /// Narrows `run` to a change that holds up the rest, and throws its error.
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
      if (plan_.should_hold(run[at]->refusal.emplace(errors[at]))) {
        run = run.subspan(at, 1);
        std::rethrow_exception(errors[at]);
      }
    }
  }

  Destination& destination_;
  const Destination::Abilities can_ = destination_.abilities();
  const std::int64_t first_;
  const std::int64_t last_;
  const Plan plan_;
  std::vector<Item> items_;  // By place.
  bool writes_each_ = can_.writes_each && plan_.expects_refusals;
  bool needs_witness_ = !plan_.is_retry;
  std::size_t failures_ = 0;  // Changes that were refused by a call of their own.
};

}  // namespace cachewright::detail
