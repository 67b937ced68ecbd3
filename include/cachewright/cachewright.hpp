#pragma once

// The in-process tier and the four policies. Needs only the standard library and threads.

#include "cachewright/core/transaction.hpp"
#include "cachewright/core/version.hpp"
#include "cachewright/eviction/adaptive.hpp"
#include "cachewright/eviction/lfu.hpp"
#include "cachewright/eviction/lru.hpp"
#include "cachewright/eviction/ttl.hpp"
#include "cachewright/local/local_cache.hpp"
#include "cachewright/policy/cache_aside.hpp"
#include "cachewright/policy/metrics.hpp"
#include "cachewright/policy/read_through.hpp"
#include "cachewright/policy/write_behind.hpp"
#include "cachewright/policy/write_through.hpp"
