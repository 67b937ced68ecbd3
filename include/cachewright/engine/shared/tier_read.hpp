#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "cachewright/engine/leader.hpp"
#include "cachewright/engine/shared/neighbours.hpp"
#include "cachewright/engine/shared/notices.hpp"
#include "cachewright/engine/shared/renewals.hpp"

namespace cachewright::detail {

/// The shared tier's half of a read. A leader looks its key up there; if it is missing, it takes a
/// lease, loads, and fills both tiers. If the tier fails, it loads and caches nothing.
class TierRead final : public SharedRead {
 public:
  TierRead(Leader& leader, TierLink& link, Renewals& renewals, Notices& notices,
           Neighbours& neighbours) noexcept
      : leader_{leader},
        link_{link},
        renewals_{renewals},
        notices_{notices},
        neighbours_{neighbours} {}
  [[gnu::cold]] ~TierRead() override = default;

  [[gnu::cold]] Procedure look_up(Misses leaders) override {
    while (begin_look_up(leaders)) {
      co_await send(TierRequest::Kind::read);
      take_hits();
    }
  }

  [[gnu::cold]] Procedure lead(Misses leaders) override {
    // Another process may be waiting for the enclosing load, so a nested wait is short.
    const Deadline give_up =
        leader_.is_nested() ? deadline_in(lease_duration / 3) : Deadline::max();
    for (Duration pause{1};; pause = std::min(pause * 2, Duration{100})) {
      const std::uint64_t notices = notices_.count();
      co_await look_up(leaders);
      if (begin_leasing(leaders, pause == Duration{1})) {
        co_await send(TierRequest::Kind::lease);
        take_leases();
      }
      const Misses ready = select_ready(leaders, has_passed(give_up));
      if (!ready.empty()) co_await load_and_fill(ready);
      leaders = select_unanswered(leaders);
      if (leaders.empty()) co_return;
      const std::shared_ptr<Latch> notice = begin_waiting(leaders, notices);
      if (notice)
        co_await leader_.wait(*notice, std::min(deadline_in(pause), leader_.call().deadline()));
    }
  }

 private:
  using State = TierEntry::State;

  /// How long leases are held for a load that has no permit yet.
  static constexpr Duration permit_patience{1000};

  Procedure load_and_fill(Misses misses) {
    std::exception_ptr failure;
    bool is_loaded = false;
    ask_about(select_if(misses, [](const Miss& miss) { return is_leased(miss); }));
    try {
      Renewals::Hold hold{renewals_, TierRequest::Kind::extend, writer_, lease_duration};
      hold_leases(hold);
      co_await leader_.take_thread();
      if (!leader_.try_take_permit())
        co_await leader_.wait_for_permit(asked_.empty() ? never : permit_patience);
      is_loaded = leader_.try_take_permit();
      if (is_loaded) {
        for (Miss* miss : misses) miss->ticket = parts_.local.next_ticket();
        co_await leader_.load(misses);
        describe_rows();
      }
    } catch (...) {
      failure = std::current_exception();
    }
    ticket_ = parts_.local.next_ticket();
    if (!asked_.empty()) {
      co_await send(TierRequest::Kind::fill);
      take_fills();
    }
    if (failure) std::rethrow_exception(failure);
    if (is_loaded) {
      for (Miss* miss : misses) leader_.publish(*miss);
    } else {
      co_await leader_.wait_for_permit();  // Without the leases, which `lead` then takes anew.
    }
  }

  static bool is_leased(const Miss& miss) noexcept { return miss.remote->state == State::leased; }

  /// Chooses the keys of the next request.
  [[gnu::noinline]] bool ask_about(Misses misses) {
    asked_ = misses;
    entries_.resize(misses.size());
    for (std::size_t at = 0; at < misses.size(); ++at) entries_[at] = misses[at]->remote.get();
    ticket_ = parts_.local.next_ticket();
    return !misses.empty();
  }

