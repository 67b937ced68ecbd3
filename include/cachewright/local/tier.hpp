#pragma once

// The in-process tier. Keys are spread over stripes, each with a lock for writers; readers take
// none. All stripes draw on one capacity, so nothing is evicted while there is room anywhere, and
// an entry may weigh more than a stripe's share. No thread holds two stripes' locks at once.
//
// Only the hit knows the types of the key, the value and the strategy.

#include <algorithm>
#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "cachewright/core/event.hpp"
#include "cachewright/local/any_strategy.hpp"
#include "cachewright/local/bucket.hpp"
#include "cachewright/local/node.hpp"
#include "cachewright/local/options.hpp"
#include "cachewright/runtime/clock.hpp"
#include "cachewright/runtime/thread_counters.hpp"

namespace cachewright::detail {

class LocalTier;
class Stripes;

/// A node that has left its stripe, with the table's reference to it.
struct Removal {
  Entry* entry;
  RemovalCause cause;
  std::size_t weight;
};

/// Collects removed entries while locks are held. Its destructor runs the listener and the values'
/// destructors, so declare it before any lock.
class Removals {
 public:
  explicit Removals(LocalTier& tier) noexcept : tier_{tier} {}
  Removals(const Removals&) = delete;
  Removals& operator=(const Removals&) = delete;
  ~Removals() { dispose(); }

  /// Does now what the destructor would.
  void dispose() noexcept {
    if (first_.entry != nullptr) dispose_all();
  }

  /// Makes sure that so many more can be added. An empty one has room for one.
  void reserve(std::size_t count) {
    if (count > 1 || first_.entry != nullptr) grow(count);
  }

  /// Field by field: the removal has just been written so, and a wider read would wait for that.
  void add(const Removal& removal) noexcept {
    freed_ += removal.weight;
    if (first_.entry != nullptr) return add_to_rest(removal.entry, removal.cause, removal.weight);
    first_.entry = removal.entry;
    first_.cause = removal.cause;
    first_.weight = removal.weight;
  }

  /// The weight that was added since the last call.
  [[nodiscard]] std::size_t take_freed() noexcept { return std::exchange(freed_, 0); }

 private:
  void dispose_all() noexcept;
  void dispose_rest() noexcept;
  void grow(std::size_t count);
  void add_to_rest(Entry* entry, RemovalCause cause, std::size_t weight) noexcept;

  LocalTier& tier_;
  Removal first_{};
  std::size_t freed_ = 0;
  std::vector<Removal> rest_;
};

/// Calls a user's `RemovalListener`.
struct RemovalHook {
  void (*call)(const void* listener, const Entry&, RemovalCause) = nullptr;
  const void* listener = nullptr;

  template <class NodeOf, class Key, class Value>
  [[nodiscard]] static RemovalHook of(const RemovalListener<Key, Value>& listener) noexcept {
    if (!listener) return {};
    return {[](const void* own, const Entry& entry, RemovalCause cause) {
              const NodeOf& node = NodeOf::of(entry);
              (*static_cast<const RemovalListener<Key, Value>*>(own))(owned_key<Key>(node.key()),
                                                                      node.value(), cause);
            },
            &listener};
  }
};

class LocalTier {
 public:
  /// What it refers to must outlive the tier.
  struct Plan {
    const NodeType& type;
    MakeStrategy make_strategy;
    std::size_t capacity;
    bool is_weighted;
    ManualClock* clock;
    RemovalHook on_removal{};
    const EventHook* on_event = nullptr;
  };

  explicit LocalTier(const Plan& plan);
  LocalTier(const LocalTier&) = delete;
  LocalTier& operator=(const LocalTier&) = delete;
  ~LocalTier();

  /// Returns once the listener is not running in the background, and never runs there again.
  void stop() noexcept;

  [[nodiscard]] const Clock& clock() const noexcept { return clock_; }
  [[nodiscard]] const NodeType& type() const noexcept { return type_; }

  /// Hashes a key and starts to fetch its bucket. Read the clock after this, while the fetch runs.
  template <class View>
  [[nodiscard, gnu::always_inline]] std::uint64_t prepare_read(const View& key) const {
    const std::uint64_t hash = hash_key(key);
    __builtin_prefetch(&buckets_of(hash).home_of(hash));
    return hash;
  }

  /// The usual hit: no lock, no allocation, and no write to a line that other cores read, unless
  /// the strategy's mark changes. If it finds nothing, `find` may yet.
  template <class NodeOf, class Eviction, class View>
  [[nodiscard, gnu::always_inline]] Ref<Node> find_quickly(std::uint64_t hash, const View& key,
                                                           Instant now) {
    ReaderRecord* thread = own_record;
    const Buckets buckets = buckets_of(hash);
    const auto* place = buckets.home_of(hash).first_match(hash);
    auto* node = static_cast<NodeOf*>(prefetched_entry<NodeOf>(place, key));
    HazardSlot* hazard = thread != nullptr && node != nullptr ? thread->free_slot() : nullptr;
    if (hazard != nullptr) [[likely]] {
      if (protect(*hazard, node, buckets_[stripe_index(hash)], buckets, *place) &&
          is_hit(*node, key, now, *hazard)) [[likely]] {
        static_cast<StrategyOf<Eviction>*>(strategies_[stripe_index(hash)])->typed().on_hit(*node);
        counters_.add(*thread, Tally::hit);
        return {node, Pin{node, NodeOf::destroy, hazard}};
      }
      hazard->store(0, std::memory_order_release);
    }
    return {};
  }

