#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <memory>
#include <mutex>
#include <numbers>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/core/key.hpp"
#include "cachewright/guard/filter_options.hpp"
#include "cachewright/ports/tier_filter.hpp"
#include "cachewright/runtime/spin_mutex.hpp"

namespace cachewright::detail {

/// Throws `InvalidArgument` past 500 MB, which is about the most that a Redis string holds.
[[nodiscard]] inline FilterShape shape_of(const FilterOptions& options) {
  require(options.expected_keys > 0, "expected_keys must be positive");
  require(options.false_positive_rate >= 1e-9 && options.false_positive_rate < 1,
          "false_positive_rate must be from 1e-9 to under 1");
  const double probes = -std::log2(options.false_positive_rate);
  const double bits = static_cast<double>(options.expected_keys) * probes / std::numbers::ln2;
  require(bits <= 4e9, "the filter would take more than 500 MB");
  return {std::max(static_cast<std::uint32_t>(bits), 1024U),
          std::max(static_cast<std::uint32_t>(std::lround(probes)), 1U)};
}

/// The Bloom filter of a cache that has no shared tier. While there is none, every key may exist.
class KeyFilter {
 public:
  class Bits {
   public:
    explicit Bits(FilterShape shape) : shape_{shape}, words_(shape.bits / 64 + 1) {}

    void add(std::uint64_t hash) noexcept {
      for (std::uint32_t probe = 0; probe < shape_.probes; ++probe) {
        const std::uint64_t bit = position(hash, probe);
        words_[bit / 64].fetch_or(std::uint64_t{1} << bit % 64);
      }
    }

    [[nodiscard]] bool has(std::uint64_t hash) const noexcept {
      for (std::uint32_t probe = 0; probe < shape_.probes; ++probe) {
        const std::uint64_t bit = position(hash, probe);
        if ((words_[bit / 64].load() >> bit % 64 & 1) == 0) return false;
      }
      return true;
    }

   private:
    [[nodiscard]] std::uint64_t position(std::uint64_t hash, std::uint32_t probe) const noexcept {
      return (mix(hash + probe) >> 32) * shape_.bits >> 32;
    }

    FilterShape shape_;
    std::vector<std::atomic<std::uint64_t>> words_;
  };

  [[nodiscard]] bool rules_out(std::uint64_t hash) {
    if (!was_ever_used_.load()) return false;
    const std::scoped_lock lock{mutex_};
    return serving_ && !serving_->has(hash);
  }

  /// Called before and after each write, so a scan that misses the row is made up for.
  void add(std::uint64_t hash) noexcept {
    if (!was_ever_used_.load()) return;
    const std::scoped_lock lock{mutex_};
    if (serving_) serving_->add(hash);
    if (const auto next = building_.lock()) next->add(hash);
  }

  /// From now on writes also go to the result. The old filter serves until `finish`.
  [[nodiscard]] std::shared_ptr<Bits> begin(FilterShape shape) {
    auto bits = std::make_shared<Bits>(shape);
    was_ever_used_ = true;
    const std::scoped_lock lock{mutex_};
    building_ = bits;
    return bits;
  }

  /// Fails if `drop` or another `begin` came in between.
  bool finish(std::shared_ptr<Bits> bits) {
    const std::scoped_lock lock{mutex_};
    if (building_.lock() != bits) return false;
    building_.reset();
    serving_.swap(bits);
    return true;
  }

  void drop() noexcept {
    std::shared_ptr<Bits> dropped;
    const std::scoped_lock lock{mutex_};
    building_.reset();
    serving_.swap(dropped);
  }

 private:
  std::atomic<bool> was_ever_used_{false};
  SpinMutex mutex_;  // Guards the two pointers.
  std::shared_ptr<Bits> serving_;
  std::weak_ptr<Bits> building_;
};

}  // namespace cachewright::detail
