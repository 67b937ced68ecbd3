#pragma once

// The untyped parts of the library. `cachewright.hpp` includes them, unless `CACHEWRIGHT_COMPILED`
// is defined: then exactly one source file of the program must.

#include "cachewright/engine/async/entry.ipp"
#include "cachewright/engine/engine.ipp"
#include "cachewright/engine/shared/remote.ipp"
#include "cachewright/engine/unit_of_work.ipp"
#include "cachewright/engine/unit_turns.ipp"
#include "cachewright/eviction/adaptive.hpp"
#include "cachewright/guard/load_limit.ipp"
#include "cachewright/local/node.ipp"
#include "cachewright/local/tier.ipp"
#include "cachewright/monitor/explanation.ipp"
#include "cachewright/monitor/metrics.ipp"
#include "cachewright/monitor/prometheus.ipp"
#include "cachewright/ports/shared_tier.ipp"
#include "cachewright/runtime/clock.ipp"
#include "cachewright/runtime/hazard.ipp"

#if defined(CACHEWRIGHT_COMPILED)
// Otherwise `journal.hpp` has it, so that other files are spared it.
#include "cachewright/write_behind/writer.ipp"

template std::unique_ptr<cachewright::detail::AnyStrategy>
cachewright::detail::make_strategy<cachewright::Adaptive>();
#endif
