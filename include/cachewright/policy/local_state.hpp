#pragma once

// Everything that one cache holds in this process, and the rules that keep it right:
//
// - A load may store its result only if it is still linked into its key's shard. Invalidating a
//   key unlinks its load and erases its entry under the shard's lock, so one of the two comes
//   wholly first. An unlinked load gets no new followers.
// - Tags and `clear` touch no shard: they revoke a condition or move the epoch on, and both are
//   checked when a load is joined and when it is stored.
// - While a key, a tag or the whole cache is fenced by a write, loads run but store nothing.
//
// Lock order: a shard, then a stripe of a tier.

#include <array>
#include <atomic>
#include <mutex>
#include <unordered_map>
#include <variant>

#include "cachewright/eviction/ttl.hpp"
#include "cachewright/guard/key_filter.hpp"
#include "cachewright/local/tier.hpp"
#include "cachewright/policy/explanation.hpp"
#include "cachewright/policy/miss.hpp"
#include "cachewright/policy/options.hpp"
#include "cachewright/policy/tag_table.hpp"

namespace cachewright::detail {

template <class Key, class Value, class Eviction>
class LocalState {
 public:
  /// When an entry was loaded, in tenths of a second.
  using Birth = std::uint32_t;
  using Values = LocalTier<Key, Value, Eviction, Birth>;
  using MissType = Miss<Key, Value>;
  using Role = typename MissType::Role;

  /// A value, or an absence if there is no node, with all that user code has to say about it.
  struct Fill {
    typename Values::OwnedNode node;
    std::size_t weight = 1;
    Duration ttl{0};
    Instant start = 0;  // When the TTL began.
    Duration age{0};    // At that time.

    [[nodiscard]] Ref<Value> share() const noexcept { return node ? node->share() : Ref<Value>{}; }
  };

  explicit LocalState(const Options<Key, Value>& options)
      : values_{{options.capacity, options.ttl, options.ttl_for, options.weigher,
                 options.on_removal, options.on_event, options.clock}},
        absences_{{.capacity = absent_capacity(options), .clock = options.clock}},
        unwatched_until_{options.remote ? 0 : end_of_time},
        trusted_until_{unwatched_until_.load()},
        grace_{options.stale_if_error},
        margin_{options.stale_if_error + options.refresh_ahead} {}

  [[nodiscard]] Values& values() noexcept { return values_; }
  [[nodiscard]] TagTable& tags() noexcept { return tags_; }
  [[nodiscard]] KeyFilter& filter() noexcept { return filter_; }
  [[nodiscard]] const Clock& clock() const noexcept { return values_.clock(); }

  /// The time to look a value up at, to find it only if it is not yet due for a refresh.
  [[nodiscard]] Instant before_refresh(Instant now) const noexcept { return now + margin_.count(); }

  /// The same, to find it as long as it has not expired.
  [[nodiscard]] Instant before_expiry(Instant now) const noexcept { return now + grace_.count(); }

  /// Whether news of other processes' writes is recent enough to serve from this tier.
  [[nodiscard]] bool is_trusted(Instant now) const noexcept {
    return is_before(trusted_until_, now);
  }

  /// Whether it is also unwatched. One test serves both, so watching costs nothing while it is off.
  [[nodiscard, gnu::always_inline]] bool is_plain(Instant now) const noexcept {
    return is_before(unwatched_until_, now);
  }

  void trust_until(Instant moment) noexcept {
    const std::lock_guard lock{trust_mutex_};
    trusted_until_ = moment;
    unwatched_until_ = watchers_ > 0 ? 0 : moment;
  }

  /// While it has watchers, every read is shown to the extensions. `change` is +1 or -1.
  void watch(int change) noexcept {
    const std::lock_guard lock{trust_mutex_};
    unwatched_until_ = (watchers_ += change) > 0 ? 0 : trusted_until_.load();
  }

  [[nodiscard]] bool is_watched() const noexcept {
    return watchers_.load(std::memory_order_relaxed) != 0 && home_.is_here();
  }

  [[nodiscard]] bool has_absence(std::uint64_t hash, KeyView<Key> key, Instant now) {
    return absences_.weight() > 0 && absences_.find(hash, key, now);
  }

  struct Glimpse {
    Ref<Value> value;  // Empty for an absence.
    Instant expiry;
    Birth birth;
  };

  /// The key's entry. It does not count as a hit.
  [[nodiscard]] std::optional<Glimpse> glimpse(const Key& key) {
    const std::uint64_t hash = hash_key(key);
    const Instant now = clock().now();
    if (const auto [node, pin] = values_.inspect(hash, key, before_expiry(now)); node != nullptr) {
      return Glimpse{node->share(), node->expires_at() - grace_.count(), node->note};
    }
    const auto [node, pin] = absences_.inspect(hash, key, now);
    return node != nullptr ? std::optional{Glimpse{{}, node->expires_at(), node->note}}
                           : std::nullopt;
  }

