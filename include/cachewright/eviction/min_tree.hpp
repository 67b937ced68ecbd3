#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace cachewright::detail {

/// An array of ranks that finds its lowest in logarithmic time. Unlike a heap it moves nothing,
/// so it needs no record of positions, and each level costs one cache line.
class MinTree {
 public:
  using Rank = std::uint64_t;
  static constexpr Rank unused = std::numeric_limits<Rank>::max();

  /// Grows to hold `size` ranks; the new ones are `unused`.
  void reserve(std::size_t size) {
    std::vector<std::vector<Group>> levels;
    do {
      size = (size + fanout - 1) / fanout;
      levels.emplace_back(size);
    } while (size > 1);
    if (!levels_.empty()) std::copy(levels_[0].begin(), levels_[0].end(), levels[0].begin());
    levels_.swap(levels);
    rebuild();
  }

  [[nodiscard]] Rank at(std::size_t index) const noexcept {
    return levels_[0][index / fanout].ranks[index % fanout];
  }

  [[nodiscard]] Rank lowest() const noexcept { return lowest_; }

  [[nodiscard]] std::size_t index_of_lowest() const noexcept {
    std::size_t index = 0;
    for (std::size_t level = levels_.size(); level-- > 0;) {
      index = index * fanout + levels_[level][index].position_of(lowest_);
    }
    return index;
  }

  void set(std::size_t index, Rank rank) noexcept {
    for (auto& level : levels_) {
      Group& group = level[index / fanout];
      if (group.ranks[index % fanout] == rank) return;
      group.ranks[index % fanout] = rank;
      rank = group.lowest();
      index /= fanout;
    }
    lowest_ = rank;
  }

 private:
  static constexpr std::size_t fanout = 8;

  struct alignas(fanout * sizeof(Rank)) Group {
    Group() noexcept { ranks.fill(unused); }

    [[nodiscard]] Rank lowest() const noexcept {
      const auto lower = [](Rank left, Rank right) { return left < right ? left : right; };
      return lower(lower(lower(ranks[0], ranks[1]), lower(ranks[2], ranks[3])),
                   lower(lower(ranks[4], ranks[5]), lower(ranks[6], ranks[7])));
    }

    [[nodiscard]] std::size_t position_of(Rank rank) const noexcept {
      unsigned matches = 0;  // Without branches, which would be mispredicted.
#pragma GCC unroll 8
      for (std::size_t at = 0; at < fanout; ++at) matches |= unsigned{ranks[at] == rank} << at;
      return static_cast<std::size_t>(__builtin_ctz(matches));
    }

    std::array<Rank, fanout> ranks;
  };

  void rebuild() noexcept {
    for (std::size_t level = 1; level < levels_.size(); ++level) {
      for (std::size_t below = 0; below < levels_[level - 1].size(); ++below) {
        levels_[level][below / fanout].ranks[below % fanout] = levels_[level - 1][below].lowest();
      }
    }
    lowest_ = levels_.back()[0].lowest();
  }

  std::vector<std::vector<Group>> levels_;  // Leaves first.
  Rank lowest_ = unused;
};

}  // namespace cachewright::detail
