#pragma once

// What the server says about its binlog.

#include <map>
#include <optional>

#include "cachewright/mysql/schema.hpp"

namespace cachewright::detail::cdc {

/// The rows of a `SHOW VARIABLES` or `SHOW STATUS`, by name in lower case.
[[nodiscard]] inline std::map<std::string, std::string> show(mysql::Database& database,
                                                             const std::string& what) {
  std::map<std::string, std::string> values;
  for (auto& [name, value] :
       mysql::ask<std::pair<std::string, std::string>>(database, "SHOW GLOBAL " + what)) {
    values[lowercase(name)] = std::move(value);
  }
  return values;
}

struct BinlogEnd {
  std::string file;
  std::uint64_t position = 0;
  std::string binlog_do_db;
  std::string binlog_ignore_db;
};
CACHEWRIGHT_FIELDS(BinlogEnd, file, position, binlog_do_db, binlog_ignore_db)

/// Nothing if the binlog is off.
[[nodiscard]] inline std::optional<BinlogEnd> binlog_end(mysql::Database& database) try {
  const bool has_new_name = !database.is_mariadb() && database.version() >= 80200;
  const auto rows = mysql::ask<BinlogEnd>(
      database, has_new_name ? "SHOW BINARY LOG STATUS" : "SHOW MASTER STATUS");
  return rows.empty() ? std::nullopt : std::optional{rows.front()};
} catch (const InvalidArgument& error) {
  throw InvalidArgument{std::string{error.what()} +
                        ". GRANT REPLICATION CLIENT ON *.* to the user"};
}

}  // namespace cachewright::detail::cdc
