#pragma once

// How a database tells caches of changes that none of their own calls named: a foreign key's
// cascade, or the loss of a primary.

#include <functional>

#include "cachewright/core/time.hpp"
#include "cachewright/runtime/listeners.hpp"

namespace cachewright::detail {

/// A cache with a loader or a store of the user's own, which may read any database.
struct CacheOfUnknownSource {
  Duration max_staleness;
  std::function<void()> clear;
};

[[nodiscard]] inline Listeners<CacheOfUnknownSource>& caches_of_unknown_source() {
  return per_process<Listeners<CacheOfUnknownSource>>();
}

}  // namespace cachewright::detail
