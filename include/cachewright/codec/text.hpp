#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace cachewright::detail {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

[[nodiscard]] constexpr char lowercase(char each) noexcept {
  return each >= 'A' && each <= 'Z' ? static_cast<char>(each - 'A' + 'a') : each;
}

/// Of ASCII letters only, whatever the locale.
[[nodiscard]] inline std::string lowercase(std::string_view text) {
  std::string lower{text};
  for (char& each : lower) each = lowercase(each);
  return lower;
}

[[nodiscard]] inline bool same_letters(std::string_view left, std::string_view right) noexcept {
  return std::equal(left.begin(), left.end(), right.begin(), right.end(),
                    [](char one, char other) { return lowercase(one) == lowercase(other); });
}

[[nodiscard]] inline std::string_view trimmed(std::string_view text) noexcept {
  constexpr std::string_view blanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
  return text.substr(0, text.find_last_not_of(blanks) + 1);
}

/// Removes and returns what is before the first `separator`, or all of `rest`.
inline std::string_view take_until(std::string_view& rest, char separator) noexcept {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

[[nodiscard]] inline bool starts_as_utf16(std::string_view bytes) noexcept {
  return bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
}

}  // namespace cachewright::detail
