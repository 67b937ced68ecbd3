#pragma once

#include <future>
#include <stdexcept>
#include <string>

#include "operations/conductor.hpp"

namespace bench::operations {

/// Changes to the definition of the table, and of its twin, while the writers go on. A `toggle`
/// undoes what its last call did, so that other operations meet the table in either state.
class Migrations {
 public:
  explicit Migrations(Conductor& conductor) : conductor_{conductor} {}

  void toggle_column() {
    alter(flip(has_column_) ? "ADD COLUMN extra INT NOT NULL DEFAULT 7 AFTER id"
                            : "DROP COLUMN extra");
  }

  void toggle_column_order() {
    alter(flip(is_reordered_) ? "MODIFY name VARCHAR(40) NOT NULL AFTER email"
                              : "MODIFY name VARCHAR(40) NOT NULL AFTER version");
  }

  void toggle_index() {
    alter(flip(has_index_) ? "ADD INDEX by_name (name)" : "DROP INDEX by_name");
  }

  void toggle_unique_index() {
    const std::string change =
        flip(has_unique_index_) ? "ADD UNIQUE INDEX by_email (email)" : "DROP INDEX by_email";
    conductor_.perform("ALTER TABLE " + change, [&] {
      conductor_.while_values_are_tame([&] { alter_both(change); });
      conductor_.await_clashing_inserts();
    });
  }

  void toggle_trigger() {
    conductor_.perform(flip(has_trigger_) ? "adding a trigger" : "dropping a trigger", [&] {
      conductor_.while_values_are_tame([&] {
        for (const std::string& table : {cached_table, twin_table})
          session().run(has_trigger_ ? create_trigger(table) : "DROP TRIGGER " + table + "_note");
      });
    });
  }

  /// Alters a copy of the table, and puts it in the table's place as gh-ost does.
  void swap_table() {
    conductor_.perform("swapping the table", [&] {
      // The trigger goes with the old table, so for a moment only the twin has one.
      conductor_.while_values_are_tame([&] {
        const std::string change = flip(has_wide_note_) ? " MODIFY note VARCHAR(80) NOT NULL"
                                                        : " MODIFY note VARCHAR(40) NOT NULL";
        PlainSql sql = session();
        sql.run("CREATE TABLE " + ghost_ + " LIKE " + cached_table);
        sql.run("ALTER TABLE " + ghost_ + change);
        cut_over();
        sql.run("DROP TABLE " + retired_);
        if (has_trigger_) sql.run(create_trigger(cached_table));
        sql.run("ALTER TABLE " + twin_table + change);
      });
    });
  }

 private:
  static bool flip(bool& state) { return state = !state; }

  /// It tells an `INSERT` from an `UPDATE`, which an upsert does not.
  static std::string create_trigger(const std::string& table) {
    return "CREATE TRIGGER " + table + "_note BEFORE INSERT ON " + table +
           " FOR EACH ROW SET NEW.note = IF(NEW.note = '" + blank_note + "', 'new', NEW.note)";
  }

  [[nodiscard]] PlainSql session() const {
    return Deployment::administer(*conductor_.deployment.primary);
  }

  void alter(const std::string& change) {
    conductor_.perform("ALTER TABLE " + change, [&] { alter_both(change); });
  }

  void alter_both(const std::string& change) const {
    for (const std::string& table : {cached_table, twin_table}) {
      const std::string statement = std::string{"ALTER TABLE "}.append(table).append(" ") + change;
      // An ALTER can lose a deadlock with a writer.
      const auto is_done = [&] {
        try {
          session().run(statement);
          return true;
        } catch (const SqlError& error) {
          if (!error.is_temporary()) throw;
          return false;
        }
      };
      if (!support::eventually(is_done)) throw std::runtime_error{statement + " gets no lock"};
    }
  }

  /// One session locks the table, so that calls queue up. A second brings the copy up to date and
  /// queues a `RENAME`, which the server lets go first when the lock is released.
  void cut_over() const {
    PlainSql renamer = session();
    std::future<void> renamed;
    PlainSql locker =
        session();  // Destroyed first, so that a failure cannot leave the two waiting.
    locker.run("LOCK TABLES " + cached_table + " WRITE");
    for (const auto& [key, row] : select_items(locker, cached_table))
      insert_item(renamer, ghost_, row);
    renamed = std::async(std::launch::async, [&] {
      renamer.run("RENAME TABLE " + cached_table + " TO " + retired_ + ", " + ghost_ + " TO " +
                  cached_table);
    });
    PlainSql observer = session();
    const auto is_queued = [&] {
      return !observer
                  .run(
                      "SELECT id FROM information_schema.processlist WHERE info LIKE 'RENAME%'"
                      " AND state = 'Waiting for table metadata lock'")
                  .empty();
    };
    if (!support::eventually(is_queued)) throw std::runtime_error{"the RENAME does not queue"};
    locker.run("UNLOCK TABLES");
    renamed.get();
  }

  Conductor& conductor_;
  // `RENAME` takes its locks in the order of the names, and must be waiting for the table's own.
  const std::string ghost_ = cached_table + "_gho";
  const std::string retired_ = cached_table + "_del";
  bool has_column_ = false;
  bool is_reordered_ = false;
  bool has_index_ = false;
  bool has_unique_index_ = false;
  bool has_trigger_ = false;
  bool has_wide_note_ = false;
};

}  // namespace bench::operations
