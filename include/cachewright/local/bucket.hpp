#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "cachewright/core/platform.hpp"
#include "cachewright/eviction/strategy.hpp"

namespace cachewright::detail {

/// One cache line of a hash table: seven entries, and a control word with a tag byte for each.
/// The word's top byte counts the entries that found this bucket full and went on.
struct alignas(cache_line) Bucket {
  static constexpr unsigned width = 7;
  static constexpr std::uint8_t vacant = 0;

  [[nodiscard]] static std::uint8_t tag_of(std::uint64_t hash) noexcept {
    return std::max<std::uint8_t>(static_cast<std::uint8_t>(hash), 1);
  }

  [[nodiscard]] static bool overflowed(std::uint64_t word) noexcept { return word >> 56 != 0; }

  /// Its lowest bit, if any, is the top one of the first tag byte that is the hash's.
  [[nodiscard, gnu::always_inline]] static std::uint64_t matches(std::uint64_t word,
                                                                 std::uint64_t hash) noexcept {
    constexpr std::uint64_t ones = 0x01010101010101;
    const std::uint64_t difference = word ^ (ones * tag_of(hash));
    return (difference - ones) & (~difference & ones << 7);
  }

  /// Whether an entry with the hash could be here, or further on.
  [[nodiscard, gnu::always_inline]] bool may_lead_to(std::uint64_t hash) const noexcept {
    const std::uint64_t word = control.load(std::memory_order_acquire);
    return matches(word, hash) != 0 || overflowed(word);
  }

  /// The first place with the hash's tag, or null. In integer registers, since a hit waits for the
  /// answer and the trip to the vector unit and back takes twice as long.
  [[nodiscard, gnu::always_inline]] const std::atomic<Entry*>* first_match(
      std::uint64_t hash) const noexcept {
    const std::uint64_t zeros = matches(control.load(std::memory_order_acquire), hash);
    if (zeros == 0) return nullptr;
    // A byte's top bit is at 8 times its index plus 7, and a pointer is 8 bytes.
    const char* first = reinterpret_cast<const char*>(entries.data());
    return reinterpret_cast<const std::atomic<Entry*>*>(
        first - 7 + static_cast<unsigned>(__builtin_ctzll(zeros)));
  }

  void set(unsigned place, Entry* entry, std::uint8_t tag) noexcept {
    const std::uint64_t others =
        control.load(std::memory_order_relaxed) & ~(std::uint64_t{0xff} << place * 8);
    entries[place].store(entry, std::memory_order_release);
    control.store(others | std::uint64_t{tag} << place * 8, std::memory_order_release);
  }

  /// A count that reaches its limit stays there.
  void count_overflow(int change) noexcept {
    const std::uint64_t word = control.load(std::memory_order_relaxed);
    if (word >> 56 == 0xff) return;
    control.store(word + (static_cast<std::uint64_t>(change) << 56), std::memory_order_release);
  }

  std::atomic<std::uint64_t> control{0};
  std::array<std::atomic<Entry*>, width> entries{};
};

static_assert(sizeof(Entry*) == 8, "cachewright needs a 64-bit target");

/// A power-of-two array of buckets in one word, so that a reader gets a matching address and size
/// from one load. The low bits, which alignment leaves free, hold the shift that turns a hash into
/// an index. There are at least two buckets.
class Buckets {
 public:
  Buckets() noexcept : Buckets{none.data(), 1} {}
  Buckets(Bucket* first, unsigned log2_size) noexcept
      : word_{reinterpret_cast<std::uintptr_t>(first) | (64 - log2_size)} {}

  [[nodiscard]] unsigned log2_size() const noexcept { return 64 - word_ % cache_line; }
  [[nodiscard]] std::size_t size() const noexcept { return std::size_t{1} << log2_size(); }

  [[nodiscard]] Bucket& home_of(std::uint64_t hash) const noexcept {
    return begin()[hash >> word_ % cache_line];
  }

  /// The bucket that a probe for `hash` visits at its `step`th step.
  [[nodiscard]] Bucket& at(std::uint64_t hash, std::size_t step) const noexcept {
    return begin()[((hash >> word_ % cache_line) + step) & (size() - 1)];
  }

  [[nodiscard]] Bucket* begin() const noexcept {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<Bucket*>(word_ / cache_line * cache_line);
  }
  [[nodiscard]] Bucket* end() const noexcept { return begin() + size(); }

  bool operator==(const Buckets&) const = default;

 private:
  static inline constinit std::array<Bucket, 2> none{};

  std::uintptr_t word_;
};

using PublishedBuckets = std::atomic<Buckets>;

/// Announces `entry` in `hazard`, and returns whether it is still at `place`.
[[nodiscard, gnu::always_inline]] inline bool protect(HazardSlot& hazard, const Entry* entry,
                                                      const PublishedBuckets& published,
                                                      Buckets buckets,
                                                      const std::atomic<Entry*>& place) noexcept {
  hazard.store(reinterpret_cast<std::uintptr_t>(static_cast<const Counted*>(entry)));
  // The array first: one that was swapped out may point to anything until it is reused.
  return published.load() == buckets && place.load() == entry;
}

}  // namespace cachewright::detail
