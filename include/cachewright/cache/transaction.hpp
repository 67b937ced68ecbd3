#pragma once

#include <concepts>

#include "cachewright/engine/unit_of_work.hpp"

namespace cachewright {

/// Runs `work`, which begins and ends a database transaction, and returns its result.
///
/// Every key or tag that `work` writes or invalidates on this thread, in any cache, is fenced at
/// once and invalidated when `work` ends, however it ends. No value is published. A miss inside
/// `work` goes to the store and is neither cached nor shared, so it sees the transaction's own
/// writes, and its snapshot reaches no one else. Nested calls join the outermost.
///
/// Throws what `work` throws, or `WriteError` (`applied`) if an invalidation is being retried.
template <std::invocable Work>
decltype(auto) transaction(Work&& work) {
  return detail::UnitOfWork::run([&](detail::UnitOfWork& unit) -> decltype(auto) {
    const auto inside = unit.as_transaction();
    return work();
  });
}

}  // namespace cachewright
