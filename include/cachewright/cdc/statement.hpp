#pragma once

// What a logged statement may have changed. SQL is not parsed: to clear too much is safe.

#include <algorithm>
#include <array>
#include <optional>
#include <string>

#include "cachewright/codec/text.hpp"

namespace cachewright::detail::cdc {

class Statement {
 public:
  enum class Kind : std::uint8_t {
    begin,
    end,
    no_change,
    definition,  // Changes only what it names.
    unknown,     // Through triggers, views and functions, it may change any table.
  };

  explicit Statement(std::string_view sql) : text_{lowercase(sql)} {}

  [[nodiscard]] Kind kind() const {
    constexpr std::array definitions{"alter", "create", "drop", "rename", "repair", "truncate"};
    constexpr std::array harmless{"analyze", "flush",  "grant",    "optimize",
                                  "release", "revoke", "savepoint"};
    std::string_view rest = text_;
    const std::string_view first = take_word(rest);
    const std::string_view second = take_word(rest);
    const auto is_in = [&](const auto& words) {
      return std::ranges::find(words, first) != words.end();
    };
    if (first == "begin" || (first == "xa" && second == "start")) return Kind::begin;
    if (first == "commit" || (first == "rollback" && second != "to")) return Kind::end;
    // The rows of an XA transaction are logged when it is prepared, and appear only now.
    if (first == "xa") return second == "commit" ? Kind::unknown : Kind::no_change;
    if (first == "set" && (second == "password" || second == "default")) return Kind::no_change;
    if (first == "rollback" || is_in(harmless)) return Kind::no_change;
    return is_in(definitions) ? Kind::definition : Kind::unknown;
  }

  [[nodiscard]] bool changes_rows() const {
    std::string_view rest = text_;
    const std::string_view verb = take_word(rest);
    return verb == "insert" || verb == "update" || verb == "delete";
  }

  /// The transaction's id, if this is `XA` and then `verb`.
  [[nodiscard]] std::optional<std::string> xa_id(std::string_view verb) const {
    std::string_view rest = text_;
    if (take_word(rest) != "xa" || take_word(rest) != verb) return std::nullopt;
    return std::string{trimmed(rest)};
  }

  /// Whether `name`, in lower case, may stand in it as a word.
  [[nodiscard]] bool mentions(std::string_view name) const {
    // Such a name may be escaped, or in another character set.
    if (std::ranges::any_of(name, [](char c) { return (c & 0x80) != 0 || c == '`' || c == '"'; })) {
      return true;
    }
    for (std::size_t at = 0; (at = text_.find(name, at)) != std::string::npos; ++at) {
      if ((at == 0 || !is_in_word(text_[at - 1])) && !is_in_word(text_[at + name.size()])) {
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool may_drop_database(std::string_view name) const {
    return (mentions("database") || mentions("schema")) && mentions(name);
  }

 private:
  static bool is_in_word(char each) noexcept { return (each >= 'a' && each <= 'z') || each == '_'; }

  /// Steps over comments, but not those that the server executes.
  static std::string_view take_word(std::string_view& rest) {
    const auto skip_past = [&](std::string_view end) {
      rest.remove_prefix(std::min(rest.find(end, 1), rest.size() - end.size()) + end.size());
    };
    while (!rest.empty() && !is_in_word(rest.front())) {
      if (rest.starts_with("/*m!")) {
        skip_past("!");
      } else if (rest.starts_with("/*") && !rest.starts_with("/*!")) {
        skip_past("*/");
      } else if (rest.starts_with("--") || rest.starts_with('#')) {
        skip_past("\n");
      } else {
        rest.remove_prefix(1);
      }
    }
    const std::string_view word{rest.begin(), std::ranges::find_if_not(rest, is_in_word)};
    rest.remove_prefix(word.size());
    return word;
  }

  std::string text_;
};

}  // namespace cachewright::detail::cdc
