#pragma once

// The self-describing format of values: each item is a kind byte and a varint, then for bytes
// that many bytes, for a list that many items, and for a record that many name and item pairs.

#include <cstdint>
#include <string>
#include <string_view>

namespace cachewright::detail {

/// Stored in Redis and in journals: never renumber.
enum class Kind : std::uint8_t {
  null = 0,
  boolean = 1,
  natural = 2,
  negative = 3,  // The varint is the complement.
  real = 4,      // The varint is the bits of a double.
  bytes = 5,
  list = 6,
  record = 7,
  duration = 8,  // A list of count, numerator and denominator.
  time = 9,      // The same, since 1970.
  some = 10,     // A list of one: an optional that holds an optional.
};

inline constexpr int max_nesting = 128;

[[gnu::noinline]] inline void write_head(std::string& out, Kind kind, std::uint64_t number) {
  out += static_cast<char>(kind);
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

inline void write_bytes(std::string& out, std::string_view bytes) {
  write_head(out, Kind::bytes, bytes.size());
  out += bytes;
}

/// Every call returns false on input that is not what it asked for.
class WireReader {
 public:
  explicit WireReader(std::string_view input) noexcept : rest_{input} {}

  [[nodiscard]] std::size_t remaining() const noexcept { return rest_.size(); }

  [[nodiscard]] bool next_is(Kind kind) const noexcept {
    return !rest_.empty() && rest_.front() == static_cast<char>(kind);
  }

  [[nodiscard]] bool head(Kind kind, std::uint64_t& number) noexcept {
    if (!next_is(kind)) return false;
    number = 0;
    for (std::size_t at = 1, shift = 0; at < rest_.size() && shift < 64; ++at, shift += 7) {
      const std::uint64_t byte = static_cast<std::uint8_t>(rest_[at]);
      if (shift == 63 && byte > 1) return false;
      number |= (byte & 0x7f) << shift;
      if (byte < 0x80) {
        rest_.remove_prefix(at + 1);
        return true;
      }
    }
    return false;
  }

  [[nodiscard]] bool head_is(Kind kind, std::uint64_t expected) noexcept {
    std::uint64_t number = 0;
    return head(kind, number) && number == expected;
  }

  [[nodiscard]] bool bytes(std::string_view& out) noexcept {
    std::uint64_t size = 0;
    if (!head(Kind::bytes, size) || size > rest_.size()) return false;
    out = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }

  /// Steps over one item of any kind.
  [[nodiscard]] bool skip() noexcept {
    for (std::uint64_t items = 1; items > 0; --items) {
      if (rest_.empty()) return false;
      const auto kind = static_cast<Kind>(rest_.front());
      std::uint64_t number = 0;
      if (kind > Kind::some || !head(kind, number)) return false;
      if (kind < Kind::bytes) continue;
      if (number > rest_.size()) return false;
      if (kind == Kind::bytes) {
        rest_.remove_prefix(number);
      } else {
        items += kind == Kind::record ? 2 * number : number;
      }
    }
    return true;
  }

  /// Set by the functions that decode values from this reader.
  bool lacks_fields = false;
  bool has_codec_failed = false;

 private:
  std::string_view rest_;
};

}  // namespace cachewright::detail
