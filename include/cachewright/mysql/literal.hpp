#pragma once

// Values as SQL, for statements that cannot be prepared. Text goes in hexadecimal, which no quote,
// character set or sql_mode can turn into anything else.

#include <array>
#include <charconv>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>

#include "cachewright/mysql/binding.hpp"

namespace cachewright::detail::mysql {

[[nodiscard]] inline std::string bytes_literal(std::string_view bytes) {
  std::string digits(2 * bytes.size() + 1, '\0');
  digits.resize(mysql_hex_string(digits.data(), bytes.data(), bytes.size()));
  return "X'" + digits + '\'';
}

[[nodiscard]] inline std::string text_literal(std::string_view text) {
  return "_utf8mb4 " + bytes_literal(text);
}

[[nodiscard]] inline std::string literal(const Cell& cell) {
  if (is_null(cell)) return "NULL";
  if (const auto* text = std::get_if<std::string>(&cell)) return text_literal(*text);
  if (const auto* blob = std::get_if<Blob>(&cell)) return bytes_literal(blob->bytes);
  std::array<char, 96> out{};
  if (const auto* real = std::get_if<double>(&cell)) {
    std::to_chars(out.data(), &out.back(), *real, std::chars_format::scientific);
  } else if (const auto* span = std::get_if<Time>(&cell)) {
    const MYSQL_TIME time = to_mysql_time(*span);
    std::snprintf(out.data(), out.size(), "TIME'%s%u:%u:%u.%06lu'", time.neg ? "-" : "",
                  time.day * 24 + time.hour, time.minute, time.second, time.second_part);
  } else if (const auto* moment = std::get_if<DateTime>(&cell)) {
    const MYSQL_TIME time = to_mysql_time(*moment);
    std::snprintf(out.data(), out.size(), "TIMESTAMP'%04u-%u-%u %u:%u:%u.%06lu'", time.year,
                  time.month, time.day, time.hour, time.minute, time.second, time.second_part);
  } else {
    return exact_text(cell);
  }
  return out.data();
}

/// `sql` is one of the adapter's own, where only a quoted name can hold another `?`.
[[nodiscard]] inline std::string with_literals(std::string_view sql, std::span<const Cell> cells) {
  std::string out;
  out.reserve(sql.size() + 2 * packet_size(cells));
  bool is_in_name = false;
  for (const char each : sql) {
    is_in_name = is_in_name != (each == '`');
    if (each != '?' || is_in_name) {
      out += each;
    } else {
      out += literal(cells.front());
      cells = cells.subspan(1);
    }
  }
  return out;
}

}  // namespace cachewright::detail::mysql
