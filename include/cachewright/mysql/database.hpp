#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cachewright/core/scoped.hpp"
#include "cachewright/engine/context.hpp"
#include "cachewright/mysql/cached_tables.hpp"
#include "cachewright/mysql/pipeline.hpp"
#include "cachewright/mysql/primary.hpp"
#include "cachewright/mysql/replicas.hpp"

namespace cachewright::detail::mysql {

/// Decides where a statement runs, and what its failure means for the caller.
class CACHEWRIGHT_PROCESS_WIDE Database {
 public:
  /// How often a table's statement or transaction is tried, if its failures are transient.
  static constexpr int most_attempts = 8;

  Database(const Address& address, const std::vector<std::string>& replicas,
           std::size_t connections, Duration timeout, const EventHook& on_event) try
      : address_{address},
        timeout_{timeout},
        on_event_{on_event},
        replicas_{replicas, connections, timeout, on_event},
        primary_{address, connections, timeout, on_event,
                 [this] { cached_tables.clear_all(on_event_); }} {
  } catch (const Failure& failure) {
    failure.throw_for_read();
  }

  [[nodiscard]] const Address& address() const noexcept { return address_; }
  [[nodiscard]] Duration timeout() const noexcept { return timeout_; }
  [[nodiscard]] bool is_mariadb() const noexcept { return primary_.is_mariadb(); }
  /// 80402 for MySQL 8.4.2.
  [[nodiscard]] unsigned long version() const noexcept { return primary_.version(); }
  [[nodiscard]] Primary& primary() noexcept { return primary_; }
  [[nodiscard]] const EventHook& on_event() const noexcept { return on_event_; }
  [[nodiscard]] bool is_in_transaction() const noexcept { return own_transaction() != nullptr; }

  /// This thread's reads see all that was committed before this time.
  [[nodiscard]] Deadline snapshot_time() const noexcept {
    const Transaction* transaction = own_transaction();
    return transaction != nullptr ? transaction->began : std::chrono::steady_clock::now();
  }

  /// Asks the primary about itself or its schema. Every kind of read sees each commit that came
  /// before the call, and may run twice.
  Result read(const std::string& sql, std::span<const Cell> parameters) {
    return read_on_primary([&](Connection& connection) {
      return connection.run(connection.prepare(sql), parameters);
    });
  }

  /// The same without preparing, and with the rows as text.
  Result show(const std::string& sql) {
    return read_on_primary([&](Connection& connection) { return connection.command(sql); });
  }

  /// Reads a table, and never a demoted server's. Each row must end with `read_only_sql`.
  Result read_rows(const std::string& sql, std::span<const Cell> parameters, bool may_use_replica) {
    primary_.start_polling();
    const auto run = [&](Connection& connection) {
      return connection.run(connection.prepare(sql), parameters);
    };
    if (auto result = may_use_replica ? read_on_replica(run) : std::nullopt)
      return std::move(*result);
    return read_on_primary([&](Connection& connection) {
      Result result = run(connection);
      primary_.require_current(connection,
                               !result.rows.empty() && is_on(result.rows.front().back()));
      return result;
    });
  }

  /// The user's own statement. It may run on a server that is known to be demoted, unless a cache's
  /// loader is the caller.
  Result query(const std::string& sql, std::span<const Cell> parameters) {
    primary_.note_users_query();
    const auto run = [&](Connection& connection) {
      const bool may_reuse = is_reusable(connection, sql, parameters, !is_in_transaction());
      return connection.run(connection.prepare(sql, may_reuse), parameters);
    };
    if (auto result = read_on_replica(run)) return std::move(*result);
    return read_on_primary([&](Connection& connection) {
      if (is_in_a_loader()) primary_.require_current(connection, false);
      return run(connection);
    });
  }

  /// The user's own statement. Runs at most once. Throws `WriteError`.
  Result execute(const std::string& sql, std::span<const Cell> parameters) {
    return write(sql, parameters, true, 1);
  }

  /// A table's statement. It is sent again only after a transient failure, which undoes all of it.
  Result write(const std::string& sql, std::span<const Cell> parameters) {
    return write(sql, parameters, false, is_in_transaction() ? 1 : most_attempts);
  }

