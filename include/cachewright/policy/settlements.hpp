#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "cachewright/core/clock.hpp"
#include "cachewright/core/random.hpp"
#include "cachewright/policy/remote_link.hpp"

namespace cachewright::detail {

/// Invalidations that are still to be made: second deletes, and retries after the shared tier
/// failed. Their targets stay fenced in this process until then.
class Settlements {
 public:
  struct Settlement {
    TierTargets targets;
    TierWriter writer;
    std::size_t size = 1;
    std::function<void()> lift_fences;
  };

  /// `fence_everything(+1 or -1)` raises and lifts the fence that stands in for a long backlog.
  Settlements(const Clock& clock, RemoteLink* remote, std::function<void(int)> fence_everything)
      : clock_{clock}, remote_{remote}, fence_everything_{std::move(fence_everything)} {}
  Settlements(const Settlements&) = delete;
  Settlements& operator=(const Settlements&) = delete;

  /// Tries once more what is overdue. What is not yet due expires in the shared tier by itself.
  ~Settlements() {
    job_.cancel();
    for (auto& [due, settlement] : queue_) {
      if (due > clock_.exact_now() || !settle(settlement)) break;
    }
  }

  void add(Duration delay, Settlement settlement) {
    const Instant due = after(clock_.exact_now(), delay);
    bool is_too_long = false;
    {
      const std::lock_guard lock{mutex_};
      backlog_ += settlement.size;
      is_too_long = backlog_ > max_backlog;
      queue_.emplace(due, std::move(settlement));
    }
    if (is_too_long) collapse();
    job_.run_by(due);
  }

 private:
  using Queue = std::multimap<Instant, Settlement>;

  static constexpr std::size_t max_backlog = 200'000;
  static constexpr Duration retry_delay{100};

  /// Bounds the memory: one `clear` stands for everything in the queue.
  void collapse() {
    fence_everything_(+1);
    Queue replaced;
    {
      const std::lock_guard lock{mutex_};
      replaced.swap(queue_);
      backlog_ = 1;
      queue_.emplace(
          replaced.empty() ? 0 : replaced.rbegin()->first,
          Settlement{{.everything = true}, {random_token()}, 1, [this] { fence_everything_(-1); }});
    }
    for (auto& [due, settlement] : replaced) settlement.lift_fences();
  }

  bool settle(const Settlement& settlement) {
    return remote_ == nullptr || settlement.targets.empty() ||
           remote_->attempt([&](SharedTier& tier) {
             tier.settle(settlement.targets, settlement.writer, nullptr);
           });
  }

  Instant run() {
    for (std::unique_lock lock{mutex_}; !queue_.empty();) {
      if (queue_.begin()->first > clock_.exact_now()) return queue_.begin()->first;
      auto first = queue_.extract(queue_.begin());
      backlog_ -= first.mapped().size;
      lock.unlock();
      const bool is_settled = settle(first.mapped());
      if (is_settled) first.mapped().lift_fences();
      lock.lock();
      if (!is_settled) {
        backlog_ += first.mapped().size;
        queue_.insert(std::move(first));
        return after(clock_.exact_now(), retry_delay);
      }
    }
    return end_of_time;
  }

  const Clock clock_;
  RemoteLink* const remote_;
  const std::function<void(int)> fence_everything_;
  std::mutex mutex_;  // Guards `queue_` and `backlog_`.
  Queue queue_;
  std::size_t backlog_ = 0;
  Job job_{clock_, [this] { return run(); }};
};

}  // namespace cachewright::detail
