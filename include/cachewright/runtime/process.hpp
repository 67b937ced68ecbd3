#pragma once

#include <pthread.h>

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "cachewright/core/error.hpp"
#include "cachewright/core/platform.hpp"

namespace cachewright::detail {

/// Tells this process from those whose memory it shares: it rises in the child at every `fork`, and
/// a simulator gives each of its processes one. Cheaper than `getpid`, which is a system call.
CACHEWRIGHT_PROCESS_WIDE inline constinit std::atomic<unsigned> current_process{0};

CACHEWRIGHT_PROCESS_WIDE inline unsigned process_number() noexcept {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { ++current_process; });
  return current_process.load(std::memory_order_relaxed);
}

/// Remembers which process made an object. A forked child inherits the object's sockets and
/// locks but not its threads, so it may neither use it nor tear it down.
class HomeProcess {
 public:
  [[nodiscard]] bool is_here() const noexcept {
    return number_ == current_process.load(std::memory_order_relaxed);
  }

  void require_here(const char* what) const {
    if (!is_here()) refuse(what);
  }

 private:
  [[noreturn, gnu::cold]] static void refuse(const char* what) {
    throw Error{std::string{what} + " was made before fork(); make a new one in the child"};
  }

  unsigned number_ = process_number();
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
    Instance* older;
    T object{};
  };
  static std::atomic<Instance*> newest{nullptr};
  for (Instance* seen = newest.load();;) {
    for (Instance* each = seen; each != nullptr; each = each->older) {
      if (each->home.is_here()) return each->object;
    }
    auto* made = new Instance{{}, seen};
    if (newest.compare_exchange_strong(seen, made)) return made->object;
    delete made;
  }
}

}  // namespace cachewright::detail
