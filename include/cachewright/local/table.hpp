#pragma once

// A stripe's hash table: one writer at a time, and readers that take no lock.
//
// Growing or clearing swaps in another bucket array. The old one stays mapped until the table is
// destroyed, though its pages go back to the system, so a reader can always finish its probe. It
// then trusts what it found only if the array is still the current one.

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <memory>
#include <vector>

#include "cachewright/local/bucket.hpp"
#include "cachewright/local/node.hpp"
#include "cachewright/runtime/hazard.hpp"

#if defined(__SSE2__)
#include <emmintrin.h>
#endif

#if defined(__linux__)
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace cachewright::detail {

/// Bit `i` is set where byte `i` of `word` equals `byte`.
[[nodiscard]] constexpr unsigned matching_bytes_portable(std::uint64_t word,
                                                         std::uint8_t byte) noexcept {
  constexpr std::uint64_t ones = 0x0101010101010101;
  constexpr std::uint64_t low_bits = ones * 0x7f;
  const std::uint64_t difference = word ^ (ones * byte);
  const std::uint64_t equal = ~(((difference & low_bits) + low_bits) | difference | low_bits);
  return static_cast<unsigned>((equal >> 7) * 0x0102040810204080 >> 56);
}

[[nodiscard]] inline unsigned matching_bytes(std::uint64_t word, std::uint8_t byte) noexcept {
#if defined(__SSE2__) && defined(__x86_64__)
  const __m128i bytes = _mm_cvtsi64_si128(static_cast<long long>(word));
  const __m128i wanted = _mm_set1_epi32(static_cast<int>(byte * 0x01010101U));
  return static_cast<unsigned>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, wanted))) & 0xff;
#else
  return matching_bytes_portable(word, byte);
#endif
}

/// Bit `i` is set where place `i` of a bucket with this control word has the tag.
[[nodiscard]] inline unsigned places_with(std::uint64_t control, std::uint8_t tag) noexcept {
  return matching_bytes(control, tag) & ((1U << Bucket::width) - 1);
}

/// Finds the node for `key` without a lock and leaves it in `hazard`, which is cleared if there is
/// none.
[[nodiscard]] inline Node* find_protected(const PublishedBuckets& published, const NodeType& type,
                                          const AnyKey& key, HazardSlot& hazard) {
  const std::uint64_t hash = key.hash;
  Buckets buckets = published.load(std::memory_order_acquire);
  for (std::size_t step = 0;;) {
    const Bucket& bucket = buckets.at(hash, step);
    const std::uint64_t control = bucket.control.load(std::memory_order_acquire);
    unsigned places = places_with(control, Bucket::tag_of(hash));
    for (; places != 0; places &= places - 1) {
      const auto& place = bucket.entries[static_cast<unsigned>(std::countr_zero(places))];
      Entry* entry = place.load(std::memory_order_relaxed);
      if (entry == nullptr) [[unlikely]] {
        continue;
      }
      if (!protect(hazard, entry, published, buckets, place)) [[unlikely]] {
        break;
      }
      auto* node = static_cast<Node*>(entry);
      if (type.has_key(*node, key)) [[likely]] {
        return node;
      }
    }
    if (places == 0 && Bucket::overflowed(control) && ++step < buckets.size()) continue;
    const Buckets current = published.load(std::memory_order_acquire);
    if (places == 0 && current == buckets) break;
    buckets = current;
    step = 0;
  }
  hazard.store(0, std::memory_order_release);
  return nullptr;
}

/// The writer's side. Every call needs the stripe's lock.
class Table {
 public:
  /// Where an entry is, until the table next grows or is cleared.
  struct Position {
    Bucket* bucket = nullptr;
    unsigned place = 0;
    unsigned steps = 0;

    explicit operator bool() const noexcept { return bucket != nullptr; }
    [[nodiscard]] std::atomic<Entry*>& entry() const noexcept { return bucket->entries[place]; }
  };

