#pragma once

#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <optional>
#include <print>
#include <random>
#include <stdexcept>
#include <string>
#include <thread>

#include "operations/deployment.hpp"
#include "operations/worker_process.hpp"

namespace bench::operations {

/// Starts the workers and the CDC consumer, gives them orders, and checks on them after each step
/// of an operation. Its calls throw once something has gone wrong.
class Conductor {
 public:
  Conductor(Deployment& its_deployment, Board& its_board, unsigned seed, bool is_verbose)
      : deployment{its_deployment}, board{its_board}, random_{seed}, is_verbose_{is_verbose} {
    board.orders.primary_port = deployment.primary->port();
    board.orders.number = 1;  // So that it matches no `compare_at` or `probe_at`.
    consumer_.emplace([this] {
      consume_binlog(deployment.urls(), [this](const cw::Event& event) {
        if (is_verbose_) std::println(stderr, "  consumer: {}", std::string{event.message});
      });
      return 1;
    });
    for (std::size_t index = 0; index < worker_count; ++index) restart_worker(index);
  }

  /// Runs `action` under load, lets the work go on for a while, and then compares at rest.
  void perform(const std::string& what, const std::function<void()>& action) {
    if (is_verbose_) std::println(stderr, "{:5.1f} s: {}", seconds_since(start_), what);
    try {
      action();
      let_work();
      while_writers_pause([&] {
        board.orders.compare_at = board.orders.number + 1;
        announce_orders();
      });
      if (board.complaints > 0) throw std::runtime_error{"a promise was broken"};
    } catch (const std::exception& error) {
      throw std::runtime_error{"while or after " + what + ": " + error.what()};
    }
    write_other_half();
    ++steps_;
  }

  /// Until each worker has again succeeded, a few times, in every way of reading and writing.
  void let_work() {
    constexpr std::uint64_t times = 2;
    std::array<std::array<std::uint64_t, Progress::count>, worker_count> before{};
    for (std::size_t index = 0; index < worker_count; ++index)
      std::ranges::copy(board.progress.at(index).successes, before.at(index).begin());
    std::this_thread::sleep_for(std::chrono::milliseconds{500});
    for (std::size_t index = 0; index < worker_count; ++index) {
      for (std::size_t way = 0; way < Progress::count; ++way) {
        await("worker " + std::to_string(index) + " has no " + Progress::names.at(way), [&] {
          return board.wrong_rows > 0 ||  // Then a writer has stopped on purpose.
                 board.progress.at(index).successes.at(way) >= before.at(index).at(way) + times;
        });
      }
    }
  }

  /// Until the writers have met this rare case a few more times.
  void await_clashing_inserts() {
    const std::uint64_t enough = board.clashing_inserts + 3;
    await("no put of an absent row clashes",
          [&] { return board.wrong_rows > 0 || board.clashing_inserts >= enough; });
  }

  /// Each of these three waits for the calls under way to end before it runs `action`.
  void while_writers_pause(const std::function<void()>& action) {
    while_set(board.orders.writers_pause, action);
  }
  void while_all_pause(const std::function<void()>& action) {
    while_writers_pause([&] { while_set(board.orders.readers_pause, action); });
  }
  void while_values_are_tame(const std::function<void()>& action) {
    while_set(board.orders.tame_values, action);
  }

  /// Has each worker make a `put_many` that must not fail. They take turns, and the writers must be
  /// paused, so that no deadlock in the database can be to blame.
  void probe_writes() {
    for (Counter& probe_at : board.orders.probe_at) {
      probe_at = board.orders.number + 1;
      announce_orders();
    }
  }

  void write_other_half() { board.orders.write_upper_half = !board.orders.write_upper_half; }

  /// Kills the worker that was there, so the writers must be paused.
  void restart_worker(std::size_t index) {
    const WorkerSetup setup{deployment.urls(), deployment.primary->password, index,
                            static_cast<unsigned>(random_()), is_verbose_};
    workers_.at(index).emplace([&] {
      run_worker(setup, board);
      return 1;
    });
  }

  [[nodiscard]] Key random_key() { return random_() % key_count; }
  [[nodiscard]] std::size_t steps() const { return steps_; }

  Deployment& deployment;
  Board& board;

 private:
  void while_set(std::atomic<bool>& order, const std::function<void()>& action) {
    order = true;
    announce_orders();
    action();
    order = false;
  }

  /// Returns once every thread of every worker has carried them out.
  void announce_orders() {
    const std::uint64_t number = ++board.orders.number;
    for (std::size_t index = 0; index < worker_count; ++index) {
      for (const Counter& obeyed : board.progress.at(index).obeyed)
        await("worker " + std::to_string(index) + " is stuck", [&] { return obeyed == number; });
    }
  }

  void await(const std::string& complaint, const std::function<bool()>& holds) {
    const auto holds_with_all_alive = [&] {
      if (consumer_->has_ended()) throw std::runtime_error{"the CDC consumer has ended"};
      for (auto& worker : workers_) {
        if (worker->has_ended()) throw std::runtime_error{"a worker has ended"};
      }
      return holds();
    };
    if (!support::eventually(holds_with_all_alive, std::chrono::seconds{30}))
      throw std::runtime_error{"no progress in 30 s: " + complaint};
  }

  std::mt19937 random_;
  bool is_verbose_;
  Clock::time_point start_ = Clock::now();
  std::size_t steps_ = 0;
  std::optional<support::Process> consumer_;
  std::array<std::optional<support::Process>, worker_count> workers_;
};

}  // namespace bench::operations
