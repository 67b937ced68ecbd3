#pragma once

#include "cachewright/cache/basic_cache.hpp"

namespace cachewright {

/// A cache that owns its loader. Callers wrap their writes in `write`.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
class ReadThrough : public BasicCache<Key, Value, Eviction> {
  using Base = BasicCache<Key, Value, Eviction>;
  using Reads = Base::Reads;

 public:
  /// Takes a loader, a batch loader or a store, blocking or asynchronous, by value; `std::ref` and
  /// `std::shared_ptr` work.
  ///
  /// Throws `InvalidArgument`, naming the option, if one is out of range.
  template <class From>
    requires(!std::derived_from<From, Base>)
  explicit ReadThrough(From from, Options<Key, Value> options = {})
      : Base{std::move(options), make_source(std::move(from))} {}

  /// Returns the value for `key`, loading it on a miss. Empty means "no such row".
  ///
  /// Concurrent misses on one key share one load, across processes if there is a shared tier. The
  /// loader runs with no lock held, and may read other keys. If the shared tier fails, the read
  /// goes on without it.
  ///
  /// Throws what the loader throws, unchanged, and caches nothing in that case. Throws `LoadCycle`
  /// if a loader needs its own key, `Overloaded` from the load limit, `Timeout` if another caller's
  /// load outlasts the timeout, and `Unavailable` while the store's breaker is open.
  [[gnu::always_inline]] Ref<Value> get(KeyView<Key> key) {
    return Reads::look_up(this->engine(), key, [&](std::uint64_t hash, Instant now) {
      return this->read(key, hash, now, nullptr);
    });
  }

  /// Skips the in-process tier, so it sees every write that any process has finished.
  [[nodiscard]] Ref<Value> get(KeyView<Key> key, Fresh /*fresh*/) {
    return this->read_fresh(key, nullptr);
  }

  /// The same with a timeout or a stop token.
  [[nodiscard]] Ref<Value> get(KeyView<Key> key, const ReadOptions& options) {
    return Reads::get(this->engine(), key, options);
  }

  /// As `get`, without blocking. An in-process hit is answered at once. A miss shares its load with
  /// blocking callers, and its look-up and its batch with the other misses of the moment.
  template <CompletionFor<Ref<Value>> Done = Awaited>
  [[gnu::always_inline]] auto get_async(KeyView<Key> key, Done done = {}) {
    return Reads::get_async(this->engine(), key, nullptr, done);
  }

  template <CompletionFor<Ref<Value>> Done = Awaited>
  auto get_async(KeyView<Key> key, const ReadOptions& options, Done done = {}) {
    return Reads::get_async(this->engine(), key, &options, done);
  }

  /// From now on, compares this share of the cached entries that are read with the store, in the
  /// background. `stats()` counts those that differ, and `on_event` names them. 0 turns it off.
  void audit(double share) {
    static_assert(
        detail::Shareable<Key, Value>,
        "an audit needs a key and a value with CACHEWRIGHT_FIELDS or a cachewright::Codec");
    this->engine().audit(share, detail::TypedRows<Key, Value>::are_equal);
  }

  /// One result for each key, in order. A source that can batch gets the misses in one call, up to
  /// 4,096 at a time.
  template <RangeOf<Key> Keys = std::initializer_list<Key>>
  [[nodiscard]] std::vector<Ref<Value>> get_many(const Keys& keys) {
    return this->read_many(this->engine(), keys, nullptr);
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>>
  [[nodiscard]] std::vector<Ref<Value>> get_many(const Keys& keys, const ReadOptions& options) {
    return Reads::get_many(this->engine(), keys, options);
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>,
            CompletionFor<std::vector<Ref<Value>>> Done = Awaited>
  auto get_many_async(const Keys& keys, Done done = {}) {
    return Reads::get_many_async(this->engine(), keys, {}, done);
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>,
            CompletionFor<std::vector<Ref<Value>>> Done = Awaited>
  auto get_many_async(const Keys& keys, const ReadOptions& options, Done done = {}) {
    return Reads::get_many_async(this->engine(), keys, options, done);
  }

  /// Reads the keys of `scan` a batch at a time, as `get_many` would: under the load limit,
  /// skipping what is cached, and yielding to any write. Returns how many it read before the end or
  /// the stop.
  template <class Scan>
    requires RangeOf<std::remove_reference_t<Scan>, Key> || KeyScanOf<Scan, Key>
  std::size_t warm(Scan&& scan, const WarmOptions& options = {}) {
    detail::require(options.batch_size > 0, "batch_size must be positive");
    detail::require(options.ttl_spread >= 0 && options.ttl_spread < 1,
                    "ttl_spread must be in [0, 1)");
    detail::Engine& engine = this->engine();
    const detail::Pin alive =
        engine.keep();  // The cache may be destroyed meanwhile, which stops this.
    std::size_t done = 0;
    detail::for_each_batch<Key>(scan, options.batch_size, [&](std::span<const Key> keys) {
      if (options.stop.stop_requested() || engine.is_stopped()) return false;
      done += Base::read_many(engine, keys, nullptr, options.ttl_spread).size();
      if (options.on_progress) options.on_progress(done);
      return true;
    });
    return done;
  }

 protected:
  ReadThrough(Options<Key, Value>&& options, std::unique_ptr<detail::Source> source)
      : Base{std::move(options), std::move(source)} {}

 private:
  template <class From>
  static std::unique_ptr<detail::Source> make_source(From from) {
    constexpr bool is_store =
        ReadableStoreOf<From, Key, Value> || AsyncReadableStoreOf<From, Key, Value>;
    using Made = std::conditional_t<is_store, detail::StoreSource<Key, Value, From>,
                                    detail::LoaderSource<Key, Value, From>>;
    return std::unique_ptr<detail::Source>{new Made{std::move(from)}};
  }
};

}  // namespace cachewright
