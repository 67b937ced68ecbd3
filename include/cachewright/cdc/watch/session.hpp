#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cachewright/mysql/database.hpp"

namespace cachewright::detail::cdc {

/// A connection of the table watch's own, since it keeps a snapshot open between two looks.
class WatchSession {
 public:
  using Rows = std::vector<std::vector<std::string>>;

  /// The server refused a statement, and the session goes on.
  struct Refusal : Unavailable {
    using Unavailable::Unavailable;
  };

  explicit WatchSession(const mysql::Database& database)
      : connection_{database.address(), database.timeout()} {
    // The server ends the snapshot of a process that is stuck, which would hold up its purging.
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

  /// Gives values of any type as text, and NULL as none. Throws `Refusal`, or else `Unavailable`.
  Rows run(const std::string& sql) try {
    Rows rows;
    for (const mysql::Cells& cells : connection_.command(sql).rows) {
      auto& row = rows.emplace_back();
      for (const mysql::Cell& cell : cells) row.push_back(mysql::exact_text(cell));
    }
    return rows;
  } catch (const mysql::Failure& failure) {
    if (failure.is_lost()) throw Unavailable{failure.what()};
    throw Refusal{failure.what(), failure.number()};
  }

 private:
  mysql::Connection connection_;
  std::string server_id_;
  std::string started_at_;
};

}  // namespace cachewright::detail::cdc
