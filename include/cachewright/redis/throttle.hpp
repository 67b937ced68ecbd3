#pragma once

#include <algorithm>
#include <mutex>
#include <string>

#include "cachewright/redis/failures.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::detail::redis {

/// Spaces out attempts to connect, as a token bucket: a few may come at once, so that a short
/// outage is over with the next call, and after those two a second. Thread-safe.
class Throttle {
 public:
  /// An attempt after one that found nothing listening is counted as `unreachable_cost`.
  explicit Throttle(int burst, Duration unreachable_cost = usual_cost)
      : credit_{burst * usual_cost}, unreachable_cost_{unreachable_cost} {}

  /// Whether an attempt may be made now. If so, it is counted.
  [[nodiscard]] bool take_turn() {
    const std::scoped_lock lock{mutex_};
    return spend();
  }

  /// Counts an attempt only if the last one failed. If it is too soon, throws that failure again.
  void require_turn() {
    const std::scoped_lock lock{mutex_};
    if (cause_.empty() || spend()) return;
    if (is_mistake_) throw InvalidArgument{cause_};
    throw Unavailable{cause_};
  }

  void note_failure(const std::exception& error) {
    const std::scoped_lock lock{mutex_};
    cause_ = error.what();
    is_mistake_ = is_a<InvalidArgument>(error);
    cost_ = is_a<Unreachable>(error) ? unreachable_cost_ : usual_cost;
  }

  void reset() {
    const std::scoped_lock lock{mutex_};
    cause_.clear();
    paid_until_ = 0;
  }

  /// Calls `attempt` in its turn, and notes how that went.
  template <class Attempt>
  auto run(Attempt attempt) {
    require_turn();
    try {
      auto result = attempt();
      reset();
      return result;
    } catch (const Error& error) {
      note_failure(error);
      throw;
    }
  }

 private:
  static constexpr Duration usual_cost{500};

  bool spend() {
    const Instant now = precise_now();
    if (paid_until_ >= after(now, credit_)) return false;
    paid_until_ = after(std::max(paid_until_, now), cost_);
    return true;
  }

  const Duration credit_;
  const Duration unreachable_cost_;
  std::mutex mutex_;  // Guards all below.
  Instant paid_until_ = 0;
  Duration cost_ = usual_cost;
  std::string cause_;
  bool is_mistake_ = false;
};

}  // namespace cachewright::detail::redis
