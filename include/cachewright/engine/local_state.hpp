#pragma once

// Everything that one cache holds in this process, and the rules that keep it right:
//
// - A load may store its result only if its claim is still linked into its key's shard.
//   Invalidating a key unlinks its claim and erases its entry under the shard's lock, so one of the
//   two comes wholly first. An unlinked claim gets no new followers.
// - Tags and `clear` touch no shard: they revoke a condition or move the epoch on, and both are
//   checked when a load is joined and when it is stored.
// - While a key, a tag or the whole cache is fenced by a write, loads run but store nothing.
// - No invalidation can fail. Fences know keys by their hashes alone, and if a key's `==` throws,
//   everything goes.
//
// Lock order: a shard, then a stripe of a tier.

#include <array>
#include <atomic>
#include <mutex>
#include <optional>

#include "cachewright/engine/miss.hpp"
#include "cachewright/engine/tag_table.hpp"
#include "cachewright/engine/trust.hpp"
#include "cachewright/eviction/ttl.hpp"
#include "cachewright/guard/key_filter.hpp"
#include "cachewright/local/tier.hpp"
#include "cachewright/monitor/explanation.hpp"
#include "cachewright/runtime/resting_keys.hpp"

namespace cachewright::detail {

/// One key's part of a `Fence`.
struct KeyFence : HashLink {
  using HashLink::HashLink;

  bool is_contested = false;  // Something else has touched the key meanwhile.
};

class LocalState {
 public:
  /// The entries that a change has pushed out. See `Removals`.
  struct Leftovers {
    Removals values;
    Removals absences;
  };

  /// An entry, as the cache's options mean it.
  struct Glimpse {
    Ref<Node> value;  // Empty for an absence.
    Instant expiry;
    Duration age;
  };

  [[gnu::cold]] LocalState(const Settings& settings, const RowType& type, LocalTier& values,
                           const Trust& trust)
      : type_{type},
        key_type_{*settings.key_type},
        values_{values},
        trust_{trust},
        grace_{settings.stale_if_error},
        has_room_{settings.capacity > 0},
        absences_{{*settings.absence_type, make_strategy<Ttl>, absent_capacity(settings), false,
                   settings.clock}} {}

  [[nodiscard]] TagTable& tags() noexcept { return tags_; }
  [[nodiscard]] KeyFilter& filter() noexcept { return filter_; }
  [[nodiscard]] const Clock& clock() const noexcept { return values_.clock(); }
  [[nodiscard]] Leftovers leftovers() noexcept { return {Removals{values_}, Removals{absences_}}; }
  [[nodiscard]] std::uint64_t epoch() const noexcept { return epoch_.load(); }

  /// Followers are numbered in order of arrival: see `Read`.
  [[nodiscard]] std::uint64_t next_ticket() const noexcept { return tickets_.load(); }

  [[nodiscard]] bool is_trusted(Instant now) const noexcept {
    return trust_.holds(clock().system_time(now));
  }

  /// The key's entry for "no such row", if it has one. Counts a hit.
  [[nodiscard]] Ref<Node> find_absence(const AnyKey& key, Instant now) {
    return may_have_absence(key.hash) ? absences_.find(key, now) : Ref<Node>{};
  }

  /// A value that may have expired, within `stale_if_error`.
  [[nodiscard]] Ref<Node> find_stale(const Miss& miss, Instant now) {
    return look_in(values_, miss, now).as_stale();
  }

  /// A failed load was answered with a stale value, as the key's reads may be for a while.
  [[gnu::cold]] void rest_after_failure(const AnyKey& key, Instant now) {
    const std::scoped_lock lock{resting_mutex_};
    resting_.rest(key.hash, now, after(now, Duration{1000}));
  }

  [[nodiscard, gnu::noinline]] bool is_resting(const AnyKey& key, Instant now) {
    const std::scoped_lock lock{resting_mutex_};
    return resting_.has(key.hash, now);
  }

  [[nodiscard]] Glimpse glimpse_of(const Node& node, bool is_value, Instant now) const noexcept {
    const Birth birth = *(is_value ? values_ : absences_).type().birth_of(node);
    return {{},
            node.expires_at() - (is_value ? grace_.count() : 0),
            Duration{100} * static_cast<Birth>(birth_at(now) - birth)};
  }

  /// The key's entry. It does not count as a hit.
  [[nodiscard]] std::optional<Glimpse> glimpse(const AnyKey& key) {
    const Instant now = clock().now();
    if (Ref<Node> value = values_.inspect(key, now + grace_.count())) {
      Glimpse found = glimpse_of(*value, true, now);
      found.value = std::move(value);
      return found;
    }
    const Ref<Node> absence = absences_.inspect(key, now);
    return absence ? std::optional{glimpse_of(*absence, false, now)} : std::nullopt;
  }

