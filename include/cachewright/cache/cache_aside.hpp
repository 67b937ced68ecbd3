#pragma once

#include "cachewright/cache/basic_cache.hpp"

namespace cachewright {

/// A cache whose callers bring the loader to each read, and wrap their writes in `write`.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
class CacheAside : public BasicCache<Key, Value, Eviction> {
 public:
  /// Throws `InvalidArgument`, naming the option, if one is out of range.
  explicit CacheAside(Options<Key, Value> options = {})
      : BasicCache<Key, Value, Eviction>{std::move(options), nullptr} {}

  /// As `ReadThrough::get`, with `load` as the loader. Concurrent misses on one key share the load
  /// of whichever came first.
  template <class Load>
  [[nodiscard, gnu::always_inline]] Ref<Value> get(KeyView<Key> key, Load&& load) {
    return this->look_up(key, [&](std::uint64_t hash, Instant now) {
      detail::LoaderSource<Key, Value, Load&> source{load};
      return this->read(key, hash, now, &source);
    });
  }

  /// Skips the in-process tier, so it sees every write that any process has finished.
  template <class Load>
  [[nodiscard]] Ref<Value> get(KeyView<Key> key, Load&& load, Fresh /*fresh*/) {
    detail::LoaderSource<Key, Value, Load&> source{load};
    return this->read_fresh(key, &source);
  }

  /// As `ReadThrough::get_async`. It keeps `load` until the read is over.
  template <class Load>
  void get_async(const Key& key, Load load, ReadCallback<Value> done) {
    this->read_async(key, std::move(done), load);
  }

  /// One result for each key, in order. A batch loader gets all of the misses in one call.
  template <RangeOf<Key> Keys = std::initializer_list<Key>, class Load>
  [[nodiscard]] std::vector<Ref<Value>> get_many(const Keys& keys, Load&& load) {
    detail::LoaderSource<Key, Value, Load&> source{load};
    return this->read_many(this->engine(), keys, &source);
  }
};

}  // namespace cachewright
