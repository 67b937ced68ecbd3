#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cachewright::detail::redis {

using HashSlot = std::uint16_t;
inline constexpr std::size_t slot_count = 16'384;

/// The slot of the key `prefix` + `rest`, which has no braces: its CRC-16/XMODEM.
[[nodiscard]] inline HashSlot slot_of(std::string_view prefix,
                                      std::string_view rest = {}) noexcept {
  unsigned crc = 0;
  for (const std::string_view part : {prefix, rest}) {
    for (const char each : part) {
      unsigned top = (crc >> 8 ^ static_cast<unsigned char>(each)) & 0xff;
      top ^= top >> 4;
      crc = crc << 8 ^ top << 12 ^ top << 5 ^ top;
    }
  }
  return static_cast<HashSlot>(crc % slot_count);
}

/// `{n}` with the least number that puts a key in `slot`. Other builds rely on that choice.
[[nodiscard]] inline std::string hash_tag_for(HashSlot slot) {
  static const std::array<std::uint32_t, slot_count> numbers = [] {
    std::array<std::uint32_t, slot_count> found{};
    for (std::uint32_t number = 1, left = slot_count; left > 0; ++number) {
      std::uint32_t& place = found[slot_of(std::to_string(number))];
      if (place != 0) continue;
      place = number;
      --left;
    }
    return found;
  }();
  return '{' + std::to_string(numbers[slot]) + '}';
}

}  // namespace cachewright::detail::redis
