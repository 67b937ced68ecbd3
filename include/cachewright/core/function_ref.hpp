#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

namespace cachewright::detail {

template <class Signature>
class FunctionRef;

/// Refers to a callable that outlives it. Unlike `std::function` it never allocates.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <std::invocable<Arguments...> Function>
  FunctionRef(const Function& function) noexcept
      : function_{std::addressof(function)},
        call_{[](const void* target, Arguments... arguments) -> Result {
          return (*static_cast<const Function*>(target))(std::forward<Arguments>(arguments)...);
        }} {}

  Result operator()(Arguments... arguments) const {
    return call_(function_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* function_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace cachewright::detail
