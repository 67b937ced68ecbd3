#pragma once

#include "cachewright/cdc/binlog/gtid_set.hpp"

namespace cachewright::detail::cdc {

/// A place between two transactions. Its text is stored in checkpoints, as one of:
///
///     mysql-gtid <set>
///     mariadb-gtid <domain>-<server>-<number>,...
///     file <server id> <offset> <name>
struct Position {
  enum class Kind : std::uint8_t { file, mysql_gtid, mariadb_gtid };

  Position() = default;

  /// Throws `InvalidArgument` if `text` is malformed.
  explicit Position(std::string_view text) {
    const std::string_view word = take_until(text, ' ');
    if (word == "mysql-gtid") {
      kind = Kind::mysql_gtid;
      gtids = GtidSet{text};
    } else if (word == "mariadb-gtid") {
      kind = Kind::mariadb_gtid;
      while (!text.empty()) {
        const std::uint64_t domain = take_number(text, '-');
        domains[domain] = {take_number(text, '-'), take_number(text, ',')};
      }
    } else {
      require(word == "file", "the kind of position is unknown");
      server = take_number(text, ' ');
      offset = take_number(text, ' ');
      file = text;
    }
  }

  [[nodiscard]] std::string text() const {
    if (kind == Kind::mysql_gtid) return "mysql-gtid " + gtids.text();
    if (kind == Kind::mariadb_gtid) return "mariadb-gtid " + domains_text();
    return "file " + std::to_string(server) + ' ' + std::to_string(offset) + ' ' + file;
  }

  /// Only digits and punctuation, so it is safe in SQL.
  [[nodiscard]] std::string domains_text() const {
    std::string out;
    for (const auto& [domain, last] : domains) {
      out.append(out.empty() ? "" : ",").append(std::to_string(domain)).append("-");
      out.append(std::to_string(last.first)).append("-").append(std::to_string(last.second));
    }
    return out;
  }

  Kind kind = Kind::file;
  std::uint64_t server = 0;
  std::uint64_t offset = 4;
  std::string file;
  GtidSet gtids;
  std::map<std::uint64_t, std::pair<std::uint64_t, std::uint64_t>> domains;

 private:
  static std::uint64_t take_number(std::string_view& rest, char separator) {
    const auto number = parse_integer<std::uint64_t>(take_until(rest, separator));
    require(number.has_value(), "a number is malformed");
    return *number;
  }
};

}  // namespace cachewright::detail::cdc