  [[gnu::noinline]] Call::Wait send(TierRequest::Kind kind) noexcept {
    awaited_.request = {kind, entries_, nullptr, &writer_, lease_duration};
    awaited_.request.with_ttl = parts_.settings.capacity > 0 || parts_.refresher != nullptr;
    awaited_.request.refresh = leader_.mode().is_refresh;
    return link_.send(leader_.call(), awaited_);
  }

  bool has_succeeded() noexcept {
    has_failed_ = !link_.has_succeeded(awaited_.request);
    return !has_failed_;
  }

  [[gnu::noinline]] bool begin_look_up(Misses leaders) {
    tag_version_ = parts_.local.tags().version();
    return ask_about(select_if(leaders, [&](Miss& miss) {
      if (miss.role != Role::leader) return false;
      if (!miss.remote) miss.remote = std::make_unique<StockedEntry>(parts_.type.text_of(miss.key));
      if (std::exchange(miss.is_looked_up, true)) return false;
      miss.is_fenced = miss.is_fenced || neighbours_.is_unsettled(miss.remote->key, miss.tags);
      return !miss.is_fenced && !has_failed_;
    }));
  }

  [[gnu::noinline]] void take_hits() {
    if (!has_succeeded()) return;
    for (Miss* miss : asked_) {
      const TierEntry& entry = *miss->remote;
      const bool is_due =
          entry.bytes && parts_.refresher != nullptr && parts_.rules.is_due(entry.age, entry.ttl);
      if (entry.state != State::present || (is_due && leader_.mode().is_refresh)) continue;
      if (!entry.tags.empty() && entry.tags != miss->tags && !depend_on_stored_tags(*miss))
        continue;
      if (entry.bytes) miss->node = parts_.type.decode(*miss, *entry.bytes);
      if (entry.bytes && !miss->node) continue;
      parts_.rules.weigh(*miss);
      miss->start = leader_.now();
      miss->age = entry.age;
      // One that is just expiring is still kept for `stale_if_error`.
      miss->ttl = std::min(std::max(entry.ttl, Duration{1}), parts_.rules.longest_ttl(*miss));
      miss->ticket = ticket_;
      parts_.monitor.add(Tally::remote_hit);
      leader_.publish(*miss);
      if (is_due) parts_.refresher->request(miss->key);
    }
  }

  /// Returns whether the value is good. Its tags were learnt only now, so if one may have been
  /// invalidated during the look-up, that is made again.
  [[gnu::noinline]] bool depend_on_stored_tags(Miss& miss) {
    miss.tags = std::vector<std::string>(miss.remote->tags);
    miss.has_tags = false;
    miss.is_fenced = neighbours_.is_unsettled(miss.remote->key, miss.tags);
    const TagTable::Dependence tags = parts_.local.tags().depend_on(miss.tags, tag_version_);
    parts_.local.depend(miss, tags);
    miss.is_looked_up = miss.is_fenced || !tags.may_have_changed;
    return !miss.is_fenced && !tags.may_have_changed;
  }

  [[gnu::noinline]] bool begin_leasing(Misses leaders, bool is_first) {
    const bool is_any = ask_about(select_if(leaders, [&](Miss& miss) {
      if (miss.role != Role::leader) return false;
      leader_.depend_on_tags(miss);
      miss.remote->state = State::writing;
      miss.remote->tags = std::vector<std::string>(miss.tags);
      miss.remote->ttl = parts_.settings.ttl;
      return !miss.is_fenced && !has_failed_;
    }));
    if (is_first && !leader_.mode().is_refresh)
      parts_.monitor.add(Tally::remote_miss, asked_.size());
    writer_ = {random_token()};
    return is_any;
  }

  [[gnu::noinline]] void take_leases() {
    const bool is_answered = has_succeeded();
    for (Miss* miss : asked_) {
      State& state = miss->remote->state;
      // So that `fill` only gives the lease back, unless there is a row to store.
      miss->remote->ttl = Duration{0};
      if (!is_answered) state = State::writing;
      if (state == State::full) link_.note_room(false);
      if (state != State::absent) continue;
      miss->ticket = ticket_;
      leader_.publish_as_filtered(*miss);
    }
  }

