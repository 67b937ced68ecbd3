#pragma once

#include "cachewright/core/platform.hpp"

namespace cachewright::detail {

struct RunningTask;

/// What a thread is doing for the library.
struct ThreadState {
  /// It delivers notices or renews leases, for many caches. So it runs no hook and no value's
  /// destructor, and leaves those to a job of the cache that they belong to.
  bool is_upkeep = false;
  /// It runs a cache's job. A value may own that very cache, whose destructor waits for the job to
  /// end, so no value is destroyed until then.
  bool defers_reclaiming = false;
  const RunningTask* task = nullptr;  // The innermost.
};

CACHEWRIGHT_PROCESS_WIDE inline constinit thread_local ThreadState this_thread{};

}  // namespace cachewright::detail
