#pragma once

// The in-process tier. Keys are spread over stripes, each with a lock for writers; readers take
// none. All stripes draw on one capacity, so nothing is evicted while there is room anywhere, and
// an entry may weigh more than a stripe's share. No thread holds two stripes' locks at once.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/core/clock.hpp"
#include "cachewright/core/thread_counters.hpp"
#include "cachewright/local/options.hpp"
#include "cachewright/local/stripe.hpp"

namespace cachewright::detail {

/// Each node also holds a `Note`.
template <CacheKey Key, class Value, EvictionStrategy Eviction, class Note = NoNote>
class LocalTier {
 public:
  using NodeType = Node<Key, Value, Note>;
  using OwnedNode = typename NodeType::Owned;

  /// Collects removed entries while locks are held. Its destructor runs the listener and the
  /// values' destructors, so declare it before any lock.
  class Removals {
   public:
    explicit Removals(LocalTier& tier) noexcept : tier_{tier} {}
    Removals(const Removals&) = delete;
    Removals& operator=(const Removals&) = delete;

    ~Removals() {
      if (first_.entry != nullptr) tier_.dispose(first_);
      for (const Removal& removal : rest_) tier_.dispose(removal);
    }

    /// Returns the weight that the removal freed.
    std::size_t add(const Removal& removal) noexcept {
      if (first_.entry == nullptr) {
        first_ = removal;
      } else {
        rest_.push_back(removal);
      }
      return removal.weight;
    }

   private:
    LocalTier& tier_;
    Removal first_{};
    std::vector<Removal> rest_;
  };

  explicit LocalTier(LocalOptions<Key, Value> options)
      : clock_{options.clock},
        stripe_mask_{stripe_count(options) - 1},
        stripes_{std::make_unique<StripeType[]>(stripe_mask_ + 1)},
        options_{std::move(options)},
        room_{options_.capacity} {
    require(options_.ttl > Duration{0}, "ttl must be positive");
    for (std::size_t index = 0; index <= stripe_mask_; ++index) {
      stripes_[index].configure(buckets_[index], static_cast<bool>(options_.weigher));
    }
    if (options_.capacity > 0) sweeper_.run_by(after(clock_.exact_now(), sweep_period));
  }

  LocalTier(const LocalTier&) = delete;
  LocalTier& operator=(const LocalTier&) = delete;

  ~LocalTier() {
    sweeper_.cancel();
    stripes_.reset();
    reclaim_all();
  }

  [[nodiscard]] const Clock& clock() const noexcept { return clock_; }
  [[nodiscard]] std::size_t capacity() const noexcept { return options_.capacity; }

  [[nodiscard]] Duration ttl_of(const Key& key, const Value& value) const {
    return options_.ttl_for ? options_.ttl_for(key, value) : options_.ttl;
  }

  [[nodiscard]] std::size_t weight_of(const Key& key, const Value& value) const {
    return options_.weigher ? std::max<std::size_t>(options_.weigher(key, value), 1) : 1;
  }

  /// Hashes a key and starts to fetch its bucket. Read the clock after this, while the fetch runs.
  [[nodiscard, gnu::always_inline]] std::uint64_t prepare_read(KeyView<Key> key) const {
    const std::uint64_t hash = hash_key(key);
    __builtin_prefetch(&buckets_of(hash).home_of(hash));
    return hash;
  }

  /// The hit path: no lock, no allocation, and no write to a line that other cores read, unless
  /// the strategy's mark changes. Only the usual case is inline, so that it stays in registers.
  [[nodiscard, gnu::always_inline]] Ref<Value> find(std::uint64_t hash, KeyView<Key> key,
                                                    Instant now) {
    ThreadRecord* thread = own_record;
    const Buckets buckets = buckets_of(hash);
    const auto* place = buckets.home_of(hash).first_match(hash);
    NodeType* node = prefetched_node(place, key);
    HazardSlot* hazard = thread != nullptr && node != nullptr ? thread->free_slot() : nullptr;
    if (hazard != nullptr) [[likely]] {
      if (protect(*hazard, node, buckets_[stripe_index(hash)], buckets, *place) &&
          same_key(node->key(), key) && node->is_plainly_live(now)) [[likely]] {
        return hit(*thread, hash, *node, hazard);
      }
      hazard->store(0, std::memory_order_release);
    }
    const auto [found, slot] = find_thoroughly(hash, key, now);
    return found != nullptr ? hit(*own_record, hash, *found, slot) : Ref<Value>{};
  }

