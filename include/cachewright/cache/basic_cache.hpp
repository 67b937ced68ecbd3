#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/cache/key_scan.hpp"
#include "cachewright/cache/sources.hpp"
#include "cachewright/core/scoped.hpp"
#include "cachewright/engine/engine.hpp"
#include "cachewright/eviction/adaptive.hpp"
#include "cachewright/local/requirements.hpp"

namespace cachewright {

/// Gets the result of `get_async`: a value, no row, or else what `get` would have thrown.
template <class Value>
using ReadCallback = std::function<void(Ref<Value> value, std::exception_ptr error)>;

/// What all four policies offer. Every call is thread-safe.
///
/// Once `write`, `invalidate` or `clear` has returned, no `get` that starts later returns the older
/// value, from this cache or from the shared tier. They throw `WriteError` if the shared tier
/// fails: `not_applied` before the store was touched, and `applied` after.
template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
class BasicCache {
 public:
  BasicCache(BasicCache&&) noexcept = default;

  BasicCache& operator=(BasicCache&& other) noexcept {
    if (this != &other) stop();
    engine_ = std::move(other.engine_);
    return *this;
  }

  /// Answers from the in-process tier alone, and never blocks. Nothing means that it cannot tell,
  /// which counts as no miss; an empty `Ref` means "no such row".
  [[nodiscard]] std::optional<Ref<Value>> try_get(KeyView<Key> key) {
    bool is_known = true;
    Ref<Value> value = look_up(key, [&](std::uint64_t hash, Instant now) {
      Ref<detail::Node> node;
      is_known = engine_->peek(detail::any_view<Key>(key, hash), now, node);
      return Node::value_of(std::move(node));
    });
    return is_known ? std::optional{std::move(value)} : std::nullopt;
  }

  /// Fences `key`, runs `change`, and invalidates the key, also when `change` throws. Returns what
  /// `change` returns.
  ///
  /// `change` may call `invalidate` on any cache, for tags or for keys that it has only just
  /// learnt. Its reads behave as in a `transaction`.
  template <std::invocable Change>
  decltype(auto) write(const Key& key, Change&& change) {
    const detail::AnyKey any = detail::any_key(key);
    return write_keys({&any, 1}, change);
  }

  /// The same for several keys.
  template <RangeOf<Key> Keys = std::initializer_list<Key>, std::invocable Change>
  decltype(auto) write(const Keys& keys, Change&& change) {
    const std::vector<Key> copies = to_vector(keys);
    return write_keys(detail::any_keys<Key>(copies), change);
  }

  /// For an insert whose key the database chooses: `change` gets a function to call with each key
  /// that it writes, as soon as it knows it.
  template <std::invocable<const std::function<void(const Key&)>&> Change>
  decltype(auto) write(Change&& change) {
    const std::function<void(const Key&)> name = [engine = engine_.get(),
                                                  alive = engine_->keep()](const Key& key) {
      engine->name_written(detail::any_key(key));
    };
    const auto work = [&]() -> decltype(auto) { return change(name); };
    return write_keys({}, work);
  }

  /// Drops the key from both tiers and from other processes, and defeats loads in flight.
  void invalidate(const Key& key) {
    const detail::AnyKey any = detail::any_key(key);
    engine_->invalidate({{&any, 1}});
  }

