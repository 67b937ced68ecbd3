#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "cachewright/core/platform.hpp"
#include "cachewright/runtime/hazard.hpp"

namespace cachewright::detail {

/// Exact counts, indexed by the enum `Event`, that threads raise without sharing a cache line.
template <class Event>
class ThreadCounters {
 public:
  [[gnu::always_inline]] void add(const ReaderRecord& thread, Event event,
                                  std::uint64_t amount = 1) noexcept {
    const auto which = static_cast<std::size_t>(event);
    if (thread.index < own_rows) [[likely]] {
      auto& count = rows_[thread.index].counts[which];
      count.store(count.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
    } else {
      rows_[own_rows + thread.index % shared_rows].counts[which].fetch_add(
          amount, std::memory_order_relaxed);
    }
  }

  [[gnu::always_inline]] void add(Event event, std::uint64_t amount = 1) noexcept {
    if (own_record != nullptr) [[likely]] {
      return add(*own_record, event, amount);
    }
    rows_.back().counts[static_cast<std::size_t>(event)] += amount;
  }

  [[nodiscard]] std::uint64_t total(Event event) const noexcept {
    std::uint64_t sum = 0;
    for (const Row& row : rows_) {
      sum += row.counts[static_cast<std::size_t>(event)].load(std::memory_order_relaxed);
    }
    return sum;
  }

 private:
  static constexpr std::size_t own_rows = 64;
  static constexpr std::size_t shared_rows = 32;

  struct alignas(cache_line) Row {
    std::array<std::atomic<std::uint64_t>, static_cast<std::size_t>(Event::count)> counts{};
  };

  std::array<Row, own_rows + shared_rows> rows_{};
};

}  // namespace cachewright::detail
