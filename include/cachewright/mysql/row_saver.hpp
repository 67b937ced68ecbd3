#pragma once

// Saves rows in order, with an UPDATE for a row that exists and an INSERT for one that does not. An
// upsert is faster, but it fires INSERT triggers for an existing row, uses up AUTO_INCREMENT
// values, and needs a value for every column. So it is used only where none of that makes a
// difference.

#include <map>
#include <set>

#include "cachewright/mysql/table_reader.hpp"
#include "cachewright/mysql/triggers.hpp"

namespace cachewright::detail::mysql {

/// Calls throw `WriteError`. For more than one row, make them in a transaction.
class RowSaver {
 public:
  explicit RowSaver(const TableReader& table) noexcept
      : table_{table}, database_{table.database}, definition_{table.definition} {}

  /// `stored` is what a read found, perhaps in an old snapshot. Reading first locks no gap, as an
  /// UPDATE of a missing row would: two transactions that went on to insert there would deadlock.
  void save_one(const Cells& row, TableReader::Row stored) const {
    for (int attempt = 0;; ++attempt) {
      if (stored && (update(row, *stored) || lock(row))) return;
      const bool locks = attempt == 0 && database_.is_in_transaction();
      try {
        const Rows one{&row, 1};
        database_.write(locks ? sql().insert_or_lock(1) : sql().insert(1), insert_parameters(one));
        return;
      } catch (const Rejected& rejected) {
        stored = lock(row);
        const bool may_be_race =
            rejected.number() == TableSql::duplicate_error || is_about_key(rejected);
        if (attempt == most_attempts || (!stored && !may_be_race)) throw;
      }
    }
  }

  void save_many(std::span<const Cells> rows) const {
    if (!can_upsert(rows)) return insert_and_update(rows);
    while (!rows.empty()) {
      const Rows part = rows.first(statement_size(rows, 1024, sql().inserted.size()));
      if (!attempt(sql().upsert(part.size(), !definition_.unique_columns.empty()),
                   insert_parameters(part))) {
        insert_and_update(part);
      }
      rows = rows.subspan(part.size());
    }
  }

  /// Goes on past the rows that fail.
  [[nodiscard]] WriteErrors save_each(std::span<const Cells> rows) const {
    const std::vector<TableReader::Row> stored = stored_in_turn(rows);
    const std::string insert = sql().insert(1);
    std::map<TableSql::Fields, std::string> updates;
    std::vector<RowWrite> writes;
    writes.reserve(rows.size());
    for (std::size_t at = 0; at < rows.size(); ++at) {
      if (const TableReader::Row& old = stored[at]) {
        const TableSql::Fields fields = fields_to_update(rows[at], *old);
        std::string& update = updates[fields];
        if (update.empty()) update = sql().update(fields, 1);
        writes.push_back({&update, update_parameters(rows[at], fields)});
      } else {
        writes.push_back({&insert, insert_parameters(rows.subspan(at, 1))});
      }
    }
    WriteErrors errors = database_.write_each(writes);
    // After an INSERT that failed, the key's later rows have found nothing to update.
    std::set<std::string> missed;
    for (std::size_t at = 0; at < rows.size(); ++at) {
      const bool has_failed = errors[at] && !stored[at];
      if (!has_failed && (missed.empty() || !missed.contains(identity_of(rows[at])))) continue;
      missed.insert(identity_of(rows[at]));
      if (!has_failed || is_about_key(errors[at])) errors[at] = try_to_save(rows[at]);
    }
    return errors;
  }

  /// Returns whether the row changed.
  bool update(const Cells& row, const Cells& stored) const {
    const TableSql::Fields fields = fields_to_update(row, stored);
    return database_.write(sql().update(fields, 1), update_parameters(row, fields)).affected_rows >
           0;
  }

 private:
  using Rows = std::span<const Cells>;
  using Stored = std::span<const TableReader::Row>;
  using Purpose = TableSql::Purpose;

  static constexpr int most_attempts = 16;

  [[nodiscard]] const TableSql& sql() const noexcept { return definition_.sql; }

  /// The read verifies the definition, and keeps the table as it is until the transaction ends.
  [[nodiscard]] bool can_upsert(Rows rows) const {
    if (!definition_.is_plain || !definition_.sees_triggers ||
        definition_.has_trigger_on(Action::save)) {
      return false;
    }
    static_cast<void>(find(rows.first(1), Purpose::find));
    return true;
  }

  /// What each row will find when those before it have been saved.
  [[nodiscard]] std::vector<TableReader::Row> stored_in_turn(Rows rows) const {
    std::vector<TableReader::Row> all_stored = find(rows, Purpose::find);
    std::map<std::string, const Cells*> inserted;
    for (std::size_t at = 0; at < rows.size(); ++at) {
      if (all_stored[at]) continue;
      const auto [earlier, is_first] = inserted.emplace(identity_of(rows[at]), &rows[at]);
      if (!is_first) all_stored[at] = *earlier->second;
    }
    return all_stored;
  }

  [[nodiscard]] std::exception_ptr try_to_save(const Cells& row) const try {
    save_one(row, lock(row));
    return nullptr;
  } catch (const Rejected&) {
    return std::current_exception();
  }

  /// One statement for each run of new rows, and for each run of old ones.
  void insert_and_update(Rows rows) const {
    const std::vector<TableReader::Row> all_stored = stored_in_turn(rows);
    for (Stored stored = all_stored; !rows.empty();) {
      const std::size_t count = run_size(rows, stored);
      save_run(rows.first(count), stored.first(count));
      rows = rows.subspan(count);
      stored = stored.subspan(count);
    }
  }

