#pragma once

#include <exception>
#include <optional>

#include "user_code.hpp"

namespace simulator {

/// Makes an asynchronous call, to which `start` gives the callback, and waits for its result.
template <class Result = std::monostate, class Start>
Result wait_for(Start start) {
  std::optional<Result> result;
  std::exception_ptr failure;
  cw::detail::Latch answered;
  start([&](auto... given) {
    world->expect(!cw::detail::this_thread.is_upkeep, "promise 6: upkeep runs a callback");
    if constexpr (sizeof...(given) > 1) result.emplace(std::move(std::get<0>(std::tie(given...))));
    failure = std::get<sizeof...(given) - 1>(std::tie(given...));
    answered.open();
  });
  answered.wait_until(cw::detail::deadline_in(30min));
  world->expect(answered.is_open(), "promise 5: an asynchronous call does not end");
  if (failure) std::rethrow_exception(failure);
  return result ? std::move(*result) : Result{};
}

}  // namespace simulator
