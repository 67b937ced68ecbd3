#pragma once

#include "cachewright/guard/load_limit.hpp"
#include "cachewright/guard/permits.hpp"

namespace cachewright {

CACHEWRIGHT_INLINE LoadLimit::LoadLimit(LoadLimitOptions options)
    : permits_{std::make_shared<detail::Permits>(options)} {
  detail::require(options.concurrent > 0, "a load limit must allow at least one concurrent load");
  detail::require(options.per_second >= 0, "loads per second must not be negative");
}

CACHEWRIGHT_INLINE std::size_t LoadLimit::running() const noexcept {
  return permits_->running();
}

CACHEWRIGHT_INLINE std::size_t LoadLimit::waiting() const noexcept {
  return permits_->waiting();
}

CACHEWRIGHT_INLINE std::uint64_t LoadLimit::refused() const noexcept {
  return permits_->refused();
}

}  // namespace cachewright
