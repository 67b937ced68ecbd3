#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "cachewright/core/clock.hpp"
#include "cachewright/core/shared_tier.hpp"
#include "cachewright/guard/breaker.hpp"
#include "cachewright/policy/monitor.hpp"

namespace cachewright::detail {

/// How long a dead loader keeps others waiting.
inline constexpr Duration lease_duration{3000};

/// How long a dead writer keeps its keys uncached. A store must give up on a write sooner.
inline constexpr Duration intent_duration{10'000};

/// A cache's use of its shared tier: the circuit breaker, and the renewal of leases and fences.
class RemoteLink {
 public:
  /// Something in the shared tier that lasts only while it is renewed.
  struct Hold {
    TierTargets targets;
    TierWriter writer;
    Duration duration;
    bool is_lease = false;
    Instant since = precise_now();
    bool is_being_renewed = false;
  };

  /// Renews a hold for as long as it lives.
  class Renewal {
   public:
    Renewal(RemoteLink& link, Hold hold) : link_{link} {
      const std::lock_guard lock{link_.mutex_};
      hold_ = link_.holds_.insert(link_.holds_.end(), std::move(hold));
    }
    Renewal(const Renewal&) = delete;
    Renewal& operator=(const Renewal&) = delete;
    ~Renewal() {
      // A renewal that came after the write had ended would put its fence back.
      std::unique_lock lock{link_.mutex_};
      link_.renewed_.wait(lock, [&] { return !hold_->is_being_renewed; });
      link_.holds_.erase(hold_);
    }

   private:
    RemoteLink& link_;
    std::list<Hold>::iterator hold_;
  };

  RemoteLink(std::shared_ptr<SharedTier> tier, Monitor& monitor)
      : tier_{std::move(tier)}, monitor_{monitor} {
    renewer_.run_by(after(precise_now(), renewal_period));
  }

  /// Calls `use(tier)` behind the breaker.
  template <class Use>
  void call(Use use) {
    Latencies::Stopwatch stopwatch{monitor_.remote_calls, false};
    try {
      breaker_.run([&] { use(*tier_); });
      stopwatch.stop();
    } catch (...) {
      stopwatch.stop();
      monitor_.add(Tally::remote_error);
      throw;
    }
  }

  /// For work that can do without the tier: reports a failure, and returns false.
  template <class Use>
  bool attempt(Use use) {
    try {
      call(use);
      return true;
    } catch (...) {
      report_current_error(on_event_);
      return false;
    }
  }

  void on_heartbeat(Instant moment) noexcept { breaker_.close_if_opened_before(moment); }

  /// Counts the news that may end a wait for someone else's lease.
  [[nodiscard]] std::uint64_t news() const noexcept { return news_.load(); }

  void announce_news() noexcept {
    {
      const std::lock_guard lock{mutex_};
      ++news_;
    }
    has_news_.notify_all();
  }

  void await_news(std::uint64_t seen, Deadline deadline) {
    std::unique_lock lock{mutex_};
    has_news_.wait_until(lock, deadline, [&] { return news_.load() != seen; });
  }

  [[nodiscard]] bool is_breaker_open() const noexcept { return breaker_.is_open(); }

 private:
  static constexpr Duration renewal_period{500};

  Instant renew() noexcept {
    const Instant now = precise_now();
    std::unique_lock lock{mutex_};
    for (Hold& hold : holds_) {
      if (now < after(hold.since, renewal_period)) break;
      hold.is_being_renewed = true;
      lock.unlock();
      attempt([&](SharedTier& tier) {
        if (hold.is_lease) {
          tier.extend(hold.targets.keys, hold.writer.token, hold.duration);
        } else {
          tier.fence(hold.targets, hold.writer, hold.duration, true);
        }
      });
      lock.lock();
      hold.is_being_renewed = false;
      renewed_.notify_all();
    }
    return after(precise_now(), renewal_period);
  }

  const std::shared_ptr<SharedTier> tier_;
  Monitor& monitor_;
  const EventHook on_event_ = monitor_.hook_for_problems();
  // A heartbeat closes it, so a caller seldom has to be the probe.
  Breaker breaker_{"the shared tier", Clock{nullptr}, 1, Duration{30'000}};

  std::mutex mutex_;
  std::list<Hold> holds_;  // Guarded by `mutex_`; oldest first.
  std::atomic<std::uint64_t> news_{0};
  std::condition_variable has_news_;
  std::condition_variable renewed_;
  Job renewer_{Clock{nullptr}, [this] { return renew(); }};
};

}  // namespace cachewright::detail
