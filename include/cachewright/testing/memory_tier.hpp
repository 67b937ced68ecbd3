#pragma once

#include <algorithm>
#include <set>

#include "cachewright/cachewright.hpp"
#include "cachewright/runtime/listeners.hpp"
#include "cachewright/testing/faults.hpp"

namespace cachewright::testing {

/// A shared tier in memory. Caches that are given the same one act as separate processes would,
/// except that they hear of a write before it returns. It evicts nothing.
class MemoryTier : public SharedTier {
 public:
  /// TTLs, leases and fences run on `clock`, if given.
  explicit MemoryTier(ManualClock* clock = nullptr) : clock_{clock} {}

  void read(TierEntries entries, bool /*with_ttl*/) override {
    locked(Call::read, [&] {
      for (TierEntry* entry : entries) look_up(*entry);
    });
  }

  void inspect(TierEntry& entry) override {
    locked(Call::other, [&] {
      look_up(entry);
      if (!cell(keys_, entry.key).fences.empty()) entry.state = State::writing;
      if (entry.state == State::missing && cell(keys_, entry.key).lease)
        entry.state = State::loading;
    });
  }

  void lease(TierEntries entries, const std::string& token, Duration duration,
             bool refresh) override {
    locked(Call::lease, [&] {
      for (TierEntry* entry : entries) entry->state = try_lease(*entry, token, duration, refresh);
    });
  }

  void extend(std::span<const std::string> keys, const std::string& token,
              Duration duration) override {
    locked(Call::other, [&] {
      for (const std::string& key : keys) {
        if (auto& lease = cell(keys_, key).lease; lease && lease->token == token)
          lease->until = in(duration);
      }
    });
  }

  void fill(TierEntries entries, const std::string& token) override {
    locked(Call::fill, [&] {
      for (TierEntry* entry : entries) {
        Cell& own = cell(keys_, entry->key);
        entry->state = State::missing;
        if (own.lease && own.lease->token == token)
          store(own, *entry, std::exchange(own.lease, {})->tags);
      }
    });
    listeners_.for_each([](TierListener* listener) { listener->on_filled(); });
  }

  void fence(const TierTargets& targets, const TierWriter& writer, Duration duration,
             bool again) override {
    write(Call::fence, {targets.keys, targets.tags}, writer, [&](Cell& own) {
      if (!own.fences.contains(writer.token)) own.is_contested = again || !own.fences.empty();
      own.fences[writer.token] = in(duration);
    });
  }

  void settle(const TierTargets& targets, const TierWriter& writer, TierEntry* written) override {
    if (written != nullptr) written->state = State::missing;
    write(Call::settle, targets, writer, [&](Cell& own) {
      const bool was_alone = own.fences.erase(writer.token) > 0 && !own.is_contested;
      own.is_contested = true;
      if (written != nullptr && was_alone) store(own, *written, {});
    });
  }

  Duration begin_filter(FilterShape /*shape*/, const std::string& token) override {
    Instant unsettled = 0;
    locked(Call::other, [&] {
      next_filter_ = {token, {}};
      for (const auto& [key, own] : keys_) {
        for (const auto& [writer, until] : own.fences)
          unsettled = std::max(unsettled, until - now());
      }
    });
    return Duration{unsettled};
  }

  bool fill_filter(std::span<const std::string> keys, const std::string& token,
                   bool is_complete) override {
    bool stands = false;
    locked(Call::other, [&] {
      if (next_filter_.token == token) next_filter_.keys.insert(keys.begin(), keys.end());
      if (next_filter_.token == token && is_complete) filter_ = std::exchange(next_filter_, {});
      stands = next_filter_.token == token || filter_.token == token;
    });
    return stands;
  }

  std::optional<std::string> claim(const TierClaim& claim) override {
    std::optional<std::string> objection;
    locked(Call::other, [&] {
      if (ousted_.contains(claim.journal) && !claim.take_over)
        objection = "this journal was taken over";
      for (const auto& [journal, other] : claims_) {
        if (journal == claim.journal || ousted_.contains(journal) ||
            (other.index != claim.index && other.count == claim.count))
          continue;
        claim.take_over ? static_cast<void>(ousted_.insert(journal))
                        : static_cast<void>(objection = "its partition " + other.description);
      }
      if (objection) return;
      ousted_.erase(claim.journal);
      claims_[claim.journal] = claim;
    });
    return objection;
  }

  void release(const TierClaim& claim) override {
    locked(Call::other, [&] { claims_.erase(claim.journal); });
  }

  std::shared_ptr<void> listen(TierListener& listener, Duration period) override {
    auto beat = [this, &listener, period, was_down = false]() mutable {
      const bool is_down = faults.is_down();
      if (!is_down) listener.on_heartbeat(detail::precise_now());
      if (!std::exchange(was_down, is_down) && is_down) listener.on_failure("the fake is down");
      return detail::after(detail::precise_now(), period);
    };
    struct Subscription {
      std::shared_ptr<void> membership;
      std::optional<detail::Job> heartbeats;
    };
    const auto subscription = std::make_shared<Subscription>();
    subscription->membership = listeners_.add(&listener);
    subscription->heartbeats.emplace(detail::Clock{nullptr}, detail::Work::upkeep, beat)
        .run_by(beat());
    return subscription;
  }

