#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cachewright/mysql/column.hpp"
#include "cachewright/mysql/server_info.hpp"
#include "cachewright/runtime/random.hpp"

namespace cachewright::detail::mysql {

/// The statements for one mapped table. Values are always parameters, and names always quoted.
class TableSql {
 public:
  using Fields = std::vector<std::size_t>;

  /// What a SELECT is for. One that comes before a write takes the same metadata lock as the write
  /// will. With only a reader's lock, the write could deadlock with a waiting ALTER.
  enum class Purpose : std::uint8_t {
    load,
    before_write,
    find,  // As `before_write`, but the only fields are the key and those that update themselves.
    lock,
  };

  /// `keys` indexes `columns`, in the key's order.
  TableSql(const std::string& table, const std::vector<Column>& columns, const Fields& keys,
           const std::optional<Column>& version, bool is_mariadb)
      : table_{quoted_name(table)}, is_mariadb_{is_mariadb} {
    for (const std::size_t key : keys) add_key(columns[key]);
    Names found;
    for (std::size_t field = 0; field < columns.size(); ++field) {
      const Column& column = columns[field];
      const bool is_key = std::ranges::find(keys, field) != keys.end();
      names_.push_back(quoted_name(column.name));
      found.push_back(is_key || column.is_auto_updated ? names_.back() : "NULL");
      if (column.is_generated) continue;
      inserted.push_back(field);
      if (!is_key && !(version && column.name == version->name)) updated.push_back(field);
    }
    all_ = join(names_);
    found_ = join(found);
    insert_columns_ = join(names_of(inserted));
    insert_row_ = repeat("?", inserted.size());
    if (version) add_version(*version);
  }

  /// Gives the rows of `count` keys, or else one row of NULLs. After the fields, and any version
  /// column, come the collations of the key's columns, and last of all `read_only_sql`.
  [[nodiscard]] std::string select(std::size_t count, Purpose purpose) const {
    std::string sql =
        unique_comment_ + "SELECT " + (purpose == Purpose::find ? found_ : all_) + collations_;
    if (purpose == Purpose::before_write || purpose == Purpose::find)
      sql += ", (SELECT 1 FROM " + table_ + " WHERE FALSE FOR UPDATE)";
    sql.append(", ")
        .append(read_only_sql)
        .append(" FROM (SELECT 1 AS `cachewright one`) AS `cachewright one`");
    sql += " LEFT JOIN " + table_ + " ON " + is_any_of(count);
    return purpose == Purpose::lock ? sql + " FOR UPDATE" : sql;
  }

  /// Keys in order, each with `read_only_sql`. Unless `is_first`, those after a key, given as its
  /// prefixes, shortest first.
  [[nodiscard]] std::string scan(std::size_t count, bool is_first) const {
    Names alternatives;
    std::string prefix;
    for (const std::string& key : order_) {
      alternatives.push_back(prefix + key + " > ?");
      prefix += key + " = ? AND ";
    }
    return unique_comment_ + "SELECT " + join(keys_) + ", " + std::string{read_only_sql} +
           " FROM " + table_ + " WHERE " + join(keys_, " IS NOT NULL AND ") + " IS NOT NULL" +
           (is_first ? "" : " AND (" + join(alternatives, " OR ") + ')') + " ORDER BY " +
           join(order_) + " LIMIT " + std::to_string(count);
  }

  [[nodiscard]] std::string erase(std::size_t count) const {
    return unique_comment_ + "DELETE FROM " + table_ + " WHERE " + is_any_of(count);
  }

  /// Takes the `inserted` fields of each row, as do the next two.
  [[nodiscard]] std::string insert(std::size_t count) const {
    return unique_comment_ + "INSERT INTO " + table_ + " (" + insert_columns_ + ") VALUES " +
           repeat('(' + insert_row_ + ')', count);
  }

  /// Fails with `duplicate_error` at a duplicate, and keeps a writer's lock on that row. A plain
  /// INSERT keeps a reader's, so two transactions that went on to update the row would deadlock.
  [[nodiscard]] std::string insert_or_lock(std::size_t count) const {
    return insert(count) + " ON DUPLICATE KEY UPDATE " + keys_.front() + " = " + failure();
  }

