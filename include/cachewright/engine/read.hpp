#pragma once

// The read path behind the in-process tier, for one key or many, with a thread or without one.
//
// Each miss claims its key and leads its load, or follows the caller that has. A claim is held only
// while something is being done for that key: through one look-up in the shared tier, or through
// one call of the loader. So nobody waits for the other keys of a batch, or in a queue of threads
// that it has no need of. A call finishes all that it leads before it waits for anything that it
// follows, so overlapping batches cannot deadlock.
//
// A follower must not get a result that another process had outdated before the follower arrived,
// and the notice may still be on its way. So followers take tickets, and a leader notes the next
// ticket before each step that proves its result current. Later arrivals go round once more.

#include <algorithm>
#include <optional>

#include "cachewright/engine/leader.hpp"
#include "cachewright/engine/wait_graph.hpp"

namespace cachewright::detail {

class Read {
 public:
  static constexpr std::size_t most_keys = 4096;  // Of one run, which bounds a query.

  Read(const Parts& parts, Source& source, const ReadMode& mode, Call& call, Context context,
       Instant now)
      : parts_{parts},
        can_batch_{source.can_batch()},
        has_journal_{source.has_journal()},
        leader_{parts, source, mode, call, context, now},
        tier_{parts.remote != nullptr ? parts.remote->begin_read(leader_) : nullptr} {}

  [[gnu::noinline]] ~Read() {}  // NOLINT(modernize-use-equals-default)

  /// What encloses the calls that its loader and its hooks make.
  [[nodiscard]] Leader& leader() noexcept { return leader_; }

  /// Optional: gives the misses their roles, and returns the leaders. Those hold claims, so `run`
  /// must follow without fail.
  Misses begin(Misses misses) {
    try {
      claim(misses);
    } catch (...) {
      if (!recover(misses)) throw;
    }
    return select(misses, Role::leader);
  }

  /// Sets every miss's result, as far as the mode's step goes, or throws. Reorders `misses`.
  Procedure run(Misses misses) {
    if (leader_.is_nested()) leader_.refuse_cycles(misses);
    try {
      const bool is_lone = misses.size() == 1 && !tier_ && leader_.call().has_thread();
      return is_lone && try_at_once(misses) ? Procedure{} : run_in_steps(misses);
    } catch (...) {
      if (!recover(misses)) throw;
      return {};
    }
  }

 private:
  /// The steps of a lone miss that need not wait, without the cost of a coroutine.
  bool try_at_once(Misses one) {
    claim(one);
    if (!select_to_load(one).empty() && !leader_.try_take_permit()) return false;
    const Misses unloaded = select_if(one, is_unloaded);
    leader_.load(unloaded).check();
    publish(unloaded);
    return one.front()->role == Role::done;
  }

  Procedure run_in_steps(Misses misses) {
    const ReadStep step = leader_.mode().step;
    try {
      for (; !misses.empty(); misses = select(misses, Role::undecided)) {
        const std::size_t most_a_load = can_batch_ ? misses.size() : 1;
        if (tier_ || most_a_load == misses.size()) claim(misses);
        if (tier_) co_await tier_->look_up(misses);
        Misses unloaded = select_unloaded(misses, most_a_load);
        if (!unloaded.empty()) co_await leader_.take_thread();
        while (!unloaded.empty()) {
          Misses batch = take_batch(unloaded, most_a_load);
          if (tier_) co_await tier_->lead(batch);
          batch = select_to_load(batch);
          if (!batch.empty() && !leader_.try_take_permit()) co_await leader_.wait_for_permit();
          co_await leader_.load(batch);
          publish(batch);
        }
        leader_.rest();
        if (step == ReadStep::look_up || step == ReadStep::load) break;
        for (Miss* miss : select(misses, Role::follower)) co_await follow(*miss);
        if (step == ReadStep::follow) break;
      }
    } catch (...) {
      if (!recover(misses)) throw;
    }
  }

