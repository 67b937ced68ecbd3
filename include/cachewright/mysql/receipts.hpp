#pragma once

#include <optional>
#include <string>

#include "cachewright/mysql/schema.hpp"

namespace cachewright::detail::mysql {

/// The table in which each journal keeps a receipt for its last transaction.
class Receipts {
 public:
  explicit Receipts(Database& database) noexcept : database_{database} {}

  /// Makes the table if it is missing. Returns false, with a warning, if the user may not use it.
  [[nodiscard]] bool are_usable() const try {
    require(!database_.is_in_transaction(), "a journal cannot be flushed inside a transaction");
    if (!try_to_write()) {
      database_.execute(
          "CREATE TABLE IF NOT EXISTS cachewright_receipts (journal VARBINARY(32) PRIMARY KEY,"
          " receipt MEDIUMBLOB NOT NULL, written_at TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP"
          " ON UPDATE CURRENT_TIMESTAMP) ENGINE = InnoDB",
          {});
    }
    return true;
  } catch (const WriteError& error) {
    if (!is_denial(error)) throw;
    database_.warn_once(
        "a crash may repeat the last write-behind batch, which triggers and constraints can tell."
        " GRANT CREATE, SELECT, INSERT, UPDATE ON cachewright_receipts to the user");
    return false;
  }

  void keep(const std::string& journal, const std::string& bytes) const {
    database_.write(
        "INSERT INTO cachewright_receipts (journal, receipt) VALUES (?, ?)"
        " ON DUPLICATE KEY UPDATE receipt = ?",
        Cells{Blob{journal}, Blob{bytes}, Blob{bytes}});
  }

  /// Waits for a transaction that is still writing it.
  [[nodiscard]] std::optional<std::string> of(const std::string& journal) const try {
    const auto found = ask<std::string>(
        database_, "SELECT receipt FROM cachewright_receipts WHERE journal = ? FOR UPDATE",
        {Blob{journal}});
    return found.empty() ? std::nullopt : std::optional{found.front()};
  } catch (const InvalidArgument& error) {
    if (error.number() != no_such_table && !is_denial(error)) throw;
    return std::nullopt;
  }

 private:
  static constexpr unsigned no_such_table = 1146;

  /// Of a table, or of a column.
  static bool is_denial(const Error& error) noexcept {
    return error.number() == 1142 || error.number() == 1143;
  }

  /// Needs the privileges of `keep` and `of`, and changes nothing.
  [[nodiscard]] bool try_to_write() const try {
    database_.execute(
        "INSERT INTO cachewright_receipts (journal, receipt) SELECT '', '' FROM DUAL WHERE FALSE"
        " ON DUPLICATE KEY UPDATE receipt = receipt",
        {});
    return true;
  } catch (const WriteError& error) {
    if (error.number() != no_such_table) throw;
    return false;
  }

  Database& database_;
};

}  // namespace cachewright::detail::mysql