  [[nodiscard]] std::size_t run_size(Rows rows, Stored stored) const {
    std::size_t count = 0;
    if (!stored.front()) {
      while (count < std::min<std::size_t>(rows.size(), 1024) && !stored[count]) ++count;
      return statement_size(rows, count, sql().inserted.size());
    }
    // The server tries each row against each key, and would apply only the first of two changes.
    const TableSql::Fields fields = fields_to_update(rows.front(), *stored.front());
    std::set<std::string> keys;
    while (count < std::min<std::size_t>(rows.size(), 64) && stored[count] &&
           fields_to_update(rows[count], *stored[count]) == fields &&
           keys.insert(identity_of(rows[count])).second) {
      ++count;
    }
    return statement_size(rows, count, (fields.size() + 2) * (definition_.keys.size() + 1));
  }

  /// Halves a run that is rejected, until the row at fault gives its own error.
  void save_run(Rows rows, Stored stored) const {
    if (rows.size() == 1) return save_one(rows.front(), stored.front());
    const bool is_saved =
        stored.front()
            ? update_run(rows, fields_to_update(rows.front(), *stored.front()))
            : attempt(sql().insert_or_lock(rows.size()), insert_parameters(rows)).has_value();
    if (is_saved) return;
    const std::size_t half = rows.size() / 2;
    save_run(rows.first(half), stored.first(half));
    save_run(rows.subspan(half), stored.subspan(half));
  }

  [[nodiscard]] bool update_run(Rows rows, const TableSql::Fields& fields) const {
    Cells parameters;
    for (const std::size_t field : fields) {
      for (const Cells& row : rows) {
        append_key(parameters, row);
        parameters.push_back(row[field]);
      }
    }
    for (int use = 0; use < 2; ++use) {
      for (const Cells& row : rows) append_key(parameters, row);
    }
    const auto changed = attempt(sql().update(fields, rows.size()), parameters);
    if (changed.value_or(rows.size()) == rows.size()) return changed.has_value();
    // The others had these values already, or have been erased since the snapshot.
    const auto stored = find(rows, Purpose::lock);
    for (std::size_t at = 0; at < rows.size(); ++at) {
      if (!stored[at]) save_one(rows[at], std::nullopt);
    }
    return true;
  }

  /// The number of rows changed; nothing if the statement was rejected, and so changed none.
  [[nodiscard]] std::optional<std::uint64_t> attempt(const std::string& statement,
                                                     const Cells& parameters) const try {
    return database_.write(statement, parameters).affected_rows;
  } catch (const Rejected&) {
    return std::nullopt;
  }

  /// A column that updates itself does so only if the statement does not name it.
  [[nodiscard]] TableSql::Fields fields_to_update(const Cells& row, const Cells& stored) const {
    TableSql::Fields fields = sql().updated;
    std::erase_if(fields, [&](std::size_t field) {
      return definition_.columns[field].is_auto_updated && row[field] == stored[field];
    });
    return fields;
  }

  /// Up to `most` and at least one, in a packet that default servers accept. A power of two, so
  /// that few statements get prepared.
  static std::size_t statement_size(Rows rows, std::size_t most, std::size_t parameters_each) {
    constexpr std::size_t most_bytes = std::size_t{2} << 20;
    most = std::min({most, rows.size(), max_parameters / parameters_each});
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < most; ++count) {
      bytes += packet_size(rows[count]);
      if (bytes > most_bytes) break;
    }
    return std::bit_floor(std::max<std::size_t>(count, 1));
  }

  [[nodiscard]] Cells insert_parameters(Rows rows) const {
    Cells parameters;
    parameters.reserve(rows.size() * sql().inserted.size());
    for (const Cells& row : rows) {
      for (const std::size_t field : sql().inserted) parameters.push_back(row[field]);
    }
    return parameters;
  }

  [[nodiscard]] Cells update_parameters(const Cells& row, const TableSql::Fields& fields) const {
    Cells parameters;
    parameters.reserve(fields.size() + definition_.keys.size());
    for (const std::size_t field : fields) parameters.push_back(row[field]);
    append_key(parameters, row);
    return parameters;
  }

  [[nodiscard]] std::string identity_of(const Cells& row) const {
    return definition_.identity.of(definition_.key_of(row));
  }

  void append_key(Cells& parameters, const Cells& row) const {
    for (const std::size_t field : definition_.keys) parameters.push_back(row[field]);
  }

  [[nodiscard]] TableReader::Row lock(const Cells& row) const {
    return before_writing([&] { return table_.load(definition_.key_of(row), Purpose::lock); });
  }

  [[nodiscard]] std::vector<TableReader::Row> find(Rows rows, Purpose purpose) const {
    return before_writing([&] { return table_.load_many(definition_.keys_of(rows), purpose); });
  }

  /// Whether the key's own index had the duplicate. Its row may have been erased again since.
  [[nodiscard]] bool is_about_key(const Rejected& rejected) const {
    return rejected.number() == duplicate_entry &&
           std::string_view{rejected.what()}.contains(definition_.key_index + "', a unique index");
  }

  [[nodiscard]] bool is_about_key(const std::exception_ptr& error) const try {
    std::rethrow_exception(error);
  } catch (const Rejected& rejected) {
    return is_about_key(rejected);
  } catch (const WriteError&) {
    return false;
  }

  const TableReader& table_;
  Database& database_;
  const TableDefinition& definition_;
};

}  // namespace cachewright::detail::mysql
