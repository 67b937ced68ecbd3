#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <span>
#include <utility>
#include <vector>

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
  explicit LocalCache(LocalOptions<Key, Value> options = {})
      : options_{std::move(options)},
        tier_{{Node::type, detail::make_strategy<Eviction>, options_.capacity,
               static_cast<bool>(options_.weigher), options_.clock,
               detail::RemovalHook::of<Node>(options_.on_removal), &options_.on_event}} {
    detail::require(options_.ttl > Duration{0}, "ttl must be positive");
  }

  /// Empty if the key is not cached or has expired.
  [[nodiscard, gnu::always_inline]] Ref<Value> get(KeyView<Key> key) {
    const std::uint64_t hash = tier_.prepare_read(key);
    const Instant now = tier_.clock().now();
    if (auto hit = tier_.find_quickly<Node, Eviction>(hash, key, now)) [[likely]] {
      return Node::value_of(std::move(hit));
    }
    return find(key, hash, now);
  }

  /// One result for each key, in order. On a large cache, faster than a loop of `get`.
  [[nodiscard]] std::vector<Ref<Value>> get_many(std::span<const Key> keys) {
    std::vector<Ref<Value>> found;
    tier_.find_many<Node, Eviction>(keys, tier_.clock().now(), found);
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
    const detail::AnyKey any = detail::any_key(key);
    tier_.prepare_write(any.hash);
    const std::size_t weight = detail::weight_of(options_.weigher, key, value);
    if (!ttl) ttl = options_.ttl_for ? options_.ttl_for(key, value) : options_.ttl;
    detail::OwnedNode node = Node::make(any, std::move(value));
    const Instant now = tier_.clock().now();
    node->set_expiry(tier_.clock().expiry(now, *ttl));
    detail::Removals removals{tier_};
    tier_.insert(any, node, weight, now, removals);
  }

  /// Returns whether the key was cached.
  bool erase(KeyView<Key> key) {
    detail::Removals removals{tier_};
    return tier_.erase(detail::any_view<Key>(key, detail::hash_key(key)), removals);
  }

  /// Removes every entry, in constant time. A large cache's memory is freed in the background.
  void clear() { tier_.clear(); }

  /// The number of entries. Counts expired ones until the next sweep, at most a second away.
  std::size_t size() const { return tier_.size(); }

  /// The part of the capacity in use.
  [[nodiscard]] std::size_t weight() const noexcept { return tier_.weight(); }

  [[nodiscard]] LocalStats stats() const noexcept { return tier_.stats(); }

 private:
  using Node = detail::TypedNode<Key, Value, detail::NoBirth>;

  [[gnu::noinline]] Ref<Value> find(KeyView<Key> key, std::uint64_t hash, Instant now) {
    if (tier_.may_have(hash)) {
      if (auto found = tier_.find(detail::any_view<Key>(key, hash), now))
        return Node::value_of(std::move(found));
    }
    tier_.count_misses(1);
    return {};
  }

  const LocalOptions<Key, Value> options_;
  detail::LocalTier tier_;
};

}  // namespace cachewright
