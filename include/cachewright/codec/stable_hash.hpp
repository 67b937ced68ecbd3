#pragma once

// For adapters only: it needs xxHash.

#include <cstdint>
#include <string_view>

#include <xxhash.h>

namespace cachewright::detail {

/// The same in every process and release, so it may be stored or shared.
[[nodiscard]] inline std::uint64_t stable_hash(std::string_view bytes,
                                               std::uint64_t seed = 0) noexcept {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace cachewright::detail
