#pragma once

// Which tables a write reaches through triggers. SQL is not parsed: to name too many is safe.

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cachewright/mysql/cascades.hpp"

namespace cachewright::detail::mysql {

enum class Action : std::uint8_t { save, erase, any };

/// Of a trigger, a routine or a view. The server hides it from a user without its privilege.
using Body = std::optional<std::string>;

struct Trigger {
  std::string event;
  std::string timing;
  Body body;

  [[nodiscard]] bool fires_on(Action action) const noexcept {
    return action == Action::any || (action == Action::erase) == (event == "DELETE");
  }
  /// Whether it may store other values than the statement gave.
  [[nodiscard]] bool may_alter_row() const noexcept {
    return fires_on(Action::save) && timing == "BEFORE";
  }
};
CACHEWRIGHT_FIELDS(Trigger, event, timing, body)

/// Runs `sql`, which ends with a column's name, for the rows where that is one of `names`.
template <class Row>
[[nodiscard]] std::vector<Row> ask_about(Database& database, const std::string& sql,
                                         const std::set<std::string>& names) {
  if (names.empty()) return {};
  return ask<Row>(database, sql + " IN (" + repeat("?", names.size()) + ')',
                  {names.begin(), names.end()});
}

[[nodiscard]] inline std::vector<Trigger> triggers_on(Database& database,
                                                      const std::set<std::string>& tables) {
  const std::string from =
      " FROM information_schema.triggers WHERE event_object_schema = DATABASE()"
      " AND event_object_table";
  // For the bodies, MariaDB makes a table on disk even if there are none.
  if (ask_about<int>(database, "SELECT 1" + from, tables).empty()) return {};
  return ask_about<Trigger>(
      database,
      "SELECT event_manipulation AS event, action_timing AS timing, action_statement AS body" +
          from,
      tables);
}

/// Does not find a privilege that was granted through a role.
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

/// The names in SQL, by what it may do with them.
struct NamesInSql {
  explicit NamesInSql(std::string_view sql) {
    bool is_assigning = false;
    std::string verb;  // Of the statement whose tables are being listed.
    std::string before;
    for (std::string word; take_word(sql, word); before = lowercase(word)) {
      const std::string lower = lowercase(word);
      const bool is_quoted = word.starts_with('`');
      const std::string name = is_quoted ? word.substr(1) : word;
      const bool is_called = trimmed(sql).starts_with('(');
      if (verb == "call" && !sql.starts_with('.')) procedures.insert(name);
      if (verb != "call" && !verb.empty()) written.insert(name);
      all.insert(name);
      is_assigning =
          lower == "set" || lower == "update" || (is_assigning && lower != "where" && lower != ";");
      if (is_assigning) assigned.insert(lowercase(name));
      if (ends_list(verb, lower, is_called) && !sql.starts_with('.')) verb.clear();
      const bool is_verb = lower == "insert" || lower == "replace" || lower == "delete" ||
                           lower == "call" ||
                           (lower == "update" && before != "for" && before != "key");
      const bool is_function = is_called && lower != "update";
      if (is_verb && !is_function && !sql.starts_with('\'')) verb = lower;
      erases = erases || verb == "delete" || verb == "replace";
    }
  }

  std::set<std::string> written;
  std::set<std::string> procedures;
  std::set<std::string> assigned;  // In lower case.
  std::set<std::string> all;       // Any of them may be a routine or a view.
  bool erases = false;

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

/// At least all that a table's triggers do, also through routines, views and other triggers.
struct TriggerWrites {
  std::set<std::string> tables;
  WriteEffect change;
};

/// Returns nothing if what the triggers write cannot be determined.
[[nodiscard]] inline std::optional<TriggerWrites> written_by_triggers(Database& database,
                                                                      const std::string& table,
                                                                      Action action) {
  std::vector<Body> bodies;
  const auto add_triggers = [&](const std::set<std::string>& tables, Action firing) {
    for (Trigger& trigger : triggers_on(database, tables)) {
      if (trigger.fires_on(firing)) bodies.push_back(std::move(trigger.body));
    }
  };
  TriggerWrites writes{{table}, {}};  // The server lets no trigger write to its own table.
  std::set<std::string> seen;
  for (add_triggers({table}, action); !bodies.empty();) {
    std::set<std::string> tables;
    std::set<std::string> names;
    std::set<std::string> procedures;
    for (const Body& body : std::exchange(bodies, {})) {
      if (body.value_or("").empty()) return std::nullopt;
      NamesInSql in_body{*body};
      writes.change.erases = writes.change.erases || in_body.erases;
      writes.change.columns.merge(in_body.assigned);
      for (const std::string& name : in_body.written) {
        if (writes.tables.insert(name).second) tables.insert(name);
      }
      for (const std::string& name : in_body.procedures) {
        if (!seen.contains(name)) procedures.insert(lowercase(name));
      }
      for (const std::string& name : in_body.all) {
        if (seen.insert(name).second) names.insert(name);
      }
    }
    const std::string views =
        " FROM information_schema.views WHERE table_schema = DATABASE() AND table_name";
    if (!ask_about<int>(database, "SELECT 1" + views, tables).empty()) return std::nullopt;
    bodies = ask_about<Body>(database, "SELECT view_definition" + views, names);
    add_triggers(tables, Action::any);
    for (auto& [name, body] : ask_about<std::pair<std::string, Body>>(
             database,
             "SELECT routine_name, routine_definition FROM information_schema.routines"
             " WHERE routine_schema = DATABASE() AND routine_name",
             names)) {
      procedures.erase(lowercase(name));
      bodies.push_back(std::move(body));
    }
    if (!procedures.empty()) return std::nullopt;
  }
  writes.tables.erase(table);
  return writes;
}

}  // namespace cachewright::detail::mysql
