#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/cache/key_scan.hpp"
#include "cachewright/cache/requests.hpp"
#include "cachewright/cache/sources.hpp"

namespace cachewright::detail {

/// The typed beginning of every read: it answers what the in-process tier can, and hands the rest
/// to the engine. `load` is the loader, where the caller brings one.
template <class Key, class Value, class Eviction>
class Reads {
  using Typed = TypedNode<Key, Value>;

 public:
  /// The hit path. `miss(hash, now)` answers when it finds nothing.
  template <class OnMiss>
  [[nodiscard, gnu::always_inline]] static Ref<Value> look_up(Engine& engine, KeyView<Key> key,
                                                              OnMiss miss) {
    LocalTier& values = engine.values();
    const std::uint64_t hash = values.prepare_read(key);
    const Instant now = values.clock().now();
    if (__builtin_expect(engine.is_plain(now), 1) || observe(engine, key, hash, now)) {
      if (auto hit = values.find_quickly<Typed, Eviction>(hash, key, engine.hit_time(now)))
          [[likely]] {
        return Typed::value_of(std::move(hit));
      }
    }
    return miss(hash, now);
  }

  /// Clears `is_known` unless the in-process tier has the answer.
  [[nodiscard, gnu::always_inline]] static Ref<Value> peek(Engine& engine, KeyView<Key> key,
                                                           bool& is_known) {
    return look_up(engine, key, [&](std::uint64_t hash, Instant now) {
      Ref<Node> node;
      is_known = engine.peek(any_view<Key>(key, hash), now, node);
      return Typed::value_of(std::move(node));
    });
  }

  [[gnu::noinline]] static bool observe(Engine& engine, KeyView<Key> key, std::uint64_t hash,
                                        Instant now) {
    return engine.observe(any_view<Key>(key, hash), now);
  }

  template <class... Load>
  [[nodiscard]] static Ref<Value> get(Engine& engine, KeyView<Key> key, const ReadOptions& options,
                                      Load&... load) {
    bool is_known = true;
    Ref<Value> value = peek_unless_fresh(engine, key, options.fresh, is_known);
    if (is_known) return value;
    const Key own(key);
    const AnyKey any = any_key(own);
    Ref<Node> node;
    engine.read_with({&any, 1}, options, source_of(load...), {&node, 1});
    return Typed::value_of(std::move(node));
  }

  /// `options` may be null.
  template <class Done, class... Load>
  [[gnu::always_inline]] static auto get_async(Engine& engine, KeyView<Key> key,
                                               const ReadOptions* options, Done& done,
                                               Load&... load) {
    bool is_known = true;
    Ref<Value> value =
        peek_unless_fresh(engine, key, options != nullptr && options->fresh, is_known);
    if (is_known) [[likely]] {
      return end_call<Ref<Value>>(done, std::move(value));
    }
    return begin_miss(engine, key, options, done, load...);
  }

  template <class Keys, class... Load>
  [[nodiscard]] static std::vector<Ref<Value>> get_many(Engine& engine, const Keys& keys,
                                                        const ReadOptions& options, Load&... load) {
    return with_span<Key>(keys, [&](std::span<const Key> all) {
      PartlyRead<Key, Value> read = peek_many(engine, all, options.fresh);
      if (!read.keys.empty()) engine.read_with(read.keys, options, source_of(load...), read.nodes);
      return read.finish();
    });
  }

  template <class Keys, class Done, class... Load>
  static auto get_many_async(Engine& engine, const Keys& keys, const ReadOptions& options,
                             Done& done, Load&... load) {
    using Result = std::vector<Ref<Value>>;
    return with_span<Key>(keys, [&](std::span<const Key> all) {
      PartlyRead<Key, Value> read = peek_many(engine, all, options.fresh);
      if (read.keys.empty()) return end_call<Result>(done, read.finish());
      return begin_call<Result>(done, [&]<class Callback>(Callback callback) {
        const std::vector<AnyKey> missed = std::move(read.keys);
        std::unique_ptr<ReadRequest> request{
            new ManyKeysRequest<Key, Value, Callback>{std::move(callback), std::move(read)}};
        request->source = source_of(load...);
        engine.read_async(missed, options, std::move(request));
      });
    });
  }

  /// Sets the results that are plain hits.
  static void find_many(Engine& engine, std::span<const Key> keys,
                        std::vector<Ref<Value>>& results) {
    const Instant now = engine.values().clock().now();
    if (engine.is_plain(now))
      engine.values().find_many<Typed, Eviction>(keys, engine.hit_time(now), results);
    results.resize(keys.size());
  }

 private:
  static std::unique_ptr<Source> source_of() noexcept { return nullptr; }

  template <class Load>
  static std::unique_ptr<Source> source_of(Load& load) {
    return std::unique_ptr<Source>{new LoaderSource<Key, Value, Load>{std::move(load)}};
  }

  [[gnu::always_inline]] static Ref<Value> peek_unless_fresh(Engine& engine, KeyView<Key> key,
                                                             bool is_fresh, bool& is_known) {
    if (!is_fresh) return peek(engine, key, is_known);
    observe(engine, key, hash_key(key), engine.values().clock().now());
    is_known = false;
    return {};
  }

  static PartlyRead<Key, Value> peek_many(Engine& engine, std::span<const Key> keys,
                                          bool is_fresh) {
    PartlyRead<Key, Value> read;
    if (!is_fresh) find_many(engine, keys, read.values);
    read.values.resize(keys.size());
    for (std::size_t at = 0; at < keys.size(); ++at) {
      bool is_known = true;
      if (!read.values[at])
        read.values[at] = peek_unless_fresh(engine, keys[at], is_fresh, is_known);
      if (is_known) continue;
      read.keys.push_back(any_key(keys[at]));
      read.places.push_back(at);
    }
    read.nodes.resize(read.keys.size());
    return read;
  }

  template <class Done, class... Load>
  [[gnu::noinline]] static auto begin_miss(Engine& engine, KeyView<Key> key,
                                           const ReadOptions* options, Done& done, Load&... load) {
    return begin_call<Ref<Value>>(done, [&]<class Callback>(Callback callback) {
      std::unique_ptr<ReadRequest> request{
          new OneKeyRequest<Key, Value, Callback>{std::move(callback)}};
      request->source = source_of(load...);
      const AnyKey any = any_view<Key>(key, hash_key(key));
      engine.read_async({&any, 1}, options != nullptr ? *options : ReadOptions{},
                        std::move(request));
    });
  }
};

}  // namespace cachewright::detail