  [[nodiscard]] TierStatus inspect(const AnyKey& key) {
    TierStatus status;
    if (const auto found = glimpse(key)) {
      status.content = found->value ? TierStatus::Content::value : TierStatus::Content::absence;
      status.ttl = Duration{std::max<Instant>(found->expiry - clock().now(), 0)};
      status.age = found->age;
    }
    Shard& shard = shard_of(key.hash);
    const std::scoped_lock lock{shard.mutex};
    status.is_loading = leader_of(shard, key) != nullptr;
    status.is_writing = is_fenced(shard, key.hash);
    return status;
  }

  /// Answers the miss from this tier, with an absence or a value that lives for over `margin` yet,
  /// unless that is `never`. Otherwise makes it a follower, with the caller's `ticket`, or else the
  /// leader.
  [[gnu::always_inline]] void claim(Miss& miss, Instant now, Duration margin,
                                    std::optional<std::uint64_t>& ticket) {
    Shard& shard = shard_of(miss.hash());
    Ref<Node> absence;  // Released after the lock, as that can run destructors.
    const std::scoped_lock lock{shard.mutex};
    // Again, now under the lock: a load may have ended since the caller looked.
    const bool may_hit =
        margin != never && (values_.may_have(miss.hash()) || may_have_absence(miss.hash()));
    if (may_hit && search(miss, now, margin, absence)) {
      miss.role = Role::done;
      return;
    }
    if (Miss* leader = leader_of(shard, miss.key)) {
      if (is_current(*leader) && !leader->gives_way) return follow(miss, *leader, ticket);
      shard.claims.erase(*leader);
    }
    miss.role = Role::leader;
    miss.epoch = epoch_.load();
    miss.is_fenced = is_fenced(shard, miss.hash());
    miss.may_cache = !miss.is_fenced;
    miss.ticket = every_follower;
    shard.claims.insert(miss);
  }

  /// Makes the leader's result depend on its tags.
  [[gnu::noinline]] void depend(Miss& miss, const TagTable::Dependence& tags) {
    miss.is_fenced = miss.is_fenced || tags.is_fenced;
    miss.may_cache = miss.may_cache && !tags.is_fenced;
    const std::scoped_lock lock{shard_of(miss.hash()).mutex};
    for (const auto& condition : tags.conditions) miss.conditions.push_back(condition);
  }

  /// Ends a leader's claim. With `leftovers`, stores its row, unless the load was overtaken.
  [[gnu::noinline]] void end_claim(Miss& miss, Instant now, Leftovers* leftovers) noexcept {
    Shard& shard = shard_of(miss.hash());
    const std::scoped_lock lock{shard.mutex};
    if (!miss.is_linked()) return;
    shard.claims.erase(miss);
    if (leftovers != nullptr && has_room_ && miss.may_cache && is_current(miss))
      store(miss, now, *leftovers);
  }

  /// Ends the key's entry and load, and raises `fence` if there is one.
  [[gnu::noinline]] void invalidate(const AnyKey& key, KeyFence* fence) noexcept try {
    filter_.add(key.hash);
    Shard& shard = shard_of(key.hash);
    Leftovers removed = leftovers();
    const std::scoped_lock lock{shard.mutex};
    const bool is_contested = disturb(shard, key.hash);
    if (fence != nullptr) {
      fence->is_contested = is_contested;
      shard.fences.insert(*fence);
    }
    if (values_.may_have(key.hash)) values_.erase(key, removed.values);
    if (may_have_absence(key.hash)) absences_.erase(key, removed.absences);
  } catch (...) {
    clear();
  }

  /// Ends the loads that began while the fence stood.
  [[gnu::noinline]] void end_loads(const KeyFence& fence) noexcept {
    Shard& shard = shard_of(fence.hash());
    const std::scoped_lock lock{shard.mutex};
    disturb(shard, fence.hash());
  }

  /// Stores `written`, if nothing else touched the key meanwhile and the epoch is still `epoch`.
  [[gnu::noinline]] void lift(KeyFence& fence, Fill* written, std::uint64_t epoch) noexcept {
    filter_.add(fence.hash());
    Shard& shard = shard_of(fence.hash());
    Leftovers removed = leftovers();
    const std::scoped_lock lock{shard.mutex};
    shard.fences.erase(fence);
    disturb(shard, fence.hash());
    if (written != nullptr && !fence.is_contested && epoch == epoch_.load() &&
        fences_over_everything_ == 0)
      store(*written, clock().now(), removed);
  }

  /// Ends every entry and load.
  [[gnu::cold]] void clear() noexcept {
    filter_.drop();  // Rows may have come without the cache's knowledge.
    ++epoch_;
    // A store that checked the old epoch is over once its shard's lock is free.
    for (Shard& shard : shards_) const std::scoped_lock lock{shard.mutex};
    values_.clear();
    absences_.clear();
  }

  /// These two also clear.
  void fence_everything() noexcept {
    ++fences_over_everything_;
    clear();
  }

  void lift_from_everything() noexcept {
    clear();
    --fences_over_everything_;
  }

