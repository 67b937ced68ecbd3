#pragma once

#include <chrono>
#include <concepts>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/cachewright.hpp"
#include "cachewright/mysql/conversion.hpp"
#include "cachewright/mysql/database.hpp"

namespace cachewright {

class MySql;

namespace detail::mysql {
inline const std::shared_ptr<Database>& shared_database_of(const MySql& client) noexcept;

inline Database& database_of(const MySql& client) noexcept {
  return *shared_database_of(client);
}
}  // namespace detail::mysql

struct MySqlOptions {
  /// URLs of replicas. A read goes to one only once it has caught up with the primary, by GTID.
  std::vector<std::string> replicas{};
  /// The most connections to each server, for statements. One more polls for a switchover.
  std::size_t connections = 32;
  /// For each of: connecting, waiting for a free connection, and a silent server. The client
  /// libraries round it up to whole seconds.
  Duration timeout = std::chrono::seconds{5};
  /// Hears of a switchover, of a replica that failed, and of triggers that it cannot read.
  EventHook on_event{};
};

struct Executed {
  std::uint64_t affected_rows = 0;
  std::uint64_t last_insert_id = 0;
};

/// A pool of connections to MySQL 8.0.19 or later, or MariaDB. Thread-safe; copies share the pool.
/// Sessions use utf8mb4, UTC and strict mode. When the URL comes to lead to another primary, it
/// follows, and clears the caches that may hold the old one's rows.
class MySql {
 public:
  /// Connects to `mysql://user[:password]@host[:port]/database[?socket=path]`. `mysqls://` demands
  /// TLS, verifies the certificate and the host name, and takes the files `ca`, `cert` and `key`.
  ///
  /// Throws `InvalidArgument` for a malformed URL or wrong credentials, and `Unavailable` if the
  /// primary cannot be reached. After that it reconnects by itself.
  explicit MySql(std::string_view url, const MySqlOptions& options = {})
      : database_{detail::make_at_home<detail::mysql::Database>(
            detail::mysql::Address{url}, options.replicas, options.connections, options.timeout,
            options.on_event)} {}

  /// Runs a statement that only reads, with an argument for each `?`. It may run on a replica, and
  /// is repeated if its connection is lost. `Row` is a type with `CACHEWRIGHT_FIELDS` (matched by
  /// column name), a tuple, or a single value.
  ///
  /// Throws `InvalidArgument` if the statement or `Row` is wrong, and `Unavailable` in an outage.
  /// To a cache's loader, a primary that has become read-only is an outage.
  template <class Row, class... Arguments>
  [[nodiscard]] std::vector<Row> query(const std::string& sql,
                                       const Arguments&... arguments) const {
    return detail::mysql::take_rows<Row>(
        database_->query(sql, detail::mysql::Cells{detail::mysql::to_cell(arguments)...}));
  }

  /// Runs a statement on the primary, at most once. Throws `WriteError`, which says whether it may
  /// have been applied, or `Rejected` if the data is at fault.
  template <class... Arguments>
  Executed execute(const std::string& sql, const Arguments&... arguments) const {
    const auto result =
        database_->execute(sql, detail::mysql::Cells{detail::mysql::to_cell(arguments)...});
    return {result.affected_rows, result.last_insert_id};
  }

  /// Runs `work` in a database transaction, inside a `cachewright::transaction`, and returns its
  /// result. This thread's statements and tables use that transaction meanwhile. It commits if
  /// `work` returns, and rolls back if it throws. A nested call joins the outer one.
  template <std::invocable Work>
  auto transaction(Work&& work) const {
    return cachewright::transaction([&] {
      if constexpr (std::is_void_v<std::invoke_result_t<Work>>) {
        database_->atomically(std::ref(work));
      } else {
        std::optional<std::decay_t<std::invoke_result_t<Work>>> result;
        database_->atomically([&] { result.emplace(work()); });
        return std::move(*result);
      }
    });
  }

 private:
  friend const std::shared_ptr<detail::mysql::Database>& detail::mysql::shared_database_of(
      const MySql& client) noexcept;

  std::shared_ptr<detail::mysql::Database> database_;
};

inline const std::shared_ptr<detail::mysql::Database>& detail::mysql::shared_database_of(
    const MySql& client) noexcept {
  return client.database_;
}

}  // namespace cachewright
