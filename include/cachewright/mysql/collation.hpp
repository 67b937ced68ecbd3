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
    // Other characters, such as a no-break space, may weigh the same as a space.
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

  std::string recall_or_ask(const std::string& text) {
    {
      const std::lock_guard lock{mutex_};
      if (const auto found = remembered_.find(text); found != remembered_.end())
        return found->second;
    }
    using Answer = std::pair<std::optional<std::string>, std::optional<std::string>>;
    auto [weight, echo] =
        ask<Answer>(database_,
                    "SELECT " + weight_sql() + ", CONVERT(" + in_column("?") + " USING utf8mb4)",
                    {text, text})
            .at(0);
    if (!weight || echo != text) {
      throw InvalidArgument{"the key is not text that column " + quoted_name(column_.name) + " (" +
                            column_.charset + ") can hold"};
    }
    const std::lock_guard lock{mutex_};
    if (remembered_.size() >= max_remembered) remembered_.clear();
    return remembered_[text] = *weight;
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
