#pragma once

#include <algorithm>

#include "cachewright/core/error.hpp"
#include "cachewright/core/platform.hpp"
#include "cachewright/ports/shared_tier.hpp"

namespace cachewright {

CACHEWRIGHT_INLINE void TierTargets::drop_repeats() {
  for (auto* names : {&keys, &tags}) {
    std::sort(names->begin(), names->end());
    names->erase(std::unique(names->begin(), names->end()), names->end());
  }
}

CACHEWRIGHT_INLINE void SharedEntries::run_all(TierRequests requests) {
  const auto run = [this](const TierRequest& call) {
    using Kind = TierRequest::Kind;
    switch (call.kind) {
      case Kind::read:
        return read(call.entries, call.with_ttl);
      case Kind::lease:
        return lease(call.entries, call.writer->token, call.duration, call.refresh);
      case Kind::extend:
        return extend(call.targets->keys, call.writer->token, call.duration);
      case Kind::fill:
        return fill(call.entries, call.writer->token);
      case Kind::fence:
        return fence(*call.targets, *call.writer, call.duration, call.again);
      case Kind::settle:
        return settle(*call.targets, *call.writer,
                      call.entries.empty() ? nullptr : call.entries.front());
    }
  };
  std::exception_ptr timeout;
  for (TierRequest* request : requests) {
    try {
      request->failure = timeout;
      if (!timeout) run(*request);
    } catch (const Timeout&) {
      request->failure = timeout = std::current_exception();
    } catch (...) {
      request->failure = std::current_exception();
    }
  }
}

}  // namespace cachewright
