#pragma once

#include "cachewright/ports/shared_tier.hpp"

namespace cachewright::detail::cdc {

/// What one rule has yet to invalidate.
struct Batch {
  /// The number of keys, tags and clearings.
  [[nodiscard]] std::size_t size() const noexcept {
    return targets.keys.size() + targets.tags.size() + guessed_keys.size() +
           (targets.everything ? 1 : 0);
  }

  TierTargets targets{};
  /// Normalised forms of the keys. The cache may not use them, nor even be able to hold them.
  std::vector<std::string> guessed_keys{};
};

}  // namespace cachewright::detail::cdc