  /// False for most keys that are not here, and for none that is.
  [[nodiscard, gnu::always_inline]] bool may_have(std::uint64_t hash) const noexcept {
    const Buckets buckets = buckets_of(hash);
    return buckets.home_of(hash).may_lead_to(hash) || buckets_of(hash) != buckets;
  }

  /// The key's live node, if there is one. Counts as a hit, which `inspect` does not.
  [[nodiscard]] Ref<Node> find(const AnyKey& key, Instant now);
  [[nodiscard]] Ref<Node> inspect(const AnyKey& key, Instant now);

  /// Looks up a batch, with the memory accesses of neighbouring keys overlapped.
  template <class NodeOf, class Eviction, class Key, class Value>
  void find_many(std::span<const Key> keys, Instant now, std::vector<Ref<Value>>& found) {
    constexpr std::size_t window = 16;
    std::array<std::uint64_t, window> hashes{};
    found.reserve(keys.size());
    while (found.size() < keys.size()) {
      const auto batch = keys.subspan(found.size(), std::min(window, keys.size() - found.size()));
      for (std::size_t at = 0; at < batch.size(); ++at) hashes[at] = prepare_read(batch[at]);
      for (std::size_t at = 0; at < batch.size(); ++at) {
        prefetched_entry<NodeOf>(buckets_of(hashes[at]).home_of(hashes[at]).first_match(hashes[at]),
                                 batch[at]);
      }
      for (std::size_t at = 0; at < batch.size(); ++at) {
        const KeyView<Key> key = batch[at];
        Ref<Node> node = find_quickly<NodeOf, Eviction>(hashes[at], key, now);
        if (!node && may_have(hashes[at])) node = find(any_view<Key>(key, hashes[at]), now);
        // Copies count references, and so leave the few hazard slots free for the next lookup.
        Ref<Value> hit = NodeOf::value_of(std::move(node));
        found.push_back(keys.size() > 4 ? Ref<Value>{hit} : std::move(hit));
      }
    }
  }

  void count_misses(std::size_t count) noexcept { counters_.add(Tally::miss, count); }

  /// Starts to fetch what a write to the key will need.
  void prepare_write(std::uint64_t hash) const noexcept;

  /// Takes `node` from the caller and stores it. If it is too heavy or already expired, leaves it
  /// with the caller, and only removes the key's older value.
  ///
  /// These two run no user code but the key's `==`. If that throws, or there is no memory, the key
  /// keeps its older value or none.
  void insert(const AnyKey& key, OwnedNode& node, std::size_t weight, Instant now,
              Removals& removals);

  /// Returns whether the key had a live entry.
  bool erase(const AnyKey& key, Removals& removals, RemovalCause cause = RemovalCause::erased);

  /// Takes constant time: all but a small cache's entries are freed in the background.
  void clear() noexcept;

  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] std::size_t weight() const noexcept;
  [[nodiscard]] LocalStats stats() const noexcept;

  /// Counts a removal, tells the listener, and lets the node go. Hold no lock.
  void dispose(const Removal& removal) noexcept;

  static constexpr std::size_t most_stripes = 64;

 private:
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

  struct Cleaner;

  [[nodiscard, gnu::always_inline]] std::size_t stripe_index(std::uint64_t hash) const noexcept {
    return hash >> 8 & stripe_mask_;  // The low byte is the tag, and the top picks the bucket.
  }

  [[nodiscard, gnu::always_inline]] Buckets buckets_of(std::uint64_t hash) const noexcept {
    return buckets_[stripe_index(hash)].load(std::memory_order_acquire);
  }

  template <class NodeOf, class View>
  [[gnu::always_inline]] static Entry* prefetched_entry(const std::atomic<Entry*>* place,
                                                        const View& key) noexcept {
    Entry* entry = place != nullptr ? place->load(std::memory_order_relaxed) : nullptr;
    if (entry != nullptr) NodeOf::prefetch(entry, key);
    return entry;
  }

  template <class NodeOf, class View>
  [[gnu::always_inline]] static bool is_hit(const NodeOf& node, const View& key, Instant now,
                                            HazardSlot& hazard) try {
    return same_key(node.key(), key) && node.is_plainly_live(now);
  } catch (...) {
    hazard.store(0, std::memory_order_release);
    throw;
  }

  bool admits(const AnyKey& key, const Node& node, std::size_t weight, Instant now,
              Removals& removals);
  bool notify(const Removal& removal) noexcept;
  Instant clean();

  const Clock clock_;
  const std::size_t stripe_mask_;
  std::array<PublishedBuckets, most_stripes> buckets_{};  // Apart from what writers change.
  std::array<AnyStrategy*, most_stripes> strategies_{};
  const NodeType& type_;
  const RemovalHook on_removal_;
  const EventHook* const on_event_;
  const bool needs_care_;  // Each insertion has to ask `admits`.
  const double pressure_per_weight_;
  ThreadCounters<Tally> counters_;
  std::unique_ptr<Stripes> stripes_;
  std::unique_ptr<Cleaner> cleaner_;
};

}  // namespace cachewright::detail
