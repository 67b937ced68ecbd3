#pragma once

#include <map>

#include "cachewright/cdc/sql/touched_tables.hpp"
#include "cachewright/mysql/triggers.hpp"

namespace cachewright::detail::cdc {

/// Asks the server whether a statement may have changed tables that it does not name.
class SideEffects {
 public:
  explicit SideEffects(mysql::Database& database) noexcept : database_{database} {}

  /// The reason why it may have, or nothing if it cannot have. Throws an `Error` if the server does
  /// not answer.
  [[nodiscard]] std::optional<std::string> of(const TouchedTables& touched) {
    if (touched.is_unbounded) return "it may call a stored function, or is not understood";
    // The server only knows its current triggers. An earlier statement may have run the one that is
    // dropped here, though the server showed none when it was asked.
    for (const std::string& database : touched.lose_a_trigger) {
      if (found_free_of_triggers_.erase(database_or_default(database)) > 0) {
        return "an earlier one may have run a trigger that is now dropped";
      }
    }
    // pt-table-checksum reads the tables of every database, and no views.
    const bool is_checksum = touched.written == std::set{TableName{"percona", "checksums"}};
    for (const TableName& name : touched.read) {
      const TableKind kind = look_up(name);
      if (kind == TableKind::view) return "it reads a view";
      if (kind == TableKind::hidden && !is_checksum) return "the user cannot see a table of it";
    }
    for (const TableName& name : touched.written) {
      const TableKind kind = look_up(name);
      if (kind == TableKind::view) return "it writes to a view";
      if (kind == TableKind::hidden) return "the user cannot see a table of it";
      if (kind == TableKind::may_have_triggers) {
        return "its table has triggers, or the user lacks the TRIGGER privilege to see them";
      }
      found_free_of_triggers_.insert(database_or_default(name.database));
    }
    return std::nullopt;
  }

  /// Drops the server's cached answers. Call it when definitions may have changed.
  void forget() noexcept { kinds_.clear(); }

 private:
  enum class TableKind : std::uint8_t { plain, may_have_triggers, view, hidden };

  /// The server allows no triggers in `mysql`. The others are Percona Toolkit's own.
  static bool is_bookkeeping(const TableName& name) {
    return name.database == "mysql" || same_letters(name.database, "information_schema") ||
           name.database == "performance_schema" ||
           (name.database == "percona" && (name.table == "checksums" || name.table == "heartbeat"));
  }

  [[nodiscard]] std::string database_or_default(const std::string& database) const {
    return database.empty() ? database_.address().database : database;
  }

  TableKind look_up(const TableName& name) {
    if (const auto found = kinds_.find(name); found != kinds_.end()) return found->second;
    return kinds_[name] = ask_about({database_or_default(name.database), name.table});
  }

  TableKind ask_about(const TableName& name) {
    const mysql::Cells both{name.database, name.table};
    // A view has no engine. Engines such as MERGE and FEDERATED pass writes on, as views do.
    const auto keeps_own_rows = mysql::ask<bool>(
        database_,
        "SELECT table_type = 'SYSTEM VIEW' OR UPPER(COALESCE(engine, '')) IN ('INNODB', 'MYISAM',"
        " 'ARIA', 'MEMORY', 'CSV', 'ARCHIVE', 'BLACKHOLE', 'ROCKSDB', 'PERFORMANCE_SCHEMA')"
        " FROM information_schema.tables WHERE table_schema = ? AND table_name = ?",
        both);
    if (keeps_own_rows.empty()) return is_bookkeeping(name) ? TableKind::plain : TableKind::hidden;
    if (!keeps_own_rows.front()) return TableKind::view;
    const bool has_triggers =
        !mysql::ask<int>(database_,
                         "SELECT 1 FROM information_schema.triggers"
                         " WHERE event_object_schema = ? AND event_object_table = ?",
                         both)
             .empty();
    return !has_triggers && (is_bookkeeping(name) ||
                             mysql::has_trigger_privilege(database_, name.database, name.table))
               ? TableKind::plain
               : TableKind::may_have_triggers;
  }

  mysql::Database& database_;
  std::map<TableName, TableKind> kinds_;
  // Databases with a written table that showed no triggers.
  std::set<std::string> found_free_of_triggers_;
};

}  // namespace cachewright::detail::cdc
