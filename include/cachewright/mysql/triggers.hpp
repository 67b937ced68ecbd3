#pragma once

// Which tables a write reaches through triggers. SQL is not parsed: to name too many is safe.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cachewright/mysql/schema.hpp"

namespace cachewright::detail::mysql {

enum class Action : std::uint8_t { save, erase, any };

/// The bodies of triggers or routines. The server hides one from a user without its privilege.
using Bodies = std::vector<std::optional<std::string>>;

/// Runs `sql`, which ends with a column's name, for the rows where that is one of `names`.
template <class Row>
[[nodiscard]] std::vector<Row> ask_about(Database& database, const std::string& sql,
                                         const std::set<std::string>& names) {
  if (names.empty()) return {};
  return ask<Row>(database, sql + " IN (" + repeat("?", names.size()) + ')',
                  {names.begin(), names.end()});
}

[[nodiscard]] inline Bodies triggers_on(Database& database, const std::set<std::string>& tables,
                                        Action action) {
  const std::string events = action == Action::any    ? ""
                             : action == Action::save ? " AND event_manipulation <> 'DELETE'"
                                                      : " AND event_manipulation = 'DELETE'";
  const std::string from =
      " FROM information_schema.triggers WHERE event_object_schema = DATABASE()" + events +
      " AND event_object_table";
  // For the bodies, MariaDB makes a table on disk even if there are none.
  if (ask_about<int>(database, "SELECT 1" + from, tables).empty()) return {};
  return ask_about<Bodies::value_type>(database, "SELECT action_statement" + from, tables);
}

/// One that comes from a role is not found.
[[nodiscard]] inline bool has_trigger_privilege(Database& database, const std::string& schema,
                                                const std::string& table) {
  const std::string granted =
      "_privileges WHERE privilege_type = 'TRIGGER'"
      " AND CAST(REPLACE(grantee, '''', '') AS BINARY) = CAST(CURRENT_USER() AS BINARY)";
  const std::string from = "SELECT 1 FROM information_schema.";
  return !ask<int>(database,
                   from + "user" + granted + " UNION " + from + "schema" + granted +
                       " AND ? LIKE table_schema UNION " + from + "table" + granted +
                       " AND table_schema = ? AND table_name = ?",
                   {schema, schema, table})
              .empty();
}

/// Whether `triggers_on` would list any that the table has, for a user who may write to it.
[[nodiscard]] inline bool sees_triggers(Database& database, const std::string& table) {
  return database.is_mariadb() ||
         has_trigger_privilege(database, database.address().database, table);
}

/// The names in SQL that it may write to or call.
struct Mentions {
  explicit Mentions(std::string_view sql) {
    std::string verb;  // Of the statement whose tables are being listed.
    std::string before;
    for (std::string word; take_word(sql, word); before = lowercase(word)) {
      const std::string lower = lowercase(word);
      const bool is_quoted = word.starts_with('`');
      const std::string name = is_quoted ? word.substr(1) : word;
      const bool is_called = trimmed(sql).starts_with('(');
      if (verb == "call" && !sql.starts_with('.')) procedures.insert(name);
      if (verb != "call" && !verb.empty()) written.insert(name);
      if (is_called) functions.insert(name);
      if (ends_list(verb, lower, is_called) && !sql.starts_with('.')) verb.clear();
      const bool is_verb = lower == "insert" || lower == "replace" || lower == "delete" ||
                           lower == "call" ||
                           (lower == "update" && before != "for" && before != "key");
      const bool is_function = is_called && lower != "update";
      if (is_verb && !is_function && !sql.starts_with('\'')) verb = lower;
    }
  }

  std::set<std::string> written;
  std::set<std::string> procedures;
  std::set<std::string> functions;  // Most are built in, or are not functions at all.

 private:
  static bool ends_list(std::string_view verb, std::string_view word, bool is_before_bracket) {
    if (word == ";" || verb == "call") return true;
    if (verb == "update") return word == "set";
    if (verb == "delete") return word == "where";
    return is_before_bracket || word == "set" || word == "select";
  }

  /// A word, a semicolon, or a quoted name after its first backtick. Texts and comments count as
  /// words too, since MySQL does not show their quotes as they were written.
  static bool take_word(std::string_view& rest, std::string& word) {
    while (!rest.empty() && !is_in_word(rest.front()) && rest.front() != '`' && rest.front() != ';')
      rest.remove_prefix(1);
    if (rest.empty()) return false;
    word = rest.front();
    rest.remove_prefix(1);
    if (word == "`") {
      word += take_until(rest, '`');
    } else if (word != ";") {
      for (; !rest.empty() && is_in_word(rest.front()); rest.remove_prefix(1)) word += rest.front();
    }
    return true;
  }
};

/// Names that include every table which the table's triggers write to, also through routines and
/// other triggers. Nothing if that may be any table.
[[nodiscard]] inline std::optional<std::set<std::string>> written_by_triggers(
    Database& database, const std::string& table, Action action) {
  std::set<std::string> written{table};  // The server lets no trigger write to its own table.
  std::set<std::string> called;
  for (Bodies bodies = triggers_on(database, {table}, action); !bodies.empty();) {
    std::set<std::string> tables;
    std::set<std::string> routines;
    std::set<std::string> procedures;
    for (const auto& body : bodies) {
      if (body.value_or("").empty()) return std::nullopt;
      Mentions mentions{*body};
      for (const std::string& name : mentions.written) {
        if (written.insert(name).second) tables.insert(name);
      }
      for (const std::string& name : mentions.procedures) {
        if (!called.contains(name)) procedures.insert(lowercase(name));
      }
      mentions.functions.merge(mentions.procedures);
      for (const std::string& name : mentions.functions) {
        if (called.insert(name).second) routines.insert(name);
      }
    }
    const std::string views =
        "SELECT 1 FROM information_schema.views WHERE table_schema = DATABASE() AND table_name";
    if (!ask_about<int>(database, views, tables).empty()) return std::nullopt;
    bodies = triggers_on(database, tables, Action::any);
    for (auto& [name, body] : ask_about<std::pair<std::string, Bodies::value_type>>(
             database,
             "SELECT routine_name, routine_definition FROM information_schema.routines"
             " WHERE routine_schema = DATABASE() AND routine_name",
             routines)) {
      procedures.erase(lowercase(name));
      bodies.push_back(std::move(body));
    }
    if (!procedures.empty()) return std::nullopt;
  }
  written.erase(table);
  return written;
}

}  // namespace cachewright::detail::mysql
