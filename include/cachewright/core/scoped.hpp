#pragma once

#include <exception>
#include <type_traits>
#include <utility>

namespace cachewright::detail {

/// Gives a variable a value until the end of the scope.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, std::type_identity_t<T> value) noexcept
      : variable_{variable}, before_{std::exchange(variable, value)} {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

/// Runs a step when its scope ends. The step must not throw.
template <class Step>
class OnExit {
 public:
  explicit OnExit(Step step) noexcept : step_{std::move(step)} {}
  OnExit(const OnExit&) = delete;
  OnExit& operator=(const OnExit&) = delete;
  ~OnExit() { step_(); }

 private:
  Step step_;
};

/// Runs a step when its scope ends, unless that is by an exception. The step may throw.
template <class Step>
class OnReturn {
 public:
  explicit OnReturn(Step step) : step_{std::move(step)} {}
  OnReturn(const OnReturn&) = delete;
  OnReturn& operator=(const OnReturn&) = delete;

  ~OnReturn() noexcept(false) {
    if (std::uncaught_exceptions() == exceptions_) step_();
  }

 private:
  Step step_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace cachewright::detail
