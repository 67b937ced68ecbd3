#pragma once

#include "cachewright/cdc/field_text.hpp"
#include "cachewright/cdc/invalidations.hpp"
#include "cachewright/cdc/rule_plan.hpp"
#include "cachewright/cdc/text_forms.hpp"

namespace cachewright::detail::cdc {

/// Makes the keys and tags that one image of a row stands for.
class RowNames {
 public:
  RowNames(mysql::Database& database, const TablePlan& table, Image image) noexcept
      : database_{database}, table_{table}, image_{image} {}

  /// Throws an `Error` if they cannot be known.
  void add_to(Invalidations& invalidations, const TablePlan::Mapping& mapping) const {
    if (!mapping.key.empty()) add_key(invalidations, mapping);
    for (const TablePlan::Pattern& pattern : mapping.tags) add_tag(invalidations, pattern);
  }

 private:
  /// A name that is being built: as the row spells it, and with some of its parts normalised.
  struct Name {
    template <class Append>
    void add(const std::string& part, bool is_text, Append append) {
      const std::vector<std::string> forms = is_text ? forms_of(part) : std::vector<std::string>{};
      const std::size_t known = others.size();
      require((known + 1) * forms.size() <= most_forms, "a key or a tag has too many forms");
      for (std::size_t form = 1; form < forms.size(); ++form) {
        for (std::size_t at = 0; at <= known; ++at) {
          others.push_back(at < known ? others[at] : exact);
          append(others.back(), forms[form]);
        }
      }
      for (std::size_t at = 0; at < known; ++at) append(others[at], part);
      append(exact, part);
    }

    std::string exact;
    std::vector<std::string> others;
  };

  static constexpr std::size_t most_forms = 4096;

  [[nodiscard]] bool is_text(std::size_t column) const noexcept {
    const mysql::Family family = table_.columns[column].family;
    return family != mysql::Family::integer && family != mysql::Family::binary;
  }

  void add_key(Invalidations& invalidations, const TablePlan::Mapping& mapping) const {
    Name key;
    mysql::Cells parts;
    for (const std::size_t column : mapping.key) {
      if (image_[column].form == Form::null) return;
      std::string text = value_of(column);
      key.add(text, is_text(column), append_key_parts<std::string>);
      if (mapping.spellings) parts.emplace_back(std::move(text));
    }
    key.exact.pop_back();
    check_key_size(key.exact, "a key");
    invalidations.targets.keys.push_back(std::move(key.exact));
    for (std::string& other : key.others) {
      other.pop_back();
      if (other.size() <= max_key_bytes) invalidations.guessed_keys.push_back(std::move(other));
    }
    if (!mapping.spellings) return;
    invalidations.targets.tags.push_back(spelling_tag(mapping.spellings->of(parts)));
    check_key_size(invalidations.targets.tags.back(), "a key's weight");
  }

  void add_tag(Invalidations& invalidations, const TablePlan::Pattern& pattern) const {
    const auto append = [](std::string& out, const std::string& text) { out += text; };
    Name tag;
    for (const auto& [text, column] : pattern) {
      if (column && image_[*column].form == Form::null) return;
      tag.add(text, false, append);
      if (column) tag.add(value_of(*column), is_text(*column), append);
    }
    check_key_size(tag.exact, "a tag");
    invalidations.targets.tags.push_back(std::move(tag.exact));
    for (std::string& other : tag.others) {
      if (other.size() <= max_key_bytes) invalidations.targets.tags.push_back(std::move(other));
    }
  }

  [[nodiscard]] std::string value_of(std::size_t index) const {
    const Field& field = image_[index];
    const mysql::Column& column = table_.columns[index];
    std::optional<std::string> text = text_of(field, column);
    if (!text) {
      throw InvalidArgument{"column " + mysql::quoted_name(column.name) +
                            (field.form == Form::missing ? " is not in the row's image"
                                                         : " holds a value of another type")};
    }
    if (field.form != Form::stored_text || column.family != mysql::Family::text ||
        is_utf8(*text, column)) {
      return std::move(*text);
    }
    const std::string sql =
        "SELECT CONVERT(CONVERT(? USING " + mysql::quoted_name(column.charset) + ") USING utf8mb4)";
    return mysql::ask<std::string>(database_, sql, {mysql::Blob{*text}}).at(0);
  }

  mysql::Database& database_;
  const TablePlan& table_;
  Image image_;
};

}  // namespace cachewright::detail::cdc