  [[nodiscard]] std::uint64_t absence_hits() const noexcept { return absences_.stats().hits; }

 private:
  struct alignas(cache_line) Shard {
    SpinMutex mutex;
    HashIndex claims;
    HashIndex fences;
  };

  static std::size_t absent_capacity(const Settings& settings) noexcept {
    const std::size_t share = settings.capacity / (settings.has_weigher ? 1024 : 10);
    if (settings.absent_ttl == Duration{0}) return 0;
    return std::min(settings.capacity, std::max<std::size_t>(share, 1024));
  }

  /// Counts a hit, unless the read has been counted.
  static Ref<Node> look_in(LocalTier& tier, const Miss& miss, Instant now) {
    return miss.is_counted ? tier.inspect(miss.key, now) : tier.find(miss.key, now);
  }

  [[gnu::noinline]] bool search(Miss& miss, Instant now, Duration margin, Ref<Node>& absence) {
    miss.result = look_in(values_, miss, now + (grace_ + margin).count());
    if (!miss.result && may_have_absence(miss.hash())) absence = look_in(absences_, miss, now);
    return miss.result || absence;
  }

  [[nodiscard]] bool may_have_absence(std::uint64_t hash) const noexcept {
    return has_had_absence_.load(std::memory_order_relaxed) && absences_.may_have(hash);
  }

  static Birth birth_at(Instant moment) noexcept { return static_cast<Birth>(moment / 100); }

  Shard& shard_of(std::uint64_t hash) noexcept { return shards_[hash >> 58]; }

  [[nodiscard]] bool is_fenced(const Shard& shard, std::uint64_t hash) const noexcept {
    return fences_over_everything_.load() > 0 || shard.fences.first<KeyFence>(hash) != nullptr;
  }

  [[nodiscard]] Miss* leader_of(const Shard& shard, const AnyKey& key) const {
    Miss* leader = shard.claims.first<Miss>(key.hash);
    while (leader != nullptr && !key_type_.are_equal(leader->key, key))
      leader = HashIndex::after(*leader);
    return leader;
  }

  [[nodiscard]] bool is_current(const Miss& leader) const noexcept {
    return leader.epoch == epoch_.load() && all_hold(leader.conditions);
  }

  [[gnu::noinline]] void follow(Miss& miss, Miss& leader, std::optional<std::uint64_t>& ticket) {
    if (!leader.shared) (leader.shared = std::make_shared<SharedLoad>())->caller = leader.caller;
    if (!ticket) ticket = tickets_++;
    miss.shared = leader.shared;
    miss.ticket = *ticket;
    miss.role = Role::follower;
  }

  /// Unlinks the key's claim, and returns whether it has a fence, which is then contested. Of
  /// several fences, all are already.
  [[gnu::noinline]] static bool disturb(Shard& shard, std::uint64_t hash) noexcept {
    while (Miss* leader = shard.claims.first<Miss>(hash)) shard.claims.erase(*leader);
    auto* fence = shard.fences.first<KeyFence>(hash);
    if (fence != nullptr) fence->is_contested = true;
    return fence != nullptr;
  }

  /// A row that cannot be stored only goes uncached.
  [[gnu::noinline]] void store(Fill& fill, Instant now, Leftovers& removed) noexcept try {
    const bool is_value = static_cast<bool>(fill.node);
    LocalTier& tier = is_value ? values_ : absences_;
    if (!is_value) {
      values_.erase(fill.key, removed.values);
      if (!has_had_absence_) has_had_absence_ = true;
      fill.node = type_.make_absence(fill);
    } else if (may_have_absence(fill.key.hash)) {
      absences_.erase(fill.key, removed.absences);
    }
    const Instant expiry = clock().expiry(fill.start, fill.ttl);
    fill.node->set_expiry(is_value && fill.ttl > Duration{0} ? after(expiry, grace_) : expiry);
    *tier.type().birth_of(*fill.node) = birth_at(fill.start - fill.age.count());
    tier.insert(fill.key, fill.node, fill.weight, now,
                is_value ? removed.values : removed.absences);
  } catch (...) {  // NOLINT(bugprone-empty-catch)
  }

  const RowType& type_;
  const KeyType& key_type_;
  LocalTier& values_;
  const Trust& trust_;
  const Duration grace_;  // A value's node outlives it by this, for `stale_if_error`.
  const bool has_room_;
  std::atomic<std::uint64_t> epoch_{0};
  std::atomic<int> fences_over_everything_{0};
  std::atomic<bool> has_had_absence_{false};
  KeyFilter filter_;
  std::array<Shard, 64> shards_;
  std::atomic<std::uint64_t> tickets_{0};
  TagTable tags_;
  /// Apart from the values, so that a flood of missing keys cannot push real rows out.
  LocalTier absences_;
  std::mutex resting_mutex_;
  RestingKeys resting_;  // Guarded by `resting_mutex_`.
};

}  // namespace cachewright::detail