  [[nodiscard]] Holding inspect(const Key& key) {
    Holding holding;
    if (const auto found = glimpse(key)) {
      const Instant now = clock().now();
      holding.content = found->value ? Holding::Content::value : Holding::Content::absence;
      holding.ttl = Duration{std::max<Instant>(found->expiry - now, 0)};
      holding.age = Duration{100} * static_cast<Birth>(birth_at(now) - found->birth);
    }
    const std::uint64_t hash = hash_key(key);
    Shard& shard = shard_of(hash);
    const std::lock_guard lock{shard.mutex};
    holding.is_loading = leader_of(shard, hash, key) != nullptr;
    holding.is_writing = clearers_.load() > 0 || shard.fences.contains(key);
    return holding;
  }

  /// Answers the miss from this tier, looking values up at `look_at` if given, or else makes it a
  /// follower or the leader.
  /// `take_ticket` numbers the followers.
  template <class TakeTicket>
  void enlist(MissType& miss, std::optional<Instant> look_at, Instant now, TakeTicket take_ticket) {
    Shard& shard = shard_of(miss.hash);
    Ref<std::monostate> absence;  // Released after the lock, as that can run destructors.
    const std::lock_guard lock{shard.mutex};
    // Again, now under the lock: a load may have ended since the caller looked.
    if (look_at && look_up(miss, *look_at, now, absence)) return;
    MissType* leader = leader_of(shard, miss.hash, miss.key);
    if (leader != nullptr && is_current(*leader)) {
      if (!leader->shared) leader->shared = std::make_shared<SharedLoad<Value>>(leader->thread);
      miss.shared = leader->shared;
      miss.ticket = take_ticket();
      miss.role = Role::follower;
      return;
    }
    if (leader != nullptr) unlink(shard, *leader);
    miss.role = Role::leader;
    miss.thread = std::this_thread::get_id();
    miss.epoch = epoch_.load();
    miss.is_fenced =
        clearers_.load() > 0 || (!shard.fences.empty() && shard.fences.contains(miss.key));
    miss.may_cache = !miss.is_fenced;
    miss.ticket = every_follower;
    miss.is_linked = true;
    miss.next = std::exchange(shard.leaders, &miss);
  }

  /// Makes the leader's result depend on its tags.
  void depend(MissType& miss, const TagTable::Watch& watch) {
    miss.may_cache = miss.may_cache && !watch.is_fenced;
    const std::lock_guard lock{shard_of(miss.hash).mutex};
    miss.conditions.insert(miss.conditions.end(), watch.conditions.begin(), watch.conditions.end());
  }

  /// Ends a leader's load. Stores `fill`, if given, unless the load was overtaken.
  void conclude(MissType& miss, Fill* fill, Instant now) {
    Shard& shard = shard_of(miss.hash);
    Leftovers leftovers{*this};
    const std::lock_guard lock{shard.mutex};
    if (!miss.is_linked) return;
    unlink(shard, miss);
    if (fill != nullptr && miss.may_cache && is_current(miss)) {
      store(miss.hash, miss.key, *fill, miss.conditions, now, leftovers);
    }
  }

  /// Ends the key's entry and load. `writers` is +1 to raise a fence, and -1 to lift one.
  ///
  /// `written` is stored as a fence is lifted, if nothing else touched the key since it was raised
  /// and the epoch is still `epoch`.
  void invalidate(const Key& key, int writers, Fill* written = nullptr, std::uint64_t epoch = 0) {
    const std::uint64_t hash = hash_key(key);
    filter_.add(hash);
    Shard& shard = shard_of(hash);
    Leftovers leftovers{*this};
    const std::lock_guard lock{shard.mutex};
    if (MissType* leader = leader_of(shard, hash, key)) unlink(shard, *leader);
    values_.erase(hash, key, leftovers.values);
    if (absences_.weight() > 0) absences_.erase(hash, key, leftovers.absences);
    if (writers == 0 && shard.fences.empty()) return;
    const auto found = writers > 0 ? shard.fences.try_emplace(key).first : shard.fences.find(key);
    if (found == shard.fences.end()) return;
    Fence& fence = found->second;
    fence.writers += writers;
    if (fence.writers > 0) {
      fence.is_contested = fence.is_contested || writers <= 0 || fence.writers > 1;
      return;
    }
    const bool was_alone = !fence.is_contested && epoch == epoch_.load() && clearers_.load() == 0;
    shard.fences.erase(found);
    if (written != nullptr && was_alone) store(hash, key, *written, {}, clock().now(), leftovers);
  }

