#pragma once

#include <utility>

#include "cachewright/core/platform.hpp"
#include "cachewright/core/time.hpp"
#include "cachewright/guard/load_limit.hpp"

namespace cachewright::detail {

/// A call's deadline, fixed when it is first needed: most calls never wait.
class Patience {
 public:
  explicit Patience(Duration timeout) noexcept : timeout_{timeout} {}

  [[nodiscard]] Deadline deadline() noexcept {
    if (deadline_ == Deadline{}) deadline_ = deadline_in(timeout_);
    return deadline_;
  }

 private:
  Duration timeout_;
  Deadline deadline_{};
};

/// A loader that is running on this thread. They form a stack, since a loader may read caches.
class CACHEWRIGHT_PROCESS_WIDE ActiveLoad {
 public:
  /// `keys` is in a form that `cache` knows. The outermost load takes a permit from `limit`, if
  /// there is one.
  ActiveLoad(const void* cache, const void* keys, LoadLimit* limit, Patience& patience)
      : cache_{cache},
        keys_{keys},
        outer_{innermost_},
        limit_{outer_ == nullptr ? limit : nullptr} {
    if (limit_ != nullptr && !limit_->try_acquire()) limit_->acquire(patience.deadline());
    innermost_ = this;
  }
  ActiveLoad(const ActiveLoad&) = delete;
  ActiveLoad& operator=(const ActiveLoad&) = delete;

  ~ActiveLoad() {
    innermost_ = outer_;
    if (limit_ != nullptr) limit_->release();
  }

  [[nodiscard]] static bool any() noexcept { return innermost_ != nullptr; }

  /// Whether `matches(keys)` holds for a load of `cache` on this thread.
  template <class Matches>
  [[nodiscard]] static bool any_of(const void* cache, Matches matches) {
    for (const ActiveLoad* load = innermost_; load != nullptr; load = load->outer_) {
      if (load->cache_ == cache && matches(load->keys_)) return true;
    }
    return false;
  }

  /// Runs `wait` without this thread's permit, which whoever it waits for may need.
  template <class Wait>
  static void without_permit(Deadline deadline, Wait wait) {
    ActiveLoad* outermost = innermost_;
    while (outermost != nullptr && outermost->outer_ != nullptr) outermost = outermost->outer_;
    LoadLimit* limit = outermost != nullptr ? std::exchange(outermost->limit_, nullptr) : nullptr;
    if (limit != nullptr) limit->release();
    wait();
    if (limit == nullptr) return;
    limit->acquire(deadline);
    outermost->limit_ = limit;
  }

 private:
  static inline constinit thread_local ActiveLoad* innermost_ = nullptr;

  const void* cache_;
  const void* keys_;
  ActiveLoad* outer_;
  LoadLimit* limit_;
};

}  // namespace cachewright::detail
