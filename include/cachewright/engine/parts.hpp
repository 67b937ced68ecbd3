#pragma once

#include "cachewright/engine/postponed_writes.hpp"
#include "cachewright/guard/breaker.hpp"
#include "cachewright/guard/permits.hpp"
#include "cachewright/monitor/monitor.hpp"
#include "cachewright/runtime/background_keys.hpp"

namespace cachewright::detail {

/// What the procedures of one cache work with. Each part keeps its own data, and is thread-safe.
struct Parts {
  const Settings& settings;
  const RowType& type;
  const RowRules& rules;
  Monitor& monitor;
  Trust& trust;
  LocalState& local;
  Permits& permits;
  Breaker& store_breaker;
  PostponedWrites& postponed;
  const ReplyLimits& reply_limits;
  Remote* remote = nullptr;             // Null without a shared tier.
  BackgroundKeys* refresher = nullptr;  // Null without `refresh_ahead`.
};

/// Asks for a refresh of a value that was hit, if its time has come.
[[gnu::noinline]] inline void refresh_if_due(const Parts& parts, const AnyKey& key,
                                             const Node& value, Instant now) noexcept {
  const LocalState::Glimpse entry = parts.local.glimpse_of(value, true, now);
  if (parts.rules.is_due(entry.age, Duration{entry.expiry - now})) parts.refresher->request(key);
}

}  // namespace cachewright::detail
