#pragma once

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cachewright/codec/stable_hash.hpp"
#include "cachewright/core/change_log.hpp"
#include "cachewright/core/random.hpp"
#include "cachewright/journal/options.hpp"
#include "cachewright/journal/sqlite.hpp"

namespace cachewright::detail {

/// A journal's SQLite file. For one thread at a time, except for `id` and `dead`.
class JournalFile {
 public:
  /// Takes the file for this process alone. Changes nothing in a file that it refuses.
  JournalFile(const std::filesystem::path& path, const JournalOptions& options) try
      : database_{path.string()} {
    // Closing would otherwise fold another program's write-ahead log into its database.
    sqlite3_db_config(database_.handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    database_.script(
        "PRAGMA locking_mode = EXCLUSIVE; PRAGMA cache_size = -32768; BEGIN EXCLUSIVE");
    const bool is_new = database_.integer("PRAGMA application_id") == 0 &&
                        database_.integer("SELECT count(*) FROM sqlite_master") == 0;
    if (!is_new) verify(path);
    database_.script("ROLLBACK");
    if (is_new) create();
    sqlite3_db_config(database_.handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
    if (options.durability == Durability::process_crash)
      database_.script("PRAGMA synchronous = NORMAL");
    else
      database_.script("PRAGMA synchronous = FULL");
    database_.script("PRAGMA journal_size_limit = 16777216; PRAGMA secure_delete = OFF");
    sqlite::Query identity = database_.query("SELECT id, epoch FROM journal");
    if (!identity.next()) refuse(path, "is damaged: it has no identity");
    id_ = identity.bytes(0);
    epoch_ = static_cast<std::uint64_t>(identity.integer(1));
    max_pages_ = std::max<std::uint64_t>(options.max_bytes / page_size, 16);
  } catch (const sqlite::Failure& failure) {
    if (failure.is(SQLITE_BUSY)) refuse(path, "is already open, in this process or another");
    if (failure.is(SQLITE_NOTADB)) refuse(path, "is not a cachewright journal");
    refuse(path, (failure.is(SQLITE_CORRUPT) ? "is damaged: " : "cannot be opened: ") +
                     std::string{failure.what()});
  }

  [[nodiscard]] const std::string& id() const noexcept { return id_; }
  [[nodiscard]] std::uint64_t pending() const noexcept { return pending_; }
  [[nodiscard]] std::uint64_t dead() const noexcept { return dead_.load(); }
  [[nodiscard]] std::string path() const { return sqlite3_db_filename(database_.handle(), "main"); }

  /// These two are as they were when the file was opened.
  [[nodiscard]] std::int64_t last_sequence() const noexcept { return last_sequence_; }
  [[nodiscard]] std::uint64_t epoch() const noexcept { return epoch_; }

  [[nodiscard]] std::optional<std::int64_t> first_position() {
    if (pending_ == 0) return std::nullopt;
    return database_.integer("SELECT min(position) FROM pending");
  }

  /// In one transaction, records the intake's next epoch and calls `each(put)`, which is to call
  /// `put(change, position, version)` for each change.
  template <class Each>
  void add(std::uint64_t epoch, bool within_limit, Each each) {
    limit_size(within_limit);
    std::uint64_t added = 0;
    database_.transaction([&] {
      each([&](const Change& change, std::int64_t position, std::int64_t version) {
        added += put(change, position, version);
      });
      database_.run("UPDATE journal SET epoch = ?", static_cast<std::int64_t>(epoch));
    });
    pending_ += added;
  }

  void sync() { database_.script("PRAGMA wal_checkpoint"); }

  [[nodiscard]] std::optional<Change> find(const std::string& row) {
    sqlite::Query found = database_.query(
        "SELECT row, key, value, checksum, position, version FROM pending WHERE row = ?", row);
    if (!found.next()) return std::nullopt;
    Change change = change_from(found);
    if (change.rejection) throw Error{"the journal's row for " + change.key + " is damaged"};
    return change;
  }

  [[nodiscard]] std::vector<Change> oldest(std::size_t count) {
    constexpr std::size_t most_bytes = std::size_t{8} << 20;
    std::vector<Change> batch;
    sqlite::Query rows = database_.query(all_pending);
    for (std::size_t bytes = 0; batch.size() < count && bytes < most_bytes && rows.next();) {
      const Change& change = batch.emplace_back(change_from(rows));
      bytes += change.key.size() + (change.value ? change.value->size() : 0);
    }
    return batch;
  }

  /// Notes that the row's dead letters are older than what the store now gets.
  void supersede(const std::string& row) {
    if (dead_ > 0) database_.run("UPDATE dead SET superseded = 1 WHERE row = ?", row);
  }

  /// `changes` is what `oldest` last returned.
  void complete(std::span<const Change> changes) {
    limit_size(false);  // Or a full journal could never drain.
    std::uint64_t removed = 0;
    std::uint64_t died = 0;
    std::int64_t newest = 0;
    database_.transaction([&] {
      for (const Change& change : changes) {
        supersede(change.row);
        if (change.rejection) {
          died += database_.run("INSERT INTO dead (row, key, value, reason) VALUES (?, ?, ?, ?)",
                                change.row, change.key, change.value, change.rejection);
        }
        newest = std::max(newest, change.version);
      }
      const std::int64_t last = changes.back().position;
      removed =
          database_.run("DELETE FROM pending WHERE position <= ? AND version <= ?", last, newest);
      // The rest changed meanwhile. Each goes no further back than the change that replaced it.
      database_.run(
          "UPDATE pending SET position = next_position, next_position = NULL WHERE position <= ?",
          last);
    });
    dead_ += died;
    pending_ -= removed;
  }

  void list(const std::function<void(const JournalRow&)>& visit) {
    for (sqlite::Query rows = database_.query(all_pending); rows.next();) {
      visit({rows.bytes(1), rows.nullable_bytes(2)});
    }
    sqlite::Query rows = database_.query(
        "SELECT key, value, reason, superseded OR row IN (SELECT row FROM pending) FROM dead ORDER "
        "BY rowid");
    while (rows.next())
      visit({rows.bytes(0), rows.nullable_bytes(1), rows.bytes(2), rows.integer(3) != 0});
  }

  /// Leaves those that a later write has superseded, since they would undo it.
  std::uint64_t retry_dead(const std::optional<std::string>& key, std::int64_t& sequence) {
    limit_size(false);
    std::uint64_t revived = 0;
    database_.transaction([&] {
      sqlite::Query rows = database_.query(
          "SELECT row, key, value, rowid FROM dead WHERE (?1 IS NULL OR key = ?1) AND NOT "
          "superseded"
          " AND row NOT IN (SELECT row FROM pending) ORDER BY rowid",
          key);
      while (rows.next()) {
        ++sequence;
        revived += put({rows.bytes(0), rows.bytes(1), rows.nullable_bytes(2)}, sequence, sequence);
        database_.run("DELETE FROM dead WHERE rowid = ?", rows.integer(3));
      }
    });
    pending_ += revived;
    dead_ -= revived;
    return revived;
  }

  std::uint64_t drop_dead(const std::optional<std::string>& key) {
    const std::uint64_t dropped =
        database_.run("DELETE FROM dead WHERE ?1 IS NULL OR key = ?1", key);
    dead_ -= dropped;
    return dropped;
  }

 private:
  static constexpr std::int64_t application_id = 0x63776a6c;  // "cwjl"
  static constexpr std::int64_t format_version = 1;
  static constexpr std::uint64_t page_size = 4096;
  static constexpr const char* all_pending =
      "SELECT row, key, value, checksum, position, version FROM pending ORDER BY position";

  [[noreturn]] static void refuse(const std::filesystem::path& path, const std::string& cause) {
    throw InvalidArgument{"the journal " + path.string() + ' ' + cause};
  }

  /// SQLite checks its own structure, but not the bytes of a row.
  static std::int64_t checksum(const Change& change) noexcept {
    const std::uint64_t names = stable_hash(change.key, stable_hash(change.row));
    return static_cast<std::int64_t>(change.value ? stable_hash(*change.value, names) : names);
  }

  static Change change_from(const sqlite::Query& row) {
    Change change{row.bytes(0), row.bytes(1),   row.nullable_bytes(2),
                  {},           row.integer(4), row.integer(5)};
    if (checksum(change) != row.integer(3)) change.rejection = "the row is damaged";
    return change;
  }

  void create() {
    database_.script("PRAGMA page_size = " + std::to_string(page_size) +
                     "; PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL");
    database_.transaction([&] {
      database_.script("PRAGMA application_id = " + std::to_string(application_id) +
                       "; PRAGMA user_version = " + std::to_string(format_version) + R"sql(;
        CREATE TABLE journal (id BLOB NOT NULL, epoch INTEGER NOT NULL);
        CREATE TABLE pending (position INTEGER PRIMARY KEY, version INTEGER NOT NULL,
                              row BLOB NOT NULL UNIQUE, key BLOB NOT NULL,
                              checksum INTEGER NOT NULL, next_position INTEGER, value BLOB);
        CREATE TABLE dead (row BLOB NOT NULL, key BLOB NOT NULL, reason BLOB NOT NULL,
                           superseded INTEGER NOT NULL DEFAULT 0, value BLOB);
        CREATE INDEX dead_by_row ON dead (row))sql");
      database_.run("INSERT INTO journal VALUES (?, 0)", random_token());
    });
    // The header then names the file as a journal even without its log.
    sync();
  }

  void verify(const std::filesystem::path& path) {
    if (database_.integer("PRAGMA application_id") != application_id)
      refuse(path, "is not a cachewright journal");
    if (const std::int64_t version = database_.integer("PRAGMA user_version");
        version != format_version) {
      refuse(path, "has format " + std::to_string(version) + ", which this build cannot read");
    }
    if (sqlite::Query check = database_.query("PRAGMA integrity_check(1)");
        check.next() && check.bytes(0) != "ok") {
      refuse(path, "is damaged: " + check.bytes(0));
    }
    for (sqlite::Query rows = database_.query(all_pending); rows.next(); ++pending_) {
      const Change change = change_from(rows);
      if (change.rejection) refuse(path, "is damaged: a row fails its checksum");
      last_sequence_ = std::max({last_sequence_, change.position, change.version});
    }
    dead_ = static_cast<std::uint64_t>(database_.integer("SELECT count(*) FROM dead"));
  }

  void limit_size(bool limited) {
    if (std::exchange(is_limited_, limited) == limited) return;
    constexpr std::uint64_t sqlite_limit = 0xfffffffe;
    database_.script("PRAGMA max_page_count = " +
                     std::to_string(limited ? std::min(max_pages_, sqlite_limit) : sqlite_limit));
  }

  /// Returns 1 if the row is new, and 0 if it replaced one.
  std::uint64_t put(const Change& change, std::int64_t position, std::int64_t version) {
    sqlite3_set_last_insert_rowid(database_.handle(), 0);
    database_.run(
        "INSERT INTO pending VALUES (?6, ?1, ?2, ?3, ?4, NULL, ?5) ON CONFLICT (row) DO UPDATE"
        " SET version = ?1, key = ?3, checksum = ?4, value = ?5, next_position = "
        "coalesce(next_position, ?6)",
        version, change.row, change.key, checksum(change), change.value, position);
    return sqlite3_last_insert_rowid(database_.handle()) != 0 ? 1 : 0;
  }

  sqlite::Database database_;
  std::string id_;
  std::uint64_t max_pages_ = 0;
  bool is_limited_ = false;
  std::uint64_t epoch_ = 0;
  std::int64_t last_sequence_ = 0;
  std::uint64_t pending_ = 0;
  std::atomic<std::uint64_t> dead_{0};
};

}  // namespace cachewright::detail
