#pragma once

#include <functional>
#include <thread>

#include "cachewright/engine/unit_of_work.hpp"
#include "cachewright/mysql/cascades.hpp"
#include "cachewright/mysql/row_saver.hpp"

namespace cachewright::detail::mysql {

/// The writes of one call on a table, within `MappedTable::use`. Each also invalidates the cached
/// rows that it changes through foreign keys and triggers. Calls throw `WriteError`.
class TableWriter {
 public:
  explicit TableWriter(const TableReader& table) noexcept
      : table_{table}, database_{table.database}, definition_{table.definition} {}

  void save(const Cells& row) const {
    const TableReader::Row stored = read(definition_.key_of(row), Purpose::before_write);
    saving({&row, 1}, [&] { RowSaver{table_}.save_one(row, stored); });
  }

  /// All or none.
  void save_many(const std::vector<Cells>& rows) const {
    if (rows.empty()) return;
    if (rows.size() == 1) return save(rows.front());
    atomically([&] { saving(rows, [&] { RowSaver{table_}.save_many(rows); }); });
  }

  /// In a transaction. It goes on past the rows that fail, as does `erase_each`.
  [[nodiscard]] WriteErrors save_each(const std::vector<Cells>& rows) const {
    WriteErrors errors;
    std::vector<Cells> saved;
    with_triggers(Action::save,
                  [&] { with_cascades(rows, [&] { errors = RowSaver{table_}.save_each(rows); }); });
    for (std::size_t at = 0; definition_.triggers_alter_rows && at < rows.size(); ++at) {
      if (!errors[at]) saved.push_back(rows[at]);
    }
    clear_if_moved(saved);
    return errors;
  }

  /// In order, and all or none.
  void erase(const std::vector<Cells>& keys) const {
    // One statement would take the rows in the order of an index, which a trigger can tell.
    const bool goes_singly = keys.size() > 1 && (definition_.has_trigger_on(Action::erase) ||
                                                 !definition_.sees_triggers);
    erasing(keys, [&] {
      if (!goes_singly) {
        return in_padded_batches(keys, [&](std::size_t count, const Cells& parameters) {
          database_.write(definition_.sql.erase(count), parameters);
        });
      }
      for (const std::exception_ptr& error : erase_singly(keys)) {
        if (error) std::rethrow_exception(error);
      }
    });
  }

  [[nodiscard]] WriteErrors erase_each(const std::vector<Cells>& keys) const {
    WriteErrors errors;
    erasing(keys, [&] { errors = erase_singly(keys); });
    return errors;
  }

  /// Replaces the row by `edit(row)`, and returns it as stored; nothing if there is no row.
  TableReader::Row update(const Cells& key, const std::function<Cells(Cells)>& edit) const {
    constexpr int attempts = 16;
    // In a transaction a plain read sees an old snapshot, so an optimistic update would keep
    // failing.
    const bool is_optimistic = definition_.version && !database_.is_in_transaction();
    for (int attempt = 0; attempt < attempts; ++attempt) {
      const TableReader::Row seen = is_optimistic ? read(key, Purpose::load) : std::nullopt;
      if (is_optimistic && !seen) return std::nullopt;
      Cells edited = seen ? edit(*seen) : Cells{};
      TableReader::Row row;
      bool has_lost = false;
      atomically([&] {
        // The whole row is compared: the version starts again when a row is erased and put back.
        row = read(key, Purpose::lock);
        has_lost = is_optimistic && row != seen;
        if (!row || has_lost) return;
        if (!is_optimistic) edited = edit(*row);
        saving({&edited, 1}, [&] { RowSaver{table_}.update(edited, *row); });
        row = read(key, Purpose::lock);
      });
      if (!has_lost) return row;
      std::this_thread::sleep_for(
          Time{random_word() % (std::uint64_t{500} << std::min(attempt, 7))});
    }
    throw Conflict{"the row of " + quoted_name(definition_.name) +
                   " changed under each of 16 attempts to update it"};
  }

 private:
  using Purpose = TableSql::Purpose;
  using Work = std::function<void()>;

  /// Invalidations made meanwhile are fenced at once, and end after the commit.
  void atomically(const Work& work) const {
    UnitOfWork::run([&](UnitOfWork&) { database_.atomically(work, Database::most_attempts); });
  }

  /// Runs `work`, which erases the keys.
  void erasing(const std::vector<Cells>& keys, const Work& work) const {
    if (keys.empty()) return;
    static_cast<void>(read(keys.front(), Purpose::before_write));
    Cascades cascades = before_writing([&] { return Cascades{database_}; });
    const WriteEffect change{.erases = true};
    const bool is_cascading =
        before_writing([&] { return cascades.are_started_by(definition_.name, change); });
    const auto whole = [&] {
      if (is_cascading) {
        static_cast<void>(lock(keys));
        invalidate(cascades, keys, change);
      }
      work();
    };
    with_triggers(Action::erase,
                  [&] { is_cascading || keys.size() > 1 ? atomically(whole) : whole(); });
  }

