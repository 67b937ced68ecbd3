#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/core/store.hpp"
#include "cachewright/core/store_notices.hpp"
#include "cachewright/core/transaction.hpp"

namespace cachewright::detail {

/// Where the read path gets rows. Virtual, so that the path is compiled once for all loaders.
template <class Key, class Value>
class Source {
 public:
  using Row = std::optional<Value>;

  virtual ~Source() = default;

  virtual Row load(const Key& key) = 0;

  /// Only if `can_batch`.
  virtual std::vector<Row> load_many(const std::vector<Key>& keys) = 0;
  [[nodiscard]] virtual bool can_batch() const noexcept = 0;

  /// See `ReadableStoreOf`.
  virtual std::optional<std::string> identity(const Key& /*key*/) { return std::nullopt; }

  /// Null if the source cannot tell of changes. Otherwise it does, until the result is destroyed.
  virtual std::shared_ptr<void> listen(const Invalidator<Key>& /*invalidate*/) { return nullptr; }

  /// A change that is newer than anything in the shared tier or the store.
  virtual std::optional<Row> pending(const Key& /*key*/) { return std::nullopt; }
  [[nodiscard]] virtual bool has_journal() const noexcept { return false; }

  /// Around a `write`, in which the user changes the store. The second is only if that returns.
  virtual void before_write(UnitOfWork& /*unit*/, const std::vector<Key>& /*keys*/,
                            Duration /*timeout*/) {}
  virtual void after_write(UnitOfWork& /*unit*/, const std::vector<Key>& /*keys*/) {}
};

template <class Row>
[[nodiscard]] std::vector<Row> one_for_each(std::vector<Row> rows, std::size_t keys) {
  if (rows.size() != keys) {
    throw InvalidArgument{"a batch loader returned " + std::to_string(rows.size()) +
                          " results for " + std::to_string(keys) + " keys"};
  }
  return rows;
}

/// A loader or batch loader. `Load` may be a reference.
template <class Key, class Value, class Load>
class LoaderSource final : public Source<Key, Value> {
 public:
  using Row = std::optional<Value>;

  static_assert(LoaderOf<Load, Key, Value> || BatchLoaderOf<Load, Key, Value>,
                "a loader must take a key and return std::optional<Value>, or take a vector of "
                "keys and return a vector of those");

  explicit LoaderSource(Load load) : load_{std::forward<Load>(load)} {}

  Row load(const Key& key) override {
    if constexpr (LoaderOf<Load, Key, Value>) {
      return load_(key);
    } else {
      return std::move(one_for_each(load_many({key}), 1).front());
    }
  }

  std::vector<Row> load_many(const std::vector<Key>& keys) override {
    if constexpr (!LoaderOf<Load, Key, Value>) {
      if constexpr (BatchLoaderOf<Load, Key, Value>) return load_(keys);
    }
    return {};
  }

  [[nodiscard]] bool can_batch() const noexcept override { return !LoaderOf<Load, Key, Value>; }

 private:
  Load load_;
};

/// The reading half of a store, as the interface `Base`.
template <class Key, class Value, class Store, class Base = Source<Key, Value>>
class StoreSource : public Base {
 public:
  using Row = std::optional<Value>;

  explicit StoreSource(Store store) : store_{std::move(store)} {
    if constexpr (is_a<Store, std::shared_ptr> || is_a<Store, std::unique_ptr>) {
      require(store_ != nullptr, "the store is a null pointer");
    }
  }

  Row load(const Key& key) override { return store().load(key); }

  std::vector<Row> load_many(const std::vector<Key>& keys) override {
    if constexpr (has_load_many) return store().load_many(keys);
    return {};
  }

  [[nodiscard]] bool can_batch() const noexcept override { return has_load_many; }

  std::optional<std::string> identity(const Key& key) override {
    if constexpr (requires { store().identity(key); }) return store().identity(key);
    return std::nullopt;
  }

  std::shared_ptr<void> listen(const Invalidator<Key>& invalidate) override {
    if constexpr (can_listen) return store().listen(invalidate);
    return nullptr;
  }

 protected:
  Unwrapped<Store> store() noexcept { return unwrap(store_); }

 private:
  static constexpr bool has_load_many =
      requires(Unwrapped<Store> store, const std::vector<Key>& keys) { store.load_many(keys); };
  static constexpr bool can_listen = requires(Unwrapped<Store> store, Invalidator<Key> invalidate) {
    { store.listen(invalidate) } -> std::same_as<std::shared_ptr<void>>;
  };

  Store store_;
};

}  // namespace cachewright::detail
