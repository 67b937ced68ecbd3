#pragma once

// The read path behind the in-process tier, for one key or many.
//
// Each miss leads its key's load or follows another's. A leader asks the shared tier, takes a
// lease, loads, and fills both tiers. A call finishes all that it leads before it waits for
// anything that it follows, so overlapping batches cannot deadlock.
//
// A follower must not get a result that another process had outdated before the follower arrived,
// and the push may still be on its way. So followers take tickets, and a leader notes the next
// ticket before each step that proves its result current. Later arrivals go round once more.

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "cachewright/core/transaction.hpp"
#include "cachewright/guard/active_load.hpp"
#include "cachewright/policy/engine.hpp"

namespace cachewright::detail {

struct ReadMode {
  bool is_fresh = false;    // The in-process tier may not answer.
  bool is_refresh = false;  // Reloads what is about to expire, and waits for nobody.
  bool is_alone = false;    // Asks the store, and neither shares nor caches the answer.
  std::optional<double> jitter{};
};

template <class EngineType>
class Read {
 public:
  using Key = typename EngineType::Key;
  using Value = typename EngineType::Value;
  using MissType = Miss<Key, Value>;
  using Misses = std::span<MissType*>;

  /// `now` is when the call began.
  Read(EngineType& engine, Source<Key, Value>& source, ReadMode mode, Instant now)
      : engine_{engine}, source_{source}, mode_{mode}, now_{now} {}

  /// Answers the keys whose result is still empty.
  static void run_many(EngineType& engine, Source<Key, Value>& source, ReadMode mode,
                       std::span<const Key> keys, std::span<Ref<Value>> results) {
    constexpr std::size_t most_at_once = 4096;  // Bounds a query, and the lists in the shards.
    std::vector<MissType> misses;
    std::vector<MissType*> pointers;
    for (std::size_t at = 0; at < keys.size(); misses.clear(), pointers.clear()) {
      for (; at < keys.size() && misses.size() < most_at_once; ++at) {
        if (!results[at]) misses.emplace_back(keys[at], hash_key(keys[at]));
      }
      for (MissType& miss : misses) pointers.push_back(&miss);
      Read{engine, source, mode, engine.local.clock().now()}.run(pointers);
      for (MissType& miss : misses)
        results[static_cast<std::size_t>(&miss.key - keys.data())] = std::move(miss.result);
    }
  }

  static void refresh(EngineType& engine, const std::vector<Key>& keys) {
    std::vector<Ref<Value>> results(keys.size());
    run_many(engine, *engine.source, {.is_refresh = true}, keys, results);
  }

  /// Sets every miss's result, or throws. Reorders `misses`.
  void run(Misses misses) {
    engine_.home.require_here("this cache");
    if (ActiveLoad::any()) refuse_cycles(misses);
    try {
      for (bool is_first = true; !misses.empty(); misses = select(misses, Role::undecided)) {
        for (MissType* miss : misses) enlist(*miss);
        if (std::exchange(is_first, false)) count_local_misses(misses);
        lead(select(misses, Role::leader));
        for (MissType* miss : select(misses, Role::follower)) follow(*miss);
        load_alone(select(misses, Role::loner));
      }
    } catch (...) {
      abandon(select(misses, Role::leader));
      if (!serve_stale(misses)) throw;
      report_current_error(engine_.options.on_event);
    }
  }

  [[nodiscard]] Ref<Value> one(const Key& key, std::uint64_t hash) {
    MissType miss{key, hash};
    MissType* pointer = &miss;
    run({&pointer, 1});
    return std::move(miss.result);
  }

 private:
  using Role = typename MissType::Role;
  using Fill = typename EngineType::Fill;
  using Row = std::optional<Value>;
  using State = TierEntry::State;

  /// Moves the misses that satisfy `wanted` to the front, in order, and returns them.
  template <class Wanted>
  static Misses select_if(Misses misses, Wanted wanted) {
    std::size_t count = 0;
    for (MissType*& miss : misses) {
      if (wanted(*miss)) std::swap(miss, misses[count++]);
    }
    return misses.first(count);
  }

  static Misses select(Misses misses, Role role) {
    return select_if(misses, [&](const MissType& miss) { return miss.role == role; });
  }

  static std::vector<TierEntry*> entries_of(Misses misses) {
    std::vector<TierEntry*> entries;
    entries.reserve(misses.size());
    for (MissType* miss : misses) entries.push_back(&*miss->remote);
    return entries;
  }

