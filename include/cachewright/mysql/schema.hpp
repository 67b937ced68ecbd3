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
[[nodiscard]] inline std::vector<Column> columns_of(Database& database, const std::string& table) {
  // The server's own complaint says best whether the table, the database or a privilege is missing.
  database.read("SELECT 1 FROM " + quoted_name(table) + " LIMIT 0", {});
  using Text = std::string;
  using Row =
      std::tuple<Text, Text, Text, unsigned, unsigned, std::uint64_t, Text, Text, Text, Text>;
  std::vector<Column> columns;
  for (auto& [name, type, full_type, precision, scale, length, charset, collation, nullable,
              extra] :
       ask<Row>(
           database,
           "SELECT column_name, data_type, column_type, COALESCE(numeric_precision, 0),"
           " COALESCE(numeric_scale, datetime_precision, 0), COALESCE(character_maximum_length, 0),"
           " COALESCE(character_set_name, ''), COALESCE(collation_name, ''), is_nullable, "
           "COALESCE(extra, '')"
           " FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = ?",
           {table})) {
    const bool is_generated = extra.find("VIRTUAL GENERATED") != Text::npos ||
                              extra.find("STORED GENERATED") != Text::npos;
    classify(
        columns.emplace_back(Column{name, lowercase(type), full_type, Family::other_text, 0, scale,
                                    length, charset, collation, nullable == "YES", is_generated}),
        precision);
  }
  return columns;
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
