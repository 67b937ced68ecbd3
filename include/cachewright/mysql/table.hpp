#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "cachewright/mysql/client.hpp"
#include "cachewright/mysql/row_cast.hpp"
#include "cachewright/mysql/table_behind.hpp"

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
/// A write has the effect of a plain `INSERT`, `UPDATE` or `DELETE`, and invalidates the rows that
/// it changes through foreign keys and triggers in every cache whose store is a table of the same
/// `MySql`. After an `ALTER` the mapping is checked again, and calls throw if it no longer fits.
/// A primary that has become read-only is `Unavailable`.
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
        table_{std::make_shared<detail::mysql::MappedTable>(
            detail::mysql::shared_database_of(database),
            detail::mysql::Mapping{
                name, fields(), {index_of(First), index_of(Rest)...}, options})} {}

  [[nodiscard]] std::optional<Value> load(const Key& key) const { return read(key, true); }

  /// One result for each key, in order.
  [[nodiscard]] std::vector<std::optional<Value>> load_many(const std::vector<Key>& keys) const {
    return use([&](const Reader& table, const Cast& cast) {
      std::vector<std::optional<Value>> values;
      values.reserve(keys.size());
      for (auto& row : table.load_many(cast.cells_of(keys), Reader::Purpose::load))
        values.push_back(cast.value_from(std::move(row)));
      return values;
    });
  }

  /// Updates the row, or inserts it. Returns it as stored, with whatever the server rounded or
  /// computed; nothing in a transaction, or if it could not be read back.
  std::optional<Value> save(const Key& key, const Value& value) const {
    use([&](const Reader& table, const Cast& cast) {
      Writer{table}.save(cast.row_of(key, value));
    });
    if (table_->database().is_in_transaction()) return std::nullopt;
    try {
      return read(key, false);
    } catch (const Error&) {  // The write has succeeded, and must not be reported as failed.
      return std::nullopt;
    }
  }

  /// Saves all of the rows, in order, or none.
  void save_many(const std::vector<std::pair<Key, Value>>& rows) const {
    use([&](const Reader& table, const Cast& cast) {
      std::vector<Cells> cells;
      cells.reserve(rows.size());
      for (const auto& [key, value] : rows) cells.push_back(cast.row_of(key, value));
      Writer{table}.save_many(cells);
    });
  }

  void erase(const Key& key) const { erase_many({key}); }

  void erase_many(const std::vector<Key>& keys) const {
    use([&](const Reader& table, const Cast& cast) { Writer{table}.erase(cast.cells_of(keys)); });
  }

  /// Applies `edit` atomically, and returns the row as stored; nothing if there is no row. `edit`
  /// may run more than once: with a version column up to 16 times, and then this throws `Conflict`.
  template <std::invocable<Value&> Edit>
  std::optional<Value> update(const Key& key, Edit&& edit) const {
    detail::require_finished<std::invoke_result_t<Edit&, Value&>>();
    Reader::Row stored = use([&](const Reader& table, const Cast& cast) {
      return Writer{table}.update(cast.cells_of(key), [&](Cells row) {
        Value value = cast.take_value(row);
        edit(value);
        return cast.row_of(key, value);
      });
    });
    return Cast{table_->latest()->definition}.value_from(std::move(stored));
  }

  /// Calls `visit` with every key, in order, a page at a time, until it returns false.
  void scan_keys(const std::function<bool(const std::vector<Key>&)>& visit) const {
    constexpr std::size_t page = 4096;
    for (std::vector<Key> keys;;) {
      keys = use([&](const Reader& table, const Cast& cast) {
        return cast.take_keys(
            table.keys_after(keys.empty() ? Cells{} : cast.cells_of(keys.back()), page));
      });
      if (keys.empty() || !visit(keys) || keys.size() < page) return;
    }
  }

  /// Throws `Rejected` if `key` is not the value's own, or a field cannot go in its column.
  void check(const Key& key, const Value& value) const {
    use([&](const Reader&, const Cast& cast) { static_cast<void>(cast.row_of(key, value)); });
  }

  /// See `ReadableStoreOf`. Empty unless a key column treats different texts as equal.
  [[nodiscard]] std::optional<std::string> identity(const Key& key) const {
    return use([&](const Reader& table, const Cast& cast) {
      const auto& keys = table.definition.identity;
      return keys.is_loose() ? std::optional{keys.of(cast.cells_of(key))} : std::nullopt;
    });
  }

  /// For a cache whose store this is. Tells it of cascades and failovers, until the result is
  /// destroyed, which must come before the table is.
  template <class CacheKey>
  [[nodiscard]] std::shared_ptr<void> listen(
      const detail::Invalidator<CacheKey>& invalidate) const {
    const detail::mysql::Mapping& mapping = table_->mapping();
    detail::mysql::CachedTable cached{mapping.table, {}, {}};
    for (const std::size_t field : mapping.keys)
      cached.key_columns.push_back(mapping.column_name(field));
    cached.invalidate = [table = table_.get(), invalidate](std::optional<std::vector<Cells>> rows) {
      if constexpr (std::constructible_from<CacheKey, const Key&>) {
        if (rows) {
          const auto keys = Cast{table->latest()->definition}.take_keys(std::move(*rows));
          return invalidate(std::vector<CacheKey>(keys.begin(), keys.end()));
        }
      }
      invalidate(std::nullopt);
    };
    table_->database().primary().start_polling();
    return table_->database().cached_tables.add(std::move(cached));
  }

  void transaction(const std::function<void()>& work) const { database_.transaction(work); }

 private:
  using Cells = detail::mysql::Cells;
  using Reader = detail::mysql::TableReader;
  using Writer = detail::mysql::TableWriter;
  using Cast = detail::mysql::RowCast<Key, Value, sizeof...(Rest) != 0>;

  friend detail::mysql::TableBehind<Cast> written_behind(const MySqlTable& table) {
    return detail::mysql::TableBehind<Cast>{table.table_};
  }

  template <class Work>
  decltype(auto) use(Work work) const {
    return table_->use([&](const detail::mysql::MappedTable::Version& used) {
      return work(Reader{*table_, used}, Cast{used.definition});
    });
  }

  [[nodiscard]] std::optional<Value> read(const Key& key, bool may_use_replica) const {
    return use([&](const Reader& table, const Cast& cast) {
      return cast.value_from(
          table.load(cast.cells_of(key), Reader::Purpose::load, may_use_replica));
    });
  }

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

  MySql database_;
  std::shared_ptr<detail::mysql::MappedTable> table_;
};

}  // namespace cachewright