  /// A live node, or null, and what keeps it alive. It does not count as a hit.
  [[nodiscard]] std::pair<const NodeType*, Pin> inspect(std::uint64_t hash, KeyView<Key> key,
                                                        Instant now) {
    const auto [node, slot] = find_thoroughly(hash, key, now);
    return {node, node != nullptr ? Pin{node, NodeType::destroy, slot} : Pin{}};
  }

  void count_misses(std::size_t count) { counters_.add(Tally::miss, count); }

  /// Starts to fetch what a write to the key will need.
  void prepare_write(std::uint64_t hash) const noexcept {
    prefetch_for_writing(&stripes_[stripe_index(hash)].mutex);
    prefetch_for_writing(&buckets_of(hash).home_of(hash));
  }

  /// Looks up a batch, with the memory accesses of neighbouring keys overlapped.
  [[nodiscard]] std::vector<Ref<Value>> find_many(std::span<const Key> keys, Instant now) {
    constexpr std::size_t window = 16;
    std::vector<Ref<Value>> found;
    found.reserve(keys.size());
    std::array<std::uint64_t, window> hashes{};
    while (found.size() < keys.size()) {
      const auto batch = keys.subspan(found.size(), std::min(window, keys.size() - found.size()));
      for (std::size_t at = 0; at < batch.size(); ++at) hashes[at] = prepare_read(batch[at]);
      for (std::size_t at = 0; at < batch.size(); ++at) {
        prefetched_node(buckets_of(hashes[at]).home_of(hashes[at]).first_match(hashes[at]),
                        batch[at]);
      }
      for (std::size_t at = 0; at < batch.size(); ++at) {
        // Copies count references, and so leave the few hazard slots free for the next lookup.
        Ref<Value> hit = find(hashes[at], batch[at], now);
        keys.size() > 4 ? found.push_back(hit) : found.push_back(std::move(hit));
      }
    }
    return found;
  }

  /// Takes `node` from the caller and stores it. If it is too heavy or already expired, leaves it
  /// with the caller, and only removes the key's older value. Runs no user code.
  void insert(std::uint64_t hash, OwnedNode& node, std::size_t weight, Instant now,
              Removals& removals) {
    if (weight > options_.capacity || node->expires_at() <= now) [[unlikely]] {
      erase(hash, node->key(), removals, RemovalCause::replaced);
      return;
    }
    Credit credit{room_};
    if (try_insert(hash, node, weight, now, credit, removals)) [[likely]] {
      return;
    }
    // One thread at a time, or two heavy entries could each hold half of the room for ever.
    credit.refund();
    const std::lock_guard borrowing{borrow_mutex_};
    do {
      evict_from_a_large_stripe(now, credit, removals);
    } while (!try_insert(hash, node, weight, now, credit, removals));
  }

  /// Returns whether the key had a live entry. Runs no user code.
  template <class Lookup>
  bool erase(std::uint64_t hash, const Lookup& key, Removals& removals,
             RemovalCause cause = RemovalCause::erased) {
    StripeType& stripe = stripes_[stripe_index(hash)];
    const std::lock_guard lock{stripe.mutex};
    const Table::Position position = stripe.find(hash, key);
    if (!position) return false;
    const Removal removal = noting_expiry(stripe.erase(hash, position, cause), clock_.now());
    room_ += removals.add(removal);
    return removal.cause == cause;
  }

  /// Takes constant time: all but a small cache's entries are freed in the background.
  void clear() {
    constexpr std::size_t purged_at_once = 4096;
    std::size_t cleared = 0;
    for_each_stripe([&](StripeType& stripe) {
      cleared += stripe.has_cleared_entries() ? purged_at_once + 1 : stripe.size();
      stripe.clear();
    });
    if (cleared <= purged_at_once) {
      sweep();
      reclaim_all();
    } else {
      sweeper_.run_by(clock_.exact_now());
    }
  }

  [[nodiscard]] std::size_t size() const {
    std::size_t total = 0;
    for_each_stripe([&](const StripeType& stripe) { total += stripe.size(); });
    // Stripes are read one by one, so the sum may count room that moved between them twice.
    return std::min(total, weight());
  }

  [[nodiscard]] std::size_t weight() const noexcept { return options_.capacity - room_.load(); }

  [[nodiscard]] LocalStats stats() const noexcept {
    const auto total = [&](Tally tally) { return counters_.total(tally); };
    return {total(Tally::hit),
            total(Tally::miss),
            {total(Tally::evicted), total(Tally::expired), total(Tally::replaced),
             total(Tally::erased), total(Tally::cleared)},
            total(Tally::error)};
  }

 private:
  using StripeType = Stripe<NodeType, Eviction>;
  /// The first five are those of `RemovalCause`.
  enum class Tally : std::uint8_t {
    evicted,
    expired,
    replaced,
    erased,
    cleared,
    hit,
    miss,
    error,
    count
  };

