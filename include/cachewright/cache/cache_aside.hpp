#pragma once

#include "cachewright/cache/basic_cache.hpp"

namespace cachewright {

/// A cache whose callers bring the loader to each read, and wrap their writes in `write`.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
class CacheAside : public BasicCache<Key, Value, Eviction> {
  using Reads = BasicCache<Key, Value, Eviction>::Reads;

 public:
  /// Throws `InvalidArgument`, naming the option, if one is out of range.
  explicit CacheAside(Options<Key, Value> options = {})
      : BasicCache<Key, Value, Eviction>{std::move(options), nullptr} {}

  /// As `ReadThrough::get`, with `load` as the loader. Concurrent misses on one key share the load
  /// of whichever came first.
  template <class Load>
  [[nodiscard, gnu::always_inline]] Ref<Value> get(KeyView<Key> key, Load&& load) {
    return Reads::look_up(this->engine(), key, [&](std::uint64_t hash, Instant now) {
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

  /// With a timeout or a stop token, `load` may go on after the call has returned. So it is taken
  /// by value, and must not refer to the caller's variables.
  template <class Load>
  [[nodiscard]] Ref<Value> get(KeyView<Key> key, Load load, const ReadOptions& options) {
    return Reads::get(this->engine(), key, options, load);
  }

  /// As `ReadThrough::get_async`. It keeps `load` until the load is over.
  template <class Load, CompletionFor<Ref<Value>> Done = Awaited>
  [[gnu::always_inline]] auto get_async(KeyView<Key> key, Load load, Done done = {}) {
    return Reads::get_async(this->engine(), key, nullptr, done, load);
  }

  template <class Load, CompletionFor<Ref<Value>> Done = Awaited>
  auto get_async(KeyView<Key> key, Load load, const ReadOptions& options, Done done = {}) {
    return Reads::get_async(this->engine(), key, &options, done, load);
  }

  /// One result for each key, in order. A batch loader gets all of the misses in one call.
  template <RangeOf<Key> Keys = std::initializer_list<Key>, class Load>
  [[nodiscard]] std::vector<Ref<Value>> get_many(const Keys& keys, Load&& load) {
    detail::LoaderSource<Key, Value, Load&> source{load};
    return this->read_many(this->engine(), keys, &source);
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>, class Load>
  [[nodiscard]] std::vector<Ref<Value>> get_many(const Keys& keys, Load load,
                                                 const ReadOptions& options) {
    return Reads::get_many(this->engine(), keys, options, load);
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>, class Load,
            CompletionFor<std::vector<Ref<Value>>> Done = Awaited>
  auto get_many_async(const Keys& keys, Load load, Done done = {}) {
    return Reads::get_many_async(this->engine(), keys, {}, done, load);
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>, class Load,
            CompletionFor<std::vector<Ref<Value>>> Done = Awaited>
  auto get_many_async(const Keys& keys, Load load, const ReadOptions& options, Done done = {}) {
    return Reads::get_many_async(this->engine(), keys, options, done, load);
  }
};

}  // namespace cachewright
