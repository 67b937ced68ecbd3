#pragma once

// The user's loaders and stores, as the engine's `Source`.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/cache/typed_rows.hpp"
#include "cachewright/ports/store.hpp"

namespace cachewright::detail {

template <class Key, class Value, class LoadMany>
void load_batch(std::span<Row* const> rows, LoadMany&& load_many) {
  std::vector<Key> keys;
  keys.reserve(rows.size());
  for (const Row* row : rows) keys.push_back(key_in<Key>(row->key));
  std::vector<std::optional<Value>> values = load_many(std::as_const(keys));
  require_one_for_each(values.size(), rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) set_value<Key>(*rows[at], std::move(values[at]));
}

/// A loader or batch loader. `Load` may be a reference.
template <class Key, class Value, class Load>
class LoaderSource : public Source {
 public:
  static_assert(LoaderOf<Load, Key, Value> || BatchLoaderOf<Load, Key, Value>,
                "a loader must take a key and return std::optional<Value>, or take a vector of "
                "keys and return a vector of those");

  explicit LoaderSource(Load load) : load_{std::forward<Load>(load)} {}

  void load([[maybe_unused]] std::span<Row* const> rows) override {
    if constexpr (LoaderOf<Load, Key, Value>) {
      set_value<Key, Value>(*rows[0], load_(key_in<Key>(rows[0]->key)));
    } else if constexpr (BatchLoaderOf<Load, Key, Value>) {
      load_batch<Key, Value>(rows, load_);
    }
  }

  [[nodiscard]] bool can_batch() const noexcept override { return !LoaderOf<Load, Key, Value>; }

 private:
  Load load_;
};

/// The reading half of a store, as the interface `Base`.
template <class Key, class Value, class Store, class Base = Source>
class StoreSource : public Base {
 public:
  explicit StoreSource(Store store) : store_{std::move(store)} {
    if constexpr (is_a<Store, std::shared_ptr> || is_a<Store, std::unique_ptr>) {
      require(store_ != nullptr, "the store is a null pointer");
    }
  }

  void load(std::span<Row* const> rows) override {
    if constexpr (LoadsMany<Plain, Key>) {
      if (rows.size() > 1)
        return load_batch<Key, Value>(rows,
                                      [&](const auto& keys) { return store().load_many(keys); });
    }
    set_value<Key, Value>(*rows[0], store().load(key_in<Key>(rows[0]->key)));
  }

  [[nodiscard]] bool can_batch() const noexcept override { return LoadsMany<Plain, Key>; }

  [[nodiscard]] bool has_identity() const noexcept override { return can_identify; }

  std::optional<std::string> identity([[maybe_unused]] const AnyKey& key) override {
    if constexpr (can_identify) return store().identity(key_in<Key>(key));
    return std::nullopt;
  }

  std::shared_ptr<void> listen([[maybe_unused]] const Source::OnChange& on_change) override {
    if constexpr (can_listen) {
      return store().listen(
          Invalidator<Key>{[on_change](const std::optional<std::vector<Key>>& keys) {
            on_change(keys ? any_keys<Key>(*keys) : std::vector<AnyKey>{}, !keys);
          }});
    }
    return nullptr;
  }

 protected:
  using Plain = std::remove_reference_t<Unwrapped<Store>>;

  Plain& store() noexcept { return unwrap(store_); }

 private:
  static constexpr bool can_identify =
      requires(Plain& store, const Key& key) { store.identity(key); };
  static constexpr bool can_listen = requires(Plain& store, Invalidator<Key> invalidate) {
    { store.listen(invalidate) } -> std::same_as<std::shared_ptr<void>>;
  };

  Store store_;
};

/// Makes a `Made<Key, Value, Store>`, or says in one line what a store needs.
template <class Base, template <class, class, class> class Made, class Key, class Value,
          class Store>
[[nodiscard]] std::unique_ptr<Base> make_writable(Store store) {
  static_assert(StoreOf<Store, Key, Value>,
                "a store needs load(key) -> std::optional<Value>, save(key, value) and erase(key)");
  if constexpr (StoreOf<Store, Key, Value>)
    return std::unique_ptr<Base>{new Made<Key, Value, Store>{std::move(store)}};
  return nullptr;
}

}  // namespace cachewright::detail
