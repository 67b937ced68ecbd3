#pragma once

// Finds the tables in a logged statement. The server has run it, so its syntax needs no checking.

#include <compare>
#include <set>
#include <utility>
#include <vector>

#include "cachewright/cdc/sql/built_ins.hpp"

namespace cachewright::detail::cdc {

struct TableName {
  auto operator<=>(const TableName&) const = default;

  std::string database;  // Empty if it is not known.
  std::string table;     // Empty for every table of the database.
};

/// What a statement touches by itself, before triggers, views and foreign keys. It may name too
/// many tables, but never too few.
struct TouchedTables {
  std::set<TableName> defined;  // Created, altered, emptied, renamed or dropped.
  std::set<TableName> written;
  std::set<TableName> read;
  std::set<std::string> lose_a_trigger;  // The databases in which it drops a trigger.
  bool may_change_old_rows = false;      // Not so for a plain INSERT.
  bool is_unbounded = false;             // It may call a stored function, or is not understood.
};

/// Parses a statement with one lexer, and adds the tables that it finds to a `TouchedTables`.
class TouchedTablesParser {
 public:
  TouchedTablesParser(Lexer lexer, std::string_view default_database,
                      TouchedTables& touched) noexcept
      : in_{lexer}, default_database_{default_database}, touched_{touched} {}

  void parse() {
    if (in_.accept("set")) skip_statement_settings();
    const Token verb = in_.next();
    if (verb.is("insert replace")) {
      touched_.may_change_old_rows |= verb.is("replace");
      in_.skip("low_priority delayed high_priority ignore into");
      parse_insert();
    } else if (verb.is("load")) {
      touched_.may_change_old_rows = true;
      touched_.is_unbounded |= !skip_past("table");
      parse_insert();
    } else if (verb.is("update delete")) {
      touched_.may_change_old_rows = true;
      in_.skip("low_priority ignore");
      parse_clauses({verb.is("update"), verb.is("update"), true});
    } else if (verb.is("create alter drop rename")) {
      parse_definition(verb);
    } else if (verb.is("truncate repair")) {
      define_every_name();
    } else {
      touched_.is_unbounded = true;
    }
  }

 private:
  /// Where the parser is, within one pair of parentheses.
  struct Level {
    bool is_in_table_list = false;
    bool expects_table = false;
    bool is_written = false;
  };

  [[nodiscard]] bool is_at_end() const noexcept { return in_.peek().kind == Token::Kind::end; }

  bool skip_past(std::string_view words) noexcept {
    while (!is_at_end()) {
      if (in_.next().is(words)) return true;
    }
    return false;
  }

  /// MariaDB's `SET STATEMENT a = 1 FOR ...`, whose values cannot call stored functions.
  void skip_statement_settings() noexcept {
    touched_.is_unbounded |= !in_.accept("statement") || !skip_past("for");
  }

  TableName take_name(Token first) {
    if (first.is(".")) first = in_.next();
    touched_.is_unbounded |= !first.may_be_name();
    if (in_.accept(".")) return {first.name(), in_.next().name()};
    return {std::string{default_database_}, first.name()};
  }

  /// If a second statement follows a semicolon, the result is marked `is_unbounded`.
  Token next_token() noexcept {
    const Token token = in_.next();
    touched_.is_unbounded |= token.is(";") && !is_at_end();
    return token;
  }

  void parse_insert() {
    touched_.written.insert(take_name(in_.next()));
    parse_clauses({});
  }

