#pragma once

#include <algorithm>
#include <cstdint>
#include <unordered_map>

#include "cachewright/core/time.hpp"

namespace cachewright::detail {

/// Keys, by their hashes, that are to be left alone until some time. Not thread-safe.
class RestingKeys {
 public:
  [[nodiscard]] bool has(std::uint64_t hash, Instant now) const noexcept {
    const auto found = ends_.find(hash);
    return found != ends_.end() && now < found->second;
  }

  /// Allocates only for a key that is not resting.
  [[gnu::noinline]] void rest(std::uint64_t hash, Instant now, Instant until) {
    ends_[hash] = until;
    if (ends_.size() < next_pruning_) return;
    std::erase_if(ends_, [&](const auto& each) { return each.second <= now; });
    next_pruning_ = std::max(2 * ends_.size(), fewest_to_prune);
  }

 private:
  static constexpr std::size_t fewest_to_prune = 1024;

  std::unordered_map<std::uint64_t, Instant> ends_;
  std::size_t next_pruning_ = fewest_to_prune;
};

}  // namespace cachewright::detail
