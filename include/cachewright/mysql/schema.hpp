#pragma once

// Reads a table's definition from the server.

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "cachewright/mysql/conversion.hpp"
#include "cachewright/mysql/database.hpp"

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
      {"time", {Family::time, 0}}};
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
                         Text, std::size_t>;
  std::vector<Column> columns;
  for (auto& [name, type, full_type, precision, scale, length, charset, collation, nullable, extra,
              place] :
       ask<Row>(
           database,
           "SELECT column_name, data_type, column_type, COALESCE(numeric_precision, 0),"
           " COALESCE(numeric_scale, datetime_precision, 0), COALESCE(character_maximum_length, 0),"
           " COALESCE(character_set_name, ''), COALESCE(collation_name, ''), is_nullable,"
           " COALESCE(extra, ''), ordinal_position"
           " FROM information_schema.columns WHERE table_schema = ? AND table_name = ?",
           {schema, table})) {
    const bool is_generated = extra.find("VIRTUAL GENERATED") != Text::npos ||
                              extra.find("STORED GENERATED") != Text::npos;
    const bool is_unsigned =
        full_type.find(" unsigned") != Text::npos || type == "bit" || type == "year";
    classify(columns.emplace_back(Column{name, lowercase(type), full_type, Family::other_text, 0,
                                         scale, length, charset, collation, nullable == "YES",
                                         is_generated, is_unsigned, place - 1}),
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

/// One column of a foreign key. It acts if a change to the parent can change the child.
struct ForeignKey {
  std::string parent_database;
  std::string parent_table;
  std::string parent_column;
  bool acts_on_delete = false;
  bool acts_on_update = false;
};
CACHEWRIGHT_FIELDS(ForeignKey, parent_database, parent_table, parent_column, acts_on_delete,
                   acts_on_update)

/// MariaDB hides the actions from a user who may only SELECT; such a key is taken to act.
[[nodiscard]] inline std::vector<ForeignKey> foreign_keys_of(Database& database,
                                                             const std::string& table,
                                                             const std::string& schema) {
  return ask<ForeignKey>(
      database,
      "SELECT k.referenced_table_schema AS parent_database, k.referenced_table_name AS "
      "parent_table,"
      " k.referenced_column_name AS parent_column,"
      " COALESCE(r.delete_rule, '') NOT IN ('RESTRICT', 'NO ACTION') AS acts_on_delete,"
      " COALESCE(r.update_rule, '') NOT IN ('RESTRICT', 'NO ACTION') AS acts_on_update"
      " FROM information_schema.key_column_usage k LEFT JOIN (SELECT * FROM"
      " information_schema.referential_constraints WHERE constraint_schema = ? AND table_name = ?) "
      "r"
      " ON r.constraint_name = k.constraint_name"
      " WHERE k.table_schema = ? AND k.table_name = ? AND k.referenced_table_name IS NOT NULL"
      " ORDER BY k.constraint_name, k.ordinal_position",
      {schema, table, schema, table});
}

/// The columns, in lower case, of each unique index. One on a prefix is listed with a blank name.
[[nodiscard]] inline std::vector<std::set<std::string>> unique_keys_of(Database& database,
                                                                       const std::string& table) {
  std::map<std::string, std::set<std::string>> indexes;
  for (const auto& [index, column] : ask<std::pair<std::string, std::string>>(
           database,
           "SELECT index_name, IF(sub_part IS NULL, COALESCE(column_name, ''), '') FROM "
           "information_schema.statistics"
           " WHERE table_schema = DATABASE() AND table_name = ? AND non_unique = 0",
           {table})) {
    indexes[index].insert(lowercase(column));
  }
  std::vector<std::set<std::string>> keys;
  keys.reserve(indexes.size());
  for (auto& [index, columns] : indexes) keys.push_back(std::move(columns));
  return keys;
}

}  // namespace cachewright::detail::mysql