  /// Meanwhile it takes no new lease or value, as Redis does at its `maxmemory`.
  void set_full(bool is_full) noexcept { is_full_ = is_full; }

  Faults faults;

 private:
  using State = TierEntry::State;
  using Versions = std::map<std::string, std::uint64_t>;  // Of tags.

  struct Value {
    std::shared_ptr<const std::string> bytes;  // Null for an absence.
    Instant since;
    Instant until;
    Versions tags;
  };

  struct Lease {
    std::string token;
    Instant until;
    Versions tags;
  };

  /// A key's or a tag's.
  struct Cell {
    std::optional<Value> value;
    std::optional<Lease> lease;
    std::map<std::string, Instant> fences;
    bool is_contested = false;
    std::uint64_t version = 0;
  };
  using Cells = std::map<std::string, Cell>;

  struct Filter {
    std::string token;
    std::set<std::string> keys;
  };

  [[nodiscard]] Instant now() const noexcept { return clock_.exact_now(); }
  [[nodiscard]] Instant in(Duration span) const noexcept { return detail::after(now(), span); }

  template <class Work>
  void locked(Call call, Work work) {
    faults.run(call, [&] {
      const std::scoped_lock lock{mutex_};
      work();
    });
  }

  /// Without what has expired.
  Cell& cell(Cells& cells, const std::string& name) const {
    Cell& own = cells[name];
    if (own.value && own.value->until <= now()) own.value.reset();
    if (own.lease && own.lease->until <= now()) own.lease.reset();
    std::erase_if(own.fences, [&](const auto& fence) { return fence.second <= now(); });
    return own;
  }

  void look_up(TierEntry& entry) {
    const Cell& own = cell(keys_, entry.key);
    entry = {.key = entry.key, .note = std::to_string(own.version)};
    if (!own.value) return;
    for (const auto& [tag, version] : own.value->tags) {
      if (tags_[tag].version != version) return;
    }
    for (const auto& [tag, version] : own.value->tags) entry.tags.push_back(tag);
    entry.state = State::present;
    if (own.value->bytes) entry.bytes = *own.value->bytes;
    entry.storage = own.value->bytes;
    entry.ttl = Duration{own.value->until - now()};
    entry.age = Duration{now() - own.value->since};
  }

  State try_lease(const TierEntry& entry, const std::string& token, Duration duration,
                  bool refresh) {
    Cell& own = cell(keys_, entry.key);
    Lease lease{token, in(duration), {}};
    for (const std::string& tag : entry.tags) {
      if (!cell(tags_, tag).fences.empty()) return State::writing;
      lease.tags[tag] = tags_[tag].version;
    }
    if (!own.fences.empty()) return State::writing;
    if (own.lease) return own.lease->token == token ? State::leased : State::loading;
    if (own.value && entry.note != std::to_string(own.version)) return State::missing;
    if (!own.value && !filter_.token.empty() && !filter_.keys.contains(entry.key))
      return State::absent;
    if (is_full_) return State::full;
    if (!refresh) own.value.reset();
    own.lease = std::move(lease);
    return State::leased;
  }

  void store(Cell& own, TierEntry& entry, Versions tags) const {
    if (entry.ttl <= Duration{0}) return;
    entry.state = State::full;
    if (is_full_) return;
    own.value = {entry.bytes ? std::make_shared<const std::string>(*entry.bytes) : nullptr, now(),
                 in(entry.ttl), std::move(tags)};
    ++own.version;
    entry.state = State::present;
  }

  static void empty(Cell& own) {
    own.value.reset();
    own.lease.reset();
    ++own.version;
  }

  template <class Change>
  void write(Call call, const TierTargets& targets, const TierWriter& writer, Change change) {
    faults.run(call, [&] {
      std::unique_lock lock{mutex_};
      if (targets.everything) clear();
      for (const auto& [cells, names] :
           {std::pair{&keys_, &targets.keys}, {&tags_, &targets.tags}}) {
        for (const std::string& name : *names) {
          empty(cell(*cells, name));
          change(cell(*cells, name));
        }
      }
      for (Filter* filter : {&filter_, &next_filter_}) {
        if (!filter->token.empty()) filter->keys.insert(targets.keys.begin(), targets.keys.end());
      }
      lock.unlock();
      listeners_.for_each([&](TierListener* listener) {
        if (listener != writer.cache) listener->on_invalidated(targets);
      });
    });
  }

  void clear() {
    filter_ = next_filter_ = {};
    for (auto& [key, own] : keys_) {
      empty(own);
      own.is_contested = true;
    }
  }

  const detail::Clock clock_;
  detail::Listeners<TierListener*> listeners_;
  std::atomic<bool> is_full_{false};
  std::mutex mutex_;  // Guards all below.
  Cells keys_;
  Cells tags_;
  Filter filter_;
  Filter next_filter_;
  std::map<std::string, TierClaim> claims_;
  std::set<std::string> ousted_;
};

}  // namespace cachewright::testing
