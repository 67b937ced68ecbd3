#pragma once

// Reads a table's definition from the server.

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "cachewright/mysql/conversion.hpp"
#include "cachewright/mysql/database.hpp"
#include "cachewright/mysql/sql_text.hpp"

namespace cachewright::detail::mysql {

/// Runs one of the adapter's own queries on the primary.
template <class Row>
[[nodiscard]] std::vector<Row> ask(Database& database, const std::string& sql,
                                   const Cells& parameters = {}) {
  return take_rows<Row>(database.read(sql, parameters));
}

inline void classify(Column& column, unsigned precision) {
  static const std::map<std::string, std::pair<Family, unsigned>> known = {
      {"tinyint", {Family::integer, 8}},    {"smallint", {Family::integer, 16}},
      {"mediumint", {Family::integer, 24}}, {"int", {Family::integer, 32}},
      {"bigint", {Family::integer, 64}},    {"year", {Family::integer, 16}},
      {"bit", {Family::integer, 0}},        {"float", {Family::real, 32}},
      {"double", {Family::real, 64}},       {"decimal", {Family::decimal, 0}},
      {"enum", {Family::enumeration, 0}},   {"date", {Family::date, 0}},
      {"datetime", {Family::date_time, 0}}, {"timestamp", {Family::date_time, 0}},
      {"time", {Family::time, 0}},          {"uuid", {Family::uuid, 0}}};
  if (const auto found = known.find(column.type); found != known.end()) {
    std::tie(column.family, column.bits) = found->second;
    if (column.type == "bit") column.bits = precision;
  } else if (column.type.ends_with("char") || column.type.ends_with("text")) {
    column.family = Family::text;
  } else if (column.type.ends_with("binary") || column.type.ends_with("blob")) {
    column.family = Family::binary;
  }
}

/// Throws `InvalidArgument` if there is no such table.
[[nodiscard]] inline std::vector<Column> columns_of(Database& database, const std::string& table,
                                                    const std::string& schema) {
  // The server's own complaint says best whether the table, the database or a privilege is missing.
  database.read("SELECT 1 FROM " + (schema.empty() ? "" : quoted_name(schema) + '.') +
                    quoted_name(table) + " LIMIT 0",
                {});
  using Text = std::string;
  using Row = std::tuple<Text, Text, Text, unsigned, unsigned, std::uint64_t, Text, Text, Text,
                         Text, std::size_t, std::optional<Text>>;
  std::vector<Column> columns;
  for (auto& [name, type, full_type, precision, scale, length, charset, collation, nullable, extra,
              place, initial] :
       ask<Row>(
           database,
           "SELECT column_name, data_type, column_type, COALESCE(numeric_precision, 0),"
           " COALESCE(numeric_scale, datetime_precision, 0), COALESCE(character_maximum_length, 0),"
           " COALESCE(character_set_name, ''), COALESCE(collation_name, ''), is_nullable,"
           " COALESCE(extra, ''), ordinal_position, column_default"
           " FROM information_schema.columns WHERE table_schema = ? AND table_name = ?",
           {schema, table})) {
    const bool is_generated =
        extra.contains("VIRTUAL GENERATED") || extra.contains("STORED GENERATED");
    const bool is_unsigned = full_type.contains(" unsigned") || type == "bit" || type == "year";
    const Text traits = lowercase(extra);
    const bool is_counter =
        traits.contains("auto_increment") || initial.value_or("").contains("nextval(");
    classify(columns.emplace_back(Column{name, lowercase(type), full_type, Family::other_text, 0,
                                         scale, length, charset, collation, nullable == "YES",
                                         is_generated, is_unsigned, place - 1, initial.has_value(),
                                         is_counter, traits.contains("on update")}),
             precision);
  }
  return columns;
}

/// Null if there is none, in any letter case.
[[nodiscard]] inline const Column* find_column(const std::vector<Column>& columns,
                                               std::string_view name) {
  const auto found = std::ranges::find_if(
      columns, [&](const Column& column) { return same_letters(column.name, name); });
  return found != columns.end() ? &*found : nullptr;
}

[[nodiscard]] inline bool is_view(Database& database, const std::string& table) {
  return !ask<int>(database,
                   "SELECT 1 FROM information_schema.tables"
                   " WHERE table_schema = DATABASE() AND table_name = ? AND table_type = 'VIEW'",
                   {table})
              .empty();
}

/// Whether the user has any privilege on the table, without which its definition is not shown.
[[nodiscard]] inline bool is_visible(Database& database, const std::string& table,
                                     const std::string& schema) {
  return !ask<int>(
              database,
              "SELECT 1 FROM information_schema.tables WHERE table_schema = ? AND table_name = ?",
              {schema, table})
              .empty();
}

/// One column of a foreign key. It acts if a change to the parent can change the child.
struct ForeignKey {
  std::string name;
  std::string child_table;
  std::string child_column;
  std::string parent_database;
  std::string parent_table;
  std::string parent_column;
  bool acts_on_delete = true;
  bool acts_on_update = true;
  bool may_erase = true;  // Otherwise a delete at most sets the child's column to NULL.
};
CACHEWRIGHT_LEFT_OUT(ForeignKey, acts_on_delete, acts_on_update, may_erase)
CACHEWRIGHT_FIELDS(ForeignKey, name, child_table, child_column, parent_database, parent_table,
                   parent_column)

/// The caller appends the rest of the condition on `referenced_table_name`.
inline constexpr std::string_view foreign_keys_sql =
    "SELECT constraint_name AS name, table_name AS child_table, column_name AS child_column,"
    " referenced_table_schema AS parent_database, referenced_table_name AS parent_table,"
    " referenced_column_name AS parent_column FROM information_schema.key_column_usage"
    " WHERE referenced_table_name";

/// The foreign keys that refer to `table` from its own database, without their actions. MariaDB
/// reads the definition of every table for this.
[[nodiscard]] inline std::vector<ForeignKey> foreign_keys_to(Database& database,
                                                             const std::string& table) {
  return ask<ForeignKey>(database,
                         std::string{foreign_keys_sql} +
                             " = ? AND table_schema = DATABASE()"
                             " AND referenced_table_schema = DATABASE()",
                         {table});
}

/// The columns of a key come together. MariaDB hides the actions from a user who may only SELECT;
/// such a key is taken to act. The two views are not joined, since MariaDB would then read them
/// whole.
[[nodiscard]] inline std::vector<ForeignKey> foreign_keys_of(Database& database,
                                                             const std::set<std::string>& tables,
                                                             const std::string& schema) {
  const std::string is_wanted = " = ? AND table_name IN (" + repeat("?", tables.size()) + ')';
  Cells parameters{schema};
  parameters.insert(parameters.end(), tables.begin(), tables.end());
  auto keys = ask<ForeignKey>(
      database, std::string{foreign_keys_sql} + " IS NOT NULL AND table_schema" + is_wanted,
      parameters);
  if (keys.empty()) return keys;
  std::ranges::sort(keys, {},
                    [](const ForeignKey& key) { return std::tie(key.child_table, key.name); });
  for (const auto& [table, name, on_delete, on_update] : ask<std::array<std::string, 4>>(
           database,
           "SELECT table_name, constraint_name, delete_rule, update_rule"
           " FROM information_schema.referential_constraints WHERE constraint_schema" +
               is_wanted,
           parameters)) {
    for (ForeignKey& key : keys) {
      if (key.child_table != table || key.name != name) continue;
      key.acts_on_delete = on_delete != "RESTRICT" && on_delete != "NO ACTION";
      key.acts_on_update = on_update != "RESTRICT" && on_update != "NO ACTION";
      key.may_erase = on_delete == "CASCADE";
    }
  }
  return keys;
}

struct Index {
  std::string name;
  bool is_unique = false;
  std::set<std::string> columns{};  // In lower case. An expression has a blank name.
  bool has_prefix = false;          // Of a column, rather than all of it.
};

[[nodiscard]] inline std::vector<Index> indexes_of(Database& database, const std::string& table) {
  std::vector<Index> indexes;
  for (const auto& [name, is_unique, column, is_prefix] :
       ask<std::tuple<std::string, bool, std::string, bool>>(
           database,
           "SELECT index_name, non_unique = 0, COALESCE(column_name, ''), sub_part IS NOT NULL"
           " FROM information_schema.statistics"
           " WHERE table_schema = DATABASE() AND table_name = ? ORDER BY index_name",
           {table})) {
    if (indexes.empty() || indexes.back().name != name) indexes.push_back({name, is_unique});
    indexes.back().columns.insert(lowercase(column));
    indexes.back().has_prefix = indexes.back().has_prefix || is_prefix;
  }
  return indexes;
}

/// A text that changes with the table's columns and indexes. It costs far less than reading those,
/// unless the user has privileges only on columns.
[[nodiscard]] inline std::string description_of(Database& database, const std::string& table) {
  constexpr unsigned denied = 1142;
  try {
    std::string text =
        exact_text(database.show("SHOW CREATE TABLE " + quoted_name(table)).rows.at(0).at(1));
    if (const std::size_t at = text.find(" AUTO_INCREMENT=", text.rfind("\n) "));
        at != std::string::npos)
      text.erase(at, text.find(' ', at + 1) - at);
    return text;
  } catch (const InvalidArgument& error) {
    if (error.number() != denied) throw;
  }
  std::string text;
  for (const Cells& row : database.show("SHOW FULL COLUMNS FROM " + quoted_name(table)).rows) {
    for (const Cell& cell : row) text.append(exact_text(cell)) += '\n';
  }
  return text;
}

}  // namespace cachewright::detail::mysql