  /// In a transaction: runs a table's statements in order, and goes on past those that fail by
  /// themselves. Throws `WriteError`.
  WriteErrors write_each(const std::vector<RowWrite>& writes) try {
    WriteErrors errors;
    own_transaction()->run([&](Connection& connection) {
      errors = Pipeline{connection, has_passed(no_pipelines_until_)}.run(writes);
      if (std::ranges::count(errors, nullptr) > 0) primary_.note_write(connection);
      return Result{};
    });
    return errors;
  } catch (const Failure& failure) {
    // Some proxies hang up on a statement that comes before the last is answered.
    if (failure.kind == Failure::Kind::lost) no_pipelines_until_ = deadline_in(Duration{60'000});
    server().learn_from(failure);
    failure.throw_for_write(false);
  }

  /// Runs `work` in a transaction on one connection, which this thread's statements use meanwhile.
  /// A nested call joins the outer one. Otherwise, after a transient failure it starts over, up to
  /// `attempts` in all.
  void atomically(const std::function<void()>& work, int attempts = 1) {
    if (is_in_transaction()) return work();
    for (bool is_committing = false;;) {
      try {
        Transaction transaction{this, server().borrow(), innermost_};
        const Scoped pinned{innermost_, &transaction};
        transaction.connection->command("START TRANSACTION");
        try {
          work();
        } catch (...) {
          transaction.roll_back();
          if (--attempts > 0 && transaction.fatal_failure &&
              transaction.fatal_failure->is_transient())
            continue;
          throw;
        }
        transaction.run([&](Connection& connection) {
          is_committing = true;
          return connection.command("COMMIT");
        });
        return;
      } catch (const Failure& failure) {
        server().learn_from(failure);
        failure.throw_for_write(is_committing);
      }
    }
  }

  void warn_once(const std::string& text) {
    if (const std::scoped_lock lock{warnings_mutex_}; !warnings_.insert(text).second) return;
    report(on_event_, {Event::Kind::warning, text});
  }

  CachedTables cached_tables;

 private:
  struct Transaction {
    /// Runs nothing after a failure that may have rolled the transaction back, such as a deadlock:
    /// later statements would each commit by themselves.
    template <class Statement>
    Result run(Statement statement) {
      if (fatal_failure) {
        throw Failure{Failure::Kind::busy,
                      std::string{"the transaction has already failed: "} + fatal_failure->what(),
                      fatal_failure->number(), fatal_failure->sqlstate()};
      }
      try {
        return statement(*connection);
      } catch (const Failure& failure) {
        if (failure.kind != Failure::Kind::bad_row && failure.kind != Failure::Kind::bad_setup)
          fatal_failure = failure;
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
    Deadline began = std::chrono::steady_clock::now();
    std::optional<Failure> fatal_failure{};
  };

  /// Whether a prepared statement is safe to reuse even if its table has been altered since. MySQL
  /// keeps converting text parameters to the column's old type. And if a `*` now stands for another
  /// number of columns, the connection breaks, which is acceptable only if the statement
  /// `is_repeatable`.
  static bool is_reusable(const Connection& connection, const std::string& sql,
                          std::span<const Cell> parameters, bool is_repeatable) {
    const auto is_text = [](const Cell& cell) {
      return std::holds_alternative<std::string>(cell) || std::holds_alternative<Blob>(cell);
    };
    return (connection.info().is_mariadb || std::ranges::none_of(parameters, is_text)) &&
           (is_repeatable || !sql.contains('*'));
  }

  [[nodiscard]] Server& server() noexcept { return primary_.server; }

  Result write(const std::string& sql, std::span<const Cell> parameters, bool is_users,
               int attempts) {
    std::optional<unsigned long> sent_on;
    const auto run = [&](Connection& connection) {
      const bool may_reuse = !is_users || is_reusable(connection, sql, parameters, false);
      auto* statement = parameters.empty() ? nullptr : &connection.prepare(sql, may_reuse);
      sent_on = connection.session_id();
      Result result =
          statement != nullptr ? connection.run(*statement, parameters) : connection.command(sql);
      if (result.affected_rows > 0 && result.rows.empty()) primary_.note_write(connection);
      return result;
    };
    for (Transaction* transaction = own_transaction();; sent_on.reset()) {
      try {
        if (transaction != nullptr) return transaction->run(run);
        const Server::Loan connection = server().borrow();
        Result result = run(*connection);
        require(!connection->is_in_transaction(), "use MySql::transaction to begin a transaction");
        return result;
      } catch (const Failure& failure) {
        server().learn_from(failure);
        if (--attempts > 0 && failure.is_transient()) continue;
        const bool could_commit = sent_on && transaction == nullptr;
        if (could_commit && failure.kind == Failure::Kind::timed_out)
          server().try_to_kill(*sent_on);
        failure.throw_for_write(could_commit);
      }
    }
  }

  template <class Run>
  std::optional<Result> read_on_replica(Run run) try {
    return is_in_transaction() ? std::nullopt : replicas_.read(server(), run);
  } catch (const Failure& failure) {
    failure.throw_for_read();
  }

  template <class Run>
  Result read_on_primary(Run run) {
    Transaction* transaction = own_transaction();
    for (int attempts = transaction != nullptr ? 1 : most_attempts;;) {
      try {
        return transaction != nullptr ? transaction->run(run) : server().read(run);
      } catch (const Failure& failure) {
        server().learn_from(failure);
        // The server rolls back the side of a deadlock that has changed least, so a locking read is
        // the usual victim. It is tried again.
        if (--attempts == 0 || failure.number() != deadlock) failure.throw_for_read();
      }
    }
  }

  [[nodiscard]] Transaction* own_transaction() const noexcept {
    Transaction* transaction = innermost_;
    while (transaction != nullptr && transaction->database != this)
      transaction = transaction->outer;
    return transaction;
  }

  static inline constinit thread_local Transaction* innermost_ = nullptr;

  const Address address_;
  const Duration timeout_;
  const EventHook on_event_;
  std::atomic<Deadline> no_pipelines_until_{};
  std::mutex warnings_mutex_;
  std::set<std::string> warnings_;
  Replicas replicas_;
  Primary primary_;  // Last, since its thread uses the others.
};

}  // namespace cachewright::detail::mysql
