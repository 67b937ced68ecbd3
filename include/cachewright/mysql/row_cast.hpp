#pragma once

#include <optional>
#include <vector>

#include "cachewright/mysql/table_definition.hpp"

namespace cachewright::detail::mysql {

/// Turns a table's keys and values into cells, and back. A composite key is a tuple.
template <class Key, class Value, bool IsComposite>
class RowCast {
 public:
  explicit RowCast(const TableDefinition& table) noexcept : table_{table} {}

  [[nodiscard]] Cells cells_of(const Key& key) const {
    Cells cells;
    for_each_key_part(key, [&](const auto& each, std::size_t part) {
      cells.push_back(to_cell(each, &table_.key_column(part)));
    });
    return cells;
  }

  [[nodiscard]] std::vector<Cells> cells_of(const std::vector<Key>& keys) const {
    std::vector<Cells> all;
    all.reserve(keys.size());
    for (const Key& key : keys) all.push_back(cells_of(key));
    return all;
  }

  /// `is_mapped` has a flag for each field, if the table's mapping leaves some out.
  [[nodiscard]] Cells row_of(const Key& key, const Value& value,
                             const std::vector<bool>& is_mapped = {}) const {
    Cells row;
    row.reserve(field_count<Value>);
    std::size_t at = 0;
    for_each_part(value, [&](const auto& field) {
      if (is_mapped.empty() || is_mapped[at++])
        row.push_back(to_cell(field, &table_.columns[row.size()]));
    });
    const Cells given = cells_of(key);
    if (const Cells own = table_.key_of(row);
        own != given && table_.identity.of(own) != table_.identity.of(given)) {
      throw Rejected{"the key differs from the value's key field"};
    }
    table_.check_key(given);
    return row;
  }

  /// A row with a NULL in its key has no key, and is left out.
  [[nodiscard]] std::vector<Key> take_keys(std::vector<Cells> rows) const {
    std::vector<Key> keys;
    for (Cells& cells : rows) {
      if (std::ranges::any_of(cells, is_null)) continue;
      for_each_key_part(keys.emplace_back(), [&]<class Part>(Part& each, std::size_t part) {
        each = take_cell<Part>(cells[part], table_.key_column(part).name);
      });
    }
    return keys;
  }

  [[nodiscard]] Value take_value(Cells& row) const {
    Value value{};
    std::size_t at = 0;
    for_each_part(value, [&]<class Field>(Field& field) {
      field = take_cell<Field>(row[at], table_.columns[at].name);
      ++at;
    });
    return value;
  }

  [[nodiscard]] std::optional<Value> value_from(std::optional<Cells> row) const {
    return row ? std::optional{take_value(*row)} : std::nullopt;
  }

 private:
  template <class K, class Visit>
  static void for_each_key_part(K& key, Visit visit) {
    std::size_t part = 0;
    if constexpr (!IsComposite) {
      visit(key, part);
    } else {
      for_each_part(key, [&](auto& each) { visit(each, part++); });
    }
  }

  const TableDefinition& table_;
};

}  // namespace cachewright::detail::mysql
