#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

#include "cachewright/codec/text.hpp"
#include "cachewright/mysql/sql_text.hpp"

namespace cachewright::detail::cdc {

struct Token {
  enum class Kind : std::uint8_t {
    end,
    word,    // A keyword, a bare name or a number.
    quoted,  // In backticks or double quotes, either of which may hold a name.
    string,
    symbol,
    broken,  // A quote or a comment that is not closed.
  };

  /// Whether it is one of `words`, which are keywords or symbols separated by spaces.
  [[nodiscard]] bool is(std::string_view words) const noexcept {
    if (kind != Kind::word && kind != Kind::symbol) return false;
    while (!words.empty()) {
      if (same_letters(take_until(words, ' '), text)) return true;
    }
    return false;
  }

  [[nodiscard]] bool may_be_name() const noexcept {
    return kind == Kind::word || kind == Kind::quoted;
  }

  /// Without its quotes.
  [[nodiscard]] std::string name() const {
    if (kind != Kind::quoted) return std::string{text};
    std::string plain;
    for (std::size_t at = 1; at + 1 < text.size(); at += text[at] == text.front() ? 2U : 1U) {
      plain += text[at];
    }
    return plain;
  }

  Kind kind = Kind::end;
  std::string_view text{};
};

/// Cuts SQL into tokens. It steps over comments, but not those that the server executes.
class Lexer {
 public:
  /// `has_escapes` says whether a backslash escapes the next character of a string.
  explicit Lexer(std::string_view sql, bool has_escapes = true) noexcept
      : rest_{sql}, has_escapes_{has_escapes} {}

  Token next() noexcept {
    if (!skip_blanks()) return take(Token::Kind::broken, rest_.size());
    if (rest_.empty()) return {};
    const char first = rest_.front();
    if (first == '\'' || first == '"' || first == '`') return take_quoted(first);
    if (!mysql::is_in_word(first)) return take(Token::Kind::symbol, 1);
    const auto size = std::ranges::find_if_not(rest_, mysql::is_in_word) - rest_.begin();
    return take(Token::Kind::word, static_cast<std::size_t>(size));
  }

  [[nodiscard]] Token peek() const noexcept { return Lexer{*this}.next(); }

  /// Takes the next token if it is one of `words`.
  bool accept(std::string_view words) noexcept {
    const bool is_there = peek().is(words);
    if (is_there) next();
    return is_there;
  }

  /// Takes tokens while they are among `words`.
  void skip(std::string_view words) noexcept {
    while (accept(words)) {
    }
  }

  [[nodiscard]] std::string_view rest() const noexcept { return rest_; }

 private:
  static bool is_blank(char each) noexcept { return static_cast<unsigned char>(each) <= ' '; }

  Token take(Token::Kind kind, std::size_t size) noexcept {
    const Token token{kind, rest_.substr(0, size)};
    rest_.remove_prefix(token.text.size());
    return token;
  }

  Token take_quoted(char quote) noexcept {
    for (std::size_t at = 1; at < rest_.size(); ++at) {
      const bool is_doubled = rest_[at] == quote && at + 1 < rest_.size() && rest_[at + 1] == quote;
      if (is_doubled || (rest_[at] == '\\' && has_escapes_ && quote != '`')) {
        ++at;
      } else if (rest_[at] == quote) {
        return take(quote == '\'' ? Token::Kind::string : Token::Kind::quoted, at + 1);
      }
    }
    return take(Token::Kind::broken, rest_.size());
  }

  /// Returns false at a comment that is not closed.
  bool skip_blanks() noexcept {
    while (!rest_.empty()) {
      if (is_blank(rest_.front())) {
        rest_.remove_prefix(1);
      } else if (rest_.starts_with("/*!") || rest_.starts_with("/*M!")) {
        take_until(rest_, '!');
        rest_.remove_prefix(std::min(rest_.find_first_not_of("0123456789"), rest_.size()));
        is_in_executed_comment_ = true;
      } else if (is_in_executed_comment_ && rest_.starts_with("*/")) {
        rest_.remove_prefix(2);
        is_in_executed_comment_ = false;
      } else if (rest_.starts_with("/*")) {
        const std::size_t end = rest_.find("*/", 2);
        if (end == std::string_view::npos) return false;
        rest_.remove_prefix(end + 2);
      } else if (rest_.starts_with('#') ||
                 (rest_.starts_with("--") && (rest_.size() == 2 || is_blank(rest_[2])))) {
        take_until(rest_, '\n');
      } else {
        break;
      }
    }
    return true;
  }

  std::string_view rest_;
  bool has_escapes_;
  bool is_in_executed_comment_ = false;
};

}  // namespace cachewright::detail::cdc
