#pragma once

// For tests: `ManualClock`, a store and a shared tier in memory with injectable faults, and the
// contracts that adapters must keep. Needs only the standard library, and no test framework.

#include "cachewright/cachewright.hpp"
#include "cachewright/testing/memory_store.hpp"
#include "cachewright/testing/memory_tier.hpp"
#include "cachewright/testing/store_contract.hpp"
#include "cachewright/testing/tier_contract.hpp"
