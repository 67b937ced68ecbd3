#pragma once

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

}  // namespace cachewright::detail
