#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "cachewright/core/synchronous.hpp"
#include "cachewright/policy/source.hpp"

namespace cachewright::detail {

/// A source that can be written to.
template <class Key, class Value>
class Sink : public Source<Key, Value> {
 public:
  using Row = std::optional<Value>;
  using Rows = std::vector<std::pair<Key, Value>>;

  virtual void check(const Key& key, const Value& value) = 0;

  /// Returns the row as stored, or nothing if that is not known.
  virtual Row save(const Key& key, Value value) = 0;

  /// In one transaction, if the store has them.
  virtual void save_many(const Rows& rows) = 0;
  virtual void erase(const Key& key) = 0;

  /// Atomic only if `can_update`.
  virtual Row update(const Key& key, const std::function<void(Value&)>& change) = 0;
  [[nodiscard]] virtual bool can_update() const noexcept = 0;
};

/// A store, as the interface `Interface`.
template <class Key, class Value, class Store, class Interface>
class StoreSink : public StoreSource<Key, Value, Store, Interface> {
  using Base = StoreSource<Key, Value, Store, Interface>;

 protected:
  using Base::store;

 public:
  using Row = std::optional<Value>;
  using Rows = std::vector<std::pair<Key, Value>>;
  using Base::Base;

  void check(const Key& key, const Value& value) override {
    if constexpr (requires { store().check(key, value); }) store().check(key, value);
  }

  Row save(const Key& key, Value value) override {
    using Result = decltype(store().save(key, std::as_const(value)));
    require_finished<Result>();
    if constexpr (std::same_as<Result, Row> ||
                  (std::same_as<Result, Value> && !std::is_arithmetic_v<Value>)) {
      return store().save(key, std::as_const(value));
    } else {
      static_cast<void>(store().save(key, std::as_const(value)));
      return Row{std::move(value)};
    }
  }

  void save_many(const Rows& rows) override {
    const std::function<void()> work = [&] {
      if constexpr (requires { store().save_many(rows); }) {
        require_finished<decltype(store().save_many(rows))>();
        if (!rows.empty()) store().save_many(rows);
      } else {
        for (const auto& [key, value] : rows) static_cast<void>(store().save(key, value));
      }
    };
    if constexpr (requires { store().transaction(work); }) {
      require_finished<decltype(store().transaction(work))>();
      store().transaction(work);
    } else {
      work();
    }
  }

  void erase(const Key& key) override {
    require_finished<decltype(store().erase(key))>();
    static_cast<void>(store().erase(key));
  }

  Row update(const Key& key, const std::function<void(Value&)>& change) override {
    if constexpr (has_update) {
      return store().update(key, change);
    } else {
      Row row = this->load(key);
      if (!row) return row;
      change(*row);
      check(key, *row);
      return save(key, std::move(*row));
    }
  }

  [[nodiscard]] bool can_update() const noexcept override { return has_update; }

 private:
  static constexpr bool has_update =
      requires(Unwrapped<Store> its, const Key& key, const std::function<void(Value&)>& change) {
        { its.update(key, change) } -> std::convertible_to<Row>;
      };
};

template <template <class, class, class> class Made, class Key, class Value, class Store,
          class... Rest>
[[nodiscard]] std::unique_ptr<Source<Key, Value>> make_sink(Store store, const Rest&... rest) {
  static_assert(StoreOf<Store, Key, Value>,
                "a store needs load(key) -> std::optional<Value>, save(key, value) and erase(key)");
  if constexpr (StoreOf<Store, Key, Value>)
    return std::make_unique<Made<Key, Value, Store>>(std::move(store), rest...);
  return nullptr;
}

}  // namespace cachewright::detail