  static constexpr int stripe_bits = 6;
  static constexpr Duration sweep_period{1000};

  /// Capacity that one insertion has gathered. What it does not spend goes back.
  struct Credit {
    explicit Credit(std::atomic<std::size_t>& shared_room) noexcept : room{shared_room} {}
    Credit(const Credit&) = delete;
    Credit& operator=(const Credit&) = delete;
    ~Credit() { refund(); }

    void refund() noexcept {
      if (amount > 0) room += std::exchange(amount, 0);
    }

    /// Tops up from the shared room, and returns whether there is enough.
    bool covers(std::size_t needed) noexcept {
      if (amount >= needed) return true;
      const std::size_t lacking = needed - amount;
      std::size_t free = room.load(std::memory_order_relaxed);
      while (free >= lacking) {
        if (room.compare_exchange_weak(free, free - lacking)) {
          amount = needed;
          return true;
        }
      }
      return false;
    }

    std::atomic<std::size_t>& room;
    std::size_t amount = 0;
  };

  /// Stripes of under a few hundred entries cost hit ratio. Weights are taken to be bytes.
  static std::size_t stripe_count(const LocalOptions<Key, Value>& options) noexcept {
    const std::size_t per_stripe = options.weigher ? 512 * 1024 : 512;
    return std::bit_floor(
        std::clamp<std::size_t>(options.capacity / per_stripe, 1, 1U << stripe_bits));
  }

  static Removal noting_expiry(Removal removal, Instant now) noexcept {
    if (removal.cause != RemovalCause::cleared && removal.entry->expires_at() <= now) {
      removal.cause = RemovalCause::expired;
    }
    return removal;
  }

  [[nodiscard]] std::size_t stripe_index(std::uint64_t hash) const noexcept {
    return hash >> 8 & stripe_mask_;  // The low byte is the tag, and the top picks the bucket.
  }

  [[nodiscard]] std::size_t fair_share() const noexcept {
    return options_.capacity >> std::countr_one(stripe_mask_);
  }

  [[nodiscard]] Buckets buckets_of(std::uint64_t hash) const noexcept {
    return buckets_[stripe_index(hash)].load(std::memory_order_acquire);
  }

  [[gnu::always_inline]] static NodeType* prefetched_node(const std::atomic<Entry*>* place,
                                                          KeyView<Key> key) noexcept {
    auto* node =
        static_cast<NodeType*>(place != nullptr ? place->load(std::memory_order_relaxed) : nullptr);
    if (node != nullptr) NodeType::prefetch(node, key);
    return node;
  }

  [[gnu::always_inline]] Ref<Value> hit(ThreadRecord& thread, std::uint64_t hash, NodeType& node,
                                        HazardSlot* hazard) noexcept {
    stripes_[stripe_index(hash)].on_hit(node);
    counters_.add(thread, Tally::hit);
    return {&node.value(), Pin{&node, NodeType::destroy, hazard}};
  }

  /// A live node, with the slot that holds it, or with a reference if the slots have run out.
  [[gnu::noinline]] std::pair<NodeType*, HazardSlot*> find_thoroughly(std::uint64_t hash,
                                                                      KeyView<Key> key,
                                                                      Instant now) {
    ThreadRecord& thread = this_thread_record();
    HazardSlot* kept = thread.free_slot();
    HazardSlot& hazard = kept != nullptr ? *kept : thread.slots.back();
    auto* node = find_protected<NodeType>(buckets_[stripe_index(hash)], hash, key, hazard);
    if (node != nullptr && !node->is_live(now)) node = nullptr;
    if (node != nullptr && kept == nullptr)
      node->references.fetch_add(1, std::memory_order_relaxed);
    if (node == nullptr || kept == nullptr) hazard.store(0, std::memory_order_release);
    return {node, kept};
  }

  template <class Visit>
  void for_each_stripe(Visit visit) const {
    for (std::size_t index = 0; index <= stripe_mask_; ++index) {
      const std::lock_guard lock{stripes_[index].mutex};
      visit(stripes_[index]);
    }
  }

