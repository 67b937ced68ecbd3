#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "cachewright/eviction/strategy.hpp"

namespace cachewright::detail {

/// A set of slots, in under two bits for each that there is. Only `reserve` allocates.
class FreeSlots {
 public:
  void reserve(std::size_t slots) {
    const std::size_t groups = (slots + group_size - 1) / group_size;
    groups_with_some_.reserve(groups);
    groups_.resize(groups);
  }

  [[nodiscard]] bool empty() const noexcept { return groups_with_some_.empty(); }

  void add(Slot slot) noexcept {
    std::uint64_t& group = groups_[slot / group_size];
    if (group == 0) groups_with_some_.push_back(slot / group_size);
    group |= std::uint64_t{1} << slot % group_size;
  }

  /// It must not be empty.
  Slot take() noexcept {
    const Slot index = groups_with_some_.back();
    std::uint64_t& group = groups_[index];
    const Slot slot = index * group_size + static_cast<Slot>(std::countr_zero(group));
    group &= group - 1;
    if (group == 0) groups_with_some_.pop_back();
    return slot;
  }

 private:
  static constexpr Slot group_size = 64;

  std::vector<std::uint64_t> groups_;  // A bit for each slot.
  std::vector<Slot> groups_with_some_;
};

}  // namespace cachewright::detail
