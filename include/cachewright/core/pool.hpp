#pragma once

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/core/process.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright::detail {

/// A bounded set of connections, opened on demand. One that is not `is_usable()` when its loan
/// ends is closed.
template <class Connection>
class Pool {
  struct GiveBack {
    Pool* pool;
    void operator()(Connection* connection) const noexcept { pool->give_back(connection); }
  };

 public:
  using Loan = std::unique_ptr<Connection, GiveBack>;
  using Open = std::function<std::unique_ptr<Connection>()>;

  Pool(std::string server, std::size_t size, Duration timeout, Open open)
      : server_{std::move(server)}, timeout_{timeout}, open_{std::move(open)}, available_{size} {
    require(size > 0, "connections must be positive");
    require(timeout > Duration{0}, "timeout must be positive");
  }

  /// Throws `Timeout` if every connection stays busy, and what opening one throws.
  [[nodiscard]] Loan borrow() {
    home_.require_here("this connection pool");
    std::unique_lock lock{mutex_};
    if (available_ == 0 &&
        !returned_.wait_until(lock, deadline_in(timeout_), [&] { return available_ > 0; })) {
      throw Timeout{server_ + ": timed out waiting for a free connection"};
    }
    --available_;
    if (!idle_.empty()) {
      Loan loan{idle_.back().release(), GiveBack{this}};
      idle_.pop_back();
      return loan;
    }
    lock.unlock();
    try {
      return Loan{open_().release(), GiveBack{this}};
    } catch (...) {
      give_back(nullptr);
      throw;
    }
  }

  /// When one connection turns out to be dead, the others usually are too.
  void close_idle() {
    std::vector<std::unique_ptr<Connection>> closing;
    const std::lock_guard lock{mutex_};
    closing.swap(idle_);
  }

 private:
  void give_back(Connection* returned) noexcept {
    std::unique_ptr<Connection> connection{returned};
    {
      const std::lock_guard lock{mutex_};
      if (connection && connection->is_usable()) idle_.push_back(std::move(connection));
      ++available_;
    }
    returned_.notify_one();
  }

  const std::string server_;
  const Duration timeout_;
  const Open open_;
  const HomeProcess home_;
  std::mutex mutex_;  // Guards all below.
  std::condition_variable returned_;
  std::vector<std::unique_ptr<Connection>> idle_;
  std::size_t available_;
};

}  // namespace cachewright::detail