  void refuse_cycles(Misses misses) const {
    for (const MissType* miss : misses) {
      const auto includes_key = [&](const void* keys) {
        return std::ranges::any_of(*static_cast<const Misses*>(keys), [&](const MissType* each) {
          return same_key(each->key, miss->key);
        });
      };
      if (ActiveLoad::any_of(&engine_, includes_key)) {
        throw LoadCycle{"a loader needs the key that it is loading"};
      }
    }
  }

  void enlist(MissType& miss) {
    if (mode_.is_alone || UnitOfWork::current() != nullptr) {
      miss.role = Role::loner;  // Its snapshot may be old, and may hold uncommitted writes.
      return;
    }
    auto& local = engine_.local;
    std::optional<Instant> look_at;
    if (may_hit())
      look_at = mode_.is_refresh ? local.before_refresh(now_) : local.before_expiry(now_);
    local.enlist(miss, look_at, now_, [&] {
      if (!ticket_) ticket_ = engine_.tickets++;
      return *ticket_;
    });
    if (mode_.is_refresh && miss.role == Role::follower) miss.role = Role::done;
    if (miss.result) request_refresh(miss);  // It is here because the hit path would not take it.
  }

  void count_local_misses(Misses misses) {
    std::size_t count = 0;
    for (const MissType* miss : misses) count += miss->role != Role::done ? 1 : 0;
    if (!mode_.is_refresh && !mode_.is_alone) engine_.monitor.add(Tally::local_miss, count);
  }

  [[nodiscard]] bool may_hit() const noexcept {
    return !(mode_.is_fresh && engine_.remote) && engine_.local.is_trusted(now_);
  }

  void request_refresh(const MissType& miss) {
    if (!mode_.is_refresh && engine_.options.refresh_ahead > Duration{0})
      engine_.refresher.request(miss.key);
  }

  /// After a failure: succeeds if every unanswered key has a value that has merely expired.
  bool serve_stale(Misses misses) {
    now_ = engine_.local.clock().now();
    if (engine_.options.stale_if_error == Duration{0} || mode_.is_fresh || mode_.is_refresh ||
        mode_.is_alone || !may_hit() || UnitOfWork::current() != nullptr) {
      return false;
    }
    return std::ranges::all_of(misses, [&](MissType* miss) {
      if (miss->role == Role::done) return true;
      miss->result = engine_.local.values().find(miss->hash, miss->key, now_).as_stale();
      return static_cast<bool>(miss->result);
    });
  }

  void follow(MissType& miss) {
    const auto shared = std::move(miss.shared);
    if (!shared->wait(patience_.deadline())) {
      // Either a true cycle, which the loader will now run into on this thread, or only a batch.
      miss.role = Role::loner;
    } else if (miss.ticket >= shared->good_below) {
      miss.role = Role::undecided;
      now_ = engine_.local.clock().now();
    } else if (shared->error) {
      std::rethrow_exception(shared->error);
    } else {
      miss.result = shared->value;
      miss.role = Role::done;
      engine_.monitor.add(Tally::shared_load);
    }
  }

  void lead(Misses leaders) {
    leaders = select_if(leaders, [&](MissType& miss) { return !take_pending(miss); });
    if (leaders.empty()) return;
    if (engine_.remote) return lead_through_remote(leaders);
    for (MissType* miss : leaders) {
      watch_tags(*miss);
      if (!miss->is_fenced && engine_.local.filter().rules_out(miss->hash))
        complete_as_filtered(*miss);
    }
    load_and_complete(select(leaders, Role::leader));
  }

  bool take_pending(MissType& miss) {
    if (!source_.has_journal()) return false;
    watch_tags(miss);  // First, so that a put under another spelling cannot slip in between.
    std::optional<Row> pending = source_.pending(miss.key);
    if (!pending) return false;
    complete(miss, std::move(*pending));
    return true;
  }

  /// Once for each load, before the load begins.
  void watch_tags(MissType& miss) {
    if (miss.role != Role::leader || std::exchange(miss.has_tags, true)) return;
    miss.tags = engine_.tags_of(miss.key);
    if (!miss.tags.empty()) engine_.local.depend(miss, engine_.local.tags().watch(miss.tags));
  }

