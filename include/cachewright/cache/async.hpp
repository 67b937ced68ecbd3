#pragma once

// How an asynchronous call gives its result: to a coroutine, or to a callback.

#include <atomic>
#include <concepts>
#include <coroutine>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

#include "cachewright/core/error.hpp"

namespace cachewright {
namespace detail {

template <class Result>
using Stored = std::conditional_t<std::is_void_v<Result>, std::monostate, Result>;

}  // namespace detail

/// A call that has begun, for any coroutine to await once. That gives its result, or throws.
///
/// If it is not over by then, the coroutine resumes on one of the cache's background threads.
/// Destroying it, or the coroutine that is waiting for it, leaves the call to end unobserved.
template <class Result>
class [[nodiscard]] Async {
  using Stored = detail::Stored<Result>;

  struct State {
    std::optional<Stored> result;
    std::exception_ptr error;
    /// Null, then perhaps the coroutine, and this state's own address once either side is done.
    std::atomic<void*> waiter{nullptr};
    std::atomic<int> shares{2};
  };

  /// The awaiter and the callback have one share each. It is one word, which a hit leaves null.
  struct GiveUp {
    [[gnu::noinline]] void operator()(State* state) const noexcept {
      state->waiter = state;
      if (--state->shares == 0) delete state;
    }
  };
  using Share = std::unique_ptr<State, GiveUp>;

 public:
  /// The callback that ends it.
  class Resume {
   public:
    void operator()(Stored result, std::exception_ptr error) const {
      state_->result.emplace(std::move(result));
      state_->error = std::move(error);
      void* waiter = state_->waiter.exchange(state_.get());
      if (waiter != nullptr && waiter != state_.get())
        std::coroutine_handle<>::from_address(waiter).resume();
    }

    void operator()(std::exception_ptr error) const
      requires std::is_void_v<Result>
    {
      (*this)({}, std::move(error));
    }

   private:
    friend Async;

    explicit Resume(State* state) noexcept : state_{state} {}

    Share state_;
  };

  /// One that is over.
  explicit Async(Stored&& result) noexcept(std::is_nothrow_move_constructible_v<Stored>)
      : ready_{std::move(result)} {}

  /// `start` takes the `Resume`.
  template <std::invocable<Resume> Start>
  [[nodiscard]] static Async begin(Start&& start) {
    Async call{Stored{}};
    call.state_.reset(new State);
    start(Resume{call.state_.get()});
    return call;
  }

  Async(Async&&) = default;

  Async& operator=(Async other) noexcept {
    std::swap(ready_, other.ready_);
    state_.swap(other.state_);
    return *this;
  }

  [[gnu::always_inline]] ~Async() = default;

  [[nodiscard]] bool await_ready() const noexcept { return !state_; }

  bool await_suspend(std::coroutine_handle<> coroutine) const noexcept {
    void* none = nullptr;
    return state_->waiter.compare_exchange_strong(none, coroutine.address());
  }

  [[gnu::always_inline]] Result await_resume() {
    if (state_) [[unlikely]] {
      return take_result();
    }
    if constexpr (!std::is_void_v<Result>) return std::move(ready_);
  }

 private:
  [[gnu::noinline]] Result take_result() {
    if (state_->error) std::rethrow_exception(std::exchange(state_->error, nullptr));
    if constexpr (!std::is_void_v<Result>) return std::move(*state_->result);
  }

  Stored ready_;
  Share state_;  // Null if it was over from the start.
};

/// In place of a callback: the call returns an `Async`. It is the default.
struct Awaited {};

/// Takes a call's result and its error, or only the error if there is no result. Where the error is
/// not null, it is what the blocking call would have thrown, and the result is empty.
template <class Done, class Result>
concept CallbackFor =
    (std::is_void_v<Result> && std::invocable<Done&, std::exception_ptr>) ||
    (!std::is_void_v<Result> && std::invocable<Done&, detail::Stored<Result>, std::exception_ptr>);

template <class Done, class Result>
concept CompletionFor = std::same_as<Done, Awaited> || CallbackFor<Done, Result>;

namespace detail {

template <class Done>
void require_callback(const Done& done) {
  if constexpr (std::is_constructible_v<bool, const Done&> && !std::is_empty_v<Done>)
    require(static_cast<bool>(done), "an asynchronous call needs a callback");
}

/// Gives `start` a callback: `done`, or that of the `Async` that this returns.
template <class Result, class Done, class Start>
auto begin_call(Done& done, Start start) {
  if constexpr (std::same_as<Done, Awaited>) {
    return Async<Result>::begin(start);
  } else {
    require_callback(done);
    start(std::move(done));
  }
}

/// The same for a call that has its result at once.
template <class Result, class Done>
[[gnu::always_inline]] inline auto end_call(Done& done, Stored<Result>&& result) {
  if constexpr (std::same_as<Done, Awaited>) {
    return Async<Result>{std::move(result)};
  } else {
    require_callback(done);
    static_cast<void>(done(std::move(result), std::exception_ptr{}));
  }
}

template <class Result, class Done>
void call_back_with(Done& done, Stored<Result>&& result, std::exception_ptr&& error) {
  if constexpr (std::is_void_v<Result>) {
    static_cast<void>(done(std::move(error)));
  } else {
    Stored<Result> given = error ? Stored<Result>{} : std::move(result);
    static_cast<void>(done(std::move(given), std::move(error)));
  }
}

}  // namespace detail
}  // namespace cachewright
