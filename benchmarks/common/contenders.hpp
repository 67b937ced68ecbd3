#pragma once

// In-process caches behind one face: `read` returns the value's first word, inserting on a miss,
// and `write` replaces the value.

#include <array>
#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <unordered_map>

#include "cachewright/cachewright.hpp"

#ifdef WITH_ROCKSDB
#include <rocksdb/cache.h>
#include <xxhash.h>
#endif
#ifdef WITH_TBB
#include <tbb/concurrent_lru_cache.h>
#endif

namespace bench {

using Payload = std::array<std::uint64_t, 8>;
inline constexpr Payload payload{1};

/// With the default TTL, and with statistics, which are always on.
template <class Key, class Eviction>
class Local {
 public:
  explicit Local(std::size_t capacity) : cache_{{.capacity = capacity}} {}

  std::uint64_t read(const Key& key) {
    if (const auto hit = cache_.get(key)) return hit->front();
    write(key);
    return 0;
  }

  void write(const Key& key) { cache_.put(key, payload); }

 private:
  cachewright::LocalCache<Key, Payload, Eviction> cache_;
};

/// A write is a fenced invalidation here, so the key's next read is a load.
template <class Key>
class Reading {
 public:
  explicit Reading(std::size_t capacity)
      : cache_{[](const Key&) { return payload; }, {.capacity = capacity}} {}

  std::uint64_t read(const Key& key) { return cache_.get(key)->front(); }
  void write(const Key& key) {
    cache_.write(key, [] {});
  }

 private:
  cachewright::ReadThrough<Key, Payload> cache_;
};

/// As people write it by hand. It reads the value under the lock, which spares it a handle, and
/// reuses the nodes of what it evicts.
template <class Key>
class StripedLru {
 public:
  explicit StripedLru(std::size_t capacity)
      : share_{std::max<std::size_t>(capacity / stripe_count, 1)} {}

  std::uint64_t read(const Key& key) { return access(key, false); }
  void write(const Key& key) { access(key, true); }

 private:
  static constexpr std::size_t stripe_count = 256;
  using Order = std::list<std::pair<Key, Payload>>;

  struct alignas(64) Stripe {
    std::mutex mutex;
    Order order;
    std::unordered_map<Key, typename Order::iterator> index;
  };

  std::uint64_t access(const Key& key, bool overwrites) {
    Stripe& stripe = stripes_[std::hash<Key>{}(key) * 0x9e3779b97f4a7c15 >> 56];
    const std::scoped_lock lock{stripe.mutex};
    if (const auto found = stripe.index.find(key); found != stripe.index.end()) {
      stripe.order.splice(stripe.order.begin(), stripe.order, found->second);
      if (overwrites) found->second->second = payload;
      return found->second->second.front();
    }
    if (stripe.index.size() < share_) {
      stripe.index.emplace(key, stripe.order.emplace(stripe.order.begin(), key, payload));
      return 0;
    }
    auto node = stripe.index.extract(stripe.order.back().first);
    stripe.order.splice(stripe.order.begin(), stripe.order, node.mapped());
    stripe.order.front() = {node.key() = key, payload};
    stripe.index.insert(std::move(node));
    return 0;
  }

  std::size_t share_;
  std::array<Stripe, stripe_count> stripes_;
};

#ifdef WITH_ROCKSDB
/// HyperClockCache takes only keys of 16 bytes. It gets a string's 128-bit hash, and is spared
/// comparing the string. It keeps the old value on a second insert, so an overwrite erases first.
template <class Key, bool IsHyperClock, int ShardBits>
class Rocks {
 public:
  explicit Rocks(std::size_t capacity) {
    constexpr auto metadata = rocksdb::kDontChargeCacheMetadata;
    if constexpr (IsHyperClock) {
      cache_ = rocksdb::HyperClockCacheOptions{capacity * charge, charge,  ShardBits, false,
                                               nullptr,           metadata}
                   .MakeSharedCache();
    } else {
      cache_ =
          rocksdb::NewLRUCache(capacity * charge, ShardBits, false, 0.0, nullptr, true, metadata);
    }
  }

  std::uint64_t read(const Key& key) {
    Bytes bytes{};
    const rocksdb::Slice name = slice(key, bytes);
    rocksdb::Cache::Handle* handle = cache_->Lookup(name);
    if (handle == nullptr) {
      insert(name);
      return 0;
    }
    const std::uint64_t word = static_cast<const Payload*>(cache_->Value(handle))->front();
    cache_->Release(handle);
    return word;
  }

  void write(const Key& key) {
    Bytes bytes{};
    const rocksdb::Slice name = slice(key, bytes);
    if (IsHyperClock) cache_->Erase(name);
    insert(name);
  }

 private:
  using Bytes = std::array<std::uint64_t, 2>;
  static constexpr std::size_t charge = sizeof(Payload);

  static rocksdb::Slice slice(const Key& key, Bytes& bytes) {
    if constexpr (std::is_integral_v<Key>) {
      bytes[0] = key;
    } else if constexpr (IsHyperClock) {
      const XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
      bytes = {hash.low64, hash.high64};
    } else {
      return key;
    }
    return {reinterpret_cast<const char*>(bytes.data()), IsHyperClock ? 16U : 8U};
  }

  void insert(const rocksdb::Slice& name) {
    cache_
        ->Insert(name, new Payload{payload}, charge,
                 [](const rocksdb::Slice&, void* value) { delete static_cast<Payload*>(value); })
        .PermitUncheckedError();
  }

  std::shared_ptr<rocksdb::Cache> cache_;
};
#endif

#ifdef WITH_TBB
/// It can neither replace nor erase, so it has no `write`.
template <class Key>
class TbbLru {
 public:
  explicit TbbLru(std::size_t capacity)
      : cache_{[](const Key& /*key*/) { return payload; }, capacity} {}

  std::uint64_t read(const Key& key) { return cache_[key].value().front(); }

 private:
  tbb::concurrent_lru_cache<Key, Payload, Payload (*)(const Key&)> cache_;
};
#endif

}  // namespace bench