  /// Those that this read is to load now. A refresh drops the others.
  [[gnu::noinline]] Misses select_ready(Misses leaders, bool waits_no_more) noexcept {
    leaders = select(leaders, Role::leader);
    const Misses ready = select_if(leaders, [&](Miss& miss) {
      const State state = miss.remote->state;
      if (state == State::leased || state == State::full) return true;
      const bool loads_uncached =
          !leader_.mode().is_refresh && (state == State::writing || waits_no_more);
      miss.may_cache = miss.may_cache && !loads_uncached;
      return loads_uncached;
    });
    if (leader_.mode().is_refresh) leader_.abandon(leaders.subspan(ready.size()), Role::done);
    return ready;
  }

  [[gnu::noinline]] Misses select_unanswered(Misses leaders) noexcept {
    if (leader_.mode().step == ReadStep::load) {
      const auto is_elsewhere = [](Miss& miss) {
        if (miss.role != Role::leader || miss.remote->state != State::loading) return false;
        miss.is_looked_up = false;
        return true;
      };
      leader_.abandon(select_if(leaders, is_elsewhere), Role::left);
    }
    return select(leaders, Role::leader);
  }

  /// Returns what to wait for, or null to look again at once.
  [[gnu::noinline]] std::shared_ptr<Latch> begin_waiting(Misses leaders, std::uint64_t notices) {
    if (has_passed(leader_.call().deadline()))
      throw Timeout{"timed out waiting for another process's load"};
    for (Miss* miss : leaders) miss->is_looked_up = false;
    const bool is_loading = leaders.front()->remote->state == State::loading;
    return is_loading ? notices_.after(notices) : nullptr;
  }

  [[gnu::noinline]] void hold_leases(Renewals::Hold& hold) const {
    TierTargets keys;
    keys.keys.resize(entries_.size());
    for (std::size_t at = 0; at < entries_.size(); ++at) keys.keys[at] = entries_[at]->key;
    hold.add(keys, !entries_.empty());
  }

  [[gnu::noinline]] void describe_rows() const {
    for (Miss* miss : asked_) {
      try {
        if (miss->may_cache) parts_.rules.describe(*miss, *miss->remote);
      } catch (...) {
        warn_of_unshared(*miss->remote);
      }
    }
  }

  [[gnu::cold]] void warn_of_unshared(const TierEntry& entry) const {
    parts_.monitor.warn("the row of key " + entry.key + " is not kept in the shared tier: ",
                        message_of(std::current_exception()));
  }

  /// A lease proves that no write was under way, and any later one sends a notice. So a row that
  /// the tier cannot take is still cached in-process, unless its lease is known to be lost.
  [[gnu::noinline]] void take_fills() noexcept {
    const bool is_answered = has_succeeded();
    for (Miss* miss : asked_) {
      const TierEntry& entry = *miss->remote;
      const bool is_stored = is_answered && entry.state == State::present;
      const bool is_full = is_answered && entry.state == State::full;
      if (is_stored || is_full) link_.note_room(is_stored);
      if (is_stored && miss->tags.empty()) miss->ticket = ticket_;
      if (!is_stored && !is_full && entry.ttl > Duration{0}) miss->may_cache = false;
    }
  }

  Leader& leader_;
  const Parts& parts_ = leader_.parts();
  TierLink& link_;
  Renewals& renewals_;
  Notices& notices_;
  Neighbours& neighbours_;
  bool has_failed_ = false;  // The rest of the read does without the tier.
  TierWriter writer_;

  // Of the last request.
  Misses asked_;
  std::vector<TierEntry*> entries_;
  AwaitedRequest awaited_;
  std::uint64_t ticket_ = 0;  // The next that a follower could have had, when it was sent.
  std::uint64_t tag_version_ = 0;
};

}  // namespace cachewright::detail
