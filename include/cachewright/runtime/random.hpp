#pragma once

#include <cstdint>
#include <string>

#include "cachewright/core/key.hpp"
#include "cachewright/runtime/process.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::detail {

/// Not for secrets. Differs between threads, and between a process and its forked child.
[[nodiscard]] inline std::uint64_t random_word() {
  thread_local std::uint64_t state = 0;
  thread_local unsigned seeded_at = ~0U;
  if (seeded_at != process_number()) [[unlikely]] {
    state = current_system->random_seed();
    seeded_at = process_number();
  }
  state += golden_ratio;
  return mix(state);
}

/// Holds for about `share` of all words.
[[nodiscard]] inline bool falls_within(std::uint64_t word, double share) noexcept {
  return static_cast<double>(word >> 11) < share * 0x1p53;
}

inline constexpr std::size_t token_size = 16;

/// Hexadecimal digits that name one lease, write or client.
[[nodiscard]] inline std::string random_token() {
  std::string token(token_size, '0');
  std::uint64_t bits = random_word();
  for (char& digit : token) digit = "0123456789abcdef"[std::exchange(bits, bits >> 4) & 0xf];
  return token;
}

}  // namespace cachewright::detail
