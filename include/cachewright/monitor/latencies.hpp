#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>

#include "cachewright/monitor/histogram.hpp"
#include "cachewright/runtime/random.hpp"

namespace cachewright::detail {

/// Times one kind of call, for a `Histogram`. Thread-safe.
class Latencies {
 public:
  class Stopwatch {
   public:
    /// With `is_wanted`, the call is timed however quick it is.
    Stopwatch(Latencies& latencies, bool is_wanted) : latencies_{latencies} {
      // Reading the clock would cost such a call more than its own work.
      if (!is_wanted && latencies.quick_run_.load(std::memory_order_relaxed) >= long_run) {
        weight_ = random_word() % 16 == 0 ? 16 : 0;
      }
      if (weight_ != 0) start_ = current_system->now();
    }

    std::chrono::nanoseconds stop() noexcept {
      return weight_ != 0 ? latencies_.add(start_, weight_) : std::chrono::nanoseconds{0};
    }

   private:
    Latencies& latencies_;
    std::uint64_t weight_ = 1;
    Deadline start_;
  };

  [[nodiscard]] Histogram snapshot() const noexcept {
    Histogram histogram{{}, static_cast<double>(nanoseconds_.load()) / 1e9};
    for (std::size_t at = 0; at < counts_.size(); ++at) histogram.counts[at] = counts_[at].load();
    return histogram;
  }

 private:
  [[gnu::noinline]] std::chrono::nanoseconds add(Deadline start, std::uint64_t weight) noexcept {
    const std::chrono::nanoseconds span = current_system->now() - start;
    std::size_t bucket = 0;
    while (bucket < Histogram::bounds.size() &&
           static_cast<double>(span.count()) > Histogram::bounds[bucket] * 1e9)
      ++bucket;
    counts_[bucket] += weight;
    nanoseconds_ += weight * static_cast<std::uint64_t>(span.count());
    const unsigned before = quick_run_.load(std::memory_order_relaxed);
    const unsigned run = span.count() < 2000 ? std::min(before + 1, long_run) : 0;
    if (run != before) quick_run_.store(run, std::memory_order_relaxed);
    return span;
  }

  static constexpr unsigned long_run = 64;

  alignas(cache_line) std::atomic<unsigned> quick_run_{0};
  alignas(
      cache_line) std::array<std::atomic<std::uint64_t>, Histogram::bounds.size() + 1> counts_{};
  std::atomic<std::uint64_t> nanoseconds_{0};
};

}  // namespace cachewright::detail
