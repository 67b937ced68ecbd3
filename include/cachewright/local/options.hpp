#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "cachewright/core/error.hpp"
#include "cachewright/runtime/clock.hpp"

namespace cachewright {

/// Why an entry left the in-process tier.
enum class RemovalCause : std::uint8_t {
  evicted,   ///< To make room.
  expired,   ///< Its TTL ran out.
  replaced,  ///< Its key got another value.
  erased,    ///< By `erase`, `invalidate` or a write.
  cleared,   ///< By `clear`.
};

/// An entry's share of the capacity, for example its bytes. A result of 0 counts as 1.
template <class Key, class Value>
using Weigher = std::function<std::size_t(const Key&, const Value&)>;

/// Chooses an entry's TTL from its value. Zero or less means "do not cache".
template <class Key, class Value>
using TtlChooser = std::function<Duration(const Key&, const Value&)>;

/// Runs once for each entry that leaves, with no lock held: on the thread that removed it, or in
/// the background if it expired or another cache wrote to it. Not called when the cache is
/// destroyed.
template <class Key, class Value>
using RemovalListener = std::function<void(const Key&, const Value&, RemovalCause)>;

inline constexpr std::size_t default_capacity = 10'000;
inline constexpr Duration default_ttl = std::chrono::minutes{5};

template <class Key, class Value>
struct LocalOptions {
  /// The most entries, or with a weigher the most weight. A hard bound; 0 caches nothing.
  std::size_t capacity = default_capacity;
  /// How long an entry lives from its `put`. Hits do not extend it.
  Duration ttl = default_ttl;
  /// Overrides `ttl` for each entry.
  TtlChooser<Key, Value> ttl_for{};
  Weigher<Key, Value> weigher{};
  RemovalListener<Key, Value> on_removal{};
  /// Hears what `on_removal` throws.
  EventHook on_event{};
  /// Null means the system's monotonic clock.
  ManualClock* clock = nullptr;
};

/// How many entries have left for each `RemovalCause`.
struct RemovalCounts {
  std::uint64_t evicted = 0;
  std::uint64_t expired = 0;
  std::uint64_t replaced = 0;
  std::uint64_t erased = 0;
  std::uint64_t cleared = 0;
};

/// Counts since the cache was made.
struct LocalStats {
  std::uint64_t hits = 0;
  std::uint64_t misses = 0;
  RemovalCounts removals{};
  std::uint64_t background_errors = 0;  ///< Exceptions from `on_removal`.
};

namespace detail {

template <class Key, class Value>
[[nodiscard]] std::size_t weight_of(const Weigher<Key, Value>& weigher, const Key& key,
                                    const Value& value) {
  return weigher ? std::max<std::size_t>(weigher(key, value), 1) : 1;
}

}  // namespace detail
}  // namespace cachewright
