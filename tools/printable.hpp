#pragma once

#include <string>
#include <string_view>

namespace tool {

/// With backslash escapes for what would break a line or a column, or drive the terminal.
inline std::string printable(std::string_view text) {
  constexpr std::string_view special = "\\\t\n\r";
  constexpr std::string_view digits = "0123456789abcdef";
  std::string out;
  for (const char each : text) {
    const auto byte = static_cast<unsigned char>(each);
    if (const std::size_t at = special.find(each); at != std::string_view::npos) {
      out += {'\\', "\\tnr"[at]};
    } else if (byte < ' ' || byte == 0x7f) {
      out += {'\\', 'x', digits[byte >> 4], digits[byte & 0xf]};
    } else {
      out += each;
    }
  }
  return out;
}

}  // namespace tool
