#pragma once

#include <fcntl.h>
#include <mysql.h>
#include <poll.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "cachewright/mysql/address.hpp"
#include "cachewright/mysql/binding.hpp"
#include "cachewright/mysql/failure.hpp"
#include "cachewright/mysql/server_info.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::detail::mysql {

/// One session, with its prepared statements. Every call throws `Failure`.
class Connection {
  struct Close {
    void operator()(MYSQL* handle) const noexcept { mysql_close(handle); }
    void operator()(MYSQL_STMT* statement) const noexcept { mysql_stmt_close(statement); }
    void operator()(MYSQL_RES* metadata) const noexcept { mysql_free_result(metadata); }
  };

  template <class T>
  using Owned = std::unique_ptr<T, Close>;

 public:
  struct Statement {
    /// Kept, because libmysqlclient writes to the last result's buffers at the next execution.
    std::optional<RowBuffer> buffer;
    Owned<MYSQL_STMT> handle;
    bool is_outdated = false;  // Perhaps by a change to its tables.
  };

  /// `read_seconds` replaces the timeout for a silent server.
  Connection(const Address& address, Duration timeout, unsigned read_seconds = 0)
      : name_{address.name()},
        timeout_{
            std::chrono::ceil<std::chrono::seconds>(std::min(timeout, Duration{1'000'000'000}))} {
    // The library's own lazy start-up is not thread-safe.
    [[maybe_unused]] static const int started = mysql_library_init(0, nullptr, nullptr);
    handle_.reset(mysql_init(nullptr));
    if (!handle_) throw std::bad_alloc{};
    connect(address, read_seconds);
    // Strict, so that no value is silently cut. The server gives up on a lock before the client
    // does, and before a dead writer's fence expires.
    const std::string lock_wait = std::to_string(std::clamp<long>(timeout_.count() - 1, 1, 8));
    command("SET NAMES utf8mb4, autocommit = 1, time_zone = '+00:00', innodb_lock_wait_timeout = " +
            lock_wait + ", lock_wait_timeout = " + lock_wait +
            ", sql_mode = CONCAT(@@sql_mode, ',STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO')");
    info_ = ServerInfo::from(command(ServerInfo::sql()).rows.at(0));
  }

  /// As of when the connection was made.
  [[nodiscard]] const ServerInfo& info() const noexcept { return info_; }

  [[nodiscard]] ServerRole ask_role() {
    return ServerRole::from(command(std::string{ServerRole::sql}).rows.at(0));
  }

  [[nodiscard]] int socket() const noexcept {
#ifdef MARIADB_PACKAGE_VERSION
    return mysql_get_socket(handle_.get());
#else
    return handle_->net.fd;
#endif
  }

  [[nodiscard]] MYSQL* handle() const noexcept { return handle_.get(); }

  [[nodiscard]] bool is_in_transaction() const noexcept {
    const unsigned status = handle_->server_status;
    return (status & SERVER_STATUS_IN_TRANS) != 0 || (status & SERVER_STATUS_AUTOCOMMIT) == 0;
  }

  /// Whether the connection may go back to the pool. It may not with an open transaction, which
  /// would give the next borrower an old snapshot. An error reply does not say whether one is open,
  /// so the server is asked. Old sessions are also closed, so that changed server settings take
  /// effect.
  [[nodiscard]] bool is_usable() noexcept {
    if (!is_broken_ && !is_status_known_) is_broken_ = mysql_query(handle_.get(), "DO 0") != 0;
    is_status_known_ = true;
    if (!is_broken_ && is_manual_ && (handle_->server_status & SERVER_STATUS_IN_TRANS) == 0) {
      is_broken_ = mysql_query(handle_.get(), "SET autocommit = 1") != 0;
      is_manual_ = false;
    }
    return !is_broken_ && !is_in_transaction() && !has_passed(retire_at_);
  }

  [[nodiscard]] unsigned long session_id() const noexcept { return mysql_thread_id(handle_.get()); }

  /// An idle session has nothing to read unless the server has closed it. Finding that out before a
  /// write keeps its outcome known.
  [[nodiscard]] bool was_closed() noexcept {
    pollfd polled{socket(), POLLIN, 0};
    is_broken_ = is_broken_ || poll(&polled, 1, 0) > 0;
    return is_broken_;
  }

  /// Runs a statement that has no parameters, without preparing it. Its rows come as text.
  Result command(const std::string& sql) {
    const Deadline deadline = deadline_in(timeout_);
    if (mysql_real_query(handle_.get(), sql.data(), sql.size()) != 0) fail(deadline);
    Result result{{}, {}, mysql_affected_rows(handle_.get()), mysql_insert_id(handle_.get())};
    int more = 0;
    do {
      const Owned<MYSQL_RES> rows{mysql_store_result(handle_.get())};
      if (mysql_errno(handle_.get()) != 0) fail(deadline);  // The next call would clear it.
      if (rows) take_text(*rows, result);
    } while ((more = mysql_next_result(handle_.get())) == 0);
    if (more > 0) fail(deadline);
    return result;
  }

  /// Until the connection is given back, a statement that follows a rollback commits nothing.
  void stop_autocommit() {
    if (!std::exchange(is_manual_, true)) command("SET autocommit = 0");
  }

  /// Sends a statement that has no rows, without waiting. Call `receive` once for each, in order,
  /// before anything else; or else `abandon`.
  void send(const std::string& sql) {
    if (mysql_send_query(handle_.get(), sql.data(), sql.size()) != 0) fail(deadline_in(timeout_));
  }

  void receive() {
    const Deadline deadline = deadline_in(timeout_);
    handle_->net.pkt_nr = 1;  // Each answer counts its packets from there.
    if (mysql_read_query_result(handle_.get())) fail(deadline);
  }

  void abandon() noexcept { is_broken_ = true; }

  /// The result is valid until the next call of `prepare`.
  [[nodiscard]] Statement& prepare(const std::string& sql, bool may_reuse = true) {
    if (const auto found = statements_.find(sql); found != statements_.end()) {
      if (may_reuse && !found->second.is_outdated) return found->second;
      statements_.erase(found);
    }
    if (statements_.size() >= max_statements) statements_.erase(statements_.begin());
    Owned<MYSQL_STMT> statement{mysql_stmt_init(handle_.get())};
    if (!statement) throw std::bad_alloc{};
    const Deadline deadline = deadline_in(timeout_);
    if (mysql_stmt_prepare(statement.get(), sql.data(), sql.size()) != 0)
      fail(statement.get(), deadline);
    return statements_.emplace(sql, Statement{{}, std::move(statement)}).first->second;
  }

  Result run(Statement& prepared, std::span<const Cell> cells) {
    MYSQL_STMT* statement = prepared.handle.get();
    if (const auto wanted = mysql_stmt_param_count(statement); wanted != cells.size()) {
      throw Failure{Failure::Kind::bad_setup, "the statement has " + std::to_string(wanted) +
                                                  " placeholders, but got " +
                                                  std::to_string(cells.size()) + " values"};
    }
    Parameters parameters{cells};
    if (packet_size(cells) > info_.max_packet) {  // The server would just hang up.
      throw Failure{Failure::Kind::bad_row, name_ +
                                                ": the data is larger than max_allowed_packet, " +
                                                std::to_string(info_.max_packet) + " bytes"};
    }
    const Deadline deadline = deadline_in(timeout_);
    if ((!cells.empty() && mysql_stmt_bind_param(statement, parameters.binds())) ||
        mysql_stmt_execute(statement) != 0) {
      // Other errors, such as a duplicate, come too often to prepare again for each.
      prepared.is_outdated = !std::string_view{mysql_stmt_sqlstate(statement)}.starts_with("23");
      fail(statement, deadline);
    }
    Result result{{}, {}, mysql_stmt_affected_rows(statement), mysql_stmt_insert_id(statement)};
    if (mysql_stmt_field_count(statement) > 0) fetch(prepared, result, deadline);
    while (mysql_more_results(handle_.get())) {  // A procedure ends with a status of its own.
      if (mysql_stmt_next_result(statement) > 0) fail(statement, deadline);
      mysql_stmt_free_result(statement);
    }
    return result;
  }

 private:
  static constexpr std::size_t max_statements = 64;  // The server limits them across sessions.

  void set_tls(const std::optional<TlsFiles>& tls) {
    const auto set_file = [&](mysql_option option, const std::string& path) {
      if (!path.empty()) mysql_options(handle_.get(), option, path.c_str());
    };
#ifdef MARIADB_PACKAGE_VERSION
    // Also when it is off: from 3.4 the default refuses servers without a verifiable certificate.
    const Flag verifies = tls ? 1 : 0;
    mysql_options(handle_.get(), MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verifies);
    if (!tls) return;
    mysql_options(handle_.get(), MYSQL_OPT_SSL_ENFORCE, &verifies);
#else
    if (!tls) return;
    const unsigned mode = SSL_MODE_VERIFY_IDENTITY;
    mysql_options(handle_.get(), MYSQL_OPT_SSL_MODE, &mode);
    if (tls->ca.empty()) set_file(MYSQL_OPT_SSL_CAPATH, "/etc/ssl/certs");  // It has no default.
#endif
    set_file(MYSQL_OPT_SSL_CA, tls->ca);
    set_file(MYSQL_OPT_SSL_CERT, tls->cert);
    set_file(MYSQL_OPT_SSL_KEY, tls->key);
  }

  void connect(const Address& address, unsigned read_seconds) {
    const auto seconds = static_cast<unsigned>(timeout_.count());
    for (const auto option :
         {MYSQL_OPT_CONNECT_TIMEOUT, MYSQL_OPT_READ_TIMEOUT, MYSQL_OPT_WRITE_TIMEOUT}) {
      mysql_options(handle_.get(), option, &seconds);
    }
    if (read_seconds != 0) mysql_options(handle_.get(), MYSQL_OPT_READ_TIMEOUT, &read_seconds);
    const bool is_tcp = address.socket.empty();
    const unsigned protocol = is_tcp ? MYSQL_PROTOCOL_TCP : MYSQL_PROTOCOL_SOCKET;
    const unsigned off = 0;
    mysql_options(handle_.get(), MYSQL_OPT_PROTOCOL, &protocol);
    mysql_options(handle_.get(), MYSQL_OPT_LOCAL_INFILE, &off);
    set_tls(address.tls);
    mysql_options(handle_.get(), MYSQL_SET_CHARSET_NAME, "utf8mb4");
    const Deadline deadline = deadline_in(timeout_);
    if (mysql_real_connect(
            handle_.get(), is_tcp ? address.endpoint.host.c_str() : nullptr, address.user.c_str(),
            address.password.c_str(), address.database.empty() ? nullptr : address.database.c_str(),
            address.endpoint.port, is_tcp ? nullptr : address.socket.c_str(), 0) == nullptr) {
      fail(deadline);
    }
    fcntl(socket(), F_SETFD, FD_CLOEXEC);
  }

  static void take_text(MYSQL_RES& rows, Result& result) {
    while (char** const values = mysql_fetch_row(&rows)) {
      const unsigned long* sizes = mysql_fetch_lengths(&rows);
      Cells& row = result.rows.emplace_back(mysql_num_fields(&rows));
      for (std::size_t at = 0; at < row.size(); ++at) {
        if (values[at] != nullptr) row[at] = std::string{values[at], sizes[at]};
      }
    }
  }

  void fetch(Statement& prepared, Result& result, Deadline deadline) {
    MYSQL_STMT* statement = prepared.handle.get();
    const bool was_broken = std::exchange(is_broken_, true);  // Until every row has been read.
    const Owned<MYSQL_RES> metadata{mysql_stmt_result_metadata(statement)};
    if (!metadata) fail(statement, deadline);
    const std::span<const MYSQL_FIELD> fields{mysql_fetch_fields(metadata.get()),
                                              mysql_num_fields(metadata.get())};
    // After an ALTER the statement gets the new types, but only the session has the new names.
    for (std::size_t at = 0; at < fields.size(); ++at) {
      if (result.columns.emplace_back(handle_->fields[at].name) != fields[at].name)
        prepared.is_outdated = true;
      result.types.push_back(type_hash(fields[at]));
    }
    RowBuffer& buffer = prepared.buffer.emplace(fields);
    if (mysql_stmt_bind_result(statement, buffer.binds())) fail(statement, deadline);
    for (int status = 0; (status = mysql_stmt_fetch(statement)) != MYSQL_NO_DATA;) {
      if (status == 1 || !buffer.take(statement, result.rows.emplace_back()))
        fail(statement, deadline);
    }
    is_broken_ = was_broken;
  }

  [[noreturn]] void fail(Deadline deadline) {
    fail(mysql_errno(handle_.get()), mysql_sqlstate(handle_.get()), mysql_error(handle_.get()),
         deadline);
  }

  [[noreturn]] void fail(MYSQL_STMT* statement, Deadline deadline) {
    fail(mysql_stmt_errno(statement), mysql_stmt_sqlstate(statement), mysql_stmt_error(statement),
         deadline);
  }

  /// The libraries report a timeout as a lost connection.
  [[noreturn]] void fail(unsigned code, const char* state, const char* message, Deadline deadline) {
    const Failure failure{Failure::kind_of(code, state),
                          name_ + ": " + message +
                              (code == duplicate_entry ? ", a unique index" : "") + " (error " +
                              std::to_string(code) + ')',
                          code, state};
    // Closing frees the prepared statements, of which the server has too many (1461).
    is_broken_ = is_broken_ || failure.is_lost() || code == 1461;
    is_status_known_ = false;
    if (failure.is_lost() && has_passed(deadline - Duration{10})) {
      throw Failure{Failure::Kind::timed_out, name_ + ": timed out"};
    }
    throw Failure{failure};
  }

  std::string name_;
  std::chrono::seconds timeout_;
  Owned<MYSQL> handle_;
  std::unordered_map<std::string, Statement> statements_;
  ServerInfo info_;
  bool is_broken_ = false;
  bool is_status_known_ = true;
  bool is_manual_ = false;
  Deadline retire_at_ = deadline_in(std::chrono::minutes{5});
};

}  // namespace cachewright::detail::mysql
