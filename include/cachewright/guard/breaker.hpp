#pragma once

#include <atomic>
#include <string>

#include "cachewright/core/error.hpp"
#include "cachewright/runtime/clock.hpp"

namespace cachewright::detail {

/// Stops calls to a server that keeps timing out, so that they do not each wait in vain. Other
/// failures come back quickly and need no breaker. After a pause, one call probes the server.
class Breaker {
 public:
  Breaker(const char* server, Clock clock, unsigned timeouts_to_open, Duration pause)
      : server_{server}, clock_{clock}, timeouts_to_open_{timeouts_to_open}, pause_{pause} {}

  /// Throws `Unavailable` without calling while the breaker is open.
  template <std::invocable Call>
  void run(Call call) {
    Attempt attempt{*this};
    try {
      call();
    } catch (const Timeout&) {
      attempt.timed_out = true;
      throw;
    }
  }

  [[nodiscard]] bool is_open() const noexcept { return timeouts_.load() >= timeouts_to_open_; }

  /// Takes other evidence that the server answered at `moment` or later.
  void close_if_opened_before(Instant moment) noexcept {
    if (last_timeout_.load() <= moment) timeouts_.store(0);
  }

 private:
  struct Attempt {
    explicit Attempt(Breaker& its_breaker) : breaker{its_breaker}, is_probe{breaker.is_open()} {
      if (is_probe) breaker.admit_probe();
    }
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;

    ~Attempt() {
      if (timed_out) {
        breaker.last_timeout_.store(breaker.clock_.exact_now());
        ++breaker.timeouts_;
      } else if (breaker.timeouts_.load() != 0) {
        breaker.timeouts_.store(0);
      }
      if (is_probe) breaker.probing_.store(false);
    }

    Breaker& breaker;
    bool is_probe;
    bool timed_out = false;
  };

  [[gnu::cold]] void admit_probe() {
    if (clock_.exact_now() < after(last_timeout_.load(), pause_) || probing_.exchange(true)) {
      throw Unavailable{std::string{server_} + " is not answering; its circuit breaker is open"};
    }
  }

  const char* server_;
  Clock clock_;
  unsigned timeouts_to_open_;
  Duration pause_;
  std::atomic<unsigned> timeouts_{0};
  std::atomic<Instant> last_timeout_{0};
  std::atomic<bool> probing_{false};
};

}  // namespace cachewright::detail