  void lead_through_remote(Misses leaders) {
    for (MissType* miss : leaders) miss->remote.emplace(TierEntry{EngineType::text_of(miss->key)});
    // Another process may be waiting for this thread's outer load, so a nested wait is short.
    const Deadline give_up = ActiveLoad::any() ? deadline_in(lease_duration / 3) : Deadline::max();
    for (Duration pause{1};; pause = std::min(pause * 2, Duration{100})) {
      const std::uint64_t news = engine_.remote->news();
      ask_remote(leaders);
      if (mode_.is_refresh) {
        const Misses taken = select_if(leaders, [](const MissType& miss) {
          return miss.role == Role::leader && miss.remote->state != State::leased;
        });
        abandon(taken);
        for (MissType* miss : taken) miss->role = Role::done;
      }
      if (has_passed(give_up)) {
        for (MissType* miss : leaders) {
          if (miss->remote->state != State::leased) miss->remote->state = State::writing;
        }
      }
      load_and_fill(select_if(leaders, [](const MissType& miss) {
        return miss.role == Role::leader &&
               (miss.remote->state == State::leased || miss.remote->state == State::writing);
      }));
      leaders = select(leaders, Role::leader);
      if (leaders.empty()) return;
      if (has_passed(patience_.deadline()))
        throw Timeout{"timed out waiting for another process's load"};
      if (leaders.front()->remote->state == State::missing) continue;
      ActiveLoad::without_permit(patience_.deadline(), [&] {
        engine_.remote->await_news(news, std::min(deadline_in(pause), patience_.deadline()));
      });
      now_ = engine_.local.clock().now();
    }
  }

  /// Completes the hits, and gives the other leaders a state that says what to do next.
  void ask_remote(Misses leaders) {
    Misses asked = select_if(leaders, [](const MissType& miss) { return !miss.is_fenced; });
    const auto bypass = [&](Misses misses) {
      for (MissType* miss : misses) {
        watch_tags(*miss);
        miss->remote->state = State::writing;
      }
    };
    bypass(leaders.subspan(asked.size()));
    if (asked.empty()) return;
    const std::uint64_t ticket = engine_.tickets.load();
    const std::uint64_t tag_version = engine_.local.tags().version();
    const bool with_ttl =
        engine_.options.capacity > 0 || engine_.options.refresh_ahead > Duration{0};
    if (!engine_.remote->attempt(
            [&](SharedTier& tier) { tier.read(entries_of(asked), with_ttl); })) {
      return bypass(asked);
    }
    asked = select_if(asked, [&](MissType& miss) { return !take_hit(miss, ticket, tag_version); });
    if (asked.empty()) return;
    for (MissType* miss : asked) {
      watch_tags(*miss);
      miss->remote->tags = miss->tags;
      miss->remote->ttl = engine_.options.ttl;
    }
    if (token_.empty() && !mode_.is_refresh) engine_.monitor.add(Tally::remote_miss, asked.size());
    token_ = random_token();
    if (!engine_.remote->attempt([&](SharedTier& tier) {
          tier.lease(entries_of(asked), token_, lease_duration, mode_.is_refresh);
        })) {
      return bypass(asked);
    }
    for (MissType* miss : asked) {
      if (miss->remote->state != State::absent) continue;
      miss->ticket = ticket;
      complete_as_filtered(*miss);
    }
  }

  bool take_hit(MissType& miss, std::uint64_t ticket, std::uint64_t tag_version) {
    const TierEntry& entry = *miss.remote;
    if (entry.state != State::present) return false;
    const bool is_due = entry.bytes && entry.ttl <= engine_.options.refresh_ahead;
    if (is_due && mode_.is_refresh) return false;
    Row row = entry.bytes ? EngineType::decode(*entry.bytes) : std::nullopt;
    if (entry.bytes && !row) return false;
    if (!entry.tags.empty()) {
      TagTable::Watch watch = engine_.local.tags().watch(entry.tags, tag_version);
      if (watch.is_fenced) return false;
      engine_.local.depend(miss, watch);
    }
    const Duration longest =
        row ? (engine_.options.ttl_for ? never : engine_.options.ttl) : engine_.options.absent_ttl;
    Fill fill = engine_.prepare(miss.key, std::move(row), miss.conditions, now_,
                                std::min(entry.ttl, longest));
    fill.age = entry.age;
    miss.ticket = ticket;
    engine_.monitor.add(Tally::remote_hit);
    complete(miss, fill);
    if (is_due) request_refresh(miss);
    return true;
  }