  /// Does so for every entry that carries `tag`, in constant time.
  template <std::same_as<Tag> T>
  void invalidate(const T& tag) {
    detail::check_key_size(tag.name, "a tag");
    engine_->invalidate({.tags = {&tag.name, 1}});
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>>
  void invalidate_many(const Keys& keys) {
    with_span(keys,
              [&](std::span<const Key> all) { engine_->invalidate({detail::any_keys(all)}); });
  }

  template <std::same_as<std::vector<Tag>> Tags>
  void invalidate_many(const Tags& tags) {
    std::vector<std::string> names;
    for (const Tag& tag : tags) detail::check_key_size(names.emplace_back(tag.name), "a tag");
    engine_->invalidate({.tags = names});
  }

  /// Invalidates every entry, in constant time.
  void clear() { engine_->invalidate({.everything = true}); }

  /// Builds a Bloom filter of every key that has a row. From then on a miss on any other key is
  /// almost always answered "no such row" without the store. Writes and invalidations add their
  /// keys; a row inserted in any other way is called absent.
  ///
  /// `scan` has `scan_keys`, or is a function that reads the keys: a list made before this call
  /// could lack a row that was written since.
  ///
  /// With a shared tier the filter lives there and serves every process, and building first waits
  /// up to 10 s for writes under way. An older filter serves meanwhile. `clear` and a restart of
  /// the shared tier end the filter, and every key reaches the store again.
  ///
  /// Returns false if that happened during the build, or another build overtook it.
  template <class Scan>
    requires KeyScanOf<Scan, Key>
  bool build_filter(Scan&& scan, const FilterOptions& options) {
    std::vector<Key> example;
    if constexpr (std::default_initializable<Key>) example.emplace_back();
    return engine_->build_filter(
        options, detail::any_keys<Key>(example),
        [&](detail::FunctionRef<bool(detail::AnyKeys)> add) {
          detail::for_each_batch<Key>(
              scan, 512, [&](std::span<const Key> keys) { return add(detail::any_keys(keys)); });
        });
  }

  /// The number of values in the in-process tier.
  [[nodiscard]] std::size_t size() const { return engine_->values().size(); }

  [[nodiscard]] bool has_shared_tier() const noexcept {
    return engine_->settings().remote != nullptr;
  }

  [[nodiscard]] Stats stats() const { return engine_->stats(); }

  /// Says what each tier has for the key, and changes nothing. Throws if the shared tier fails.
  [[nodiscard]] Explanation explain(const Key& key) const {
    return engine_->explain(detail::any_key(key));
  }

  /// Starts to note which keys are read, for the hottest keys and for a trace. Hits are slower
  /// until the result is destroyed. Throws `InvalidArgument` if there is one already.
  [[nodiscard]] RequestSample<Key> sample_requests(const SampleOptions& options = {}) {
    return RequestSample<Key>{engine_->sample(options)};
  }

 protected:
  using Node = detail::TypedNode<Key, Value>;

  /// `source` is null where callers bring the loader.
  BasicCache(Options<Key, Value>&& options, std::unique_ptr<detail::Source> source);
  ~BasicCache() { stop(); }

  [[nodiscard]] detail::Engine& engine() const noexcept { return *engine_; }

  /// The hit path. `miss(hash, now)` answers when it finds nothing.
  template <class OnMiss>
  [[nodiscard, gnu::always_inline]] Ref<Value> look_up(KeyView<Key> key, OnMiss miss) {
    detail::LocalTier& values = engine_->values();
    const std::uint64_t hash = values.prepare_read(key);
    const Instant now = values.clock().now();
    if (__builtin_expect(engine_->is_plain(now), 1) || observe(key, hash, now)) {
      if (auto hit = values.find_quickly<Node, Eviction>(hash, key, engine_->hit_time(now)))
          [[likely]] {
        return Node::value_of(std::move(hit));
      }
    }
    return miss(hash, now);
  }

  /// `source` is null for the cache's own.
  [[nodiscard, gnu::noinline]] Ref<Value> read(KeyView<Key> key, std::uint64_t hash, Instant now,
                                               detail::Source* source, bool is_fresh = false);

  [[nodiscard]] Ref<Value> read_fresh(KeyView<Key> key, detail::Source* source) {
    const std::uint64_t hash = detail::hash_key(key);
    const Instant now = engine_->values().clock().now();
    observe(key, hash, now);
    return read(key, hash, now, source, true);
  }

  /// Static, for calls that go on after the cache is destroyed.
  template <class Keys>
  [[nodiscard]] static std::vector<Ref<Value>> read_many(detail::Engine& engine, const Keys& keys,
                                                         detail::Source* source,
                                                         std::optional<double> jitter = {}) {
    std::vector<Ref<Value>> results;
    with_span(keys,
              [&](std::span<const Key> all) { read_span(engine, all, source, jitter, results); });
    return results;
  }

  /// `load` is the loader, if the caller brings one.
  template <class... Load>
  void read_async(const Key& key, ReadCallback<Value>&& done, Load&... load) {
    struct Request final : detail::AsyncRequest, detail::LoaderSource<Key, Value, Load>... {
      Request(ReadCallback<Value>&& its_callback, Load&... its_load)
          : detail::LoaderSource<Key, Value, Load>{std::move(its_load)}...,
            callback{std::move(its_callback)} {}

      void answer(Ref<detail::Node> node, const std::exception_ptr& error) override {
        callback(Node::value_of(std::move(node)), error);
      }

      ReadCallback<Value> callback;
    };
    detail::require(done != nullptr, "get_async needs a callback");
    if (std::optional<Ref<Value>> hit = try_get(key)) return done(std::move(*hit), nullptr);
    auto request = std::make_unique<Request>(std::move(done), load...);
    detail::Source* source = nullptr;
    if constexpr (sizeof...(Load) > 0) source = request.get();
    engine_->read_async(detail::any_key(key), source, std::move(request));
  }

 private:
  [[gnu::noinline]] bool observe(KeyView<Key> key, std::uint64_t hash, Instant now) {
    return engine_->observe(detail::any_view<Key>(key, hash), now);
  }

  /// Before the engine is let go, since a background load or hook may use this cache.
  void stop() noexcept {
    if (engine_) engine_->stop();
  }

  template <class Keys>
  [[nodiscard]] static std::vector<Key> to_vector(const Keys& keys) {
    std::vector<Key> copies;
    if constexpr (std::ranges::sized_range<const Keys>)
      copies.reserve(static_cast<std::size_t>(std::ranges::size(keys)));
    for (const auto& key : keys) copies.emplace_back(key);
    return copies;
  }

  template <class Keys, class Use>
  static void with_span(const Keys& keys, Use use) {
    if constexpr (std::constructible_from<std::span<const Key>, const Keys&>) {
      use(std::span<const Key>{keys});
    } else {
      use(to_vector(keys));
    }
  }

  static void read_span(detail::Engine& engine, std::span<const Key> keys, detail::Source* source,
                        std::optional<double> jitter, std::vector<Ref<Value>>& results);

  template <class Change>
  decltype(auto) write_keys(detail::AnyKeys keys, Change& change) {
    return detail::UnitOfWork::run(
        [&, &engine = *engine_](detail::UnitOfWork& unit) -> decltype(auto) {
          engine.begin_write(unit, keys);
          const detail::OnReturn written{[&] { engine.end_write(unit, keys); }};
          return change();
        });
  }

  detail::Engine::Owner engine_;
};

// These stand outside the class, and so are not inline: `extern template` then spares a file the
// engine behind them.

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
BasicCache<Key, Value, Eviction>::BasicCache(Options<Key, Value>&& options,
                                             std::unique_ptr<detail::Source> source) {
  auto* rows = new detail::TypedRows<Key, Value>{std::move(options)};
  engine_ =
      detail::Engine::make(std::unique_ptr<detail::RowType>{rows},
                           rows->settings(detail::make_strategy<Eviction>), std::move(source));
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
Ref<Value> BasicCache<Key, Value, Eviction>::read(KeyView<Key> key, std::uint64_t hash, Instant now,
                                                  detail::Source* source, bool is_fresh) {
  return Node::value_of(engine_->read(detail::any_view<Key>(key, hash), now, source, is_fresh));
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
void BasicCache<Key, Value, Eviction>::read_span(detail::Engine& engine, std::span<const Key> keys,
                                                 detail::Source* source,
                                                 std::optional<double> jitter,
                                                 std::vector<Ref<Value>>& results) {
  const Instant now = engine.values().clock().now();
  if (engine.is_plain(now))
    engine.values().find_many<Node, Eviction>(keys, engine.hit_time(now), results);
  results.resize(keys.size());
  std::vector<detail::AnyKey> missed;
  for (std::size_t at = 0; at < keys.size(); ++at) {
    if (!results[at]) missed.push_back(detail::any_key(keys[at]));
  }
  if (missed.empty()) return;
  std::vector<Ref<detail::Node>> nodes(missed.size());
  engine.read_many(missed, source, jitter, nodes);
  auto node = nodes.begin();
  for (Ref<Value>& result : results) {
    if (!result) result = Node::value_of(std::move(*node++));
  }
}

}  // namespace cachewright
