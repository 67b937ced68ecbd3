#pragma once

#include "cachewright/ports/shared_tier.hpp"

namespace cachewright::detail::cdc {

/// What one rule has yet to invalidate.
struct Invalidations {
  /// The number of keys, tags and clearings.
  [[nodiscard]] std::size_t size() const noexcept {
    return targets.keys.size() + targets.tags.size() + guessed_keys.size() +
           (targets.everything ? 1 : 0);
  }

  TierTargets targets{};
  /// The keys in lower case, in upper case and trimmed, in case the application normalises them.
  /// Some may not be valid keys of the cache.
  std::vector<std::string> guessed_keys{};
};

}  // namespace cachewright::detail::cdc
