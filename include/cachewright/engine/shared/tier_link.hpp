#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>

#include "cachewright/core/function_ref.hpp"
#include "cachewright/core/linked_list.hpp"
#include "cachewright/engine/remote.hpp"
#include "cachewright/guard/breaker.hpp"
#include "cachewright/monitor/monitor.hpp"
#include "cachewright/ports/shared_tier.hpp"
#include "cachewright/runtime/call.hpp"

namespace cachewright::detail {

/// A request that a procedure waits for.
struct AwaitedRequest : Listed<AwaitedRequest> {
  TierRequest request;
  Latch answered;
};

/// A cache's calls to its shared tier, behind a circuit breaker. A caller with a thread makes its
/// own. The others queue theirs, and an upkeep thread makes all that are queued in one go.
class TierLink {
 public:
  [[gnu::cold]] TierLink(SharedTier& tier, Monitor& monitor) : tier_{tier}, monitor_{monitor} {}

  /// To be awaited. The request then has its failure, if any.
  [[gnu::noinline]] Call::Wait send(Call& call, AwaitedRequest& awaited) noexcept {
    if (call.has_thread()) {
      TierRequest* const request = &awaited.request;
      run_all({&request, 1});
      return {};
    }
    awaited.answered.close();
    const std::scoped_lock lock{mutex_};
    if (queue_.empty()) sender_.run_soon();
    queue_.push_back(awaited);
    return call.wait(awaited.answered, Deadline::max());  // The tier bounds that.
  }

  /// Blocks, and sets the failure of each request.
  [[gnu::noinline]] void run_all(TierRequests requests) noexcept {
    bool has_run = false;
    try {
      call([&](SharedTier& tier) {
        tier.run_all(requests);
        has_run = true;
        throw_the_worst(requests);
      });
    } catch (...) {
      if (has_run) return;
      for (TierRequest* request : requests) request->failure = std::current_exception();
    }
  }

  /// Blocks, and throws what `use` throws.
  [[gnu::noinline]] void call(FunctionRef<void(SharedTier&)> use) {
    Latencies::Stopwatch stopwatch = monitor_.time_remote_call();
    try {
      attempt(use);
      stopwatch.stop();
    } catch (...) {
      stopwatch.stop();
      monitor_.add(Tally::remote_error);
      throw;
    }
  }

  /// For work that can do without the tier: reports the request's failure, if it has one.
  bool has_succeeded(const TierRequest& request) const noexcept {
    if (request.failure) report_error(monitor_.problems(), request.failure);
    return !request.failure;
  }

  void report_first_failure(TierRequests requests) const noexcept {
    for (const TierRequest* request : requests) {
      if (!has_succeeded(*request)) return;
    }
  }

  void on_heartbeat(Instant moment) noexcept { breaker_.close_if_opened_before(moment); }
  [[nodiscard]] bool is_breaker_open() const noexcept { return breaker_.is_open(); }

  /// Whether the tier had room for a value. A tier at its limit goes to and fro, so this warns at
  /// most once a minute.
  void note_room(bool has_room) noexcept {
    if (is_full() == !has_room || is_full_.exchange(!has_room)) return;
    const Instant now = precise_now();
    if (has_room || now < next_warning_) return;
    next_warning_ = after(now, Duration{60'000});
    monitor_.warn("the shared tier is full, so new values are cached only in-process");
  }

  [[nodiscard]] bool is_full() const noexcept { return is_full_.load(std::memory_order_relaxed); }

 private:
  static constexpr std::size_t most_at_once = 256;  // Requests, or their keys.
  /// With two, the tier works on one batch while the next is gathered.
  static constexpr std::size_t senders = 2;

  void attempt(FunctionRef<void(SharedTier&)> use) {
    Breaker::Attempt attempt{breaker_};
    try {
      use(tier_);
    } catch (...) {
      attempt.fail();
    }
  }

  /// A timeout matters most, since it opens the breaker.
  static void throw_the_worst(TierRequests requests) {
    std::exception_ptr last;
    for (const TierRequest* request : requests) {
      if (!request->failure || request->failure == last) continue;
      try {
        std::rethrow_exception(last = request->failure);
      } catch (const Timeout&) {
        throw;
      } catch (...) {  // NOLINT(bugprone-empty-catch): it is thrown below, unless there is worse.
      }
    }
    if (last) std::rethrow_exception(last);
  }

  Instant send_queued() noexcept {
    std::array<AwaitedRequest*, most_at_once> taken;
    std::array<TierRequest*, most_at_once> requests;
    std::size_t count = 0;
    std::unique_lock lock{mutex_};
    for (std::size_t keys = 0; keys < most_at_once && !queue_.empty(); ++count) {
      requests[count] = &(taken[count] = queue_.pop_front())->request;
      keys += std::max<std::size_t>(requests[count]->entries.size(), 1);
    }
    if (!queue_.empty()) sender_.run_soon();
    lock.unlock();
    if (count > 0) run_all({requests.data(), count});
    for (std::size_t at = 0; at < count; ++at) taken[at]->answered.open();
    return end_of_time;
  }

  SharedTier& tier_;
  Monitor& monitor_;
  // A heartbeat closes it, so a caller seldom has to be the probe.
  Breaker breaker_{"the shared tier", Clock{nullptr}, 1, Duration{30'000}};
  std::atomic<bool> is_full_{false};
  std::atomic<Instant> next_warning_{0};
  std::mutex mutex_;
  LinkedList<AwaitedRequest> queue_;  // Guarded by `mutex_`.
  Job sender_{Clock{nullptr}, Work::upkeep, [this] { return send_queued(); }, senders};
};

}  // namespace cachewright::detail
