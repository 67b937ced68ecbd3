#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "cachewright/core/error.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::testing {

/// The calls of a store, and of a shared tier. A batch is one call.
enum class Call : std::uint8_t {
  load,
  save,
  erase,
  update,
  read,
  lease,
  fill,
  fence,
  settle,
  other
};

/// What goes wrong in a fake. Thread-safe; hooks run on the caller's thread, with no lock held.
class Faults {
 public:
  /// Every call throws `Unavailable` meanwhile.
  void set_down(bool is_down) {
    const std::scoped_lock lock{mutex_};
    is_down_ = is_down;
  }

  [[nodiscard]] bool is_down() const {
    const std::scoped_lock lock{mutex_};
    return is_down_;
  }

  /// The next such call throws `error`, and has no effect.
  template <class Failure = Unavailable>
  void fail_next(Call call, const Failure& error = Failure{"an injected fault"}) {
    const std::scoped_lock lock{mutex_};
    plans_[call].failure = std::make_exception_ptr(error);
  }

  /// Runs `hook` before each such call. It may wait on a latch, or throw. Null removes it.
  void before(Call call, std::function<void()> hook) { set(call, &Plan::before, std::move(hook)); }

  /// The same once the call has had its effect, as for a slow or lost reply.
  void after(Call call, std::function<void()> hook) { set(call, &Plan::after, std::move(hook)); }

  /// Makes each such call sleep first, in real time.
  void delay(Call call, Duration span) {
    before(call, [span] { detail::sleep_for(span); });
  }

  /// How many such calls have begun.
  [[nodiscard]] std::size_t count(Call call) {
    const std::scoped_lock lock{mutex_};
    return plans_[call].count;
  }

  /// For a fake of your own: runs `work` as such a call.
  template <std::invocable Work>
  void run(Call call, Work work) {
    std::unique_lock lock{mutex_};
    ++plans_[call].count;
    if (is_down_) throw Unavailable{"the fake is down"};
    const Plan plan = plans_[call];
    plans_[call].failure = nullptr;
    lock.unlock();
    if (plan.failure) std::rethrow_exception(plan.failure);
    if (plan.before) (*plan.before)();
    work();
    if (plan.after) (*plan.after)();
  }

 private:
  using Hook = std::shared_ptr<std::function<void()>>;

  struct Plan {
    std::exception_ptr failure;
    Hook before;
    Hook after;
    std::size_t count = 0;
  };

  void set(Call call, Hook Plan::* place, std::function<void()> hook) {
    Hook held = hook ? std::make_shared<std::function<void()>>(std::move(hook)) : nullptr;
    const std::scoped_lock lock{mutex_};
    held.swap(plans_[call].*place);
  }

  mutable std::mutex mutex_;
  std::map<Call, Plan> plans_;
  bool is_down_ = false;
};

}  // namespace cachewright::testing
