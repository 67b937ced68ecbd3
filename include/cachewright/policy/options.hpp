#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "cachewright/core/shared_tier.hpp"
#include "cachewright/guard/load_limit.hpp"
#include "cachewright/local/options.hpp"

namespace cachewright {

/// Names a group of one cache's entries, so that they can be invalidated together.
struct Tag {
  std::string name;
};

/// Asks `get` to skip the in-process tier, and so to see what any process has written.
inline constexpr struct Fresh {
} fresh{};

template <class Key, class Value>
struct Options {
  /// The in-process tier's most entries, or with a weigher its most weight. 0 turns it off.
  std::size_t capacity = default_capacity;
  /// How long a value lives, in both tiers together. Hits do not extend it.
  Duration ttl = default_ttl;
  /// The shared tier, for example `redis.tier("users")`.
  std::shared_ptr<SharedTier> remote{};

  /// Overrides `ttl` for each value.
  TtlChooser<Key, Value> ttl_for{};
  /// Each TTL is shortened by a random part of up to this, so that entries do not expire together.
  double ttl_jitter = 0.1;
  /// How long "no such row" is remembered, and never longer than `ttl`. 0 means not at all.
  Duration absent_ttl = std::chrono::seconds{10};
  /// The tags of a key's entry. Called before each load, so it cannot depend on the value.
  std::function<std::vector<Tag>(const Key&)> tags_for{};
  /// For a loader whose database calls different keys equal: the same text for exactly the keys of
  /// one row, as `MySqlTable::identity` gives. It replaces a store's own. Not for `WriteBehind`.
  std::function<std::optional<std::string>(const Key&)> identity{};
  Weigher<Key, Value> weigher{};

  /// The longest that a call waits for other callers, the load limit or a journal. It does not
  /// interrupt a loader; the adapters have timeouts of their own.
  Duration timeout = std::chrono::seconds{10};
  /// Null gives the cache a `LoadLimit` of its own, with default options.
  std::shared_ptr<LoadLimit> load_limit{};

  /// A value that is hit with less than this left to live is reloaded in the background, by one
  /// process. 0 turns it off. Not for `CacheAside`, which has no loader of its own.
  Duration refresh_ahead{0};
  /// For this long after it expires, a value in the in-process tier answers a read whose load
  /// fails, with `is_stale()` set. An invalidated or cleared one never does.
  Duration stale_if_error{0};

  /// The longest that the in-process tier may serve a value that another process has changed.
  Duration max_staleness = std::chrono::seconds{1};
  /// For loaders that read replicas which the library cannot see: after a write, nothing is cached
  /// for the key for this long, and then it is deleted again. Must exceed the replicas' lag.
  Duration double_delete_delay{0};
  /// Lets writes go on while the shared tier is unreachable; their invalidations are replayed
  /// later. Until then, processes that can reach it may read old values.
  bool write_without_remote = false;

  /// Hears of values that leave the in-process tier.
  RemovalListener<Key, Value> on_removal{};
  /// For logging and tracing: hears of loads, writes, and failures that reach no caller.
  EventHook on_event{};
  /// Null means the system's monotonic clock. The shared tier always runs in real time.
  ManualClock* clock = nullptr;
};

struct WarmOptions {
  /// Keys in one load.
  std::size_t batch_size = 500;
  /// In place of `ttl_jitter`, so that entries loaded together expire far apart.
  double ttl_spread = 0.5;
  /// Gets the number of keys done so far, after each batch.
  std::function<void(std::size_t)> on_progress{};
  std::stop_token stop{};
};

namespace detail {

template <class Key, class Value>
[[nodiscard]] Options<Key, Value> validated(Options<Key, Value> options,
                                            EventHook hook_for_problems) {
  require(options.ttl > Duration{0}, "ttl must be positive");
  require(options.ttl_jitter >= 0 && options.ttl_jitter < 1, "ttl_jitter must be in [0, 1)");
  require(options.absent_ttl >= Duration{0}, "absent_ttl must not be negative");
  require(options.timeout > Duration{0}, "timeout must be positive");
  require(options.max_staleness >= Duration{20}, "max_staleness must be at least 20 ms");
  require(options.double_delete_delay >= Duration{0}, "double_delete_delay must not be negative");
  require(options.refresh_ahead >= Duration{0} &&
              static_cast<double>(options.refresh_ahead.count()) <
                  static_cast<double>(std::min(options.ttl, Duration{end_of_time / 4}).count()) *
                      (1 - options.ttl_jitter),
          "refresh_ahead must be from 0 to under the shortest jittered ttl");
  require(options.stale_if_error >= Duration{0}, "stale_if_error must not be negative");
  options.stale_if_error = std::min(options.stale_if_error, Duration{end_of_time / 4});
  options.on_event = std::move(hook_for_problems);
  options.absent_ttl = std::min(options.absent_ttl, options.ttl);
  if (!options.load_limit) options.load_limit = std::make_shared<LoadLimit>();
  return options;
}

}  // namespace detail
}  // namespace cachewright
