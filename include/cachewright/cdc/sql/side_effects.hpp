#pragma once

#include <map>

#include "cachewright/cdc/sql/reach.hpp"
#include "cachewright/mysql/triggers.hpp"

namespace cachewright::detail::cdc {

/// Asks the server whether a statement may have changed tables that it does not name.
class SideEffects {
 public:
  explicit SideEffects(mysql::Database& database) noexcept : database_{database} {}

  /// Why it may have, or else nothing. Throws an `Error` if the server does not answer.
  [[nodiscard]] std::optional<std::string> of(const Reach& reach) {
    if (reach.is_unbounded) return "it may call a stored function, or is not understood";
    // The server shows the present, and the trigger may have gone before it was asked.
    for (const std::string& database : reach.lose_a_trigger) {
      if (found_free_of_triggers_.erase(home_or(database)) > 0) {
        return "an earlier one may have run a trigger that is now dropped";
      }
    }
    // pt-table-checksum reads the tables of every database, and no views.
    const bool is_checksum = reach.written == std::set{TableName{"percona", "checksums"}};
    for (const TableName& name : reach.read) {
      const Nature nature = look_up(name);
      if (nature == Nature::view) return "it reads a view";
      if (nature == Nature::hidden && !is_checksum) return "the user cannot see a table of it";
    }
    for (const TableName& name : reach.written) {
      const Nature nature = look_up(name);
      if (nature == Nature::view) return "it writes to a view";
      if (nature == Nature::hidden) return "the user cannot see a table of it";
      if (nature == Nature::may_have_triggers) {
        return "its table has triggers, or the user lacks the TRIGGER privilege to see them";
      }
      found_free_of_triggers_.insert(home_or(name.database));
    }
    return std::nullopt;
  }

  /// Definitions may have changed.
  void forget() noexcept { natures_.clear(); }

 private:
  enum class Nature : std::uint8_t { plain, may_have_triggers, view, hidden };

  /// The server allows no triggers in `mysql`. The others are Percona Toolkit's own.
  static bool is_bookkeeping(const TableName& name) {
    return name.database == "mysql" || same_letters(name.database, "information_schema") ||
           name.database == "performance_schema" ||
           (name.database == "percona" && (name.table == "checksums" || name.table == "heartbeat"));
  }

  [[nodiscard]] const std::string& home_or(const std::string& database) const {
    return database.empty() ? database_.address().database : database;
  }

  Nature look_up(const TableName& name) {
    if (const auto found = natures_.find(name); found != natures_.end()) return found->second;
    return natures_[name] = ask_about({home_or(name.database), name.table});
  }

  Nature ask_about(const TableName& name) {
    const mysql::Cells both{name.database, name.table};
    // A view has no engine. Engines such as MERGE and FEDERATED pass writes on, as views do.
    const auto keeps_own_rows = mysql::ask<bool>(
        database_,
        "SELECT table_type = 'SYSTEM VIEW' OR UPPER(COALESCE(engine, '')) IN ('INNODB', 'MYISAM',"
        " 'ARIA', 'MEMORY', 'CSV', 'ARCHIVE', 'BLACKHOLE', 'ROCKSDB', 'PERFORMANCE_SCHEMA')"
        " FROM information_schema.tables WHERE table_schema = ? AND table_name = ?",
        both);
    if (keeps_own_rows.empty()) return is_bookkeeping(name) ? Nature::plain : Nature::hidden;
    if (!keeps_own_rows.front()) return Nature::view;
    const bool has_triggers =
        !mysql::ask<int>(database_,
                         "SELECT 1 FROM information_schema.triggers"
                         " WHERE event_object_schema = ? AND event_object_table = ?",
                         both)
             .empty();
    return !has_triggers && (is_bookkeeping(name) ||
                             mysql::has_trigger_privilege(database_, name.database, name.table))
               ? Nature::plain
               : Nature::may_have_triggers;
  }

  mysql::Database& database_;
  std::map<TableName, Nature> natures_;
  std::set<std::string> found_free_of_triggers_;  // The databases of such tables.
};

}  // namespace cachewright::detail::cdc
