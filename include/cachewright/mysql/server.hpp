#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>

#include "cachewright/mysql/connection.hpp"
#include "cachewright/runtime/pool.hpp"

namespace cachewright::detail::mysql {

/// The connections to one server. Calls throw `Failure`.
class Server {
 public:
  using Loan = Pool<Connection>::Loan;

  /// `on_connect` hears of each new connection, before anything uses it.
  Server(const Address& address, std::size_t connections, Duration timeout,
         const std::function<void(const ServerInfo&)>& on_connect = {})
      : pool_{address.name(), connections, timeout, [=] {
                auto connection = std::make_unique<Connection>(address, timeout);
                if (on_connect) on_connect(connection->info());
                return connection;
              }} {}

  void close_all() { pool_.close_all(); }

  /// A connection that was open a moment ago.
  [[nodiscard]] Loan borrow() {
    try {
      if (Loan loan = pool_.borrow(); !loan->was_closed()) return loan;
      pool_.close_all();
      return pool_.borrow();
    } catch (const Timeout& timeout) {
      throw Failure{Failure::Kind::busy, timeout.what()};
    }
  }

  /// Calls `use(connection)`, and once more if the connection is lost or its server demoted: for
  /// reads only.
  template <class Use>
  auto read(Use use) {
    for (bool is_retry = false;; is_retry = true) {
      const Loan loan = borrow();
      try {
        return use(*loan);
      } catch (const Failure& failure) {
        learn_from(failure);
        if (is_retry ||
            (failure.kind != Failure::Kind::lost && failure.kind != Failure::Kind::read_only))
          throw;
      }
    }
  }

  void learn_from(const Failure& failure) {
    if (failure.is_lost() || failure.kind == Failure::Kind::read_only) pool_.close_all();
  }

  /// Stops a statement that the server would go on with, and commit, after its client has given up.
  void try_to_kill(unsigned long session_id) {
    try {
      borrow()->command("KILL " + std::to_string(session_id));
    } catch (const Failure&) {  // NOLINT(bugprone-empty-catch): the outcome is unknown either way.
    }
  }

 private:
  Pool<Connection> pool_;
};

}  // namespace cachewright::detail::mysql