  /// Fails if the room has to come from another stripe.
  bool try_insert(std::uint64_t hash, OwnedNode& node, std::size_t weight, Instant now,
                  Credit& credit, Removals& removals) {
    StripeType& stripe = stripes_[stripe_index(hash)];
    const std::lock_guard lock{stripe.mutex};
    Table::Position old = stripe.find(hash, node->key());
    for (;;) {
      const std::size_t reused = old ? std::min(stripe.weight_at(old), weight) : 0;
      if (credit.covers(weight - reused) && (old || !stripe.is_out_of_slots())) break;
      const bool is_small = stripe.weight() <= fair_share() - fair_share() / 8;
      if (stripe_mask_ > 0 && is_small && !stripe.is_out_of_slots()) return false;
      if (stripe.weight() == 0) return false;
      free_some(stripe, now, credit, removals);
      if (old && old.entry().load(std::memory_order_relaxed) == nullptr) old = {};
    }
    if (old) {
      credit.amount +=
          removals.add(noting_expiry(stripe.replace(old, node.release(), weight), now));
    } else {
      stripe.reserve_one();
      stripe.insert(hash, node.release(), weight);
    }
    credit.amount -= weight;
    return true;
  }

  /// Dead entries go before live ones. May free nothing, but always makes progress.
  static void free_some(StripeType& stripe, Instant now, Credit& credit, Removals& removals) {
    const std::size_t before = credit.amount;
    const auto sink = [&](const Removal& removal) { credit.amount += removals.add(removal); };
    if (has_dead_entries(stripe, now)) [[unlikely]] {
      remove_some_dead(stripe, now, sink);
    }
    if (credit.amount == before) sink(noting_expiry(stripe.evict(), now));
  }

  static bool has_dead_entries(const StripeType& stripe, Instant now) noexcept {
    return stripe.has_cleared_entries() || stripe.may_have_expired(now);
  }

  /// Works for a bounded time, so that the lock is never held long.
  template <class Sink>
  [[gnu::noinline]] static void remove_some_dead(StripeType& stripe, Instant now, Sink sink) {
    for (int groups = 0; groups < 8 && has_dead_entries(stripe, now); ++groups) {
      if (stripe.has_cleared_entries()) {
        stripe.purge_some(sink);
      } else {
        stripe.expire_some(now, sink);
      }
    }
  }

  /// Takes from the next stripe that has its share; in a full round of none, from any.
  [[gnu::noinline]] void evict_from_a_large_stripe(Instant now, Credit& credit,
                                                   Removals& removals) {
    for (std::size_t visited = 0; visited <= 2 * stripe_mask_ + 1; ++visited) {
      StripeType& stripe = stripes_[++borrow_cursor_ & stripe_mask_];
      const std::lock_guard lock{stripe.mutex};
      if (stripe.weight() > 0 && (stripe.weight() >= fair_share() || visited > stripe_mask_)) {
        free_some(stripe, now, credit, removals);
        return;
      }
    }
  }

  Instant sweep() {
    const Instant now = clock_.now();
    for (std::size_t index = 0; index <= stripe_mask_; ++index) {
      StripeType& stripe = stripes_[index];
      for (bool more = true; more;) {
        Removals removals{*this};
        Credit credit{room_};
        const std::lock_guard lock{stripe.mutex};
        remove_some_dead(stripe, now,
                         [&](const Removal& removal) { credit.amount += removals.add(removal); });
        more = has_dead_entries(stripe, now);
      }
    }
    return after(clock_.exact_now(), sweep_period);
  }

  void dispose(const Removal& removal) noexcept {
    counters_.add(static_cast<Tally>(removal.cause));
    if (options_.on_removal) [[unlikely]] {
      notify(*static_cast<const NodeType*>(removal.entry), removal.cause);
    }
    const double pressure = static_cast<double>(removal.weight) * pressure_per_weight_;
    retire({removal.entry, NodeType::destroy}, static_cast<std::size_t>(std::max(pressure, 1.0)));
  }

  void notify(const NodeType& node, RemovalCause cause) noexcept {
    try {
      options_.on_removal(owned_key<Key>(node.key()), node.value(), cause);
    } catch (...) {
      counters_.add(Tally::error);
      report_current_error(options_.on_event);
    }
  }

  const Clock clock_;
  const std::size_t stripe_mask_;
  std::unique_ptr<StripeType[]> stripes_;
  std::array<PublishedBuckets, 1U << stripe_bits> buckets_{};  // Apart from what writers change.
  const LocalOptions<Key, Value> options_;
  // So that a thread holds back at most about a 64th of the capacity.
  const double pressure_per_weight_ =
      64.0 * reclaim_pressure / std::max(static_cast<double>(options_.capacity), 1.0);
  ThreadCounters<Tally> counters_;
  alignas(cache_line) std::atomic<std::size_t> room_;  // Capacity that no entry has claimed.
  alignas(cache_line) SpinMutex borrow_mutex_;
  std::size_t borrow_cursor_ = 0;  // Guarded by `borrow_mutex_`.
  Job sweeper_{clock_, [this] { return sweep(); }};
};

}  // namespace cachewright::detail
