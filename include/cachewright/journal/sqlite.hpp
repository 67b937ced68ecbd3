#pragma once

#include <sqlite3.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cachewright/core/error.hpp"

namespace cachewright::detail::sqlite {

class Failure : public Error {
 public:
  Failure(int extended_code, const std::string& message) : Error{message}, code{extended_code} {}

  [[nodiscard]] bool is(int primary_code) const noexcept { return (code & 0xff) == primary_code; }

  int code;
};

/// One execution of a prepared statement. Bound bytes must outlive it.
class Query {
 public:
  template <class... Arguments>
  explicit Query(sqlite3_stmt* statement, const Arguments&... arguments) : statement_{statement} {
    [[maybe_unused]] int index = 0;
    (check(bind(++index, arguments)), ...);
  }

  /// Moves to the next row, if there is one.
  bool next() {
    const int result = sqlite3_step(statement_.get());
    if (result != SQLITE_ROW && result != SQLITE_DONE) check(result);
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
  struct Reset {
    void operator()(sqlite3_stmt* statement) const noexcept { sqlite3_reset(statement); }
  };

  void check(int result) const {
    if (result != SQLITE_OK)
      throw Failure{result, sqlite3_errmsg(sqlite3_db_handle(statement_.get()))};
  }

  int bind(int index, std::int64_t number) noexcept {
    return sqlite3_bind_int64(statement_.get(), index, number);
  }

  int bind(int index, const std::string& bytes) noexcept {
    return sqlite3_bind_blob64(statement_.get(), index, bytes.data(), bytes.size(), SQLITE_STATIC);
  }

  int bind(int index, const std::optional<std::string>& bytes) noexcept {
    return bytes ? bind(index, *bytes) : sqlite3_bind_null(statement_.get(), index);
  }

  std::unique_ptr<sqlite3_stmt, Reset> statement_;
};

/// A plain file through SQLite's own layer, which knows how each system makes a write durable, and
/// gives the file its database's permissions. Its name must be the database's and a `-suffix`.
class File {
 public:
  static constexpr std::size_t max_write = 65'536;

  explicit File(const std::string& path)
      : path_{path + '\0'},
        memory_(static_cast<std::size_t>(system_->szOsFile) / sizeof(std::max_align_t) + 1) {
    check(system_->xOpen(system_, path_.c_str(), file(),
                         SQLITE_OPEN_MAIN_JOURNAL | SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE,
                         nullptr));
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { file()->pMethods->xClose(file()); }

  [[nodiscard]] std::string read_all() {
    sqlite3_int64 size = 0;
    check(file()->pMethods->xFileSize(file(), &size));
    std::string bytes(static_cast<std::size_t>(size), '\0');
    for (std::size_t at = 0; at < bytes.size(); at += max_write) {
      const auto count = static_cast<int>(std::min(max_write, bytes.size() - at));
      check(file()->pMethods->xRead(file(), &bytes[at], count, static_cast<sqlite3_int64>(at)));
    }
    return bytes;
  }

  void write(std::size_t offset, std::string_view bytes) {
    check(file()->pMethods->xWrite(file(), bytes.data(), static_cast<int>(bytes.size()),
                                   static_cast<sqlite3_int64>(offset)));
  }

  void sync() { check(file()->pMethods->xSync(file(), SQLITE_SYNC_FULL | SQLITE_SYNC_DATAONLY)); }
  void remove() noexcept { system_->xDelete(system_, path_.c_str(), 0); }

 private:
  sqlite3_file* file() noexcept { return reinterpret_cast<sqlite3_file*>(memory_.data()); }

  void check(int result) const {
    if (result != SQLITE_OK)
      throw Failure{result, path_.substr(0, path_.size() - 1) + ": " + sqlite3_errstr(result)};
  }

  sqlite3_vfs* const system_ = sqlite3_vfs_find(nullptr);
  const std::string path_;  // SQLite wants two NULs at the end.
  std::vector<std::max_align_t> memory_;
};

/// A connection, for one thread at a time. Failures are `Failure`.
class Database {
 public:
  explicit Database(const std::string& path) {
    sqlite3* handle = nullptr;
    const int result =
        sqlite3_open_v2(path.c_str(), &handle,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
    handle_.reset(handle);
    check(result);
    sqlite3_extended_result_codes(handle, 1);
  }

  [[nodiscard]] sqlite3* handle() const noexcept { return handle_.get(); }

  /// Runs statements once, without keeping them prepared.
  void script(const std::string& sql) const {
    check(sqlite3_exec(handle(), sql.c_str(), nullptr, nullptr, nullptr));
  }

  /// `sql` must be a literal: the prepared statement is kept under its address.
  template <class... Arguments>
  [[nodiscard]] Query query(const char* sql, const Arguments&... arguments) {
    auto& statement = statements_[sql];
    if (!statement) {
      sqlite3_stmt* prepared = nullptr;
      check(sqlite3_prepare_v3(handle(), sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared, nullptr));
      statement.reset(prepared);
    }
    return Query{statement.get(), arguments...};
  }

  /// Returns how many rows it changed.
  template <class... Arguments>
  std::uint64_t run(const char* sql, const Arguments&... arguments) {
    query(sql, arguments...).next();
    return static_cast<std::uint64_t>(sqlite3_changes(handle()));
  }

  /// The first column of the first row; zero if there is none.
  [[nodiscard]] std::int64_t integer(const char* sql) {
    Query result = query(sql);
    return result.next() ? result.integer(0) : 0;
  }

  template <class Work>
  void transaction(Work work) {
    run("BEGIN");
    try {
      work();
      run("COMMIT");
    } catch (...) {
      if (sqlite3_get_autocommit(handle()) == 0)
        sqlite3_exec(handle(), "ROLLBACK", nullptr, nullptr, nullptr);
      throw;
    }
  }

 private:
  struct Close {
    void operator()(sqlite3* handle) const noexcept { sqlite3_close(handle); }
    void operator()(sqlite3_stmt* statement) const noexcept { sqlite3_finalize(statement); }
  };

  void check(int result) const {
    if (result != SQLITE_OK) throw Failure{result, sqlite3_errmsg(handle())};
  }

  std::unique_ptr<sqlite3, Close> handle_;
  std::unordered_map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace cachewright::detail::sqlite
