#pragma once

// A key's count of uses, decaying with a half-life, kept as a logarithm.
//
// Heat is 64 times the binary logarithm of the decayed count, and an era is a 64th of a half-life,
// so heat falls by one each era. A score, which is heat plus the era, therefore stays the same
// until the key is used again: ageing touches no entry.

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace cachewright::detail {

/// A count of 16.
inline constexpr int max_heat = 256;

/// The heat of a score of which only the low `Bits` were kept.
template <int Bits>
[[nodiscard]] constexpr int heat_of(std::uint32_t score, std::uint32_t era) noexcept {
  return max_heat - static_cast<int>((era + max_heat - score) % (1U << Bits));
}

/// The heat after one more use. The cubic is within 4 of the exact logarithm.
[[nodiscard]] constexpr int heated(int heat) noexcept {
  const int nearness = std::max(384 - std::max(heat, -heat), 0);
  return std::min(std::max(heat, 0) + nearness * nearness * nearness / 884'736, max_heat);
}

/// Counts events in turnovers. One turnover is as many events as the stripe has entries at the
/// time.
class StripeRelativeCounter {
 public:
  void count(std::size_t stripe_size) noexcept {
    if (stripe_size != size_) {
      size_ = stripe_size;
      step_ = (std::uint64_t{1} << 32) / std::max<std::size_t>(stripe_size, 1);
    }
    turns_ += step_;
  }

  /// The count in fixed point: one turnover is `1 << Bits`.
  template <int Bits>
  [[nodiscard]] std::uint32_t in() const noexcept {
    return static_cast<std::uint32_t>(turns_ >> (32 - Bits));
  }

 private:
  std::uint64_t turns_ = 0;
  std::uint64_t step_ = 0;
  std::size_t size_ = 0;
};

}  // namespace cachewright::detail
