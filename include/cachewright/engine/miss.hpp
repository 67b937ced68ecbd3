#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cachewright/core/hash_index.hpp"
#include "cachewright/engine/fill.hpp"
#include "cachewright/runtime/latch.hpp"

namespace cachewright::detail {

inline constexpr std::uint64_t every_follower = ~std::uint64_t{0};

/// What a load's leader leaves for its followers.
struct SharedLoad {
  const void* caller = nullptr;  // The leader's outermost read.
  Latch ended;
  Ref<Node> value;
  std::exception_ptr error;
  /// Followers with a lower ticket may use the result; the others start over.
  std::uint64_t good_below = 0;
  bool was_looked_up = false;  // The shared tier had nothing.
};

struct StockedEntry : TierEntry, Stocked {
  explicit StockedEntry(std::string&& text) noexcept : TierEntry{std::move(text)} {}
};

/// One caller's miss on one key. While it leads the key's load it is the key's claim, linked into
/// its shard, where followers find it. It lives with its caller, so a lone miss allocates only its
/// node.
struct Miss : Fill, HashLink {
  enum class Role : std::uint8_t {
    undecided,
    leader,
    follower,
    loner,  // Loads for itself, and caches nothing.
    left,   // To another process, by a read that takes only the `load` step.
    done,
  };

  explicit Miss(const AnyKey& its_key) noexcept : Fill{{its_key}}, HashLink{its_key.hash} {}
  Miss(Miss&&) = default;
  [[gnu::noinline]] ~Miss() {}  // NOLINT(modernize-use-equals-default)

  Role role = Role::undecided;
  bool is_counted = false;
  bool must_load_alone = false;
  bool is_looked_up = false;  // In the shared tier.
  bool has_tags = false;      // Whether `tags` are the key's own, and among the conditions.
  bool may_cache = true;
  bool is_fenced = false;  // By a write of this process, which the shared tier may not know of.
  Ref<Node> result;
  /// A follower's place in the order of arrival; for a leader, the `good_below` of its result.
  std::uint64_t ticket = every_follower;
  std::vector<std::string> tags;
  std::unique_ptr<StockedEntry> remote;

  // A leader's, guarded by the shard's lock, as are its conditions.
  bool gives_way = false;  // To any other reader of the key.
  const void* caller = nullptr;
  std::uint64_t epoch = 0;
  std::shared_ptr<SharedLoad> shared;  // Made by the first follower.
};

using Misses = std::span<Miss*>;
using Role = Miss::Role;

/// Moves the misses that satisfy `wanted` to the front, in order, and returns them.
template <std::predicate<Miss&> Wanted>
Misses select_if(Misses misses, Wanted wanted) {
  std::size_t count = 0;
  for (Miss*& miss : misses) {
    if (wanted(*miss)) std::swap(miss, misses[count++]);
  }
  return misses.first(count);
}

inline Misses select(Misses misses, Role role) noexcept {
  return select_if(misses, [&](const Miss& miss) { return miss.role == role; });
}

}  // namespace cachewright::detail
