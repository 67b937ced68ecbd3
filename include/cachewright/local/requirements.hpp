#pragma once

// The constraints on a cache's template arguments. One that fails first says why, in one line.

#include "cachewright/core/key.hpp"
#include "cachewright/eviction/strategy.hpp"

namespace cachewright::detail {

template <class T>
constexpr bool explain_key() {
  static_assert(!BorrowedText<T>,
                "a key must own its text: use std::string, which looks up views without a copy");
  static_assert(BorrowedText<T> || CacheKey<T>,
                "a key must be a copyable integer, enum, string, tuple of those, or type with "
                "CACHEWRIGHT_FIELDS or with std::hash and ==");
  return false;
}

template <class T>
constexpr bool explain_value() {
  static_assert(sizeof(T*) == 0, "a value must be a movable object type, not const or a reference");
  return false;
}

template <class T>
constexpr bool explain_strategy() {
  static_assert(sizeof(T*) == 0,
                "a strategy needs a default constructor, reserve, and noexcept on_insert, on_hit, "
                "on_erase and victim");
  return false;
}

template <class T>
concept CacheValue = std::is_object_v<T> && !std::is_const_v<T> && std::move_constructible<T>;

template <class T>
concept KeyArgument = CacheKey<T> || explain_key<T>();
template <class T>
concept ValueArgument = CacheValue<T> || explain_value<std::remove_reference_t<T>>();
template <class T>
concept StrategyArgument = EvictionStrategy<T> || explain_strategy<T>();

}  // namespace cachewright::detail
