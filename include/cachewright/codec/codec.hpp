#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cachewright/core/fields.hpp"

namespace cachewright {

/// Specialise this to choose the bytes for `T`, wherever it is a value, field or key:
///
///     static std::string encode(const T&);
///     static std::optional<T> decode(std::string_view);  // Empty if the bytes are not a `T`.
///
/// For a key, different keys must get different bytes, and equal keys equal ones.
template <class T>
struct Codec {};

namespace detail {

template <class T>
concept HasCodec = requires(const T& value, std::string_view bytes) {
  { Codec<T>::encode(value) } -> std::convertible_to<std::string>;
  { Codec<T>::decode(bytes) } -> std::same_as<std::optional<T>>;
};

template <class T>
concept ByteString = std::same_as<T, std::string> || std::same_as<T, std::vector<std::byte>> ||
                     std::same_as<T, std::vector<unsigned char>>;

template <ByteString T>
[[nodiscard]] std::string_view bytes_of(const T& bytes) noexcept {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <ByteString T>
[[nodiscard]] T from_bytes(std::string_view bytes) {
  const auto* first = reinterpret_cast<const T::value_type*>(bytes.data());
  return T(first, first + bytes.size());
}

/// The standard integer type that holds any value of `T`, which may be a character type.
template <std::integral T>
using Widest = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;

/// Stores `from` in `to` if it fits.
template <std::integral To, std::integral From>
[[nodiscard]] constexpr bool narrow(From from, To& to) noexcept {
  to = static_cast<To>(from);
  return std::cmp_equal(from, static_cast<Widest<To>>(to));
}

}  // namespace detail
}  // namespace cachewright
