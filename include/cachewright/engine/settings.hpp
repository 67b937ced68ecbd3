#pragma once

#include <algorithm>
#include <cstddef>

#include "cachewright/core/error.hpp"
#include "cachewright/guard/load_limit.hpp"
#include "cachewright/local/tier.hpp"
#include "cachewright/ports/rows.hpp"
#include "cachewright/ports/shared_tier.hpp"

namespace cachewright::detail {

/// A cache's `Options`, apart from their types. What it points to belongs to the cache's `RowType`.
struct Settings {
  const KeyType* key_type;
  const NodeType* value_type;
  const NodeType* absence_type;
  MakeStrategy make_strategy;
  bool is_shareable;  // Keys and values have a form outside this process.

  std::size_t capacity;
  Duration ttl;
  SharedTier* remote;
  bool has_ttl_for;
  double ttl_jitter;
  Duration absent_ttl;
  bool has_tags_for;
  bool has_identity;
  bool has_weigher;
  Duration timeout;
  const LoadLimit* load_limit;
  Duration refresh_ahead;
  Duration stale_if_error;
  Duration max_staleness;
  Duration double_delete_delay;
  bool write_without_remote;
  RemovalHook on_removal;
  const EventHook* on_event;
  ManualClock* clock;
};

/// Throws `InvalidArgument`, naming the option, if one is out of range.
[[nodiscard, gnu::cold]] inline Settings validated(Settings settings, const Source* source) {
  constexpr Duration none{0};
  constexpr Duration longest{end_of_time / 4};
  require(settings.ttl > none, "ttl must be positive");
  require(settings.ttl_jitter >= 0 && settings.ttl_jitter < 1, "ttl_jitter must be in [0, 1)");
  require(settings.absent_ttl >= none, "absent_ttl must not be negative");
  require(settings.timeout > none, "timeout must be positive");
  require(settings.max_staleness >= Duration{20}, "max_staleness must be at least 20 ms");
  require(settings.double_delete_delay >= none, "double_delete_delay must not be negative");
  require(settings.refresh_ahead >= none &&
              static_cast<double>(settings.refresh_ahead.count()) <
                  static_cast<double>(std::min(settings.ttl, longest).count()) *
                      (1 - settings.ttl_jitter),
          "refresh_ahead must be from 0 to under the shortest jittered ttl");
  require(settings.stale_if_error >= none, "stale_if_error must not be negative");
  require(source != nullptr || settings.refresh_ahead == none,
          "refresh_ahead needs a cache that owns its loader");
  require(!settings.has_identity || source == nullptr || !source->has_journal(),
          "WriteBehind takes identity from its store");
  require(settings.remote == nullptr || settings.is_shareable,
          "a shared tier needs a key and a value with CACHEWRIGHT_FIELDS or a cachewright::Codec");
  settings.stale_if_error = std::min(settings.stale_if_error, longest);
  settings.absent_ttl = std::min(settings.absent_ttl, settings.ttl);
  return settings;
}

}  // namespace cachewright::detail
