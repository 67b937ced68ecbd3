#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/mysql/column.hpp"

namespace cachewright::detail::mysql {

/// The statements for one mapped table. Values are always parameters, and names always quoted.
class TableSql {
 public:
  /// `keys` indexes `columns`, in the key's order.
  TableSql(const std::string& table, const std::vector<Column>& columns,
           const std::vector<std::size_t>& keys, const std::string& version, bool is_mariadb,
           bool has_other_unique_keys)
      : table_{quoted_name(table)}, is_mariadb_{is_mariadb} {
    Names all;
    Names changed;
    for (const std::size_t key : keys) {
      const std::string& name = keys_.emplace_back(quoted_name(columns[key].name));
      // An ENUM sorts by position but compares as text.
      order_.push_back(columns[key].family == Column::Family::enumeration ? "CONCAT(" + name + ')'
                                                                          : name);
    }
    for (const Column& column : columns) {
      const std::string& name = all.emplace_back(quoted_name(column.name));
      if (column.is_generated) continue;
      inserted_.push_back(name);
      if (column.name != version && std::ranges::find(keys_, name) == keys_.end())
        changed.push_back(name);
    }
    row_ = repeat("?", inserted_.size());
    Names assignments = each(changed, [](const std::string& name) { return name + " = ?"; });
    Names replacements =
        each(changed, [&](const std::string& name) { return name + " = " + incoming(name); });
    if (!version.empty()) {
      const std::string name = quoted_name(version);
      assignments.push_back(name + " = " + name + " + 1");
      replacements.push_back(name + " = " + stored(name) + " + 1");
      if (std::ranges::find(inserted_, name) == inserted_.end()) {
        all.push_back(name);  // After the fields, where only a comparison of rows sees it.
        inserted_.push_back(name);
        row_ += ", 0";
      }
    }
    if (assignments.empty()) assignments.push_back(keys_.front() + " = " + keys_.front());
    if (replacements.empty() || has_other_unique_keys)
      replacements.insert(replacements.begin(), guard());
    select_ = "SELECT " + join(all) + " FROM " + table_;
    select_one = select_ + where(1);
    update_one = "UPDATE " + table_ + " SET " + join(assignments) + where(1);
    on_duplicate_ =
        (is_mariadb ? "" : " AS " + alias()) + " ON DUPLICATE KEY UPDATE " + join(replacements);
  }

  [[nodiscard]] std::string select(std::size_t count) const { return select_ + where(count); }
  [[nodiscard]] std::string erase(std::size_t count) const {
    return "DELETE FROM " + table_ + where(count);
  }

  [[nodiscard]] std::string upsert(std::size_t count) const {
    return "INSERT INTO " + table_ + " (" + join(inserted_) + ") VALUES " +
           repeat('(' + row_ + ')', count) + on_duplicate_;
  }

  /// Keys in order. Unless `is_first`, those after a key, given as its prefixes, shortest first.
  [[nodiscard]] std::string scan(std::size_t count, bool is_first) const {
    Names alternatives;
    std::string prefix;
    for (const std::string& key : order_) {
      alternatives.push_back(prefix + key + " > ?");
      prefix += key + " = ? AND ";
    }
    return "SELECT " + join(keys_) + " FROM " + table_ +
           (is_first ? "" : " WHERE " + join(alternatives, " OR ")) + " ORDER BY " + join(order_) +
           " LIMIT " + std::to_string(count);
  }

  std::string select_one;
  std::string update_one;

 private:
  using Names = std::vector<std::string>;

  template <class Make>
  static Names each(Names names, Make make) {
    for (std::string& name : names) name = make(name);
    return names;
  }

  static std::string join(const Names& parts, std::string_view separator = ", ") {
    std::string joined;
    for (const std::string& part : parts)
      joined.append(joined.empty() ? "" : separator).append(part);
    return joined;
  }

  static std::string repeat(const std::string& part, std::size_t count) {
    return join(Names(count, part));
  }

  [[nodiscard]] std::string where(std::size_t count) const {
    if (count > 1 && keys_.size() == 1)
      return " WHERE " + keys_.front() + " IN (" + repeat("?", count) + ')';
    // Not a row constructor, for which MariaDB's DELETE and older optimisers scan the table.
    const Names equalities = each(keys_, [](const std::string& key) { return key + " = ?"; });
    return " WHERE " + join(Names(count, join(equalities, " AND ")), " OR ");
  }

  [[nodiscard]] std::string alias() const {
    return table_ == "`incoming`" ? "`newer`" : "`incoming`";
  }
  [[nodiscard]] std::string stored(const std::string& name) const { return table_ + '.' + name; }

  [[nodiscard]] std::string incoming(const std::string& name) const {
    return is_mariadb_ ? "VALUES(" + name + ')' : alias() + '.' + name;
  }

  /// A clash on another unique index would overwrite that other row. This raises error 1242
  /// instead.
  [[nodiscard]] std::string guard() const {
    const Names same =
        each(keys_, [&](const std::string& key) { return stored(key) + " = " + incoming(key); });
    const std::string key = stored(keys_.front());
    return keys_.front() + " = IF(" + join(same, " AND ") + ", " + key + ", (SELECT " + key +
           " UNION ALL SELECT " + key + "))";
  }

  std::string table_;
  bool is_mariadb_;
  Names keys_;
  Names order_;
  Names inserted_;
  std::string row_;
  std::string select_;
  std::string on_duplicate_;
};

}  // namespace cachewright::detail::mysql
