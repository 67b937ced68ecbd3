#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "cachewright/core/random.hpp"
#include "cachewright/mysql/key_identity.hpp"
#include "cachewright/mysql/table_sql.hpp"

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

/// A table whose mapping has been checked, worked on in cells. A row has one cell for each field.
class MappedTable {
 public:
  /// `keys` indexes `fields`. Throws `InvalidArgument`, naming the column that does not fit.
  MappedTable(std::shared_ptr<Database> database, std::string name,
              const std::vector<FieldInfo>& fields, std::vector<std::size_t> keys,
              const TableOptions& options)
      : database_{std::move(database)},
        name_{std::move(name)},
        keys_{std::move(keys)},
        sql_{map(fields, options)} {}

  [[nodiscard]] Database& database() const noexcept { return *database_; }
  [[nodiscard]] const Column& column(std::size_t field) const noexcept { return columns_[field]; }
  [[nodiscard]] const Column& key_column(std::size_t part) const noexcept {
    return columns_[keys_[part]];
  }

  /// Whether the table calls some different keys equal.
  [[nodiscard]] bool is_loose() const noexcept { return identity_.is_loose(); }

  /// The same for exactly those keys that the table calls equal.
  [[nodiscard]] std::string identity(const Cells& key) const { return identity_.of(key); }

  /// Throws `Rejected` for a key that the server would store as a different one.
  void check_key(const Cells& key) const {
    for (std::size_t part = 0; part < key.size(); ++part) {
      const Column& column = key_column(part);
      const std::string text = exact_text(key[part]);
      if (column.type == "binary" && text.size() != column.length)
        reject(&column, "a key must fill " + column.full_type);
      const bool may_lose_spaces = column.type == "char" || (column.type == "varchar" &&
                                                             characters_in(text) > column.length);
      if (may_lose_spaces && text.ends_with(' ') && !identity_.is_padded(part)) {
        reject(&column, "it would drop the key's trailing spaces");
      }
    }
  }

  [[nodiscard]] std::optional<Cells> load(const Cells& key, bool may_use_replica) const {
    return only_row(database_->read(sql_.select_one, key, may_use_replica));
  }

  /// One query for up to 4,096 keys.
  [[nodiscard]] std::vector<std::optional<Cells>> load_many(const std::vector<Cells>& keys) const {
    std::multimap<std::string, std::size_t> wanted;
    for (std::size_t at = 0; at < keys.size(); ++at) wanted.emplace(identity(keys[at]), at);
    std::vector<std::optional<Cells>> rows(keys.size());
    in_padded_batches(keys, [&](std::size_t count, const Cells& parameters) {
      for (Cells& row : database_->read(sql_.select(count), parameters, true).rows) {
        auto [first, last] = wanted.equal_range(identity(key_of(row)));
        if (first == last) continue;
        for (auto other = std::next(first); other != last; ++other) rows[other->second] = row;
        rows[first->second] = std::move(row);
      }
    });
    return rows;
  }

  /// Inserts or replaces, all or none.
  void save(std::vector<Cells> rows) const {
    // Sizes that are powers of two, so that few statements get prepared.
    const std::size_t most =
        std::bit_floor(std::min<std::size_t>(1024, max_parameters / columns_.size()));
    const auto write = [&] {
      for (std::span<Cells> rest = rows; !rest.empty();) {
        const std::size_t count =
            std::bit_floor(within_packet(rest.first(std::min(most, rest.size()))));
        Cells parameters;
        for (Cells& row : rest.first(count)) {
          for (std::size_t at = 0; at < columns_.size(); ++at) {
            if (!columns_[at].is_generated) parameters.push_back(std::move(row[at]));
          }
        }
        upsert(count, parameters);
        rest = rest.subspan(count);
      }
    };
    rows.size() > 1 ? database_->atomically(write) : write();
  }

  void erase(const std::vector<Cells>& keys) const {
    const auto write = [&] {
      in_padded_batches(keys, [&](std::size_t count, const Cells& parameters) {
        database_->write(sql_.erase(count), parameters);
      });
    };
    keys.size() > 1 ? database_->atomically(write) : write();
  }

  /// Replaces the row by `edit(row)`, and returns it as stored; nothing if there is no row.
  std::optional<Cells> update(const Cells& key, const std::function<Cells(Cells)>& edit) const {
    constexpr int attempts = 16;
    const auto read = [&](const std::string& sql) {
      return before_writing([&] { return only_row(database_->read(sql, key)); });
    };
    // In a transaction a plain read sees an old snapshot, so optimism would always lose.
    const bool is_optimistic = !version_.empty() && !database_->is_in_transaction();
    for (int attempt = 0; attempt < attempts; ++attempt) {
      const std::optional<Cells> seen = is_optimistic ? read(sql_.select_one) : std::nullopt;
      if (is_optimistic && !seen) return std::nullopt;
      Cells edited = seen ? edit(*seen) : Cells{};
      std::optional<Cells> row;
      bool has_lost = false;
      database_->atomically([&] {
        // The whole row is compared: the version starts again when a row is erased and put back.
        row = read(sql_.select_one + " FOR UPDATE");
        has_lost = is_optimistic && row != seen;
        if (!row || has_lost) return;
        database_->write(sql_.update_one,
                         assignments(is_optimistic ? std::move(edited) : edit(*row), key));
        row = read(sql_.select_one + " FOR UPDATE");
      });
      if (!has_lost) return row;
      std::this_thread::sleep_for(
          Time{random_word() % (std::uint64_t{500} << std::min(attempt, 7))});
    }
    throw Conflict{"the row of " + quoted_name(name_) +
                   " changed under each of 16 attempts to update it"};
  }

