#pragma once

// The in-process tier and the four policies. Needs only the standard library and threads.

#include "cachewright/cache/cache_aside.hpp"
#include "cachewright/cache/read_through.hpp"
#include "cachewright/cache/transaction.hpp"
#include "cachewright/cache/write_behind.hpp"
#include "cachewright/cache/write_through.hpp"
#include "cachewright/core/version.hpp"
#include "cachewright/eviction/adaptive.hpp"
#include "cachewright/eviction/lfu.hpp"
#include "cachewright/eviction/lru.hpp"
#include "cachewright/eviction/ttl.hpp"
#include "cachewright/local/local_cache.hpp"
#include "cachewright/monitor/metrics.hpp"

#if defined(CACHEWRIGHT_COMPILED)
extern template std::unique_ptr<cachewright::detail::AnyStrategy>
cachewright::detail::make_strategy<cachewright::Adaptive>();
#else
#include "cachewright/definitions.hpp"
#endif
