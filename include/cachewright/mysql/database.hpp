#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cachewright/core/scoped.hpp"
#include "cachewright/mysql/replicas.hpp"

namespace cachewright::detail::mysql {

/// Decides where a statement runs, and what its failure means for the caller.
class CACHEWRIGHT_PROCESS_WIDE Database {
 public:
  Database(const Address& address, const std::vector<std::string>& replicas,
           std::size_t connections, Duration timeout, const EventHook& on_event) try
      : address_{address},
        timeout_{timeout},
        primary_{address, connections, timeout},
        is_mariadb_{primary_.borrow()->is_mariadb()},
        version_{mysql_get_server_version(primary_.borrow()->handle())},
        replicas_{replicas, connections, timeout, on_event} {
  } catch (const Failure& failure) {
    failure.throw_for_read();
  }

  [[nodiscard]] const Address& address() const noexcept { return address_; }
  [[nodiscard]] Duration timeout() const noexcept { return timeout_; }
  [[nodiscard]] bool is_mariadb() const noexcept { return is_mariadb_; }
  /// 80402 for 8.4.2.
  [[nodiscard]] unsigned long version() const noexcept { return version_; }
  [[nodiscard]] bool is_in_transaction() const noexcept { return own_transaction() != nullptr; }

  /// Sees every commit that came before the call. May run twice.
  Result read(const std::string& sql, std::span<const Cell> parameters,
              bool may_use_replica = false) try {
    const auto run = [&](Connection& connection) {
      return connection.run(connection.prepare(sql), parameters);
    };
    if (Transaction* transaction = own_transaction()) return transaction->run(run);
    if (auto result = may_use_replica ? replicas_.read(primary_, sql, parameters) : std::nullopt) {
      return std::move(*result);
    }
    return primary_.read(run);
  } catch (const Failure& failure) {
    failure.throw_for_read();
  }

  /// Runs at most once. Throws `WriteError`.
  Result write(const std::string& sql, std::span<const Cell> parameters) {
    std::optional<unsigned long> sent_on;
    const auto run = [&](Connection& connection) {
      auto* statement = parameters.empty() ? nullptr : &connection.prepare(sql);
      sent_on = connection.session_id();
      return statement != nullptr ? connection.run(*statement, parameters)
                                  : connection.command(sql);
    };
    Transaction* transaction = own_transaction();
    try {
      if (transaction != nullptr) return transaction->run(run);
      const Server::Loan connection = primary_.borrow();
      Result result = run(*connection);
      require(!connection->is_in_transaction(), "use MySql::transaction to begin a transaction");
      return result;
    } catch (const Failure& failure) {
      primary_.learn_from(failure);
      const bool could_commit = sent_on && transaction == nullptr;
      if (could_commit && failure.kind == Failure::Kind::timed_out) primary_.try_to_kill(*sent_on);
      failure.throw_for_write(could_commit);
    }
  }

  /// Runs `work` in a transaction on one connection, which this thread's statements use meanwhile.
  /// A nested call joins the outer one.
  void atomically(const std::function<void()>& work) {
    if (is_in_transaction()) return work();
    bool is_committing = false;
    try {
      Transaction transaction{this, primary_.borrow(), innermost_};
      const Scoped pinned{innermost_, &transaction};
      transaction.connection->command("START TRANSACTION");
      try {
        work();
      } catch (...) {
        transaction.roll_back();
        throw;
      }
      transaction.run([&](Connection& connection) {
        is_committing = true;
        return connection.command("COMMIT");
      });
    } catch (const Failure& failure) {
      primary_.learn_from(failure);
      failure.throw_for_write(is_committing);
    }
  }

 private:
  struct Transaction {
    /// A deadlock rolls the transaction back, and later statements would each commit by themselves.
    template <class Statement>
    Result run(Statement statement) {
      if (doom) throw Failure{Failure::Kind::busy, "the transaction has already failed: " + *doom};
      try {
        return statement(*connection);
      } catch (const Failure& failure) {
        if (failure.kind != Failure::Kind::bad_row && failure.kind != Failure::Kind::bad_setup)
          doom = failure.what();
        throw;
      }
    }

    void roll_back() const {
      try {
        if (!connection->was_closed()) connection->command("ROLLBACK");
      } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): closing the session rolls back.
      }
    }

    const Database* database;
    Server::Loan connection;
    Transaction* outer;
    std::optional<std::string> doom{};
  };

  [[nodiscard]] Transaction* own_transaction() const noexcept {
    Transaction* transaction = innermost_;
    while (transaction != nullptr && transaction->database != this)
      transaction = transaction->outer;
    return transaction;
  }

  static inline constinit thread_local Transaction* innermost_ = nullptr;

  const Address address_;
  const Duration timeout_;
  Server primary_;
  const bool is_mariadb_;
  const unsigned long version_;
  Replicas replicas_;
};

}  // namespace cachewright::detail::mysql
