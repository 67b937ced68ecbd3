#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/mysql/server.hpp"

namespace cachewright::detail::mysql {

/// Sends reads to replicas, in turn, but only once they have all that the primary had committed.
class Replicas {
 public:
  /// Throws `Failure` for wrong credentials. A replica that is down is tried again later.
  Replicas(const std::vector<std::string>& urls, std::size_t connections, Duration timeout,
           EventHook on_event)
      : on_event_{std::move(on_event)} {
    for (const std::string& url : urls) {
      Replica& replica = replicas_.emplace_back(Address{url}, connections, timeout);
      try {
        static_cast<void>(replica.server.borrow());
      } catch (const Failure& failure) {
        if (failure.kind == Failure::Kind::bad_setup) throw;
        replica.rest(failure);
        report_current_error(on_event_);
      }
    }
  }

  /// Gives `run(connection)` of a replica. Nothing if the primary has to answer: no replica is up
  /// and current, or GTIDs are off.
  template <class Run>
  [[nodiscard]] std::optional<Result> read(Server& primary, Run run) {
    Replica* replica = next_rested();
    if (replica == nullptr) return std::nullopt;
    const Cell position = position_of(primary);
    const auto* text = std::get_if<std::string>(&position);
    if (text == nullptr || text->empty()) return std::nullopt;
    try {
      return replica->server.read([&](Connection& connection) -> std::optional<Result> {
        if (has_reached(connection, position)) return run(connection);
        replica->resting_until = after(precise_now(), Duration{20});
        return std::nullopt;
      });
    } catch (const Failure& failure) {
      replica->rest(failure);
      report_current_error(on_event_);
      return std::nullopt;
    }
  }

 private:
  struct Replica {
    Replica(const Address& address, std::size_t connections, Duration timeout)
        : server{address, connections, timeout} {}

    void rest(const Failure& failure) {
      if (failure.kind == Failure::Kind::bad_row || failure.kind == Failure::Kind::bad_setup)
        return;
      resting_until =
          after(precise_now(), Duration{failure.kind == Failure::Kind::timed_out ? 30'000 : 1000});
    }

    Server server;
    std::atomic<Instant> resting_until{0};
  };

  /// The primary's GTID position, or NULL if it is read-only: it may have been demoted, and
  /// catching up with it would prove nothing.
  static Cell position_of(Server& primary) {
    return primary.read([](Connection& connection) {
      const std::string sql =
          connection.info().is_mariadb
              ? "SELECT IF(@@global.log_bin, @@global.gtid_binlog_pos, ''), "
              : "SELECT IF(@@global.gtid_mode = 'ON', @@global.gtid_executed, ''), ";
      const Cells row =
          connection.run(connection.prepare(sql + std::string{read_only_sql}), {}).rows.at(0);
      return is_on(row.at(1)) || connection.info().role.is_read_only ? Cell{} : row.at(0);
    });
  }

  static bool has_reached(Connection& replica, const Cell& position) {
    const char* sql = replica.info().is_mariadb
                          ? "SELECT CAST(MASTER_GTID_WAIT(?, 0.005) AS SIGNED)"
                          : "SELECT CAST(WAIT_FOR_EXECUTED_GTID_SET(?, 0.005) AS SIGNED)";
    return replica.run(replica.prepare(sql), {&position, 1}).rows.at(0).at(0) ==
           Cell{std::int64_t{0}};
  }

  Replica* next_rested() {
    for (std::size_t tries = 0; tries < replicas_.size(); ++tries) {
      Replica& replica = replicas_[turn_++ % replicas_.size()];
      if (replica.resting_until <= precise_now()) return &replica;
    }
    return nullptr;
  }

  const EventHook on_event_;
  std::deque<Replica> replicas_;
  std::atomic<std::size_t> turn_{0};
};

}  // namespace cachewright::detail::mysql
