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

#include "cachewright/engine/read_options.hpp"
#include "cachewright/guard/load_limit.hpp"
#include "cachewright/local/options.hpp"
#include "cachewright/ports/rows.hpp"
#include "cachewright/ports/shared_tier.hpp"

namespace cachewright {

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

  /// The longest that a call waits for other callers, the load limit, a journal or a `Reply`. It
  /// does not interrupt a loader that blocks; the adapters have timeouts of their own.
  Duration timeout = std::chrono::seconds{10};
  /// Null gives the cache a `LoadLimit` of its own, with default options.
  std::shared_ptr<LoadLimit> load_limit{};

  /// A value that is hit with less than this left to live is reloaded in the background, by one
  /// process. Under `ttl_for` that is at most half of the value's TTL. 0 turns it off. Not for
  /// `CacheAside`, which has no loader of its own.
  Duration refresh_ahead{0};
  /// For this long after it expires, a value in the in-process tier answers a read whose load
  /// fails, with `is_stale()` set, and then the key's reads for a second without a load. An
  /// invalidated or cleared one never does.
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

}  // namespace cachewright
