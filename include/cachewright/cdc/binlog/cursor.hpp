#pragma once

#include <bit>

#include "cachewright/cdc/field_text.hpp"
#include "cachewright/core/error.hpp"

namespace cachewright::detail::cdc {

/// Reads an event from the front. Every call throws `InvalidArgument` rather than pass the end.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) noexcept : rest_{bytes} {}

  [[nodiscard]] std::string_view rest() const noexcept { return rest_; }

  std::string_view take(std::uint64_t size) {
    require(size <= rest_.size(), "it is shorter than its content");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  /// Little-endian.
  std::uint64_t number(std::size_t size) { return from_little_endian(take(size)); }

  /// The protocol's length-encoded integer.
  std::uint64_t packed() {
    const std::uint64_t first = number(1);
    return first < 252 ? first : number(first == 252 ? 2 : first == 253 ? 3 : 8);
  }

  /// The variable-length integer of MySQL's newer events. The number of trailing 1 bits in its
  /// first byte is the number of bytes that follow.
  std::uint64_t varying() {
    const std::string_view first = Cursor{rest_}.take(1);
    const auto more = static_cast<unsigned>(std::countr_one(static_cast<std::uint8_t>(first[0])));
    return more == 8 ? from_little_endian(take(9).substr(1)) : number(more + 1) >> (more + 1);
  }

  std::string_view bitmap(std::uint64_t bits) { return take(bits / 8 + (bits % 8 != 0 ? 1 : 0)); }

 private:
  std::string_view rest_;
};

[[nodiscard]] inline bool has_bit(std::string_view bitmap, std::size_t bit) noexcept {
  return (bitmap[bit / 8] >> bit % 8 & 1) != 0;
}

inline void append_little_endian(std::string& out, std::uint64_t number, int size) {
  for (; size > 0; --size, number >>= 8) out += static_cast<char>(number);
}

}  // namespace cachewright::detail::cdc
