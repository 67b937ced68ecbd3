#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "cachewright/mysql/client.hpp"
#include "cachewright/mysql/mapped_table.hpp"

namespace cachewright {
namespace detail::mysql {

template <class Owner, class Member>
Owner owner_of(Member Owner::*);

template <class Owner, class Member>
Member member_of(Member Owner::*);

}  // namespace detail::mysql

/// A table as a store. The template arguments are the key's fields: one, as in
/// `MySqlTable<&User::id>`, or several, which make the key a `std::tuple`.
///
/// Thread-safe and cheap to copy. Reads throw as `MySql::query`, and writes as `MySql::execute`.
template <auto First, auto... Rest>
class MySqlTable {
 public:
  using Value = decltype(detail::mysql::owner_of(First));
  using Key = std::conditional_t<sizeof...(Rest) == 0, decltype(detail::mysql::member_of(First)),
                                 std::tuple<decltype(detail::mysql::member_of(First)),
                                            decltype(detail::mysql::member_of(Rest))...>>;
  static_assert(detail::HasFields<Value>, "a table's value type needs CACHEWRIGHT_FIELDS");

  /// Checks the mapping against the table. Throws `InvalidArgument`, naming the table or column,
  /// if one is missing or does not fit, or if no unique index matches the key.
  MySqlTable(const MySql& database, const std::string& name, const TableOptions& options = {})
      : database_{database},
        table_{std::make_shared<const detail::mysql::MappedTable>(
            database.database_, name, fields(), std::vector{index_of(First), index_of(Rest)...},
            options)} {}

  [[nodiscard]] std::optional<Value> load(const Key& key) const {
    return value_from(table_->load(cells_of(key), true));
  }

  /// One result for each key, in order.
  [[nodiscard]] std::vector<std::optional<Value>> load_many(const std::vector<Key>& keys) const {
    std::vector<std::optional<Value>> values;
    values.reserve(keys.size());
    for (auto& row : table_->load_many(cells_of(keys)))
      values.push_back(value_from(std::move(row)));
    return values;
  }

  /// Inserts or replaces the row. Returns it as stored, with whatever the server rounded or
  /// computed; nothing in a transaction, or if it could not be read back.
  std::optional<Value> save(const Key& key, const Value& value) const {
    table_->save({row_of(key, value)});
    if (table_->database().is_in_transaction()) return std::nullopt;
    try {
      return value_from(table_->load(cells_of(key), false));
    } catch (const Error&) {  // The write has succeeded, and must not be reported as failed.
      return std::nullopt;
    }
  }

  /// Saves all of the rows or none.
  void save_many(const std::vector<std::pair<Key, Value>>& rows) const {
    std::vector<Cells> cells;
    cells.reserve(rows.size());
    for (const auto& [key, value] : rows) cells.push_back(row_of(key, value));
    table_->save(std::move(cells));
  }

  void erase(const Key& key) const { table_->erase({cells_of(key)}); }
  void erase_many(const std::vector<Key>& keys) const { table_->erase(cells_of(keys)); }

  /// Applies `edit` atomically, and returns the row as stored; nothing if there is no row. With a
  /// version column `edit` may run up to 16 times, after which this throws `Conflict`.
  std::optional<Value> update(const Key& key, const std::function<void(Value&)>& edit) const {
    return value_from(table_->update(cells_of(key), [&](Cells row) {
      Value value = take_value(row);
      edit(value);
      return row_of(key, value);
    }));
  }

  /// Calls `visit` with every key, in order, a page at a time, until it returns false.
  void scan_keys(const std::function<bool(const std::vector<Key>&)>& visit) const {
    constexpr std::size_t page = 4096;
    for (Cells last;;) {
      std::vector<Key> keys;
      for (Cells& cells : table_->keys_after(last, page)) keys.push_back(take_key(cells));
      if (keys.empty() || !visit(keys) || keys.size() < page) return;
      last = cells_of(keys.back());
    }
  }

  /// Throws `Rejected` if `key` is not the value's own, or a field cannot go in its column.
  void check(const Key& key, const Value& value) const { static_cast<void>(row_of(key, value)); }

  /// See `ReadableStoreOf`. Something only if a key column's collation calls different texts equal.
  [[nodiscard]] std::optional<std::string> identity(const Key& key) const {
    if (!table_->is_loose()) return std::nullopt;
    return table_->identity(cells_of(key));
  }

  void transaction(const std::function<void()>& work) const { database_.transaction(work); }

 private:
  using Cells = detail::mysql::Cells;

  static std::vector<detail::mysql::FieldInfo> fields() {
    std::vector<detail::mysql::FieldInfo> all;
    detail::for_each_field<Value>([&]<class Field>(const Field& field) {
      all.push_back({std::string{field.name}, detail::mysql::fits<typename Field::Type>});
    });
    return all;
  }

  template <class Member>
  static std::size_t index_of(Member member) {
    std::size_t index = 0;
    std::optional<std::size_t> found;
    detail::for_each_field<Value>([&](const auto& field) {
      if constexpr (std::same_as<decltype(field.member), Member>) {
        if (field.member == member) found = index;
      }
      ++index;
    });
    if (!found) throw InvalidArgument{"a key field is missing from CACHEWRIGHT_FIELDS"};
    return *found;
  }

  template <class K, class Visit>
  static void for_each_key_part(K& key, Visit visit) {
    std::size_t part = 0;
    if constexpr (sizeof...(Rest) == 0) {
      visit(key, part);
    } else {
      detail::for_each_part(key, [&](auto& each) { visit(each, part++); });
    }
  }

  [[nodiscard]] Cells cells_of(const Key& key) const {
    Cells cells;
    for_each_key_part(key, [&](const auto& each, std::size_t part) {
      cells.push_back(detail::mysql::to_cell(each, &table_->key_column(part)));
    });
    return cells;
  }

  [[nodiscard]] std::vector<Cells> cells_of(const std::vector<Key>& keys) const {
    std::vector<Cells> all;
    all.reserve(keys.size());
    for (const Key& key : keys) all.push_back(cells_of(key));
    return all;
  }

  [[nodiscard]] Cells row_of(const Key& key, const Value& value) const {
    Cells row;
    row.reserve(detail::field_count<Value>);
    detail::for_each_part(value, [&](const auto& field) {
      row.push_back(detail::mysql::to_cell(field, &table_->column(row.size())));
    });
    const Cells given = cells_of(key);
    if (const Cells own = table_->key_of(row);
        own != given && table_->identity(own) != table_->identity(given)) {
      throw Rejected{"the key differs from the value's key field"};
    }
    table_->check_key(given);
    return row;
  }

  [[nodiscard]] Key take_key(Cells& cells) const {
    Key key{};
    for_each_key_part(key, [&]<class Part>(Part& each, std::size_t part) {
      each = detail::mysql::take_cell<Part>(cells[part], table_->key_column(part).name);
    });
    return key;
  }

  [[nodiscard]] Value take_value(Cells& row) const {
    Value value{};
    std::size_t at = 0;
    detail::for_each_part(value, [&]<class Field>(Field& field) {
      field = detail::mysql::take_cell<Field>(row[at], table_->column(at).name);
      ++at;
    });
    return value;
  }

  [[nodiscard]] std::optional<Value> value_from(std::optional<Cells> row) const {
    return row ? std::optional{take_value(*row)} : std::nullopt;
  }

  MySql database_;
  std::shared_ptr<const detail::mysql::MappedTable> table_;
};

}  // namespace cachewright
