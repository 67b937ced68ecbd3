#pragma once

// What a server says of itself in SQL. The handshake is not asked, since proxies make theirs up.

#include <string>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/codec/text.hpp"
#include "cachewright/mysql/cell.hpp"

namespace cachewright::detail::mysql {

/// An expression for whether the server is read-only. `is_on` reads its value.
inline constexpr std::string_view read_only_sql = "@@global.read_only";

/// A setting comes as a number, or as text.
[[nodiscard]] inline bool is_on(const Cell& setting) {
  return setting != Cell{std::int64_t{0}} && setting != Cell{std::uint64_t{0}} &&
         setting != Cell{"0"} && setting != Cell{"OFF"};
}

struct ServerRole {
  /// The second setting is how Aurora marks a reader.
  static constexpr std::string_view sql =
      "SELECT CONCAT_WS(' ', @@server_id, @@hostname, @@port), @@global.read_only,"
      " @@global.innodb_read_only";

  [[nodiscard]] static ServerRole from(const Cells& row) {
    return {std::get<std::string>(row.at(0)), is_on(row.at(1)) || is_on(row.at(2))};
  }

  std::string name;  // Tells one server from another.
  bool is_read_only = false;
};

struct ServerInfo {
  /// Only MariaDB runs what is in such a comment.
  [[nodiscard]] static std::string sql() {
    return std::string{ServerRole::sql} + ", 0 /*M! + 1 */, @@version, @@max_allowed_packet";
  }

  /// From a row of text.
  [[nodiscard]] static ServerInfo from(const Cells& row) {
    ServerInfo info{ServerRole::from(row), is_on(row.at(3))};
    std::string_view version = std::get<std::string>(row.at(4));
    for (const char separator : {'.', '.', '-'}) {
      info.version =
          info.version * 100 + parse_integer<unsigned>(take_until(version, separator)).value_or(0);
    }
    info.max_packet = parse_integer<std::uint64_t>(std::get<std::string>(row.at(5))).value_or(0);
    return info;
  }

  ServerRole role;
  bool is_mariadb = false;
  unsigned long version = 0;  // 80402 for 8.4.2.
  std::uint64_t max_packet = 0;
};

}  // namespace cachewright::detail::mysql
