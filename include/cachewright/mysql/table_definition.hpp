#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cachewright/mysql/key_identity.hpp"
#include "cachewright/mysql/table_sql.hpp"
#include "cachewright/mysql/triggers.hpp"

namespace cachewright {

struct TableOptions {
  /// Column names by field name, for the fields whose column is named differently.
  std::map<std::string, std::string> columns{};
  /// An integer column that every write raises by one. With it, `update` holds no lock while the
  /// caller's function runs, and starts over if the row changed. It need not be a field.
  std::string version_column{};
};

namespace detail::mysql {

struct FieldInfo {
  std::string name;
  bool (*fits)(const Column&);
};

/// What the program says of a table.
struct Mapping {
  std::string table;
  std::vector<FieldInfo> fields;
  std::vector<std::size_t> keys;  // Indexes `fields`.
  TableOptions options;

  /// The name as the program gives it, which may differ from the table's in letter case.
  [[nodiscard]] const std::string& column_name(std::size_t field) const {
    const auto renamed = options.columns.find(fields[field].name);
    return renamed == options.columns.end() ? fields[field].name : renamed->second;
  }
};

/// A mapping, checked against its table as that was at one time. A row has a cell for each field.
class TableDefinition {
 public:
  /// Throws `InvalidArgument`, naming the column that does not fit.
  TableDefinition(Database& database, const Mapping& mapping)
      : TableDefinition{database, mapping,
                        columns_of(database, mapping.table, database.address().database)} {}

  [[nodiscard]] const Column& key_column(std::size_t part) const noexcept {
    return columns[keys[part]];
  }

  [[nodiscard]] Cells key_of(const Cells& row) const {
    Cells key;
    for (const std::size_t field : keys) key.push_back(row[field]);
    return key;
  }

  [[nodiscard]] std::vector<Cells> keys_of(std::span<const Cells> rows) const {
    std::vector<Cells> all;
    all.reserve(rows.size());
    for (const Cells& row : rows) all.push_back(key_of(row));
    return all;
  }

  [[nodiscard]] bool has_trigger_on(Action action) const {
    return std::ranges::any_of(triggers, [&](const Trigger& one) { return one.fires_on(action); });
  }

  /// Throws `Rejected` for a key that the server would store as a different one.
  void check_key(const Cells& key) const {
    for (std::size_t part = 0; part < key.size(); ++part) {
      const Column& column = key_column(part);
      const std::string text = exact_text(key[part]);
      if (column.type == "binary" && text.size() != column.length)
        reject(&column, "a key must fill " + column.full_type);
      const bool may_lose_spaces = column.type == "char" || (column.type == "varchar" &&
                                                             characters_in(text) > column.length);
      if (may_lose_spaces && text.ends_with(' ') && !identity.is_padded(part)) {
        reject(&column, "it would drop the key's trailing spaces");
      }
    }
  }

  const std::string name;
  const std::vector<std::size_t> keys;
  const std::vector<Column> columns;
  const std::optional<Column> version;
  const TableSql sql;
  const bool sees_triggers;
  const std::vector<Trigger> triggers;
  const bool triggers_alter_rows = std::ranges::any_of(triggers, &Trigger::may_alter_row);
  KeyIdentity identity;
  std::string key_index;
  /// Those of the other unique indexes, in lower case.
  std::set<std::string> unique_columns;
  /// Whether an INSERT takes a number for a column that is not in the key.
  bool has_counter = false;
  /// Whether a foreign key may refer to a column that is not in the key.
  bool has_other_index = false;
  /// Whether, but for triggers, an upsert has the effect of an INSERT or an UPDATE.
  bool is_plain = true;
  /// The columns that an UPDATE may change without naming them, in lower case.
  std::set<std::string> computed;

 private:
  TableDefinition(Database& database, const Mapping& mapping, const std::vector<Column>& available)
      : name{mapping.table},
        keys{mapping.keys},
        columns{map_fields(mapping, available)},
        version{map_version(mapping.options.version_column, available)},
        sql{name, columns, keys, version, database.is_mariadb()},
        sees_triggers{mysql::sees_triggers(database, name)},
        triggers{triggers_on(database, {name})} {
    std::set<std::string> key_names;
    std::vector<Column> key;
    for (const std::size_t field : keys) {
      if (!key.emplace_back(columns[field]).can_be_key())
        refuse(describe(key.back()) + " cannot be a key");
      key_names.insert(lowercase(key.back().name));
    }
    identity = {database, key};
    for (const Column& column : available) note(column, key_names);
    if (version) computed.insert(lowercase(version->name));
    for (const Index& index : indexes_of(database, name)) note(index, key_names);
    if (key_index.empty()) {
      refuse("no primary key or unique index is exactly the key, which starts with column " +
             quoted_name(key_column(0).name));
    }
  }

  /// An upsert makes a whole new row before it finds the old one, and names every field.
  void note(const Column& column, const std::set<std::string>& key_names) {
    const std::string lower = lowercase(column.name);
    if (column.is_generated || column.is_auto_updated) computed.insert(lower);
    const bool is_field = find_column(columns, lower) != nullptr;
    const bool is_written = is_field || (version && column.name == version->name);
    const bool needs_value = !column.is_nullable && !column.has_default && !column.is_generated;
    has_counter = has_counter || (column.is_counter && !key_names.contains(lower));
    if (has_counter || (is_field && column.is_auto_updated) || (needs_value && !is_written))
      is_plain = false;
  }

  void note(const Index& index, const std::set<std::string>& key_names) {
    if (index.is_unique && index.columns == key_names && !index.has_prefix) {
      key_index = index.name;
      return;
    }
    if (index.is_unique) unique_columns.insert(index.columns.begin(), index.columns.end());
    has_other_index = has_other_index || !std::ranges::includes(key_names, index.columns);
  }

  [[nodiscard]] std::vector<Column> map_fields(const Mapping& mapping,
                                               const std::vector<Column>& available) const {
    for (const auto& [field, column] : mapping.options.columns) {
      if (std::ranges::find(mapping.fields, field, &FieldInfo::name) == mapping.fields.end())
        refuse("the value has no field " + field);
    }
    std::vector<Column> mapped;
    for (const FieldInfo& field : mapping.fields) {
      mapped.push_back(find(available, mapping.column_name(mapped.size())));
      if (!field.fits(mapped.back()))
        refuse(describe(mapped.back()) + " does not fit the type of field " + field.name);
    }
    return mapped;
  }

  [[nodiscard]] std::optional<Column> map_version(const std::string& wanted,
                                                  const std::vector<Column>& available) const {
    if (wanted.empty()) return std::nullopt;
    const Column& column = find(available, wanted);
    if (column.family != Family::integer || column.is_nullable)
      refuse("the version column " + quoted_name(column.name) + " must be an integer and NOT NULL");
    return column;
  }

  [[nodiscard]] const Column& find(const std::vector<Column>& available,
                                   const std::string& wanted) const {
    if (const Column* column = find_column(available, wanted)) return *column;
    refuse("there is no column " + quoted_name(wanted));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw InvalidArgument{"table " + quoted_name(name) + ": " + cause};
  }

  static std::string describe(const Column& column) {
    return "column " + quoted_name(column.name) + " (" + column.full_type + ')';
  }

  static std::size_t characters_in(std::string_view utf8) noexcept {
    return static_cast<std::size_t>(
        std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; }));
  }
};

}  // namespace detail::mysql
}  // namespace cachewright
