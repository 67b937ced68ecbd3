#pragma once

// The user's loaders and stores, as the engine's `Source`.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/cache/typed_rows.hpp"
#include "cachewright/ports/store.hpp"

namespace cachewright::detail {

using RowsToLoad = std::span<Row* const>;

template <class Key>
[[nodiscard]] std::vector<Key> keys_to_load(RowsToLoad rows) {
  std::vector<Key> keys;
  keys.reserve(rows.size());
  for (const Row* row : rows) keys.push_back(key_in<Key>(row->key));
  return keys;
}

template <class Key, class Value>
void set_values(RowsToLoad rows, std::vector<std::optional<Value>>&& values) {
  require_one_for_each(values.size(), rows.size());
  for (std::size_t at = 0; at < rows.size(); ++at) set_value<Key>(*rows[at], std::move(values[at]));
}

template <class Load, class Key, class Value>
concept BlockingLoaderOf = LoaderOf<Load, Key, Value> || BatchLoaderOf<Load, Key, Value>;

template <class Load, class Key, class Value>
concept AnyLoaderOf = BlockingLoaderOf<Load, Key, Value> || AsyncLoaderOf<Load, Key, Value> ||
                      AsyncBatchLoaderOf<Load, Key, Value>;

/// Calls any of the four kinds of loader.
template <class Key, class Value, class Load>
Procedure call_loader(Load&& load, [[maybe_unused]] Waiting waiting,
                      [[maybe_unused]] RowsToLoad rows) {
  if constexpr (LoaderOf<Load, Key, Value>) {
    set_value<Key, Value>(*rows[0], load(key_in<Key>(rows[0]->key)));
  } else if constexpr (BatchLoaderOf<Load, Key, Value>) {
    const std::vector<Key> keys = keys_to_load<Key>(rows);
    set_values<Key, Value>(rows, load(keys));
  } else if constexpr (AsyncLoaderOf<Load, Key, Value>) {
    const auto use = [rows](std::optional<Value>&& row) {
      set_value<Key>(*rows[0], std::move(row));
    };
    return ask<Reply<Value>>(waiting, Asking::to_read, std::ref(load), use,
                             key_in<Key>(rows[0]->key));
  } else if constexpr (AsyncBatchLoaderOf<Load, Key, Value>) {
    const auto use = [rows](std::vector<std::optional<Value>>&& values) {
      set_values<Key, Value>(rows, std::move(values));
    };
    return ask<BatchReply<Value>>(waiting, Asking::to_read, std::ref(load), use,
                                  keys_to_load<Key>(rows));
  }
  return {};
}

/// A loader of any kind. `Load` may be a reference.
template <class Key, class Value, class Load>
class LoaderSource final : public Source {
  static constexpr bool blocks = BlockingLoaderOf<Load, Key, Value>;

 public:
  static_assert(AnyLoaderOf<Load, Key, Value>,
                "a loader must take a key and return std::optional<Value>, or take a vector of "
                "keys and return a vector of those, or else also take a Reply or a BatchReply");

  explicit LoaderSource(Load load) : load_{std::forward<Load>(load)} {}

  Procedure load(Waiting waiting, RowsToLoad rows) override {
    return call_loader<Key, Value>(load_, waiting, rows);
  }

  [[nodiscard]] bool can_batch() const noexcept override {
    if constexpr (blocks) {
      return !LoaderOf<Load, Key, Value>;
    } else {
      return !AsyncLoaderOf<Load, Key, Value>;
    }
  }

  [[nodiscard]] bool is_async() const noexcept override { return !blocks; }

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

  Procedure load(Waiting waiting, RowsToLoad rows) override {
    if constexpr (loads_many) {
      if (rows.size() > 1) return call_loader<Key, Value>(batch_loader(), waiting, rows);
    }
    return call_loader<Key, Value>(loader(), waiting, rows);
  }

  [[nodiscard]] bool can_batch() const noexcept override { return loads_many; }
  [[nodiscard]] bool is_async() const noexcept override { return replies; }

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

  static constexpr bool replies = AsyncReadableStoreOf<Store, Key, Value>;

  Plain& store() noexcept { return unwrap(store_); }

 private:
  static constexpr bool loads_many =
      replies ? LoadsManyAsync<Plain, Key, Value> : LoadsMany<Plain, Key>;
  static constexpr bool can_identify =
      requires(Plain& store, const Key& key) { store.identity(key); };
  static constexpr bool can_listen = requires(Plain& store, Invalidator<Key> invalidate) {
    { store.listen(invalidate) } -> std::same_as<std::shared_ptr<void>>;
  };

  auto loader() noexcept {
    if constexpr (replies) {
      return [this](const Key& key, Reply<Value>&& reply) { store().load(key, std::move(reply)); };
    } else {
      return [this](const Key& key) -> std::optional<Value> { return store().load(key); };
    }
  }

  auto batch_loader() noexcept {
    if constexpr (replies) {
      return [this](const std::vector<Key>& keys, BatchReply<Value>&& reply) {
        store().load_many(keys, std::move(reply));
      };
    } else {
      return [this](const std::vector<Key>& keys) -> std::vector<std::optional<Value>> {
        return store().load_many(keys);
      };
    }
  }

  Store store_;
};

template <class Store, class Key, class Value>
concept WritableStoreOf = StoreOf<Store, Key, Value> || AsyncStoreOf<Store, Key, Value>;

/// Makes a `Made<Key, Value, Store>`, or says in one line what a store needs.
template <class Base, template <class, class, class> class Made, class Key, class Value,
          class Store, class... Arguments>
[[nodiscard]] std::unique_ptr<Base> make_writable(Store store,
                                                  [[maybe_unused]] Arguments... arguments) {
  static_assert(WritableStoreOf<Store, Key, Value>,
                "a store needs load(key) -> std::optional<Value>, save(key, value) and erase(key), "
                "or else a Reply as the last argument of all three and a copyable value");
  if constexpr (WritableStoreOf<Store, Key, Value>)
    return std::unique_ptr<Base>{new Made<Key, Value, Store>{std::move(store), arguments...}};
  return nullptr;
}

}  // namespace cachewright::detail
