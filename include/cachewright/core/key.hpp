#pragma once

#include <concepts>
#include <cstdint>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

#include "cachewright/core/fields.hpp"
#include "cachewright/core/platform.hpp"

namespace cachewright {
namespace detail {

template <class T>
concept StdHashable =
    std::equality_comparable<T> && requires(const T& key) { std::hash<T>{}(key); };

/// Types that would leave the cache pointing at the caller's memory.
template <class T>
concept BorrowedText = std::same_as<T, std::string_view> || std::same_as<std::decay_t<T>, char*> ||
                       std::same_as<std::decay_t<T>, const char*>;

template <class T>
struct IsHashable {
  static constexpr bool value = [] {
    if constexpr (Composite<T>) {
      return every_part<IsHashable, T>();
    } else {
      return !BorrowedText<T> && StdHashable<T>;
    }
  }();
};

template <class T>
struct IsBuiltInKey {
  static constexpr bool value = [] {
    if constexpr (Composite<T>) {
      return every_part<IsBuiltInKey, T>();
    } else {
      return std::is_integral_v<T> || std::is_enum_v<T> || std::same_as<T, std::string>;
    }
  }();
};

/// A key that the library hashes and compares by itself. Any other's hash and `==` may throw, and
/// it may differ from itself, as NaN does.
template <class T>
concept BuiltInKey = IsBuiltInKey<T>::value;

}  // namespace detail

/// An integer, enum, `std::string`, tuple of keys, type with `CACHEWRIGHT_FIELDS`, or type with
/// `std::hash` and `==`.
template <class T>
concept CacheKey = std::copyable<T> && detail::IsHashable<T>::value;

/// How a key is passed for a lookup: strings as views, so that a literal is not copied.
template <class Key>
using KeyView = std::conditional_t<std::same_as<Key, std::string>, std::string_view, const Key&>;

namespace detail {

/// The key itself, copied only if the view is not one.
template <class Key>
[[nodiscard]] decltype(auto) owned_key(KeyView<Key> view) {
  if constexpr (std::is_reference_v<KeyView<Key>>) {
    return view;
  } else {
    return Key{view};
  }
}

/// Multiplies to 128 bits and folds the halves together.
[[nodiscard]] inline std::uint64_t fold(std::uint64_t left, std::uint64_t right) noexcept {
  __extension__ using Wide = unsigned __int128;
  const Wide product = Wide{left} * right;
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

inline constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
inline constexpr std::uint64_t root_three = 0xbb67ae8584caa73b;

/// Two rounds, because one leaves strided keys in clumps.
[[nodiscard, gnu::always_inline]] inline std::uint64_t mix(std::uint64_t word) noexcept {
  return fold(fold(word ^ root_three, golden_ratio), golden_ratio);
}

/// Its address seeds the hash of text, so colliding keys cannot be prepared in advance.
CACHEWRIGHT_PROCESS_WIDE inline constexpr char text_seed = 0;

template <class Word>
[[nodiscard]] std::uint64_t read_word(const char* at) noexcept {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

[[nodiscard, gnu::always_inline]] inline std::uint64_t hash_text(std::string_view text) noexcept {
  const std::uint64_t seed = reinterpret_cast<std::uintptr_t>(&text_seed) * golden_ratio;
  const char* at = text.data();
  const char* const end = at + text.size();
  std::uint64_t state = seed ^ root_three;
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  if (text.size() > 16) {
    for (; end - at > 16; at += 16) {
      state = fold(read_word<std::uint64_t>(at) ^ seed, read_word<std::uint64_t>(at + 8) ^ state);
    }
    at = end - 16;
  }
  if (text.size() >= 8) {
    first = read_word<std::uint64_t>(at);
    last = read_word<std::uint64_t>(end - 8);
  } else if (text.size() >= 4) {
    first = read_word<std::uint32_t>(at);
    last = read_word<std::uint32_t>(end - 4);
  } else {
    for (; at != end; ++at) first = first << 8 | read_word<std::uint8_t>(at);
  }
  return fold(fold(first ^ seed, last ^ state) + text.size(), golden_ratio);
}

/// For this process only: never store or share the result.
template <class T>
[[nodiscard, gnu::always_inline]] inline std::uint64_t hash_key(const T& key) {
  if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return mix(static_cast<std::uint64_t>(key));
  } else if constexpr (std::same_as<T, std::string> || std::same_as<T, std::string_view>) {
    return hash_text(key);
  } else if constexpr (Composite<T>) {
    std::uint64_t state = 0;
    for_each_part(key, [&](const auto& part) { state = fold(state, root_three) + hash_key(part); });
    return state;
  } else {
    return mix(std::hash<T>{}(key));
  }
}

/// For the usual lengths, without a call or a loop.
[[nodiscard, gnu::always_inline]] inline bool same_text(std::string_view left,
                                                        std::string_view right) noexcept {
  const std::size_t size = left.size();
  if (size != right.size() || size < 8 || size > 32) return left == right;
  const auto differs_at = [&](std::size_t at) {
    return read_word<std::uint64_t>(left.data() + at) ^ read_word<std::uint64_t>(right.data() + at);
  };
  const std::size_t inner = size > 16 ? 8 : 0;
  return (differs_at(0) | differs_at(inner) | differs_at(size - 8 - inner) |
          differs_at(size - 8)) == 0;
}

template <class Key, class Other>
[[nodiscard, gnu::always_inline]] inline bool same_key(const Key& key, const Other& other) {
  if constexpr (std::same_as<Key, std::string_view>) {
    return same_text(key, other);
  } else if constexpr (Composite<Key>) {
    return std::apply(
        [&](const auto&... mine) {
          return std::apply([&](const auto&... theirs) { return (same_key(mine, theirs) && ...); },
                            parts_of(other));
        },
        parts_of(key));
  } else {
    return key == other;
  }
}

struct KeyHash {
  template <class Key>
  std::size_t operator()(const Key& key) const {
    return hash_key(key);
  }
};

struct KeyEqual {
  template <class Key>
  bool operator()(const Key& left, const Key& right) const {
    return same_key(left, right);
  }
};

}  // namespace detail
}  // namespace cachewright
