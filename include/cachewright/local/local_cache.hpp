#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/core/key.hpp"
#include "cachewright/core/ref.hpp"
#include "cachewright/eviction/adaptive.hpp"
#include "cachewright/local/options.hpp"
#include "cachewright/local/requirements.hpp"
#include "cachewright/local/tier.hpp"

namespace cachewright {

/// A bounded in-process map with expiry. Every call is thread-safe; `get` takes no lock and
/// allocates nothing.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
class LocalCache {
 public:
  /// Throws `InvalidArgument` unless the TTL is positive.
  explicit LocalCache(LocalOptions<Key, Value> options = {}) : tier_{std::move(options)} {}

  /// Empty if the key is not cached or has expired.
  [[nodiscard, gnu::always_inline]] Ref<Value> get(KeyView<Key> key) {
    const std::uint64_t hash = tier_.prepare_read(key);
    Ref<Value> found = tier_.find(hash, key, tier_.clock().now());
    if (!found) tier_.count_misses(1);
    return found;
  }

  /// One result for each key, in order. On a large cache, faster than a loop of `get`.
  [[nodiscard]] std::vector<Ref<Value>> get_many(std::span<const Key> keys) {
    std::vector<Ref<Value>> found = tier_.find_many(keys, tier_.clock().now());
    tier_.count_misses(
        static_cast<std::size_t>(std::ranges::count(found, nullptr, &Ref<Value>::get)));
    return found;
  }

  /// Stores `value`, for `ttl` if given. An entry heavier than the capacity, or with a TTL of
  /// zero, is not stored and evicts nothing; the key's older value goes all the same.
  ///
  /// Throws `InvalidArgument` if `ttl` is negative.
  void put(const Key& key, Value value, std::optional<Duration> ttl = std::nullopt) {
    detail::require(!ttl || *ttl >= Duration{0}, "ttl must not be negative");
    const std::uint64_t hash = detail::hash_key(key);
    tier_.prepare_write(hash);
    const std::size_t weight = tier_.weight_of(key, value);
    const Duration lifetime = ttl ? *ttl : tier_.ttl_of(key, value);
    auto node = Tier::NodeType::make(key, std::move(value));
    const Instant now = tier_.clock().now();
    node->set_expiry(tier_.clock().expiry(now, lifetime));
    typename Tier::Removals removals{tier_};
    tier_.insert(hash, node, weight, now, removals);
  }

  /// Returns whether the key was cached.
  bool erase(KeyView<Key> key) {
    typename Tier::Removals removals{tier_};
    return tier_.erase(detail::hash_key(key), key, removals);
  }

  /// Removes every entry, in constant time. A large cache's memory is freed in the background.
  void clear() { tier_.clear(); }

  /// The number of entries. Counts expired ones until the next sweep, at most a second away.
  std::size_t size() const { return tier_.size(); }

  /// The part of the capacity in use.
  [[nodiscard]] std::size_t weight() const noexcept { return tier_.weight(); }

  [[nodiscard]] LocalStats stats() const noexcept { return tier_.stats(); }

 private:
  using Tier = detail::LocalTier<Key, Value, Eviction>;

  Tier tier_;
};

}  // namespace cachewright
