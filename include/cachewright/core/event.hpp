#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <string_view>

namespace cachewright {

/// Something to log or trace. The library itself never prints.
struct Event {
  enum class Kind : std::uint8_t {
    error,    ///< A failure that reached no caller.
    warning,  ///< Nothing failed, but an operator should know: a clearing, or a stale entry.
    load,     ///< A call of the loader has ended, on this thread.
    write,    ///< A write or an invalidation has ended, on this thread.
  };

  Kind kind;
  std::string_view message{};           ///< Valid during the call. Never holds a password.
  std::exception_ptr error{};           ///< Also set for a load that failed.
  std::size_t keys = 0;                 ///< Of a load or a write.
  std::chrono::nanoseconds duration{};  ///< Likewise.
};

/// May run on any thread, with no lock held. What it throws is dropped.
using EventHook = std::function<void(const Event&)>;

namespace detail {

inline void report(const EventHook& hook, const Event& event) noexcept {
  try {
    if (hook) hook(event);
  } catch (...) {  // NOLINT(bugprone-empty-catch): the hook was the last place to report to.
  }
}

/// Lives as long as `failure`.
[[nodiscard, gnu::cold]] inline const char* message_of(const std::exception_ptr& failure) noexcept {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

[[gnu::cold]] inline void report_error(const EventHook& hook,
                                       const std::exception_ptr& failure) noexcept {
  report(hook, {Event::Kind::error, message_of(failure), failure});
}

/// Reports the exception being handled.
[[gnu::cold]] inline void report_current_error(const EventHook& hook) noexcept {
  report_error(hook, std::current_exception());
}

}  // namespace detail
}  // namespace cachewright
