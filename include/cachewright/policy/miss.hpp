#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "cachewright/core/ref.hpp"
#include "cachewright/core/shared_tier.hpp"
#include "cachewright/guard/rendezvous.hpp"
#include "cachewright/local/node.hpp"

namespace cachewright::detail {

inline constexpr std::uint64_t every_follower = ~std::uint64_t{0};

/// What a load's leader leaves for its followers.
template <class Value>
struct SharedLoad : Rendezvous {
  using Rendezvous::Rendezvous;

  Ref<Value> value;
  std::exception_ptr error;
  /// Followers with a lower ticket may use the result; the others start over.
  std::uint64_t good_below = 0;
};

/// One caller's miss on one key. While it leads the key's load, it is linked into the key's shard,
/// where followers find it. It lives on the caller's stack, so a lone miss allocates only its node.
template <class Key, class Value>
struct Miss {
  enum class Role : std::uint8_t {
    undecided,
    leader,
    follower,
    loner,  // Loads for itself, and caches nothing.
    done,
  };

  Miss(const Key& its_key, std::uint64_t its_hash) noexcept : key{its_key}, hash{its_hash} {}

  const Key& key;
  std::uint64_t hash;
  Role role = Role::undecided;
  Ref<Value> result;

  // A leader's, guarded by the shard's lock.
  Miss* next = nullptr;
  bool is_linked = false;
  std::shared_ptr<SharedLoad<Value>> shared;  // Made by the first follower.
  std::thread::id thread;
  std::uint64_t epoch = 0;
  Conditions conditions;

  bool has_tags = false;  // Whether `tags` has been worked out.
  bool may_cache = true;
  bool is_fenced = false;  // By a write of this cache, which the shared tier may not know of.
  /// A follower's place in the order of arrival; for a leader, the `good_below` of its result.
  std::uint64_t ticket = every_follower;
  std::vector<std::string> tags;
  std::optional<TierEntry> remote;
};

}  // namespace cachewright::detail
