#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <list>
#include <mutex>
#include <string>

#include "cachewright/core/error.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright {

struct LoadLimitOptions {
  /// The most loads at once. A batch is one load, and a nested load runs on its caller's permit.
  std::size_t concurrent = 32;
  /// The most loads started in a second, evenly spaced after a burst of a tenth; 0 for no limit.
  double per_second = 0;
  /// The most callers that may wait for a permit. Any more get `Overloaded` at once.
  std::size_t queue = 1024;
};

/// Bounds the load on a database. Give the same one to every cache over that database.
class LoadLimit {
 public:
  /// Throws `InvalidArgument` if `concurrent` is 0 or `per_second` is negative.
  explicit LoadLimit(LoadLimitOptions options = {}) : options_{options} {
    detail::require(options.concurrent > 0, "a load limit must allow at least one concurrent load");
    detail::require(options.per_second >= 0, "loads per second must not be negative");
  }

  /// Takes a permit; waiters are served in order. Throws `Overloaded` if the queue is full or the
  /// deadline passes.
  void acquire(detail::Deadline deadline) {
    if (!try_acquire()) wait_for_turn(deadline);
  }

  /// Takes a permit if that needs no lock and overtakes no one.
  [[nodiscard]] bool try_acquire() noexcept {
    return options_.per_second == 0 && waiting_.load() == 0 && try_take();
  }

  void release() noexcept {
    --running_;
    if (waiting_.load() == 0) return;
    const std::lock_guard lock{mutex_};
    if (!queue_.empty()) queue_.front().notify_one();
  }

  [[nodiscard]] std::size_t running() const noexcept { return running_.load(); }
  [[nodiscard]] std::size_t waiting() const noexcept { return waiting_.load(); }
  [[nodiscard]] std::uint64_t refused() const noexcept { return refused_.load(); }

 private:
  bool try_take() noexcept {
    std::size_t running = running_.load();
    while (running < options_.concurrent) {
      if (running_.compare_exchange_weak(running, running + 1)) return true;
    }
    return false;
  }

  [[gnu::noinline]] void wait_for_turn(detail::Deadline deadline) {
    std::unique_lock lock{mutex_};
    const auto mine = queue_.emplace(queue_.end());
    ++waiting_;
    const bool is_full = queue_.size() > options_.queue;
    bool admitted = false;
    for (;;) {
      const auto now = std::chrono::steady_clock::now();
      const bool is_first = mine == queue_.begin();
      admitted = is_first && next_start_ <= now && try_take();
      if (admitted) space_out(now);
      if (admitted || is_full || now >= deadline) break;
      mine->wait_until(lock,
                       is_first && next_start_ > now ? std::min(next_start_, deadline) : deadline);
    }
    queue_.erase(mine);
    --waiting_;
    if (!queue_.empty()) queue_.front().notify_one();
    if (admitted) return;
    ++refused_;
    throw Overloaded{is_full ? "too many loads: " + std::to_string(options_.queue) +
                                   " callers are already waiting for the load limit"
                             : "too many loads: timed out waiting for the load limit"};
  }

  void space_out(detail::Deadline now) {
    if (options_.per_second == 0) return;
    const std::chrono::duration<double> gap{std::min(1 / options_.per_second, 1e9)};
    next_start_ = std::max(next_start_, now - Duration{100}) +
                  std::chrono::duration_cast<detail::Deadline::duration>(gap);
  }

  const LoadLimitOptions options_;
  std::atomic<std::size_t> running_{0};
  std::atomic<std::size_t> waiting_{0};
  std::atomic<std::uint64_t> refused_{0};
  std::mutex mutex_;  // Guards all below.
  std::list<std::condition_variable> queue_;
  detail::Deadline next_start_{};
};

}  // namespace cachewright
