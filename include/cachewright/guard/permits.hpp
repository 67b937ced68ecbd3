#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>
#include <string>

#include "cachewright/core/linked_list.hpp"
#include "cachewright/guard/load_limit.hpp"
#include "cachewright/runtime/call.hpp"

namespace cachewright::detail {

/// Lets a bounded number of callers go ahead, in order of arrival. Thread-safe.
class Permits {
 public:
  explicit Permits(LoadLimitOptions options) noexcept : options_{options} {}

  /// Takes one if that needs no lock and overtakes no one.
  [[nodiscard]] bool try_take() noexcept {
    return options_.per_second == 0 && waiting_.load() == 0 && take_if_free();
  }

  /// Sets `is_taken` unless the deadline comes first. Throws `Overloaded` if the queue is full.
  Procedure wait_for_one(Call& call, Deadline deadline, bool& is_taken) {
    Ticket ticket{*this};
    for (;;) {
      Deadline next_try = deadline;
      is_taken = admit(ticket, next_try);
      if (is_taken || has_passed(deadline)) co_return;
      co_await call.wait(ticket.turn, next_try);
    }
  }

  void give_back() noexcept {
    --running_;
    if (waiting_.load() != 0) wake_first();
  }

  /// Counts a caller that is turned away, and throws `Overloaded`.
  [[noreturn, gnu::cold]] void refuse(const std::string& cause) {
    ++refused_;
    throw Overloaded{"too many loads: " + cause};
  }

  [[nodiscard]] std::size_t running() const noexcept { return running_.load(); }
  [[nodiscard]] std::size_t waiting() const noexcept { return waiting_.load(); }
  [[nodiscard]] std::uint64_t refused() const noexcept { return refused_.load(); }

 private:
  /// A place in the queue.
  struct Ticket : Listed<Ticket> {
    explicit Ticket(Permits& its_permits) noexcept : permits{its_permits} { permits.join(*this); }
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() { permits.leave(*this); }

    Permits& permits;
    Latch turn;
    bool is_one_too_many = false;
  };

  bool take_if_free() noexcept {
    std::size_t running = running_.load();
    while (running < options_.concurrent) {
      if (running_.compare_exchange_weak(running, running + 1)) return true;
    }
    return false;
  }

  [[gnu::noinline]] void join(Ticket& ticket) noexcept {
    const std::scoped_lock lock{mutex_};
    queue_.push_back(ticket);
    ticket.is_one_too_many = ++waiting_ > options_.queue;
  }

  [[gnu::noinline]] void leave(Ticket& ticket) noexcept {
    {
      const std::scoped_lock lock{mutex_};
      queue_.remove(ticket);
      --waiting_;
    }
    if (running_.load() < options_.concurrent) wake_first();
  }

  [[gnu::noinline]] void wake_first() noexcept {
    const std::scoped_lock lock{mutex_};
    if (!queue_.empty()) queue_.first()->turn.open();
  }

  /// Where only the rate holds the ticket back, brings `next_try` forward.
  [[gnu::noinline]] bool admit(Ticket& ticket, Deadline& next_try) {
    const std::scoped_lock lock{mutex_};
    ticket.turn.close();
    const Deadline now = current_system->now();
    const bool is_first = queue_.first() == &ticket;
    if (is_first && next_start_ <= now && take_if_free()) {
      space_out(now);
      return true;
    }
    if (ticket.is_one_too_many)
      refuse(std::to_string(options_.queue) + " callers are already waiting for the load limit");
    if (is_first && next_start_ > now) next_try = std::min(next_try, next_start_);
    return false;
  }

  void space_out(Deadline now) noexcept {
    if (options_.per_second == 0) return;
    const std::chrono::duration<double> gap{std::min(1 / options_.per_second, 1e9)};
    next_start_ = std::max(next_start_, now - Duration{100}) +
                  std::chrono::duration_cast<Deadline::duration>(gap);
  }

  const LoadLimitOptions options_;
  std::atomic<std::size_t> running_{0};
  std::atomic<std::size_t> waiting_{0};
  std::atomic<std::uint64_t> refused_{0};
  std::mutex mutex_;  // Guards all below.
  LinkedList<Ticket> queue_;
  Deadline next_start_{};
};

/// Holds one of `Permits`, or none.
class Permit {
 public:
  explicit Permit(Permits& permits) noexcept : permits_{permits} {}
  Permit(const Permit&) = delete;
  Permit& operator=(const Permit&) = delete;
  ~Permit() { give_back(); }

  [[nodiscard]] bool is_held() const noexcept { return is_held_; }
  [[nodiscard]] bool try_take() noexcept { return is_held_ = is_held_ || permits_.try_take(); }

  /// Ask `is_held` afterwards. Throws `Overloaded` if the queue is full.
  Procedure wait(Call& call, Deadline deadline) {
    return permits_.wait_for_one(call, deadline, is_held_);
  }

  void require_held() const {
    if (!is_held_) permits_.refuse("timed out waiting for the load limit");
  }

  void give_back() noexcept {
    if (std::exchange(is_held_, false)) permits_.give_back();
  }

 private:
  Permits& permits_;
  bool is_held_ = false;
};

}  // namespace cachewright::detail
