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

  /// One call of the server, for as long as it lives.
  class Attempt {
   public:
    /// Throws `Unavailable` while the breaker is open.
    explicit Attempt(Breaker& breaker) : breaker_{breaker}, is_probe_{breaker.is_open()} {
      if (is_probe_) breaker.admit_probe();
    }
    Attempt(const Attempt&) = delete;
    Attempt& operator=(const Attempt&) = delete;

    ~Attempt() {
      if (has_timed_out_) {
        breaker_.last_timeout_.store(breaker_.clock_.exact_now());
        ++breaker_.timeouts_;
      } else if (breaker_.timeouts_.load() != 0) {
        breaker_.timeouts_.store(0);
      }
      if (is_probe_) breaker_.probing_.store(false);
    }

    /// Takes note of the exception that is being handled, and throws it on.
    [[noreturn, gnu::cold]] void fail() {
      try {
        throw;
      } catch (const Timeout&) {
        has_timed_out_ = true;
        throw;
      }
    }

   private:
    Breaker& breaker_;
    const bool is_probe_;
    bool has_timed_out_ = false;
  };

  [[nodiscard]] bool is_open() const noexcept { return timeouts_.load() >= timeouts_to_open_; }

  /// Takes other evidence that the server answered at `moment` or later.
  void close_if_opened_before(Instant moment) noexcept {
    if (last_timeout_.load() <= moment) timeouts_.store(0);
  }

 private:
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
