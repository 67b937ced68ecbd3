#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cachewright/codec/text.hpp"

namespace cachewright::detail::mysql {

/// The backticked form of a name, which keeps it a name whatever it holds.
[[nodiscard]] inline std::string quoted_name(std::string_view name) {
  std::string out = "`";
  for (const char each : name) out.append(each == '`' ? 2 : 1, each);
  return out + '`';
}

/// Whether a keyword or a bare name may hold the byte.
[[nodiscard]] inline bool is_in_word(char each) noexcept {
  const char lower = lowercase(each);
  return (lower >= 'a' && lower <= 'z') || (each >= '0' && each <= '9') || each == '_' ||
         each == '$' || (each & 0x80) != 0;
}

[[nodiscard]] inline std::string join(const std::vector<std::string>& parts,
                                      std::string_view separator = ", ") {
  std::string joined;
  for (const std::string& part : parts) joined.append(joined.empty() ? "" : separator).append(part);
  return joined;
}

[[nodiscard]] inline std::string repeat(std::string_view part, std::size_t count,
                                        std::string_view separator = ", ") {
  std::string joined;
  for (std::size_t at = 0; at < count; ++at) joined.append(at > 0 ? separator : "").append(part);
  return joined;
}

}  // namespace cachewright::detail::mysql
