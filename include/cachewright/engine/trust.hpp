#pragma once

#include <atomic>

#include "cachewright/runtime/clock.hpp"
#include "cachewright/runtime/process.hpp"

namespace cachewright::detail {

/// Whether the in-process tier may answer reads. Thread-safe.
class Trust {
 public:
  /// Without other processes, it always may.
  explicit Trust(bool is_alone) noexcept
      : plain_until_{is_alone ? end_of_time : 0}, trusted_until_{plain_until_.load()} {}

  /// Whether news of other processes' writes is recent enough. `now` is the system's time.
  [[nodiscard]] bool holds(Instant now) const noexcept { return is_before(trusted_until_, now); }

  /// Whether, besides, nothing wants to see the reads. One test serves both, so that audits and
  /// samples cost a hit nothing while they are off.
  [[nodiscard, gnu::always_inline]] bool is_plain(Instant now) const noexcept {
    return is_before(plain_until_, now);
  }

  [[nodiscard]] bool is_observed() const noexcept {
    return observers_.load(std::memory_order_relaxed) != 0 && home_.is_here();
  }

  void extend_to(Instant moment) noexcept {
    trusted_until_ = moment;
    publish();
  }

  void count_observer(bool has_come) noexcept {
    observers_ += has_come ? 1 : -1;
    publish();
  }

 private:
  [[nodiscard, gnu::always_inline]] bool is_before(const std::atomic<Instant>& limit,
                                                   Instant now) const noexcept {
    return now < limit.load(std::memory_order_acquire) && home_.is_here();
  }

  /// Until it is right, should another thread do the same.
  void publish() noexcept {
    const auto wanted = [&] { return observers_ > 0 ? 0 : trusted_until_.load(); };
    while (plain_until_ != wanted()) plain_until_ = wanted();
  }

  std::atomic<Instant> plain_until_;
  const HomeProcess home_;
  std::atomic<int> observers_{0};
  std::atomic<Instant> trusted_until_;
};

}  // namespace cachewright::detail
