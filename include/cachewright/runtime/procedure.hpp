#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <utility>

#include "cachewright/runtime/hazard.hpp"

namespace cachewright::detail {

/// The result of a coroutine that starts at once, and may be awaited by another.
///
/// Where it suspends, it only notes what it waits for. The wait begins after all of its callers
/// have suspended too, so it never ends while one of them is still running.
class [[nodiscard]] Procedure {
 public:
  // NOLINTNEXTLINE(readability-identifier-naming): the language's name for it.
  class promise_type : public Stocked {
   public:
    Procedure get_return_object() noexcept { return Procedure{Handle::from_promise(*this)}; }
    std::suspend_never initial_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() noexcept { failure_ = std::current_exception(); }

    auto final_suspend() noexcept {
      struct ResumeCaller : std::suspend_always {
        std::coroutine_handle<> await_suspend(Handle ended) noexcept {
          return ended.promise().caller_;
        }
      };
      return ResumeCaller{};
    }

   private:
    friend Procedure;

    std::coroutine_handle<> caller_ = std::noop_coroutine();
    std::exception_ptr failure_;
  };

  /// One that has ended, for a function that found no need to wait.
  Procedure() = default;
  Procedure(Procedure&& other) noexcept : handle_{std::exchange(other.handle_, {})} {}

  Procedure& operator=(Procedure&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }

  ~Procedure() {
    if (handle_) handle_.destroy();
  }

  [[nodiscard]] bool has_ended() const noexcept { return !handle_ || handle_.done(); }

  /// Throws what it threw. It must have ended, as it has by now if its `Call` is a blocking one.
  void check() const {
    if (handle_ && handle_.promise().failure_) rethrow(handle_.promise().failure_);
  }

  [[nodiscard]] bool await_ready() const noexcept { return has_ended(); }
  void await_suspend(std::coroutine_handle<> caller) noexcept {
    handle_.promise().caller_ = caller;
  }
  void await_resume() const { check(); }

 private:
  using Handle = std::coroutine_handle<promise_type>;

  explicit Procedure(Handle handle) noexcept : handle_{handle} {}

  [[noreturn, gnu::noinline]] static void rethrow(const std::exception_ptr& failure) {
    std::rethrow_exception(failure);
  }

  Handle handle_;
};

}  // namespace cachewright::detail
