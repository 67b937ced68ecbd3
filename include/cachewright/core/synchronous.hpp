#pragma once

// A cache invalidates when a callback returns. One that returns a coroutine or a future has not yet
// made its change by then, and the old row would be cached again.

#include <coroutine>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "cachewright/core/fields.hpp"

namespace cachewright::detail {

template <class T>
concept Awaitable = requires(T value) { value.await_ready(); } ||
                    requires(T value) { std::move(value).operator co_await(); } ||
                    requires(T value) { value.operator co_await(); } ||
                    requires(T value) { operator co_await(std::move(value)); } ||
                    requires { typename std::coroutine_traits<T>::promise_type; } ||
                    requires { typename T::sender_concept; };

template <class T>
concept FutureLike = requires(T value) {
  std::move(value).get();
  value.wait();
} || requires(T value) { value.joinable(); };

/// Whether a result stands for work that may still be to come, or holds one that does.
template <class T>
inline constexpr bool is_unfinished = Awaitable<T> || FutureLike<T>;

template <template <class...> class Holder, class... Held>
inline constexpr bool is_unfinished<Holder<Held...>> = [] {
  using T = Holder<Held...>;
  if constexpr (is_a<T, std::optional> || is_a<T, std::vector> || is_a<T, std::pair> ||
                is_a<T, std::tuple> || is_a<T, std::unique_ptr> || is_a<T, std::shared_ptr>) {
    return (is_unfinished<std::remove_cvref_t<Held>> || ...);
  } else {
    return Awaitable<T> || FutureLike<T>;
  }
}();

/// Stops the build if a function that must finish its change returns a `Result` that does not.
template <class Result>
constexpr void require_finished() noexcept {
  static_assert(!is_unfinished<std::remove_cvref_t<Result>>,
                "a change must be over when its function returns, so that function cannot return "
                "an awaitable, a future or a thread: wait for it inside");
}

}  // namespace cachewright::detail
