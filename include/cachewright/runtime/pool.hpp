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
#include "cachewright/runtime/process.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::detail {

/// A bounded set of connections, opened on demand. One that is not `is_usable()` when its loan
/// ends is closed.
template <class Connection>
class Pool {
  struct GiveBack {
    Pool* pool;
    std::size_t era;
    void operator()(Connection* connection) const noexcept { pool->give_back(connection, era); }
  };

 public:
  using Loan = std::unique_ptr<Connection, GiveBack>;
  using Open = std::function<std::unique_ptr<Connection>()>;

  Pool(std::string server, std::size_t size, Duration timeout, Open open)
      : server_{std::move(server)},
        timeout_{timeout},
        open_{std::move(open)},
        size_{size},
        available_{size} {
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
    idle_.reserve(size_ - available_ + idle_.size() + 1);  // So that giving back needs no memory.
    --available_;
    const GiveBack ticket{this, era_};
    if (!idle_.empty()) {
      Loan loan{idle_.back().release(), ticket};
      idle_.pop_back();
      return loan;
    }
    lock.unlock();
    try {
      return Loan{open_().release(), ticket};
    } catch (...) {
      ticket(nullptr);
      throw;
    }
  }

  /// When one connection turns out to be dead or on the wrong server, so are the others, usually.
  /// Those on loan are closed when they come back.
  void close_all() {
    std::vector<std::unique_ptr<Connection>> closing;
    const std::scoped_lock lock{mutex_};
    closing.swap(idle_);
    ++era_;
  }

 private:
  void give_back(Connection* returned, std::size_t era) noexcept {
    std::unique_ptr<Connection> connection{returned};
    const bool is_usable = connection && connection->is_usable();
    {
      const std::scoped_lock lock{mutex_};
      if (is_usable && era == era_) idle_.push_back(std::move(connection));
      ++available_;
    }
    returned_.notify_one();
  }

  const std::string server_;
  const Duration timeout_;
  const Open open_;
  const std::size_t size_;
  const HomeProcess home_;
  std::mutex mutex_;  // Guards all below.
  std::condition_variable returned_;
  std::vector<std::unique_ptr<Connection>> idle_;
  std::size_t available_;
  std::size_t era_ = 0;
};

}  // namespace cachewright::detail