  void load_and_fill(Misses misses) {
    if (misses.empty()) return;
    const Misses leased =
        select_if(misses, [](const MissType& miss) { return miss.remote->state == State::leased; });
    const std::vector<TierEntry*> entries = entries_of(leased);
    RemoteLink::Hold hold{{}, {token_}, lease_duration, true};
    for (TierEntry* entry : entries) {
      hold.targets.keys.push_back(entry->key);
      entry->ttl = Duration{0};  // So that `fill` only releases it, should the load fail.
    }
    const auto fill_remote = [&] {
      return entries.empty() ||
             engine_.remote->attempt([&](SharedTier& tier) { tier.fill(entries, token_); });
    };
    std::vector<Fill> fills;
    const std::uint64_t ticket_at_load = engine_.tickets.load();
    try {
      const RemoteLink::Renewal renewal{*engine_.remote, std::move(hold)};
      load(misses, [&](MissType& miss, Row&& row) {
        fills.push_back(prepare(miss, std::move(row)));
        if (miss.remote->state == State::leased && miss.may_cache) {
          EngineType::describe(fills.back(), *miss.remote);
        }
      });
    } catch (...) {
      fill_remote();
      throw;
    }
    const std::uint64_t ticket_at_fill = engine_.tickets.load();
    const bool is_filled = fill_remote();
    for (std::size_t at = 0; at < misses.size(); ++at) {
      MissType& miss = *misses[at];
      const bool is_stored = is_filled && miss.remote->state == State::present;
      miss.may_cache = miss.may_cache && is_stored;
      miss.ticket = is_stored && miss.tags.empty() ? ticket_at_fill : ticket_at_load;
      complete(miss, fills[at]);
    }
  }

  void load_alone(Misses loners) {
    load_and_complete(select_if(loners, [&](MissType& miss) { return !take_pending(miss); }));
  }

  void load_and_complete(Misses misses) {
    load(misses, [&](MissType& miss, Row&& row) { complete(miss, std::move(row)); });
  }

  /// Calls `take(miss, row)` for each, in order, and outside the loader's permit.
  template <class Take>
  void load(Misses misses, Take take) {
    if (misses.size() > 1 && source_.can_batch()) {
      std::vector<Key> keys;
      keys.reserve(misses.size());
      for (const MissType* miss : misses) keys.push_back(miss->key);
      auto rows = one_for_each(query(misses, [&] { return source_.load_many(keys); }), keys.size());
      for (std::size_t at = 0; at < rows.size(); ++at) take(*misses[at], std::move(rows[at]));
      return;
    }
    for (MissType*& miss : misses) {
      take(*miss, query(Misses{&miss, 1}, [&] { return source_.load(miss->key); }));
    }
  }

  template <class Call>
  auto query(Misses misses, Call call) {
    if (mode_.is_refresh && engine_.refresher.is_stopped())
      throw Error{"the cache is being destroyed"};
    // A transaction holds a connection that the holders of permits may be waiting for.
    LoadLimit* limit =
        UnitOfWork::current() == nullptr ? engine_.options.load_limit.get() : nullptr;
    ActiveLoad active{&engine_, &misses, limit, patience_};
    return engine_.store_breaker.run([&] {
      engine_.monitor.add(Tally::query);
      engine_.monitor.add(Tally::load, misses.size());

      Monitor::Span span{engine_.monitor, Event::Kind::load};
      try {
        auto rows = call();
        span.end(misses.size());
        return rows;
      } catch (...) {
        span.end(misses.size(), std::current_exception());
        engine_.monitor.add(Tally::load_error);
        // A batch's error may belong to another key, so its followers try for themselves.
        if (misses.size() == 1) failed_ = misses.front();
        throw;
      }
    });
  }

  Fill prepare(const MissType& miss, Row&& row) {
    return engine_.prepare(miss.key, std::move(row), miss.conditions, now_, std::nullopt,
                           mode_.jitter);
  }

  void complete_as_filtered(MissType& miss) {
    engine_.monitor.add(Tally::filtered);
    complete(miss, Row{});
  }

  void complete(MissType& miss, Row&& row) {
    Fill fill = prepare(miss, std::move(row));
    complete(miss, fill);
  }

  void complete(MissType& miss, Fill& fill) {
    miss.result = fill.share();
    if (miss.role == Role::leader) engine_.local.conclude(miss, &fill, now_);
    miss.role = Role::done;
    if (!miss.shared) return;
    miss.shared->value = miss.result;
    miss.shared->good_below = miss.ticket;
    miss.shared->open();
  }

  /// Hands the loads to their followers, or the error if it is their key's.
  void abandon(Misses leaders) noexcept {
    for (MissType* miss : leaders) {
      engine_.local.conclude(*miss, nullptr, now_);
      if (!miss->shared) continue;
      if (miss == failed_) {
        miss->shared->error = std::current_exception();
        miss->shared->good_below = every_follower;
      }
      miss->shared->open();
    }
  }

  EngineType& engine_;
  Source<Key, Value>& source_;
  const ReadMode mode_;
  Instant now_;
  Patience patience_{engine_.options.timeout};
  std::optional<std::uint64_t> ticket_;
  std::string token_;
  const MissType* failed_ = nullptr;
};

}  // namespace cachewright::detail
