#pragma once

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "cachewright/core/any_key.hpp"
#include "cachewright/core/event.hpp"
#include "cachewright/core/linked_list.hpp"
#include "cachewright/runtime/clock.hpp"
#include "cachewright/runtime/resting_keys.hpp"

namespace cachewright::detail {

/// Collects keys that reads ask for, and has them worked on in the background, as for a refresh. A
/// request is dropped if the queue is full, or the key has just been worked on: the next read
/// makes it again.
class BackgroundKeys {
 public:
  struct Pace {
    std::size_t threads;
    std::optional<Duration> between_batches;  // Without it, each key is worked on alone.
    Duration rest;                            // Of a key, after its work.
    Duration rest_after_failure;
  };

  BackgroundKeys(const KeyType& type, const Clock& clock, Pace pace,
                 std::function<void(AnyKeys)> work, const EventHook& on_event)
      : type_{type},
        clock_{clock},
        pace_{pace},
        work_{std::move(work)},
        on_event_{on_event},
        job_{clock, Work::user_code, [this] { return run(); }, pace.threads} {}

  /// What the key's copy constructor throws goes to `on_event`.
  [[gnu::noinline]] void request(const AnyKey& key) noexcept try {
    const Instant now = clock_.exact_now();
    const auto is_wanted = [&] { return keys_.size() < most_keys && !resting_.has(key.hash, now); };
    std::unique_lock lock{mutex_};
    if (!is_wanted()) return;
    lock.unlock();
    OwnedKey copy = type_.copy(key);
    lock.lock();
    if (!is_wanted()) return;
    keys_.push_back(std::move(copy));
    resting_.rest(key.hash, now, end_of_time);
    job_.run_by(std::max(now, next_batch_));
  } catch (...) {
    report_current_error(on_event_);
  }

  /// Returns once no work is running or will run.
  void stop() noexcept {
    is_stopped_ = true;
    job_.cancel();
  }

 private:
  static constexpr std::size_t most_keys = 4096;

  [[gnu::cold]] Instant run() {
    std::vector<OwnedKey> taken;
    std::vector<AnyKey> keys;
    std::unique_lock lock{mutex_};
    if (keys_.empty()) return end_of_time;
    if (clock_.exact_now() < next_batch_) return next_batch_;
    // The newest first, since under too many requests the oldest are about to expire anyway.
    keys.resize(pace_.between_batches ? keys_.size() : 1);
    taken.resize(keys.size());
    for (std::size_t at = 0; at < keys.size(); ++at, keys_.pop_back())
      keys[at] = (taken[at] = std::move(keys_.back())).get();
    if (pace_.between_batches) next_batch_ = after(clock_.exact_now(), *pace_.between_batches);
    if (!keys_.empty()) job_.run_soon();
    lock.unlock();
    const Duration rest = work_on(keys) ? pace_.rest : pace_.rest_after_failure;
    lock.lock();
    const Instant now = clock_.exact_now();
    for (const AnyKey& key : keys) resting_.rest(key.hash, now, after(now, rest));
    return end_of_time;
  }

  bool work_on(AnyKeys keys) noexcept try {
    work_(keys);
    return true;
  } catch (...) {
    if (!is_stopped_) report_current_error(on_event_);
    return false;
  }

  const KeyType& type_;
  const Clock clock_;
  const Pace pace_;
  const std::function<void(AnyKeys)> work_;
  const EventHook& on_event_;
  std::atomic<bool> is_stopped_{false};
  std::mutex mutex_;  // Guards all below.
  std::vector<OwnedKey> keys_;
  RestingKeys resting_;  // Also those that are queued, or being worked on.
  Instant next_batch_ = 0;
  Job job_;
};

}  // namespace cachewright::detail
