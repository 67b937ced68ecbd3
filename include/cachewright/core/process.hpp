#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "cachewright/core/error.hpp"
#include "cachewright/core/platform.hpp"

namespace cachewright::detail {

/// Rises in the child at every `fork`. Cheaper than `getpid`, which is a system call.
CACHEWRIGHT_PROCESS_WIDE inline constinit std::atomic<unsigned> forks{0};

CACHEWRIGHT_PROCESS_WIDE inline unsigned fork_depth() noexcept {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

/// Remembers which process made an object. A forked child inherits the object's sockets and
/// locks but not its threads, so it may neither use it nor tear it down.
class HomeProcess {
 public:
  [[nodiscard]] bool is_here() const noexcept {
    return depth_ == forks.load(std::memory_order_relaxed);
  }

  void require_here(const char* what) const {
    if (!is_here()) {
      throw Error{std::string{what} + " was made before fork(); make a new one in the child"};
    }
  }

 private:
  unsigned depth_ = fork_depth();
};

/// Makes an object that a forked child leaves alone, rather than destroying it.
template <class T, class... Arguments>
[[nodiscard]] std::shared_ptr<T> make_at_home(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [home = HomeProcess{}](T* object) {
            if (home.is_here()) delete object;
          }};
}

/// The one `T` of this process. A forked child gets a new one, since its parent's may be locked.
/// Never destroyed, so that caches with static storage can use it to the end.
template <class T>
CACHEWRIGHT_PROCESS_WIDE T& per_process() {
  struct Instance {
    HomeProcess home;
    Instance* parents;  // Keeps it reachable for leak checkers.
    T object{};
  };
  static std::atomic<Instance*> current{nullptr};
  Instance* seen = current.load(std::memory_order_acquire);
  while (seen == nullptr || !seen->home.is_here()) {
    auto* fresh = new Instance{{}, seen};
    if (current.compare_exchange_strong(seen, fresh)) return fresh->object;
    delete fresh;
  }
  return seen->object;
}

}  // namespace cachewright::detail
