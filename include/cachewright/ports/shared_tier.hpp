#pragma once

#include "cachewright/ports/journal_owners.hpp"
#include "cachewright/ports/tier_entries.hpp"
#include "cachewright/ports/tier_filter.hpp"
#include "cachewright/ports/tier_notices.hpp"

namespace cachewright {

/// A cache that processes share. Implement it to use something other than Redis.
///
/// Every call is thread-safe, safe to repeat, and atomic for each key. A call that fails throws a
/// `cachewright::Error`, within a bounded time; `Timeout` opens the caller's circuit breaker.
class SharedTier : public SharedEntries,
                   public SharedNotices,
                   public SharedFilter,
                   public JournalOwners {
 public:
  virtual ~SharedTier() = default;
};

}  // namespace cachewright