  Procedure follow(Miss& miss) {
    const std::shared_ptr<SharedLoad> load = std::move(miss.shared);
    miss.role = Role::undecided;
    WaitEdge edge;
    // Waiting would deadlock, so load the key here. If it is a real cycle, the loader then throws
    // `LoadCycle`.
    miss.must_load_alone = leader_.is_nested() && !edge.enter(leader_.outermost(), *load);
    if (miss.must_load_alone) co_return;
    leader_.call().note_following(true);
    co_await leader_.wait(load->ended, leader_.call().deadline());
    leader_.call().note_following(false);
    take_result(miss, *load);
  }

  [[gnu::noinline]] void take_result(Miss& miss, const SharedLoad& load) {
    if (!load.ended.is_open()) throw Timeout{"timed out waiting for another caller's load"};
    miss.is_looked_up = load.was_looked_up;
    if (miss.ticket >= load.good_below) return;
    if (load.error) std::rethrow_exception(load.error);
    miss.result = load.value;
    miss.role = Role::done;
    parts_.monitor.add(Tally::shared_load);
  }

  /// Gives each undecided miss its role.
  [[gnu::noinline]] void claim(Misses misses) {
    const ReadMode& mode = leader_.mode();
    Duration margin = never;
    if (may_hit()) margin = mode.is_refresh ? parts_.settings.refresh_ahead : Duration{0};
    for (Miss* miss : misses) {
      if (miss->role != Role::undecided) continue;
      if (mode.is_alone || miss->must_load_alone || leader_.is_in_unit()) {
        miss->role = Role::loner;  // A transaction's snapshot may be old, or not yet committed.
      } else if (!answer_while_resting(*miss)) {
        miss->caller = leader_.outermost();
        miss->is_counted = miss->is_counted || mode.is_refresh;
        miss->gives_way = gives_way(misses.size());
        parts_.local.claim(*miss, leader_.now(), margin, ticket_);
      }
      if (mode.is_refresh && miss->role == Role::follower) miss->role = Role::done;
      if (!mode.is_refresh && !mode.is_alone) note_read(*miss);
      if (has_journal_ && is_unloaded(*miss)) leader_.take_pending(*miss);
    }
  }

  /// Whether other readers of its keys had better not follow this one.
  [[nodiscard]] bool gives_way(std::size_t keys) const noexcept {
    const ReadMode& mode = leader_.mode();
    // With nothing to keep, a look-up of one's own costs less than waiting and then making one.
    if (mode.step == ReadStep::look_up) return parts_.settings.capacity == 0;
    // The shared tier may still have the value, and in a batch another row may be slow.
    return mode.is_refresh && (tier_ || (can_batch_ && keys > 1));
  }

  void note_read(Miss& miss) noexcept {
    if (miss.role != Role::done && !std::exchange(miss.is_counted, true))
      parts_.monitor.add(Tally::local_miss);
    if (miss.result && parts_.refresher != nullptr && !miss.result.is_stale())
      refresh_if_due(parts_, miss.key, *miss.result, leader_.now());
  }

  static bool is_unloaded(const Miss& miss) noexcept {
    return miss.role != Role::done && miss.role != Role::follower && miss.role != Role::left;
  }

  /// Gives up the claims whose loads cannot start at once.
  Misses select_unloaded(Misses misses, std::size_t most_a_load) noexcept {
    const Misses unloaded = select_if(misses, is_unloaded);
    if (unloaded.empty()) return unloaded;
    const bool may_load = leader_.mode().step != ReadStep::look_up;
    if (!may_load || unloaded.size() > most_a_load || !leader_.try_take_thread())
      leader_.abandon(select(unloaded, Role::leader), Role::undecided);
    return may_load ? unloaded : Misses{};
  }

  /// Claims the keys of the next load.
  Misses take_batch(Misses& unloaded, std::size_t most) {
    leader_.call().require_not_stopped();
    const Misses batch = unloaded.first(std::min(most, unloaded.size()));
    unloaded = unloaded.subspan(batch.size());
    for (const Miss* miss : batch) {
      if (miss->role != Role::undecided) continue;
      leader_.look_at_clock();
      claim(batch);
      break;
    }
    return batch;
  }

