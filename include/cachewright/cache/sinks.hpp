#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "cachewright/cache/sources.hpp"
#include "cachewright/engine/unit_turns.hpp"

namespace cachewright::detail {

/// A store that `WriteThrough` writes to, apart from its type.
template <class Key, class Value>
class Sink : public Source {
 public:
  using Rows = std::vector<std::pair<Key, Value>>;

  virtual void check(const Key& key, const Value& value) = 0;

  /// Returns the row as stored, or nothing if that is not known.
  virtual std::optional<Value> save(const Key& key, Value value) = 0;

  /// In one transaction, if the store has them.
  virtual void save_many(const Rows& rows) = 0;
  virtual void erase(const Key& key) = 0;

  /// Atomic only if `can_update`.
  virtual std::optional<Value> update(const Key& key, const std::function<void(Value&)>& edit) = 0;
  [[nodiscard]] virtual bool can_update() const noexcept = 0;

  /// Where the store has no atomic update, the cache's writes to a key take turns.
  void take_turn(UnitOfWork& unit, AnyKeys keys, bool is_alone, Duration timeout) {
    if (!can_update()) turns_.take(unit, keys, is_alone, timeout);
  }

  void before_write(UnitOfWork& unit, AnyKeys keys, Duration timeout) final {
    take_turn(unit, keys, true, timeout);
  }

  /// See `UnitTurns`.
  void edit(const AnyKey& key, FunctionRef<void()> work) { turns_.edit(key, work); }

 private:
  UnitTurns turns_{key_type<Key>};
};

template <class Key, class Value, class Store>
class StoreSink final : public StoreSource<Key, Value, Store, Sink<Key, Value>> {
  using Base = StoreSource<Key, Value, Store, Sink<Key, Value>>;
  using Base::store;

 public:
  using Base::Base;

  void check(const Key& key, const Value& value) override { check_row(store(), key, value); }

  std::optional<Value> save(const Key& key, Value value) override {
    using Result = decltype(store().save(key, std::as_const(value)));
    require_finished<Result>();
    if constexpr (std::same_as<Result, std::optional<Value>> ||
                  (std::same_as<Result, Value> && !std::is_arithmetic_v<Value>)) {
      return store().save(key, std::as_const(value));
    } else {
      static_cast<void>(store().save(key, std::as_const(value)));
      return std::optional<Value>{std::move(value)};
    }
  }

  void save_many(const Base::Rows& rows) override {
    atomically_if_able(store(), [&] { save_all(store(), rows); });
  }

  void erase(const Key& key) override {
    require_finished<decltype(store().erase(key))>();
    static_cast<void>(store().erase(key));
  }

  std::optional<Value> update(const Key& key, const std::function<void(Value&)>& edit) override {
    if constexpr (has_update) {
      return store().update(key, edit);
    } else {
      std::optional<Value> row = store().load(key);
      if (!row) return row;
      edit(*row);
      check(key, *row);
      return save(key, std::move(*row));
    }
  }

  [[nodiscard]] bool can_update() const noexcept override { return has_update; }

 private:
  static constexpr bool has_update = UpdatesAtomically<typename Base::Plain, Key, Value>;
};

}  // namespace cachewright::detail