  /// Notes the tables after FROM, JOIN and the like, and looks out for calls.
  void parse_clauses(Level outermost) {
    std::vector<Level> levels{outermost};
    for (Token previous, token; (token = next_token()).kind != Token::Kind::end; previous = token) {
      Level& level = levels.back();
      const bool is_bare = !previous.is(". @");  // After those, any word is a name.
      if (token.is("(")) {
        const bool holds_tables = std::exchange(level.expects_table, false);
        levels.push_back({holds_tables, holds_tables, holds_tables && level.is_written});
      } else if (token.is(")")) {
        if (levels.size() > 1) levels.pop_back();
      } else if (token.is(",")) {
        level.expects_table = level.is_in_table_list;
      } else if (is_bare && starts_table_list(token, level)) {
        level.is_in_table_list = level.expects_table = true;
      } else if (is_bare && !previous.is("for") &&
                 token.is("select where set group order having limit union values update")) {
        touched_.may_change_old_rows |= token.is("update");
        level = {};
      } else if (std::exchange(level.expects_table, false)) {
        if (!token.is("dual")) {
          (level.is_written ? touched_.written : touched_.read).insert(take_name(token));
        }
      } else if (token.may_be_name() && in_.peek().is("(")) {
        touched_.is_unbounded |= !is_bare || !is_built_in(token);
      }
    }
  }

  /// USING also stands before a join's columns, and before a character set.
  [[nodiscard]] bool starts_table_list(const Token& token, const Level& level) const noexcept {
    return token.is("from join straight_join table") ||
           (token.is("using") && level.is_written && !in_.peek().is("("));
  }

  void parse_definition(const Token& verb) {
    const bool replaces = in_.accept("or") && in_.accept("replace");
    in_.skip("online ignore unique fulltext spatial aggregate");
    const bool is_temporary = in_.accept("temporary");
    const Token object = in_.next();
    in_.skip("if not exists");
    if (object.is("database schema")) {
      if (verb.is("drop") || replaces) touched_.defined.insert({in_.next().name(), {}});
    } else if (object.is("table") && verb.is("create")) {
      const TableName table = take_name(in_.next());
      if (!is_temporary) touched_.defined.insert(table);
      if (skip_past("select")) parse_clauses({});
    } else if (object.is("table") && verb.is("alter")) {
      parse_alter_table();
    } else if (object.is("index")) {
      if (skip_past("on")) touched_.defined.insert(take_name(in_.next()));
    } else if (object.is("trigger") && verb.is("drop")) {
      touched_.lose_a_trigger.insert(take_name(in_.next()).database);
    } else if (!is_temporary &&
               !object.is("user role view trigger procedure function event package "
                          "definer algorithm sql")) {
      define_every_name();
    }
  }

  /// Other tables stand after RENAME, and after the TABLE of a partition's exchange.
  void parse_alter_table() {
    touched_.defined.insert(take_name(in_.next()));
    while (!is_at_end()) {
      if (!next_token().is("rename table") || in_.accept("column index key")) continue;
      in_.skip("to as =");
      touched_.defined.insert(take_name(in_.next()));
    }
  }

  void define_every_name() {
    while (!is_at_end()) {
      if (const Token token = next_token(); token.may_be_name()) {
        touched_.defined.insert(take_name(token));
      }
    }
  }

  Lexer in_;
  std::string_view default_database_;
  TouchedTables& touched_;
};

/// `default_database` is empty if it is not known.
[[nodiscard]] inline TouchedTables tables_touched_by(std::string_view sql,
                                                     std::string_view default_database) {
  TouchedTables touched;
  bool is_read = false;
  // What a backslash means depends on the session's sql_mode, which is unknown. So the statement is
  // parsed both ways, and the results are combined.
  for (const bool has_escapes : {true, false}) {
    if (!has_escapes && !sql.contains('\\')) break;
    Lexer check{sql, has_escapes};
    Token token = check.next();
    while (token.kind != Token::Kind::end && token.kind != Token::Kind::broken)
      token = check.next();
    if (token.kind == Token::Kind::broken) continue;
    TouchedTablesParser{Lexer{sql, has_escapes}, default_database, touched}.parse();
    is_read = true;
  }
  touched.is_unbounded |= !is_read;
  return touched;
}

}  // namespace cachewright::detail::cdc
