#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <unordered_set>
#include <utility>
#include <vector>

#include "cachewright/core/clock.hpp"
#include "cachewright/core/key.hpp"

namespace cachewright::detail {

/// Collects the keys that were hit shortly before they expire, and has them reloaded in the
/// background. A request that finds the queue full is dropped: the next hit makes it again.
template <class Key>
class Refresher {
 public:
  using Reload = std::function<void(const std::vector<Key>&)>;

  Refresher(const Clock& clock, Duration window, Reload reload, EventHook on_event)
      : clock_{clock},
        window_{window},
        reload_{std::move(reload)},
        on_event_{std::move(on_event)} {}

  void request(const Key& key) {
    const std::lock_guard lock{mutex_};
    if (wanted_.size() < max_wanted && wanted_.insert(key).second && wanted_.size() == 1) {
      job_.run_by(clock_.exact_now());
    }
  }

  /// Returns once no reload is running or will run. One in progress should check `is_stopped`.
  void stop() {
    is_stopped_ = true;
    job_.cancel();
  }

  [[nodiscard]] bool is_stopped() const noexcept { return is_stopped_.load(); }

 private:
  static constexpr std::size_t max_wanted = 4096;

  /// Paced, since hits go on asking while another process refreshes, or while the store fails.
  Instant run() noexcept {
    if (clock_.exact_now() < resting_until_) return resting_until_;
    Duration rest = std::min(window_ / 16, Duration{50});
    try {
      reload_(take_wanted());
    } catch (...) {
      if (!is_stopped_) report_current_error(on_event_);
      rest = window_ / 4;
    }
    resting_until_ = after(clock_.exact_now(), rest);
    return end_of_time;
  }

  std::vector<Key> take_wanted() {
    const std::lock_guard lock{mutex_};
    const Keys taken = std::exchange(wanted_, {});
    return {taken.begin(), taken.end()};
  }

  using Keys = std::unordered_set<Key, KeyHash, KeyEqual>;

  const Clock clock_;
  const Duration window_;
  const Reload reload_;
  const EventHook on_event_;
  Instant resting_until_ = 0;  // The job's own.
  std::atomic<bool> is_stopped_{false};
  std::mutex mutex_;
  Keys wanted_;  // Guarded by `mutex_`.
  Job job_{clock_, [this] { return run(); }};
};

}  // namespace cachewright::detail
