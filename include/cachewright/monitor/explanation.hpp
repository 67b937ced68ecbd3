#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cachewright/ports/shared_tier.hpp"

namespace cachewright {

/// What one tier has for a key.
struct TierStatus {
  enum class Content : std::uint8_t { nothing, value, absence };

  Content content = Content::nothing;
  Duration age{0};          ///< Since it was loaded or written; in-process, to 100 ms.
  Duration ttl{0};          ///< What is left.
  bool is_loading = false;  ///< A load is under way; in a shared tier, it holds the lease.
  bool is_writing = false;  ///< A write's fence stands, so nothing is cached.
  std::vector<std::string> tags{};

  /// For example "a value, 12.3 s old, 287.0 s left".
  [[nodiscard]] std::string text() const;
};

/// Where a key stands. Each part is read at a moment of its own.
struct Explanation {
  TierStatus local{};
  bool is_local_bypassed = false;  ///< Other processes' invalidations cannot be heard.
  std::optional<TierStatus> remote{};
  bool is_pending = false;  ///< A journal holds a change that the store lacks.

  /// A line for each tier.
  [[nodiscard]] std::string text() const;
};

/// What a shared tier has for a key's text. Changes nothing, and throws if the tier fails.
[[nodiscard]] TierStatus inspect(SharedTier& tier, std::string key);

}  // namespace cachewright