  /// With `has_other_unique_index`, it fails rather than overwrite the row of another key.
  [[nodiscard]] std::string upsert(std::size_t count, bool has_other_unique_index) const {
    Names assignments;
    if (has_other_unique_index || updated.empty()) {
      Names same;
      for (const std::string& key : keys_) same.push_back(stored(key) + " = " + incoming(key));
      assignments.push_back(keys_.front() + " = IF(" + join(same, " AND ") + ", " +
                            stored(keys_.front()) + ", " + failure() + ')');
    }
    for (const std::string& name : names_of(updated))
      assignments.push_back(name + " = " + incoming(name));
    if (!next_version_.empty()) assignments.push_back(next_version_);
    return insert(count) + (is_mariadb_ ? "" : " AS `cachewright new`") +
           " ON DUPLICATE KEY UPDATE " + join(assignments);
  }

  /// For one row it takes the fields and then the key. For several it takes, for each field, each
  /// row's key and value; and then all of the keys, twice. The rows are updated in that order.
  [[nodiscard]] std::string update(const Fields& fields, std::size_t count) const {
    const std::string when = "WHEN " + is_key("") + " THEN ";
    const std::string value = count == 1 ? "?" : "CASE " + repeat(when + '?', count, " ") + " END";
    Names assignments = names_of(fields);
    for (std::string& name : assignments) name.append(" = ").append(value);
    if (!next_version_.empty()) assignments.push_back(next_version_);
    if (assignments.empty()) assignments.push_back(keys_.front() + " = " + keys_.front());
    std::string sql = unique_comment_ + "UPDATE " + table_ + " SET " + join(assignments) +
                      " WHERE " + is_any_of(count);
    if (count == 1) return sql;
    sql += " ORDER BY CASE ";
    for (std::size_t at = 0; at < count; ++at) sql.append(when).append(std::to_string(at)) += ' ';
    return sql + "END";
  }

  /// The condition for `count` keys. Each column's name comes after `prefix`.
  [[nodiscard]] std::string is_any_of(std::size_t count, const std::string& prefix = "") const {
    if (count > 1 && keys_.size() == 1)
      return prefix + keys_.front() + " IN (" + repeat("?", count) + ')';
    // Not a row constructor, for which MariaDB's DELETE and older optimisers scan the table.
    return repeat(is_key(prefix), count, " OR ");
  }

  /// "Subquery returns more than 1 row".
  static constexpr unsigned duplicate_error = 1242;

  Fields inserted;
  Fields updated;

 private:
  using Names = std::vector<std::string>;

  void add_key(const Column& column) {
    const std::string& name = keys_.emplace_back(quoted_name(column.name));
    // An ENUM sorts by position but compares as text.
    order_.push_back(column.family == Column::Family::enumeration ? "CONCAT(" + name + ')' : name);
    if (!column.collation.empty()) collations_ += ", COLLATION(" + name + ')';
  }

  void add_version(const Column& version) {
    const std::string name = quoted_name(version.name);
    next_version_ = name + " = " + stored(name) + " + 1";
    if (std::ranges::find(names_, name) != names_.end()) return;
    all_ += ", " + name;  // After the fields, where only a comparison of rows sees it.
    found_ += ", NULL";
    if (version.has_default) return;
    insert_columns_ += ", " + name;
    insert_row_ += ", 0";
  }

  [[nodiscard]] Names names_of(const Fields& fields) const {
    Names names;
    for (const std::size_t field : fields) names.push_back(names_[field]);
    return names;
  }

  [[nodiscard]] std::string is_key(const std::string& prefix) const {
    Names equalities;
    for (const std::string& key : keys_) equalities.push_back(prefix + key + " = ?");
    return join(equalities, " AND ");
  }

  [[nodiscard]] std::string stored(const std::string& name) const { return table_ + '.' + name; }

  [[nodiscard]] std::string incoming(const std::string& name) const {
    return is_mariadb_ ? "VALUES(" + name + ')' : "`cachewright new`." + name;
  }

  /// An expression that raises `duplicate_error` when it is evaluated.
  [[nodiscard]] std::string failure() const {
    const std::string key = stored(keys_.front());
    return "(SELECT " + key + " UNION ALL SELECT " + key + ')';
  }

  /// Keeps these statements apart from those that were prepared for the table as it was before:
  /// MySQL converts a parameter to the type that its column had then.
  const std::string unique_comment_ = "/* " + random_token() + " */ ";
  std::string table_;
  bool is_mariadb_;
  Names names_;
  Names keys_;
  Names order_;
  std::string all_;
  std::string found_;
  std::string collations_;
  std::string insert_columns_;
  std::string insert_row_;
  std::string next_version_;
};

}  // namespace cachewright::detail::mysql
