#pragma once

#include <mysql.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench::operations {

struct SqlError : std::runtime_error {
  SqlError(unsigned its_code, const std::string& message)
      : std::runtime_error{message}, code{its_code} {}

  [[nodiscard]] bool is_duplicate() const { return code == 1062; }

  /// A lock timeout, a deadlock, a read-only server or a table that was just rebuilt. Nothing was
  /// committed, so try again.
  [[nodiscard]] bool is_temporary() const {
    return code == 1205 || code == 1213 || code == 1290 || code == 1412;
  }

  unsigned code;
};

/// One session of the MySQL client library, so that what the checker takes for the truth owes
/// nothing to the code that it checks. Calls throw `SqlError`.
class PlainSql {
 public:
  using Row = std::vector<std::string>;

  PlainSql(std::uint16_t port, const char* user, const std::string& password) {
    const unsigned timeout_seconds = 60;
    mysql_options(handle_.get(), MYSQL_OPT_READ_TIMEOUT, &timeout_seconds);
    if (mysql_real_connect(handle_.get(), "127.0.0.1", user, password.c_str(), "shop", port,
                           nullptr, 0) == nullptr) {
      fail("connecting");
    }
    // It takes no gap locks, so writers of different rows seldom wait for each other.
    run("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED");
  }

  /// Returns the rows, if the statement has any. `NULL` is an empty text.
  std::vector<Row> run(const std::string& sql) {
    if (mysql_query(handle_.get(), sql.c_str()) != 0) fail(sql);
    const std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)> result{
        mysql_store_result(handle_.get()), mysql_free_result};
    if (mysql_errno(handle_.get()) != 0) fail(sql);
    std::vector<Row> rows;
    while (const char* const* cells = result ? mysql_fetch_row(result.get()) : nullptr) {
      Row& row = rows.emplace_back();
      for (unsigned at = 0; at < mysql_num_fields(result.get()); ++at)
        row.emplace_back(cells[at] != nullptr ? cells[at] : "");
    }
    return rows;
  }

  /// Returns how many rows the statement changed.
  std::uint64_t change(const std::string& sql) {
    run(sql);
    return mysql_affected_rows(handle_.get());
  }

 private:
  [[noreturn]] void fail(const std::string& doing) const {
    throw SqlError{mysql_errno(handle_.get()), doing + ": " + mysql_error(handle_.get())};
  }

  std::unique_ptr<MYSQL, decltype(&mysql_close)> handle_{mysql_init(nullptr), mysql_close};
};

}  // namespace bench::operations
