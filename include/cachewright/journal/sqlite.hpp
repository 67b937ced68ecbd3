#pragma once

// As much of SQLite as reading journal format 1 needs.

#include <sqlite3.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "cachewright/core/error.hpp"

namespace cachewright::detail::sqlite {

class Failure : public Error {
 public:
  using Error::Error;
};

struct Close {
  void operator()(sqlite3* handle) const noexcept { sqlite3_close(handle); }
  void operator()(sqlite3_stmt* statement) const noexcept { sqlite3_finalize(statement); }
};

class Query {
 public:
  Query(sqlite3* handle, const char* sql) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(handle, sql, -1, &prepared, nullptr) != SQLITE_OK)
      throw Failure{sqlite3_errmsg(handle)};
    statement_.reset(prepared);
  }

  /// Moves to the next row, if there is one.
  bool next() {
    const int result = sqlite3_step(statement_.get());
    if (result != SQLITE_ROW && result != SQLITE_DONE)
      throw Failure{sqlite3_errmsg(sqlite3_db_handle(statement_.get()))};
    return result == SQLITE_ROW;
  }

  [[nodiscard]] std::int64_t integer(int column) const noexcept {
    return sqlite3_column_int64(statement_.get(), column);
  }

  [[nodiscard]] std::string bytes(int column) const {
    const auto* first = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
    return {first, first + sqlite3_column_bytes(statement_.get(), column)};
  }

  [[nodiscard]] std::optional<std::string> nullable_bytes(int column) const {
    if (sqlite3_column_type(statement_.get(), column) == SQLITE_NULL) return std::nullopt;
    return bytes(column);
  }

 private:
  std::unique_ptr<sqlite3_stmt, Close> statement_;
};

/// Keeps every other process out of the database, and writes nothing to it.
class Database {
 public:
  explicit Database(const std::string& path) {
    sqlite3* handle = nullptr;
    const int result = sqlite3_open_v2(path.c_str(), &handle, SQLITE_OPEN_READWRITE, nullptr);
    handle_.reset(handle);
    if (result != SQLITE_OK) throw Failure{sqlite3_errstr(result)};
    // Closing would otherwise fold the write-ahead log into the database.
    sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    query("PRAGMA locking_mode = EXCLUSIVE").next();
    query("BEGIN EXCLUSIVE").next();
  }

  [[nodiscard]] Query query(const char* sql) const { return {handle_.get(), sql}; }

  /// The first column of the first row; zero if there is none.
  [[nodiscard]] std::int64_t integer(const char* sql) const {
    Query result = query(sql);
    return result.next() ? result.integer(0) : 0;
  }

 private:
  std::unique_ptr<sqlite3, Close> handle_;
};

/// SQLite silently ends a write-ahead log at the first frame that fails its checksum. This says
/// whether a whole commit frame follows that one, which a killed process cannot explain.
/// It follows "The Write-Ahead Log" of SQLite's file format, for a log with pages of 4 KiB.
[[nodiscard]] inline bool has_commit_after_damage(std::string_view log) {
  constexpr std::size_t header_size = 32;
  constexpr std::size_t frame_head = 24;
  constexpr std::size_t frame_size = frame_head + 4096;
  using Sum = std::array<std::uint32_t, 2>;
  const auto word = [&](std::size_t at) {
    std::uint32_t found = 0;
    std::memcpy(&found, &log[at], sizeof found);
    return found;
  };
  const auto stored = [&](std::size_t at) {
    return Sum{std::byteswap(word(at)), std::byteswap(word(at + 4))};
  };
  const auto add = [&](Sum sum, std::size_t from, std::size_t to) {
    for (; from < to; from += 8) {
      sum[0] += word(from) + sum[1];
      sum[1] += word(from + 4) + sum[0];
    }
    return sum;
  };
  if (log.size() < header_size + frame_size) return false;
  if (add({}, 0, 24) != stored(24)) return true;
  bool is_damaged = false;
  Sum before = stored(24);
  for (std::size_t at = header_size; at + frame_size <= log.size(); at += frame_size) {
    // Frames of an earlier use of the file have other salts.
    const bool is_current = log.substr(at + 8, 8) == log.substr(16, 8);
    const Sum sum = add(add(before, at, at + 8), at + frame_head, at + frame_size);
    before = stored(at + 16);
    const bool is_whole = is_current && sum == before;
    if (is_damaged && is_whole && word(at + 4) != 0) return true;
    is_damaged = is_damaged || !is_whole;
  }
  return false;
}

}  // namespace cachewright::detail::sqlite
