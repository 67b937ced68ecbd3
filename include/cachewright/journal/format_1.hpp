#pragma once

// Reads journal format 1, for its migration: an SQLite database, and after a crash its write-ahead
// log and an intake. The intake has the newest changes, in records of a checksum and a payload. The
// checksum is seeded with the database's epoch, so records of older epochs do not count.

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>

#include "cachewright/journal/draft.hpp"
#include "cachewright/journal/scan.hpp"
#include "cachewright/journal/sqlite.hpp"

namespace cachewright::detail::journal {

/// Changes nothing in the files. Calls throw `sqlite::Failure`.
class Format1 {
 public:
  static constexpr std::string_view sqlite_magic = "SQLite format 3";
  static constexpr const char* log_suffix = "-wal";
  static constexpr const char* intake_suffix = "-intake";

  Format1(const std::filesystem::path& path, OnDamage on_damage)
      : on_damage_{std::move(on_damage)},
        log_{whole(beside(path, log_suffix))},
        intake_{whole(beside(path, intake_suffix))},
        database_{with_side_files_checked(path)} {}

  [[nodiscard]] bool is_journal() const {
    constexpr std::int64_t application_id = 0x63776a6c;  // "cwjl"
    return database_.integer("PRAGMA application_id") == application_id &&
           database_.integer("PRAGMA user_version") == 1;
  }

  [[nodiscard]] bool has_crashed() const noexcept { return intake_.has_value(); }

  [[nodiscard]] std::string id() const {
    sqlite::Query row = database_.query("SELECT id FROM journal");
    if (row.next()) return row.bytes(0);
    on_damage_("it has no identity");
    return random_token();
  }

  void copy_to(Draft& draft) const {
    guarded("its pages", [&] {
      sqlite::Query check = database_.query("PRAGMA integrity_check(1)");
      if (check.next() && check.bytes(0) != "ok") on_damage_(check.bytes(0));
    });
    std::int64_t number = 0;
    guarded("its dead letters", [&] { copy_dead(draft, number); });
    guarded("its pending rows", [&] { copy_pending(draft, number); });
    guarded("its epoch", [&] { copy_intake(draft, number); });
  }

 private:
  static std::optional<std::string> whole(const std::filesystem::path& path) {
    if (!std::filesystem::exists(path)) return std::nullopt;
    const DiskFile file{path, O_RDONLY};
    std::string bytes;
    file.read(0, file.size(), bytes);
    return bytes;
  }

  template <class Read>
  void guarded(const std::string& what, Read read) const try {
    read();
  } catch (const sqlite::Failure& failure) {
    on_damage_(what + " cannot all be read: " + failure.what());
  }

  /// Checks the side files, and returns the path. It must run before SQLite opens the database,
  /// which creates a log if there is none.
  [[nodiscard]] std::string with_side_files_checked(const std::filesystem::path& path) const {
    const auto complain = [&](const char* suffix, const char* what) {
      on_damage_(std::string{"its "} + suffix + " file " + what);
    };
    if (intake_ && !log_) complain(log_suffix, "is missing");
    if (!intake_ && log_ && !log_->empty()) complain(intake_suffix, "is missing");
    if (log_ && sqlite::has_commit_after_damage(*log_)) complain(log_suffix, "fails a checksum");
    return path.string();
  }

  void copy_dead(Draft& draft, std::int64_t& number) const {
    sqlite::Query rows =
        database_.query("SELECT row, key, value, superseded, reason FROM dead ORDER BY rowid");
    while (rows.next()) {
      draft.set_aside(ChangeView::of(change_in(rows), ++number),
                      {0, Fate::rejected, rows.integer(3) != 0, rows.bytes(4)});
    }
  }

  void copy_pending(Draft& draft, std::int64_t& number) const {
    sqlite::Query rows =
        database_.query("SELECT row, key, value, checksum FROM pending ORDER BY position");
    while (rows.next()) {
      const Change change = change_in(rows);
      const std::uint64_t names = stable_hash(change.key, stable_hash(change.row));
      if (static_cast<std::uint64_t>(rows.integer(3)) ==
          (change.value ? stable_hash(*change.value, names) : names)) {
        draft.add(ChangeView::of(change, ++number));
      } else {
        on_damage_("the change to key " + change.key + " fails its checksum");
      }
    }
  }

  static Change change_in(const sqlite::Query& row) {
    return {row.bytes(0), row.bytes(1), row.nullable_bytes(2)};
  }

  void copy_intake(Draft& draft, std::int64_t& number) const {
    if (!intake_) return;
    const auto epoch = static_cast<std::uint64_t>(database_.integer("SELECT epoch FROM journal"));
    for (std::size_t at = 0, expected = 0; at < intake_->size(); ++at) {
      WireReader in{std::string_view{*intake_}.substr(at)};
      std::uint64_t checksum = 0;
      std::string_view payload;
      if (!in.head(Kind::natural, checksum) || checksum >> 16 == 0 || !in.bytes(payload) ||
          checksum != stable_hash(payload, epoch)) {
        continue;
      }
      if (at != expected) {
        on_damage_("bytes " + std::to_string(expected) + " to " + std::to_string(at) + " of its " +
                   intake_suffix + " file cannot be read");
      }
      copy_record(payload, draft, number);
      expected = intake_->size() - in.remaining();
      at = expected - 1;
    }
  }

  static void copy_record(std::string_view payload, Draft& draft, std::int64_t& number) {
    WireReader in{payload};
    for (std::string_view row, key, value; in.bytes(row) && in.bytes(key);) {
      const bool is_put = !in.head_is(Kind::null, 0) && in.bytes(value);
      draft.add({row, key, is_put ? std::optional{value} : std::nullopt, ++number});
    }
  }

  const OnDamage on_damage_;
  const std::optional<std::string> log_;
  const std::optional<std::string> intake_;
  sqlite::Database database_;
};

}  // namespace cachewright::detail::journal