  [[nodiscard]] WriteErrors erase_singly(const std::vector<Cells>& keys) const {
    const std::string sql = definition_.sql.erase(1);
    std::vector<RowWrite> writes;
    writes.reserve(keys.size());
    for (const Cells& key : keys) writes.push_back({&sql, key});
    return database_.write_each(writes);
  }

  /// Runs `work`, which saves the rows.
  void saving(std::span<const Cells> rows, const Work& work) const {
    with_triggers(Action::save, [&] { with_cascades(rows, work); });
    clear_if_moved(rows);
  }

  /// A trigger may have stored a row under another key.
  void clear_if_moved(std::span<const Cells> rows) const {
    if (definition_.triggers_alter_rows && !are_there(rows))
      database_.cached_tables.clear(definition_.name, database_.on_event());
  }

  [[nodiscard]] bool are_there(std::span<const Cells> rows) const try {
    const auto found = table_.load_many(definition_.keys_of(rows), Purpose::before_write);
    return std::ranges::find(found, TableReader::Row{}) == found.end();
  } catch (const Error&) {
    return false;
  }

  void with_cascades(std::span<const Cells> rows, const Work& work) const {
    if (!definition_.has_other_index) return work();
    Cascades cascades = before_writing([&] { return Cascades{database_}; });
    WriteEffect change = computed_change();
    for (const std::size_t field : definition_.sql.updated)
      change.columns.insert(lowercase(definition_.columns[field].name));
    if (!cascades.are_started_by(definition_.name, change)) return work();
    atomically([&] {
      const std::vector<Cells> keys = keys_that_cascade(cascades, rows);
      invalidate(cascades, keys, change);
      work();
      invalidate(cascades, keys, change);  // The children's own keys may have changed.
    });
  }

  /// What an UPDATE may change without naming it.
  [[nodiscard]] WriteEffect computed_change() const {
    return {false, definition_.computed, definition_.triggers_alter_rows};
  }

  /// Locks the rows, and returns the keys of those whose change a foreign key passes on.
  [[nodiscard]] std::vector<Cells> keys_that_cascade(const Cascades& cascades,
                                                     std::span<const Cells> rows) const {
    // Only rows that are there are locked, which leaves the gaps free.
    const auto found =
        before_writing([&] { return table_.load_many(definition_.keys_of(rows), Purpose::find); });
    std::vector<const Cells*> old_rows;
    std::vector<Cells> keys;
    for (std::size_t at = 0; at < rows.size(); ++at) {
      if (found[at]) keys.push_back(definition_.key_of(*old_rows.emplace_back(&rows[at])));
    }
    const std::vector<TableReader::Row> stored = lock(keys);
    std::vector<Cells> cascading;
    for (std::size_t at = 0; at < keys.size(); ++at) {
      if (!stored[at]) continue;
      WriteEffect change = computed_change();
      for (const std::size_t field : definition_.sql.updated) {
        if ((*old_rows[at])[field] != (*stored[at])[field])
          change.columns.insert(lowercase(definition_.columns[field].name));
      }
      if (cascades.are_started_by(definition_.name, change)) cascading.push_back(keys[at]);
    }
    return cascading;
  }

  void invalidate(Cascades& cascades, const std::vector<Cells>& keys,
                  const WriteEffect& change) const {
    in_padded_batches(keys, [&](std::size_t count, const Cells& parameters) {
      const std::string condition =
          definition_.sql.is_any_of(count, std::string{Cascades::root} + '.');
      before_writing(
          [&] { cascades.invalidate({definition_.name, condition, parameters}, change); });
    });
  }

  /// Which rows a trigger writes is unknown, so their tables' caches are cleared.
  void with_triggers(Action action, const Work& work) const {
    std::vector<std::string> others = database_.cached_tables.names();
    std::erase(others, definition_.name);
    if (others.empty() && !definition_.has_trigger_on(action)) return work();
    const auto writes =
        before_writing([&] { return written_by_triggers(database_, definition_.name, action); });
    if (writes && writes->tables.empty()) return work();
    Cascades cascades = before_writing([&] { return Cascades{database_}; });
    UnitOfWork::run([&](UnitOfWork&) {
      if (writes) {
        for (const std::string& table : writes->tables) cascades.clear(table, writes->change);
      } else {
        database_.warn_once("what the triggers of " + quoted_name(definition_.name) +
                            " write is hidden, so each write clears all that they could reach."
                            " Grant TRIGGER on it, and use no hidden routine or view in them");
        cascades.clear_all_but(definition_.name);
      }
      work();
    });
  }

  [[nodiscard]] TableReader::Row read(const Cells& key, Purpose purpose) const {
    return before_writing([&] { return table_.load(key, purpose); });
  }

  [[nodiscard]] std::vector<TableReader::Row> lock(const std::vector<Cells>& keys) const {
    return before_writing([&] { return table_.load_many(keys, Purpose::lock); });
  }

  const TableReader& table_;
  Database& database_;
  const TableDefinition& definition_;
};

}  // namespace cachewright::detail::mysql
