#pragma once

#include <atomic>
#include <chrono>
#include <cstdio>
#include <mutex>
#include <optional>
#include <print>
#include <set>
#include <string>
#include <thread>

#include "operations/application.hpp"
#include "operations/board.hpp"

namespace bench::operations {

/// The user of the checker's own sessions. Operations leave its connections alone.
inline constexpr const char* checker_user = "checker";

struct WorkerSetup {
  Urls urls;
  std::string password;
  std::size_t index = 0;
  unsigned seed = 0;
  bool is_verbose = false;
};

/// What the threads of one worker process share.
class Worker {
 public:
  Worker(WorkerSetup its_setup, Board& its_board) : setup{std::move(its_setup)}, board{its_board} {}

  /// Makes a call of the library, and notes whether it took long enough to have met a timeout.
  template <class Call>
  void timed(const Call& call) {
    const Clock::time_point start = Clock::now();
    const auto note = [&] {
      if (Clock::now() - start >= redis_timeout) last_slow_call_ = Clock::now();
    };
    try {
      call();
    } catch (const cw::Error&) {
      note();
      throw;
    }
    note();
  }

  /// After a timeout, the library leaves that Redis node alone for 5 s, and calls may fail.
  [[nodiscard]] bool was_slow_lately() const {
    return Clock::now() < last_slow_call_.load() + std::chrono::seconds{6};
  }

  void count_failure(const cw::Error& error) {
    ++board.failed_calls;
    if (!setup.is_verbose) return;
    const std::scoped_lock lock{mutex_};
    if (failures_shown_.insert(error.what()).second)
      std::println(stderr, "  worker {}: {}", setup.index, error.what());
  }

  const WorkerSetup setup;
  Board& board;
  Progress& progress = board.progress.at(setup.index);
  Application application{setup.urls};
  Ledger::Versions own_versions{};

 private:
  static constexpr std::chrono::milliseconds redis_timeout{900};  // A little under the default.

  std::atomic<Clock::time_point> last_slow_call_{Clock::time_point::min()};
  std::mutex mutex_;
  std::set<std::string> failures_shown_;  // Guarded by `mutex_`.
};

/// One thread's plain session with whichever server is the primary.
class PrimarySession {
 public:
  /// The primary was killed, and all that it took since its replica stopped is lost.
  struct PrimaryLost : std::exception {};

  explicit PrimarySession(const Worker& worker)
      : orders_{worker.board.orders}, password_{worker.setup.password} {}

  /// Returns `work(sql)`, and repeats it through deadlocks and a switchover.
  template <class Work>
  auto run(const Work& work) {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds{5})) {
      const std::uint16_t port = orders_.primary_port;
      if (port == 0) throw PrimaryLost{};
      try {
        if (!sql_ || port != port_) sql_.emplace(port, checker_user, password_);
        port_ = port;
        return work(*sql_);
      } catch (const SqlError& error) {
        if (orders_.primary_port == port && !error.is_temporary()) throw;
      }
    }
  }

 private:
  const Orders& orders_;
  std::string password_;
  std::uint16_t port_ = 0;
  std::optional<PlainSql> sql_;
};

}  // namespace bench::operations
