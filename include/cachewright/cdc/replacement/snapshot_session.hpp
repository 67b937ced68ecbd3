#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cachewright/mysql/database.hpp"

namespace cachewright::detail::cdc {

/// A connection outside the pool, since `ReplacementDetector` keeps a snapshot open on it from one
/// check to the next.
class SnapshotSession {
 public:
  using Rows = std::vector<std::vector<std::string>>;

  /// The server refused a statement, but the connection is still usable.
  struct StatementError : Unavailable {
    using Unavailable::Unavailable;
  };

  explicit SnapshotSession(const mysql::Database& database)
      : connection_{database.address(), database.timeout()} {
    // With `wait_timeout`, the server ends this snapshot if the process hangs. An open snapshot
    // keeps InnoDB from purging old row versions.
    run("SET lock_wait_timeout = 1, wait_timeout = 30, sql_select_limit = 1000000");
    run("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ");
    if (!database.is_mariadb()) run("SET information_schema_stats_expiry = 0");
    server_id_ = run("SELECT @@server_id").at(0).at(0);
    const std::string schema = database.is_mariadb() ? "information_schema" : "performance_schema";
    started_at_ = run("SELECT UNIX_TIMESTAMP() - MAX(variable_value) FROM " + schema +
                      ".global_status WHERE variable_name = 'Uptime'")
                      .at(0)
                      .at(0);
  }

  [[nodiscard]] const std::string& server_id() const noexcept { return server_id_; }
  [[nodiscard]] const std::string& started_at() const noexcept { return started_at_; }
  [[nodiscard]] bool was_closed() noexcept { return connection_.was_closed(); }

  /// Returns every value as text, and NULL as an empty string. Throws `StatementError`, or
  /// `Unavailable` if the connection is lost.
  Rows run(const std::string& sql) try {
    Rows rows;
    for (const mysql::Cells& cells : connection_.command(sql).rows) {
      auto& row = rows.emplace_back();
      for (const mysql::Cell& cell : cells) row.push_back(mysql::exact_text(cell));
    }
    return rows;
  } catch (const mysql::Failure& failure) {
    if (failure.is_lost()) throw Unavailable{failure.what()};
    throw StatementError{failure.what(), failure.number()};
  }

 private:
  mysql::Connection connection_;
  std::string server_id_;
  std::string started_at_;
};

}  // namespace cachewright::detail::cdc