  /// Without a shared tier the Bloom filter is here.
  Misses select_to_load(Misses batch) {
    return select_if(batch, [&](Miss& miss) {
      leader_.depend_on_tags(miss);
      if (miss.role == Role::leader && !miss.is_fenced &&
          parts_.local.filter().rules_out(miss.hash()))
        leader_.publish_as_filtered(miss);
      return is_unloaded(miss);
    });
  }

  void publish(Misses batch) noexcept {
    for (Miss* miss : batch) leader_.publish(*miss);
    leader_.rest();
    leader_.call().renew_deadline();
  }

  [[nodiscard]] bool may_hit() const noexcept {
    return !(leader_.mode().is_fresh && tier_) && parts_.local.is_trusted(leader_.now());
  }

  [[nodiscard]] bool may_serve_stale() const noexcept {
    const ReadMode& mode = leader_.mode();
    return parts_.settings.stale_if_error > Duration{0} && !mode.is_fresh && !mode.is_refresh &&
           !mode.is_alone && !leader_.is_in_unit() && may_hit();
  }

  /// A key whose load has just failed gets its stale value again, and the store a rest.
  bool answer_while_resting(Miss& miss) {
    if (!may_serve_stale() || !parts_.local.is_resting(miss.key, leader_.now())) return false;
    return !parts_.local.glimpse(miss.key) && answer_as_stale(miss);
  }

  [[gnu::cold]] bool answer_as_stale(Miss& miss) {
    miss.result = parts_.local.find_stale(miss, leader_.now());
    if (miss.result) miss.role = Role::done;
    return miss.role == Role::done;
  }

  /// While handling a failure. Succeeds if every unanswered key has a value that has merely
  /// expired.
  [[gnu::cold]] bool recover(Misses misses) {
    leader_.abandon(select(misses, Role::leader), Role::undecided, std::current_exception());
    leader_.rest();
    leader_.look_at_clock();
    if (!may_serve_stale() || leader_.call().is_stopped()) return false;
    bool are_answered = true;
    for (Miss* miss : misses) {
      if (miss->role == Role::done) continue;
      if (answer_as_stale(*miss)) {
        parts_.local.rest_after_failure(miss->key, leader_.now());
      } else {
        are_answered = false;
      }
    }
    if (are_answered) report_current_error(parts_.monitor.problems());
    return are_answered;
  }

  const Parts& parts_;
  const bool can_batch_;
  const bool has_journal_;
  Leader leader_;
  const std::unique_ptr<SharedRead> tier_;  // Null without a shared tier.
  std::optional<std::uint64_t> ticket_;
};

/// Makes a read on this thread.
[[gnu::noinline]] inline void read_blocking(const Parts& parts, Source& source,
                                            const ReadMode& mode, Call& call, Context context,
                                            Instant now, Misses misses) {
  Read read{parts, source, mode, call, context, now};
  const Scoped in_unit{thread_context.unit, context.unit};
  const Scoped nested{thread_context.enclosing, &read.leader()};
  read.run(misses).check();
}

/// The same for any number of keys. `results` has a place for each, or is empty.
[[gnu::noinline]] inline void read_all(const Parts& parts, Source& source, const ReadMode& mode,
                                       Call& call, Context context, AnyKeys keys,
                                       std::span<Ref<Node>> results) {
  for (std::size_t first = 0; first < keys.size(); first += Read::most_keys) {
    const AnyKeys some = keys.subspan(first, std::min(Read::most_keys, keys.size() - first));
    std::vector<Miss> misses(some.begin(), some.end());
    std::vector<Miss*> pointers(some.size());
    for (std::size_t at = 0; at < some.size(); ++at) pointers[at] = &misses[at];
    read_blocking(parts, source, mode, call, context, parts.local.clock().now(), pointers);
    for (std::size_t at = 0; at < some.size() && !results.empty(); ++at)
      results[first + at] = std::move(misses[at].result);
  }
}

}  // namespace cachewright::detail
