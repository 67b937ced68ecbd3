#pragma once

// A key's name in shared tiers and journals: its parts joined by colons, integers in decimal, and
// text with `%`, `:`, `{`, `}` and control bytes percent-encoded. The format is stored: keep it.

#include <charconv>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "cachewright/codec/codec.hpp"
#include "cachewright/core/error.hpp"

namespace cachewright {

/// The most bytes that a key's text or a tag may have in a shared tier or a journal.
inline constexpr std::size_t max_key_bytes = 16'384;

namespace detail {

template <class T>
struct IsNameable {
  static constexpr bool value = [] {
    if constexpr (HasCodec<T> || std::integral<T> || std::is_enum_v<T> ||
                  std::same_as<T, std::string>) {
      return true;
    } else if constexpr (Composite<T>) {
      return std::default_initializable<T> && every_part<IsNameable, T>();
    } else {
      return false;
    }
  }();
};

template <class T>
concept Nameable = IsNameable<T>::value;

inline void append_escaped(std::string& out, std::string_view text) {
  constexpr std::string_view digits = "0123456789ABCDEF";
  for (const char each : text) {
    const auto byte = static_cast<unsigned char>(each);
    if (byte < 0x20 || byte == 0x7f || each == '%' || each == ':' || each == '{' || each == '}') {
      out += {'%', digits[byte >> 4], digits[byte & 0xf]};
    } else {
      out += each;
    }
  }
}

/// Empty unless all of `text` is a number that fits.
template <std::integral T>
[[nodiscard]] std::optional<T> parse_integer(std::string_view text, int base = 10) {
  Widest<T> wide{};
  T result{};
  const char* const end = std::to_address(text.end());
  const auto parsed = std::from_chars(std::to_address(text.begin()), end, wide, base);
  if (parsed.ec != std::errc{} || parsed.ptr != end || !narrow(wide, result)) return std::nullopt;
  return result;
}

/// Undoes percent-encoding. Empty if an escape is malformed.
[[nodiscard]] inline std::optional<std::string> unescape(std::string_view text) {
  std::string out;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] != '%') {
      out += text[at];
      continue;
    }
    const auto byte = parse_integer<unsigned char>(text.substr(at + 1, 2), 16);
    at += 2;
    if (!byte || at >= text.size()) return std::nullopt;
    out += static_cast<char>(*byte);
  }
  return out;
}

/// Each part is followed by a colon.
template <class T>
void append_key_parts(std::string& out, const T& key) {
  if constexpr (Composite<T> && !HasCodec<T>) {
    for_each_part(key, [&](const auto& part) { append_key_parts(out, part); });
  } else if constexpr (std::is_enum_v<T> && !HasCodec<T>) {
    append_key_parts(out, std::to_underlying(key));
  } else {
    if constexpr (HasCodec<T>) {
      append_escaped(out, Codec<T>::encode(key));
    } else if constexpr (std::integral<T>) {
      out += std::to_string(static_cast<Widest<T>>(key));
    } else {
      append_escaped(out, key);
    }
    out += ':';
  }
}

template <class T>
std::optional<T> take_key_parts(std::string_view& rest) {
  if constexpr (Composite<T> && !HasCodec<T>) {
    std::optional<T> key{T{}};
    bool intact = true;
    for_each_part(*key, [&]<class Part>(Part& part) {
      std::optional<Part> taken = take_key_parts<Part>(rest);
      if (taken) part = std::move(*taken);
      intact = intact && taken;
    });
    return intact ? key : std::nullopt;
  } else if constexpr (std::is_enum_v<T> && !HasCodec<T>) {
    const auto number = take_key_parts<std::underlying_type_t<T>>(rest);
    return number ? std::optional{static_cast<T>(*number)} : std::nullopt;
  } else {
    const std::size_t colon = rest.find(':');
    if (colon == std::string_view::npos) return std::nullopt;
    const std::string_view part = rest.substr(0, colon);
    rest.remove_prefix(colon + 1);
    if constexpr (HasCodec<T>) {
      const auto bytes = unescape(part);
      return bytes ? Codec<T>::decode(*bytes) : std::nullopt;
    } else if constexpr (std::integral<T>) {
      return parse_integer<T>(part);
    } else {
      return unescape(part);
    }
  }
}

/// The tag that all spellings of a key share, from the store's `identity` for it.
[[nodiscard]] inline std::string spelling_tag(const std::string& identity) {
  return '\0' + identity;
}

[[nodiscard]] inline bool is_spelling_tag(std::string_view tag) noexcept {
  return tag.starts_with('\0');
}

inline void check_key_size(std::string_view text, const char* what) {
  if (text.size() > max_key_bytes) {
    throw InvalidArgument{std::string{what} + " takes " + std::to_string(text.size()) +
                          " bytes; the limit is " + std::to_string(max_key_bytes)};
  }
}

template <Nameable Key>
[[nodiscard]] std::optional<Key> parse_key(std::string_view text) {
  const std::string terminated = std::string{text} + ':';
  std::string_view rest = terminated;
  std::optional<Key> key = take_key_parts<Key>(rest);
  return rest.empty() ? key : std::nullopt;
}

}  // namespace detail

/// The stable name of `key`. Different keys of one type never share a text.
///
/// Throws `InvalidArgument` if it is longer than `max_key_bytes`.
template <detail::Nameable Key>
[[nodiscard]] std::string key_text(const Key& key) {
  std::string text;
  detail::append_key_parts(text, key);
  if (!text.empty()) text.pop_back();
  detail::check_key_size(text, "the key");
  return text;
}

}  // namespace cachewright
