#pragma once

// Runs many one-row writes in a transaction, and goes on past those that fail. Each is sent without
// waiting for the one before, so finding the bad rows of a batch takes few round trips.

#include <exception>
#include <string>
#include <vector>

#include "cachewright/mysql/connection.hpp"
#include "cachewright/mysql/literal.hpp"

namespace cachewright::detail::mysql {

struct RowWrite {
  const std::string* sql;
  Cells parameters;
};

/// For each write, null or its `WriteError`.
using WriteErrors = std::vector<std::exception_ptr>;

class Pipeline {
 public:
  /// Without `overlaps`, each write waits for its answer.
  Pipeline(Connection& connection, bool overlaps) noexcept
      : connection_{connection}, overlaps_{overlaps} {}

  /// Throws `Failure` for what is not the fault of one row.
  [[nodiscard]] WriteErrors run(const std::vector<RowWrite>& writes) try {
    connection_.stop_autocommit();
    connection_.command("SAVEPOINT cachewright");
    for (const RowWrite& write : writes) {
      if (overlaps_ && packet_size(write.parameters) < large) {
        if (unanswered_ == most_unanswered) receive(most_unanswered / 8);
        connection_.send(with_literals(*write.sql, write.parameters));
        ++unanswered_;
      } else {
        receive(unanswered_);
        note([&] { connection_.run(connection_.prepare(*write.sql), write.parameters); });
      }
    }
    receive(unanswered_);
    require_same_transaction();
    return std::move(errors_);
  } catch (...) {
    connection_.abandon();
    throw;
  }

 private:
  /// Their answers must fit in the socket's buffers, or both sides would wait.
  static constexpr std::size_t most_unanswered = 512;
  /// Each takes seconds.
  static constexpr int most_lock_timeouts = 2;
  static constexpr std::size_t large = std::size_t{64} << 10;

  void receive(std::size_t count) {
    for (; count > 0; --count, --unanswered_) note([&] { connection_.receive(); });
  }

  template <class Step>
  void note(Step step) {
    constexpr unsigned lock_timeout = 1205;
    try {
      step();
      errors_.emplace_back();
    } catch (const Failure& failure) {
      if (failure.is_lost() || failure.is_transient()) throw;
      if (failure.number() == lock_timeout && ++lock_timeouts_ > most_lock_timeouts) throw;
      errors_.push_back(failure.as_write_error(false));
    }
  }

  /// An error does not say whether it has rolled back all that came before it.
  void require_same_transaction() try {
    connection_.command("RELEASE SAVEPOINT cachewright");
  } catch (const Failure& failure) {
    throw Failure{Failure::Kind::busy, std::string{"the transaction has ended: "} + failure.what()};
  }

  Connection& connection_;
  const bool overlaps_;
  std::size_t unanswered_ = 0;
  int lock_timeouts_ = 0;
  WriteErrors errors_;
};

}  // namespace cachewright::detail::mysql
