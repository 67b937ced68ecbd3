#pragma once

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <print>
#include <random>
#include <thread>
#include <utility>

#include "operations/reader.hpp"
#include "operations/writer.hpp"

namespace bench::operations {

/// Repeats `step(number)` for ever. It gets the latest order's number, and returns whether that
/// order has been carried out.
[[noreturn]] inline void obey_orders(Worker& worker, unsigned thread, Clock::duration pause,
                                     const std::function<bool(std::uint64_t)>& step) {
  try {
    for (;; std::this_thread::sleep_for(pause)) {
      const std::uint64_t number = worker.board.orders.number;
      if (step(number)) worker.progress.obeyed.at(thread) = number;
    }
  } catch (const std::exception& error) {
    std::println(stderr, "worker {}: {}", worker.setup.index, error.what());
    std::_Exit(1);
  }
}

/// Runs a writer, two readers, and a thread that reports the caches' counts and compares them at
/// rest, until the process is killed. Their pauses leave the servers a share of a small machine.
inline void run_worker(const WorkerSetup& setup, Board& board) {
  using namespace std::chrono_literals;
  Worker worker{setup, board};
  on_threads(Progress::thread_count, [&](unsigned thread) {
    const unsigned seed = setup.seed + thread;
    if (thread == 0) {
      Writer writer{worker, seed};
      obey_orders(worker, thread, 5ms, [&](std::uint64_t number) { return writer.step(number); });
    }
    if (thread == 1) {
      std::uint64_t loads = 0;
      std::uint64_t hits = 0;
      obey_orders(worker, thread, 10ms, [&](std::uint64_t number) {
        const cw::Stats stats = worker.application.by_table.stats();
        const std::uint64_t all_loads = stats.loads + worker.application.by_query.stats().loads;
        board.loads += all_loads - std::exchange(loads, all_loads);
        worker.progress.successes.at(Progress::local_hit) +=
            stats.local_hits - std::exchange(hits, stats.local_hits);
        if (board.orders.compare_at == number && worker.progress.obeyed.at(thread) != number)
          compare_caches_with_table(worker);
        return true;
      });
    }
    std::mt19937 random{seed};
    obey_orders(worker, thread, 1ms, [&](std::uint64_t /*number*/) {
      for (int read = 0; read < 8 && !board.orders.readers_pause; ++read)
        read_and_judge(worker, random);
      return true;
    });
  });
}

}  // namespace bench::operations
