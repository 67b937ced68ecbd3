#pragma once

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include <simdjson.h>

#include "cachewright/codec/wire.hpp"

namespace tool {

/// Shows an encoded value as JSON, without knowing its type. Bytes that are not UTF-8 are
/// `{"hex": ...}`, and times and durations are counts of their unit, which is in seconds.
class ValueJson {
 public:
  /// Nothing if the bytes are not a value.
  [[nodiscard]] static std::optional<std::string> of(std::string_view bytes) {
    ValueJson json{bytes};
    if (!json.item(0) || json.in_.remaining() != 0) return std::nullopt;
    return std::move(json.out_);
  }

 private:
  using Kind = cachewright::detail::Kind;

  explicit ValueJson(std::string_view bytes) noexcept : in_{bytes} {}

  bool item(int depth) {
    std::uint64_t number = 0;
    std::string_view bytes;
    if (depth > cachewright::detail::max_nesting) return false;
    if (in_.head(Kind::null, number)) return add("null");
    if (in_.head(Kind::boolean, number)) return add(number != 0 ? "true" : "false");
    if (in_.head(Kind::natural, number)) return add(std::to_string(number));
    if (in_.head(Kind::negative, number))
      return add(std::to_string(static_cast<std::int64_t>(~number)));
    if (in_.head(Kind::real, number)) return real(std::bit_cast<double>(number));
    if (in_.next_is(Kind::bytes)) return in_.bytes(bytes) && text(bytes);
    if (in_.head(Kind::list, number) || in_.head(Kind::some, number))
      return add("[") && items(number, false, depth) && add("]");
    if (in_.head(Kind::record, number)) return add("{") && items(number, true, depth) && add("}");
    if (in_.head(Kind::duration, number)) return span("duration");
    return in_.head(Kind::time, number) && span("since_1970");
  }

  bool items(std::uint64_t count, bool are_named, int depth) {
    for (std::uint64_t at = 0; at < count; ++at) {
      if (at > 0) add(", ");
      if ((are_named && !(item(depth + 1) && add(": "))) || !item(depth + 1)) return false;
    }
    return true;
  }

  bool span(const std::string& name) {
    constexpr int flat = cachewright::detail::max_nesting;
    return add("{\"" + name + "\": ") && item(flat) && add(R"(, "unit": ")") && item(flat) &&
           add("/") && item(flat) && add("\"}");
  }

  bool real(double number) {
    std::array<char, 32> digits{};
    std::to_chars(digits.data(), &digits.back(), number);
    return std::isfinite(number) ? add(digits.data()) : text(digits.data());
  }

  bool text(std::string_view bytes) {
    const bool is_text = simdjson::validate_utf8(bytes.data(), bytes.size());
    add(is_text ? "\"" : R"({"hex": ")");
    for (const char each : bytes) {
      const auto byte = static_cast<unsigned char>(each);
      if (!is_text || byte < ' ' || byte == 0x7f) {
        constexpr std::string_view digits = "0123456789abcdef";
        add(is_text ? "\\u00" : "");
        out_ += {digits[byte >> 4], digits[byte & 0xf]};
      } else {
        add(each == '"' || each == '\\' ? "\\" : "");
        out_ += each;
      }
    }
    return add(is_text ? "\"" : "\"}");
  }

  bool add(std::string_view json) {
    out_ += json;
    return true;
  }

  cachewright::detail::WireReader in_;
  std::string out_;
};

}  // namespace tool
