#pragma once

// Applies a batch of invalidations to a cache, or to a bare shared tier.

#include <functional>
#include <thread>

#include "cachewright/cachewright.hpp"
#include "cachewright/cdc/invalidations.hpp"
#include "cachewright/cdc/rule.hpp"

namespace cachewright::detail::cdc {

struct Target {
  /// Returns false, having done nothing, if a key is not one of the cache's type.
  std::function<bool(const Invalidations&)> invalidate;
  bool is_private = false;  // It has no shared tier.
  std::function<void(const TierTargets&)> reload{};
};

template <Nameable Key>
[[nodiscard]] std::optional<std::vector<Key>> parse_keys(const std::vector<std::string>& texts) {
  std::vector<Key> keys;
  keys.reserve(texts.size());
  for (const std::string& text : texts) {
    std::optional<Key> key = parse_key<Key>(text);
    if (!key) return std::nullopt;
    keys.push_back(std::move(*key));
  }
  return keys;
}

/// Leaves out what cannot be one of the cache's keys.
template <Nameable Key, class Value, class Eviction>
void invalidate_guesses(BasicCache<Key, Value, Eviction>& cache,
                        std::span<const std::string> texts) try {
  std::vector<Key> keys;
  for (const std::string& text : texts) {
    if (std::optional<Key> key = parse_key<Key>(text)) keys.push_back(std::move(*key));
  }
  if (!keys.empty()) cache.invalidate_many(keys);
} catch (const InvalidArgument&) {  // A column's character set may lack a letter's other case.
  if (texts.size() == 1) return;
  invalidate_guesses(cache, texts.first(texts.size() / 2));
  invalidate_guesses(cache, texts.subspan(texts.size() / 2));
}

template <Nameable Key, class Value, class Eviction>
[[nodiscard]] Target target_for(BasicCache<Key, Value, Eviction>& cache, const CdcRule& rule) {
  require(rule.double_delete_delay == Duration{0}, "set double_delete_delay on the cache itself");
  if constexpr (std::default_initializable<Key>) {
    require(rule.key.empty() ||
                std::cmp_equal(std::ranges::count(key_text(Key{}), ':') + 1, rule.key.size()),
            "the rule's key columns and the parts of the cache's key differ in number");
  }
  const auto invalidate = [&cache](const Invalidations& invalidations) {
    const TierTargets& targets = invalidations.targets;
    const auto keys = parse_keys<Key>(targets.keys);
    if (!keys) return false;
    std::vector<Tag> tags;
    tags.reserve(targets.tags.size());
    for (const std::string& name : targets.tags) tags.push_back({name});
    if (targets.everything) cache.clear();
    if (!keys->empty()) cache.invalidate_many(*keys);
    if (!tags.empty()) cache.invalidate_many(tags);
    invalidate_guesses(cache, invalidations.guessed_keys);
    return true;
  };
  return {invalidate, !cache.has_shared_tier()};
}

template <Nameable Key, class Value, class Eviction>
[[nodiscard]] Target target_for(ReadThrough<Key, Value, Eviction>& cache, const CdcRule& rule) {
  Target target = target_for(static_cast<BasicCache<Key, Value, Eviction>&>(cache), rule);
  target.reload = [&cache](const TierTargets& targets) {
    if (const auto keys = parse_keys<Key>(targets.keys)) static_cast<void>(cache.get_many(*keys));
  };
  return target;
}

/// Adds a listener for a moment, as a cache would. That makes the tier throw if its server lacks
/// something that it needs.
inline void require_usable(SharedTier& tier) {
  struct IgnoringListener final : TierListener {
    void on_invalidated(const TierTargets& /*targets*/) noexcept override {}
    void on_filled() noexcept override {}
    void on_heartbeat(Instant /*moment*/) noexcept override {}
    void on_failure(const char* /*cause*/) noexcept override {}
  } listener;
  static_cast<void>(tier.listen(listener, Duration{1000}));
}

[[nodiscard]] inline Target target_for(const std::shared_ptr<SharedTier>& tier,
                                       const CdcRule& rule) {
  require(tier != nullptr, "the shared tier is a null pointer");
  require(rule.double_delete_delay >= Duration{0} && rule.double_delete_delay <= Duration{60'000},
          "double_delete_delay must be from 0 to a minute");
  require_usable(*tier);
  return {[tier, delay = rule.double_delete_delay](const Invalidations& invalidations) {
    TierTargets targets = invalidations.targets;
    targets.keys.insert(targets.keys.end(), invalidations.guessed_keys.begin(),
                        invalidations.guessed_keys.end());
    if (!invalidations.guessed_keys.empty()) targets.drop_repeats();
    const TierWriter writer{random_token()};
    if (delay == Duration{0}) {
      tier->settle(targets, writer, nullptr);
    } else if (!targets.everything) {
      // The fence expires by itself, even if this process dies.
      tier->fence(targets, writer, delay, false);
    } else {
      tier->settle(targets, writer, nullptr);
      std::this_thread::sleep_for(delay);
      tier->settle(targets, writer, nullptr);
    }
    return true;
  }};
}

}  // namespace cachewright::detail::cdc