  /// Ends every entry and load. `writers` is +1 to raise a fence, and -1 to lift one.
  void clear(int writers) {
    if (writers > 0) ++clearers_;
    filter_.drop();  // Rows may have come without the cache's knowledge.
    ++epoch_;
    // A store that checked the old epoch is over once its shard's lock is free.
    for (Shard& shard : shards_) const std::lock_guard lock{shard.mutex};
    values_.clear();
    absences_.clear();
    if (writers < 0) --clearers_;
  }

  [[nodiscard]] std::uint64_t epoch() const noexcept { return epoch_.load(); }

  [[nodiscard]] LocalStats stats() const noexcept {
    LocalStats stats = values_.stats();
    stats.hits += absences_.stats().hits;
    return stats;
  }

 private:
  /// Apart from the values, so that a flood of missing keys cannot push real rows out.
  using Absences = LocalTier<Key, std::monostate, Ttl, Birth>;

  struct Fence {
    int writers = 0;
    bool is_contested = false;
  };

  struct alignas(cache_line) Shard {
    SpinMutex mutex;
    MissType* leaders = nullptr;
    std::unordered_map<Key, Fence, KeyHash, KeyEqual> fences;
  };

  struct Leftovers {
    explicit Leftovers(LocalState& state) : values{state.values_}, absences{state.absences_} {}
    typename Values::Removals values;
    typename Absences::Removals absences;
  };

  static std::size_t absent_capacity(const Options<Key, Value>& options) noexcept {
    const std::size_t share = options.capacity / (options.weigher ? 1024 : 10);
    if (options.absent_ttl == Duration{0}) return 0;
    return std::min(options.capacity, std::max<std::size_t>(share, 1024));
  }

  [[nodiscard, gnu::always_inline]] bool is_before(const std::atomic<Instant>& limit,
                                                   Instant now) const noexcept {
    if (clock().manual() != nullptr) [[unlikely]] {
      now = coarse_now();
    }
    return now < limit.load(std::memory_order_acquire) && home_.is_here();
  }

  static Birth birth_at(Instant moment) noexcept { return static_cast<Birth>(moment / 100); }

  Shard& shard_of(std::uint64_t hash) noexcept { return shards_[hash >> 58]; }

  static MissType* leader_of(const Shard& shard, std::uint64_t hash, const Key& key) {
    MissType* leader = shard.leaders;
    while (leader != nullptr && (leader->hash != hash || !same_key(leader->key, key))) {
      leader = leader->next;
    }
    return leader;
  }

  static void unlink(Shard& shard, MissType& miss) noexcept {
    MissType** link = &shard.leaders;
    while (*link != &miss) link = &(*link)->next;
    *link = miss.next;
    miss.is_linked = false;
  }

  [[nodiscard]] bool is_current(const MissType& leader) const noexcept {
    return leader.epoch == epoch_.load() && all_hold(leader.conditions);
  }

  bool look_up(MissType& miss, Instant look_at, Instant now, Ref<std::monostate>& absence) {
    miss.result = values_.find(miss.hash, miss.key, look_at);
    if (!miss.result && absences_.weight() > 0) absence = absences_.find(miss.hash, miss.key, now);
    if (!miss.result && !absence) return false;
    miss.role = Role::done;
    return true;
  }

  void store(std::uint64_t hash, const Key& key, Fill& fill, const Conditions& conditions,
             Instant now, Leftovers& leftovers) {
    const Instant expiry = clock().expiry(fill.start, fill.ttl);
    const Birth birth = birth_at(fill.start - fill.age.count());
    if (fill.node) {
      if (absences_.weight() > 0) absences_.erase(hash, key, leftovers.absences);
      fill.node->note = birth;
      fill.node->set_expiry(expiry > now ? after(expiry, grace_) : expiry);
      values_.insert(hash, fill.node, fill.weight, now, leftovers.values);
    } else {
      values_.erase(hash, key, leftovers.values);
      auto absence = Absences::NodeType::make(key, std::monostate{}, conditions);
      absence->note = birth;
      absence->set_expiry(expiry);
      absences_.insert(hash, absence, 1, now, leftovers.absences);
    }
  }

  std::array<Shard, 64> shards_;
  TagTable tags_;
  Values values_;
  Absences absences_;
  std::atomic<Instant> unwatched_until_;
  std::atomic<Instant> trusted_until_;
  std::atomic<int> watchers_{0};
  SpinMutex trust_mutex_;  // Guards changes to those three.
  const HomeProcess home_;
  const Duration grace_;  // A value's node outlives it by this, for `stale_if_error`.
  const Duration margin_;
  KeyFilter filter_;
  std::atomic<std::uint64_t> epoch_{0};
  std::atomic<int> clearers_{0};
};

}  // namespace cachewright::detail