  void publish_at(PublishedBuckets& published) noexcept { published_ = &published; }

  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  template <class Matches>
  [[nodiscard]] Position find(std::uint64_t hash, Matches matches) const {
    for (unsigned step = 0; step < buckets_.size(); ++step) {
      Bucket& bucket = buckets_.at(hash, step);
      const std::uint64_t control = bucket.control.load(std::memory_order_relaxed);
      for (unsigned places = places_with(control, Bucket::tag_of(hash)); places != 0;
           places &= places - 1) {
        const auto place = static_cast<unsigned>(std::countr_zero(places));
        if (matches(bucket.entries[place].load(std::memory_order_relaxed))) {
          return {&bucket, place, step};
        }
      }
      if (!Bucket::overflowed(control)) break;
    }
    return {};
  }

  /// Makes room for one more entry.
  void reserve_one(const NodeType& type) {
    if (size_ >= limit_) [[unlikely]] {
      grow(type);
    }
  }

  void insert(std::uint64_t hash, Entry* entry) noexcept {
    place_in(buckets_, hash, entry);
    ++size_;
  }

  void erase(std::uint64_t hash, Position position) noexcept {
    position.bucket->set(position.place, nullptr, Bucket::vacant);
    for (unsigned step = 0; step < position.steps; ++step) {
      buckets_.at(hash, step).count_overflow(-1);
    }
    --size_;
  }

  /// Forgets every entry at once. The memory goes back in `trim`.
  void clear() noexcept {
    publish(Buckets{});
    size_ = 0;
    limit_ = 0;
  }

  /// Gives the pages of the arrays that are not in use back to the system.
  void trim() noexcept {
    for (unsigned log2 = 1; log2 <= arrays_.size(); ++log2) {
      const Buckets array{arrays_[log2 - 1].get(), log2};
      if (array != buckets_) release_pages(array);
    }
  }

 private:
  static constexpr std::size_t entries_per_bucket = 5;

  static void place_in(Buckets buckets, std::uint64_t hash, Entry* entry) noexcept {
    for (std::size_t step = 0;; ++step) {
      Bucket& bucket = buckets.at(hash, step);
      const unsigned places =
          places_with(bucket.control.load(std::memory_order_relaxed), Bucket::vacant);
      if (places != 0) {
        bucket.set(static_cast<unsigned>(std::countr_zero(places)), entry, Bucket::tag_of(hash));
        return;
      }
      bucket.count_overflow(+1);
    }
  }

  static void release_pages([[maybe_unused]] Buckets array) noexcept {
#if defined(__linux__)
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    void* first = array.begin();
    std::size_t bytes = array.size() * sizeof(Bucket);
    if (std::align(page, page, first, bytes) != nullptr) {
      madvise(first, bytes / page * page, MADV_DONTNEED);
    }
#endif
  }

  Buckets empty_array(unsigned log2) {
    if (log2 > arrays_.size()) {
      arrays_.push_back(std::make_unique<Bucket[]>(std::size_t{1} << log2));
      return {arrays_.back().get(), log2};
    }
    const Buckets reused{arrays_[log2 - 1].get(), log2};
    for (Bucket& bucket : reused) {
      bucket.control.store(0, std::memory_order_release);
      for (auto& entry : bucket.entries) entry.store(nullptr, std::memory_order_release);
    }
    return reused;
  }

  [[gnu::noinline]] void grow(const NodeType& type) {
    constexpr std::ptrdiff_t prefetch_distance = 4;
    const Buckets old = buckets_;
    const Buckets larger = empty_array(limit_ == 0 ? 1 : old.log2_size() + 1);
    for (const Bucket* bucket = old.begin(); bucket != old.end(); ++bucket) {
      const Bucket& ahead = bucket[std::min(prefetch_distance, old.end() - bucket - 1)];
      for (unsigned place = 0; place < Bucket::width; ++place) {
        __builtin_prefetch(ahead.entries[place].load(std::memory_order_relaxed));
        Entry* entry = bucket->entries[place].load(std::memory_order_relaxed);
        if (entry != nullptr) place_in(larger, type.hash_of(*entry), entry);
      }
    }
    publish(larger);
    limit_ = larger.size() * entries_per_bucket;
    release_pages(old);
  }

  void publish(Buckets buckets) noexcept {
    buckets_ = buckets;
    published_->store(buckets);
  }

  Buckets buckets_;
  std::uint32_t size_ = 0;
  std::size_t limit_ = 0;
  PublishedBuckets* published_ = nullptr;
  std::vector<std::unique_ptr<Bucket[]>> arrays_;  // Of 2, 4, 8... buckets.
};

}  // namespace cachewright::detail