  /// Up to `count` keys in order, after `last` unless that is empty.
  [[nodiscard]] std::vector<Cells> keys_after(const Cells& last, std::size_t count) const {
    Cells prefixes;
    for (auto end = last.begin(); end != last.end();)
      prefixes.insert(prefixes.end(), last.begin(), ++end);
    return database_->read(sql_.scan(count, last.empty()), prefixes, true).rows;
  }

  [[nodiscard]] Cells key_of(const Cells& row) const {
    Cells key;
    for (const std::size_t field : keys_) key.push_back(row[field]);
    return key;
  }

 private:
  static constexpr std::size_t max_parameters = 65'535;

  static std::size_t characters_in(std::string_view utf8) noexcept {
    return static_cast<std::size_t>(
        std::ranges::count_if(utf8, [](char byte) { return (byte & 0xc0) != 0x80; }));
  }

  /// How many of the rows, and at least one, make a packet that default servers accept.
  static std::size_t within_packet(std::span<const Cells> rows) {
    constexpr std::size_t most_bytes = std::size_t{2} << 20;
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < rows.size(); ++count) {
      bytes += packet_size(rows[count]);
      if (bytes > most_bytes) break;
    }
    return std::max<std::size_t>(count, 1);
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw InvalidArgument{"table " + quoted_name(name_) + ": " + cause};
  }

  TableSql map(const std::vector<FieldInfo>& fields, const TableOptions& options) {
    const std::vector<Column> available =
        columns_of(*database_, name_, database_->address().database);
    const auto find = [&](const std::string& name) -> const Column& {
      if (const Column* column = find_column(available, name)) return *column;
      refuse("there is no column " + quoted_name(name));
    };
    for (const auto& [field, column] : options.columns) {
      if (std::ranges::find(fields, field, &FieldInfo::name) == fields.end())
        refuse("the value has no field " + field);
    }
    for (const FieldInfo& field : fields) {
      const auto renamed = options.columns.find(field.name);
      const Column& column = columns_.emplace_back(
          find(renamed == options.columns.end() ? field.name : renamed->second));
      if (!field.fits(column)) {
        refuse("column " + quoted_name(column.name) + " (" + column.full_type +
               ") does not fit the type of field " + field.name);
      }
    }
    if (!options.version_column.empty()) {
      const Column& version = find(options.version_column);
      if (version.family != Family::integer || version.is_nullable) {
        refuse("the version column " + quoted_name(version.name) +
               " must be an integer and NOT NULL");
      }
      version_ = version.name;
    }
    return {name_, columns_, keys_, version_, database_->is_mariadb(), check_key_columns() > 1};
  }

  /// Returns the number of unique indexes.
  std::size_t check_key_columns() {
    std::set<std::string> names;
    std::vector<Column> key;
    for (const std::size_t field : keys_) {
      const Column& column = columns_[field];
      if (!column.can_be_key()) {
        refuse("column " + quoted_name(column.name) + " (" + column.full_type +
               ") cannot be a key");
      }
      key.push_back(column);
      names.insert(lowercase(column.name));
    }
    identity_ = {*database_, key};
    const auto unique = unique_keys_of(*database_, name_);
    if (std::ranges::find(unique, names) == unique.end()) {
      refuse("no primary key or unique index is exactly the key, which starts with column " +
             quoted_name(key_column(0).name));
    }
    return unique.size();
  }

  static std::optional<Cells> only_row(Result result) {
    return result.rows.empty() ? std::nullopt : std::optional{std::move(result.rows.front())};
  }

  /// Repeats the last key up to a power of two, so that few statements get prepared.
  template <class Run>
  void in_padded_batches(std::span<const Cells> keys, Run run) const {
    const std::size_t most =
        std::bit_floor(std::min<std::size_t>(4096, max_parameters / keys_.size()));
    while (!keys.empty()) {
      const auto batch = keys.first(std::min(most, keys.size()));
      const std::size_t count = std::bit_ceil(batch.size());
      Cells parameters;
      for (std::size_t at = 0; at < count; ++at) {
        const Cells& key = batch[std::min(at, batch.size() - 1)];
        parameters.insert(parameters.end(), key.begin(), key.end());
      }
      run(count, parameters);
      keys = keys.subspan(batch.size());
    }
  }

  void upsert(std::size_t count, const Cells& parameters) const {
    try {
      database_->write(sql_.upsert(count), parameters);
    } catch (const Rejected& rejected) {
      if (!std::string_view{rejected.what()}.ends_with("(error 1242)")) throw;
      throw Rejected{"another row of " + quoted_name(name_) +
                     " has the same value in a unique index"};
    }
  }

  /// The parameters of `update_one`.
  [[nodiscard]] Cells assignments(Cells row, const Cells& key) const {
    Cells parameters;
    for (std::size_t at = 0; at < columns_.size(); ++at) {
      const bool is_key = std::ranges::find(keys_, at) != keys_.end();
      if (!is_key && !columns_[at].is_generated && columns_[at].name != version_)
        parameters.push_back(std::move(row[at]));
    }
    parameters.insert(parameters.end(), key.begin(), key.end());
    return parameters;
  }

  const std::shared_ptr<Database> database_;
  const std::string name_;
  const std::vector<std::size_t> keys_;
  std::vector<Column> columns_;
  KeyIdentity identity_;
  std::string version_;
  const TableSql sql_;  // Last, since `map` fills in the others on its way.
};

}  // namespace detail::mysql
}  // namespace cachewright
