#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/core/fields.hpp"
#include "cachewright/core/synchronous.hpp"
#include "cachewright/ports/reply.hpp"

namespace cachewright {
namespace detail {

/// The object behind a `std::ref` or a smart pointer.
template <class S>
[[nodiscard]] auto& unwrap(S& store) noexcept {
  if constexpr (is_a<S, std::reference_wrapper>) {
    return store.get();
  } else if constexpr (is_a<S, std::shared_ptr> || is_a<S, std::unique_ptr>) {
    return *store;
  } else {
    return store;
  }
}

template <class S>
using Unwrapped = decltype(unwrap(std::declval<S&>()));

}  // namespace detail

/// Returns a key's row, or nothing if there is none. Called on many threads at once.
template <class Load, class Key, class Value>
concept LoaderOf = requires(Load& load, const Key& key) {
  { load(key) } -> std::convertible_to<std::optional<Value>>;
};

/// Returns one result for each key, in order.
template <class Load, class Key, class Value>
concept BatchLoaderOf = requires(Load& load, const std::vector<Key>& keys) {
  { load(keys) } -> std::same_as<std::vector<std::optional<Value>>>;
};

/// Returns at once, and gives the key's row to the `Reply` when it has it.
template <class Load, class Key, class Value>
concept AsyncLoaderOf = std::invocable<Load&, const Key&, Reply<Value>>;

template <class Load, class Key, class Value>
concept AsyncBatchLoaderOf = std::invocable<Load&, const std::vector<Key>&, BatchReply<Value>>;

/// Has `load(key)`, as a loader. These are used where present:
///
/// - `load_many(keys)`, as a batch loader.
/// - `identity(key) -> std::optional<std::string>`, for a store that calls different keys equal:
///   the same text for exactly the keys of one row, or always nothing.
template <class S, class Key, class Value>
concept ReadableStoreOf = requires(detail::Unwrapped<S> store, const Key& key) {
  { store.load(key) } -> std::convertible_to<std::optional<Value>>;
};

/// Also has `save(key, value)`, which inserts or replaces, and `erase(key)`. A `save` that returns
/// a `Value` or an optional one gives the row as stored. These are used where present:
///
/// - `save_many(rows)` with a vector of key and value pairs, and `erase_many(keys)`.
/// - `update(key, change) -> std::optional<Value>`: applies `change(Value&)` atomically.
/// - `transaction(work)`: runs `work()` so that all of its writes happen, or none.
/// - `check(key, value)`: throws `Rejected` for a row that could never be saved, without I/O.
template <class S, class Key, class Value>
concept StoreOf = ReadableStoreOf<S, Key, Value> &&
                  requires(detail::Unwrapped<S> store, const Key& key, const Value& value) {
                    store.save(key, value);
                    store.erase(key);
                  };

/// Has `load(key, Reply<Value>)` in place of `load(key)`, and perhaps `load_many(keys,
/// BatchReply)`.
template <class S, class Key, class Value>
concept AsyncReadableStoreOf = !ReadableStoreOf<S, Key, Value> &&
                               requires(detail::Unwrapped<S> store, const Key& key,
                                        Reply<Value> reply) { store.load(key, std::move(reply)); };

namespace detail {

template <class Store, class Key, class Value, class AnyReply>
concept SavesWith = requires(Store& store, const Key& key, const Value& value, AnyReply reply) {
  store.save(key, value, std::move(reply));
};

}  // namespace detail

/// Also has `save(key, value, Reply<void>)`, or with a `Reply<Value>` for the row as stored, and
/// `erase(key, Reply<void>)`. Values must be copyable. These are used where present:
///
/// - `save_many(rows, Reply<void>)`, and `update(key, change, Reply<Value>)`.
/// - `check(key, value)`, as in a `StoreOf`.
template <class S, class Key, class Value>
concept AsyncStoreOf = AsyncReadableStoreOf<S, Key, Value> && std::copy_constructible<Value> &&
                       (detail::SavesWith<detail::Unwrapped<S>, Key, Value, Reply<void>> ||
                        detail::SavesWith<detail::Unwrapped<S>, Key, Value, Reply<Value>>) &&
                       requires(detail::Unwrapped<S> store, const Key& key, Reply<void> reply) {
                         store.erase(key, std::move(reply));
                       };

namespace detail {

/// Invalidates the keys, or without them everything. A store's `listen` takes one.
template <class Key>
using Invalidator = std::function<void(std::optional<std::vector<Key>>)>;

/// The optional functions, of a store that is already unwrapped.
template <class Store, class Key>
concept LoadsMany = requires(Store& store, const std::vector<Key>& keys) { store.load_many(keys); };

template <class Store, class Key>
concept ErasesMany =
    requires(Store& store, const std::vector<Key>& keys) { store.erase_many(keys); };

template <class Store, class Key, class Value>
concept SavesMany = requires(Store& store, const std::vector<std::pair<Key, Value>>& rows) {
  store.save_many(rows);
};

template <class Store>
concept HasTransactions =
    requires(Store& store, const std::function<void()>& work) { store.transaction(work); };

template <class Store, class Key, class Value>
concept UpdatesAtomically =
    requires(Store& store, const Key& key, const std::function<void(Value&)>& edit) {
      { store.update(key, edit) } -> std::convertible_to<std::optional<Value>>;
    };

template <class Store, class Key, class Value>
concept LoadsManyAsync =
    requires(Store& store, const std::vector<Key>& keys, BatchReply<Value> reply) {
      store.load_many(keys, std::move(reply));
    };

template <class Store, class Key, class Value>
concept SavesManyAsync = requires(Store& store, const std::vector<std::pair<Key, Value>>& rows,
                                  Reply<void> reply) { store.save_many(rows, std::move(reply)); };

template <class Store, class Key, class Value>
concept UpdatesAsync =
    requires(Store& store, const Key& key, const std::function<void(Value&)>& edit,
             Reply<Value> reply) { store.update(key, edit, std::move(reply)); };

template <class Store, class Key, class Value>
void check_row(Store& store, const Key& key, const Value& value) {
  if constexpr (requires { store.check(key, value); }) store.check(key, value);
}

/// Runs `work` in a transaction, if the store has them.
template <class Store>
void atomically_if_able(Store& store, const std::function<void()>& work) {
  if constexpr (HasTransactions<Store>) {
    require_finished<decltype(store.transaction(work))>();
    store.transaction(work);
  } else {
    work();
  }
}

template <class Store, class Key, class Value>
void save_all(Store& store, const std::vector<std::pair<Key, Value>>& rows) {
  require_finished<decltype(store.save(rows[0].first, rows[0].second))>();
  if constexpr (SavesMany<Store, Key, Value>) {
    require_finished<decltype(store.save_many(rows))>();
    if (!rows.empty()) store.save_many(rows);
  } else {
    for (const auto& [key, value] : rows) static_cast<void>(store.save(key, value));
  }
}

/// Throws `InvalidArgument` unless a batch loader gave a result for each key.
inline void require_one_for_each(std::size_t results, std::size_t keys) {
  if (results == keys) return;
  throw InvalidArgument{"a batch loader returned " + std::to_string(results) + " results for " +
                        std::to_string(keys) + " keys"};
}

}  // namespace detail
}  // namespace cachewright
