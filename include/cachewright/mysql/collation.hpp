#pragma once

#include <algorithm>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "cachewright/mysql/schema.hpp"

namespace cachewright::detail::mysql {

/// Tells which texts a key column calls equal: those with the same weight, as the server's
/// `WEIGHT_STRING` gives it. Weights of printable ASCII are worked out here wherever the collation
/// weighs each character by itself, so that most keys cost no query.
class Collation {
 public:
  Collation(Database& database, Column column) : database_{database}, column_{std::move(column)} {
    is_padded_ =
        ask<bool>(database_, "SELECT " + in_column("'a'") + " = " + in_column("'a '")).at(0);
    if (!is_exact()) learn_ascii();
  }

  /// Whether equal means the same bytes.
  [[nodiscard]] bool is_exact() const noexcept {
    return !is_padded_ && column_.collation.ends_with("_bin");
  }
  [[nodiscard]] bool is_padded() const noexcept { return is_padded_; }

  /// Throws `InvalidArgument` if the column's character set cannot hold `text`.
  [[nodiscard]] std::string weight_of(std::string text) {
    if (is_padded_) text.erase(text.find_last_not_of(' ') + 1);
    const bool is_plain = !ascii_.empty() && std::ranges::all_of(text, is_printable);
    std::string weight = is_plain ? weigh_here(text) : recall_or_ask(text);
    // A character's weight may end as a space's does.
    while (is_padded_ && !space_.empty() && weight.ends_with(space_))
      weight.resize(weight.size() - space_.size());
    return weight;
  }

 private:
  static constexpr char first_printable = ' ';
  static constexpr char last_printable = '~';
  static constexpr std::size_t max_remembered = 4096;

  static bool is_printable(char each) noexcept {
    return each >= first_printable && each <= last_printable;
  }

  [[nodiscard]] std::string in_column(const std::string& expression) const {
    return "CONVERT(" + expression + " USING " + quoted_name(column_.charset) + ") COLLATE " +
           quoted_name(column_.collation);
  }

  [[nodiscard]] std::string weight_sql() const { return "WEIGHT_STRING(" + in_column("?") + ')'; }
  [[nodiscard]] std::string equality_sql() const { return in_column("?") + " = " + in_column("?"); }

  void learn_ascii() {
    std::string sql;
    Cells texts;
    std::string every_pair;  // Shows up contractions, such as Czech "ch", and weights in levels.
    for (char each = first_printable; each <= last_printable; ++each) {
      sql += (texts.empty() ? "SELECT " : ", ") + weight_sql();
      texts.emplace_back(std::string{each});
      for (char next = first_printable; next <= last_printable; ++next) every_pair += {each, next};
    }
    texts.emplace_back(every_pair);
    Cells weights = std::move(database_.read(sql + ", " + weight_sql(), texts).rows.at(0));
    for (Cell& weight : weights)
      ascii_.push_back(from_cell<std::string>(std::move(weight)).value_or("?"));
    space_ = ascii_.front();
    if (weigh_here(every_pair) != ascii_.back()) ascii_.clear();
  }

  [[nodiscard]] std::string weigh_here(std::string_view text) const {
    std::string weight;
    for (const char each : text) weight += ascii_[static_cast<std::size_t>(each - first_printable)];
    return weight;
  }

  std::string ask_weight(const std::string& text) {
    using Text = std::optional<std::string>;
    const auto [weight, echo, is_last_blank] =
        ask<std::tuple<Text, Text, std::optional<bool>>>(
            database_,
            "SELECT " + weight_sql() + ", CONVERT(" + in_column("?") + " USING utf8mb4), " +
                equality_sql(),
            {text, text, text, text.substr(0, character_start(text, text.size() - 1))})
            .at(0);
    if (!weight || echo != text) {
      throw InvalidArgument{"the key is not text that column " + quoted_name(column_.name) + " (" +
                            column_.charset + ") can hold"};
    }
    if (!is_padded_ || text.empty() || !is_last_blank.value_or(false)) return *weight;
    return ask<std::string>(database_, "SELECT " + weight_sql(), {shortest_equal(text)}).at(0);
  }

  /// Without the characters at its end that count as padding, such as a no-break space may. They
  /// cannot be cut from the weight, which may have several levels.
  std::string shortest_equal(const std::string& text) {
    std::size_t too_short = 0;  // No shorter start of the text equals it.
    std::size_t enough = text.size();
    while (too_short < enough) {
      const std::size_t middle = too_short + (enough - too_short) / 2;
      const std::size_t size = character_start(text, middle);
      if (ask<bool>(database_, "SELECT " + equality_sql(), {text, text.substr(0, size)}).at(0)) {
        enough = size;
      } else {
        too_short = middle + 1;
      }
    }
    return text.substr(0, enough);
  }

  /// Where the character begins that the byte `at` of UTF-8 text belongs to.
  static std::size_t character_start(std::string_view text, std::size_t at) noexcept {
    while (at > 0 && at < text.size() && (text[at] & 0xc0) == 0x80) --at;
    return at;
  }

  std::string recall_or_ask(const std::string& text) {
    {
      const std::scoped_lock lock{mutex_};
      if (const auto found = remembered_.find(text); found != remembered_.end())
        return found->second;
    }
    std::string weight = ask_weight(text);
    const std::scoped_lock lock{mutex_};
    if (remembered_.size() >= max_remembered) remembered_.clear();
    return remembered_[text] = std::move(weight);
  }

  Database& database_;
  const Column column_;
  bool is_padded_ = false;
  std::string space_;
  std::vector<std::string> ascii_;  // Empty if characters do not weigh by themselves.
  std::mutex mutex_;
  std::unordered_map<std::string, std::string> remembered_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail::mysql
