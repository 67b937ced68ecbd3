#pragma once

#include "cachewright/ports/journal_owners.hpp"
#include "cachewright/ports/tier_entries.hpp"
#include "cachewright/ports/tier_filter.hpp"
#include "cachewright/ports/tier_notices.hpp"

namespace cachewright {
namespace detail {

class Remote;
struct Parts;

/// The half of the engine that works with a shared tier.
Remote* make_remote(const Parts& parts);

}  // namespace detail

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

  /// For the library: a cache's use of this tier, which the caller owns.
  [[nodiscard]] detail::Remote* attach(const detail::Parts& parts) const {
    return make_remote_(parts);
  }

 private:
  /// Named here, so that only a file that makes a tier compiles it.
  detail::Remote* (*make_remote_)(const detail::Parts&) = detail::make_remote;
};

}  // namespace cachewright
