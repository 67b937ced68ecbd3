#pragma once

#include <utility>

#include "cachewright/runtime/hazard.hpp"

namespace cachewright {

/// A read-only handle to a cached value. Empty means "no such row", never "error".
///
/// It stays valid after eviction and after the cache is destroyed, and can be copied or moved to
/// another thread. Like a `shared_ptr`, one `Ref` object must not be assigned while it is read.
template <class Value>
class Ref {
 public:
  Ref() = default;
  Ref(const Value* value, detail::Pin pin) noexcept : value_{value}, pin_{std::move(pin)} {}

  /// A handle to `value`, which `owner` keeps alive.
  template <class Owner>
  Ref(Ref<Owner>&& owner, const Value* value) noexcept
      : value_{value}, is_stale_{owner.is_stale_}, pin_{std::move(owner.pin_)} {
    owner.value_ = nullptr;
  }

  Ref(const Ref&) = default;
  Ref(Ref&& other) noexcept
      : value_{std::exchange(other.value_, nullptr)},
        is_stale_{other.is_stale_},
        pin_{std::move(other.pin_)} {}
  [[gnu::always_inline]] ~Ref() = default;

  Ref& operator=(Ref other) noexcept {
    value_ = other.value_;
    pin_ = std::move(other.pin_);
    is_stale_ = other.is_stale_;
    return *this;
  }

  explicit operator bool() const noexcept { return value_ != nullptr; }

  /// The handle must not be empty.
  [[nodiscard]] const Value& operator*() const noexcept { return *value_; }
  [[nodiscard]] const Value* operator->() const noexcept { return value_; }

  /// Null when the handle is empty.
  [[nodiscard]] const Value* get() const noexcept { return value_; }

  /// Whether this is an expired value, served because its load failed: see `stale_if_error`.
  [[nodiscard]] bool is_stale() const noexcept { return is_stale_; }

  /// The same handle, marked as stale.
  [[nodiscard]] Ref as_stale() && noexcept {
    is_stale_ = true;
    return std::move(*this);
  }

 private:
  template <class>
  friend class Ref;

  const Value* value_ = nullptr;
  // Between the pointers, or a move reads two of them as one word, which stalls the processor.
  bool is_stale_ = false;
  detail::Pin pin_;
};

}  // namespace cachewright
