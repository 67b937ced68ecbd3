#pragma once

#include <optional>
#include <string>

#include "cachewright/cdc/sql/lexer.hpp"

namespace cachewright::detail::cdc {

/// What the first words of a logged statement tell. The SQL must outlive it.
class Statement {
 public:
  enum class Kind : std::uint8_t {
    begin,
    end,
    no_change,
    change,  // May change rows or definitions. `TouchedTables` says in which tables.
  };

  explicit Statement(std::string_view sql) noexcept
      : sql_{sql}, lexer_{sql}, first_{lexer_.next()}, second_{lexer_.next()} {}

  [[nodiscard]] Kind kind() const noexcept {
    if (first_.is("begin")) return second_.is("not") ? Kind::change : Kind::begin;
    if (first_.is("commit")) return Kind::end;
    if (first_.is("rollback")) return second_.is("to") ? Kind::no_change : Kind::end;
    if (first_.is("xa")) {
      if (second_.is("start")) return Kind::begin;
      // The rows of an XA transaction are logged when it is prepared, and appear only now.
      return second_.is("commit") ? Kind::change : Kind::no_change;
    }
    // MariaDB's ANALYZE also runs the statement that follows it.
    const bool is_harmless =
        first_.is("flush grant optimize release revoke savepoint") ||
        (first_.is("analyze") && second_.is("table tables local no_write_to_binlog")) ||
        (first_.is("set") && second_.is("password default"));
    return is_harmless ? Kind::no_change : Kind::change;
  }

  [[nodiscard]] bool changes_rows() const noexcept { return first_.is("insert update delete"); }

  /// The transaction's id, if this is `XA` and then `verb`.
  [[nodiscard]] std::optional<std::string> xa_id(std::string_view verb) const {
    if (!first_.is("xa") || !second_.is(verb)) return std::nullopt;
    return lowercase(trimmed(lexer_.rest()));
  }

  /// Whether the statement contains `name`, outside of strings and comments.
  [[nodiscard]] bool mentions(std::string_view name) const {
    Lexer lexer{sql_};
    for (Token token = lexer.next(); token.kind != Token::Kind::end; token = lexer.next()) {
      if (token.may_be_name() && same_letters(token.name(), name)) return true;
    }
    return false;
  }

 private:
  std::string_view sql_;
  Lexer lexer_;
  Token first_;
  Token second_;
};

}  // namespace cachewright::detail::cdc
