#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "cachewright/cache/async_store.hpp"
#include "cachewright/cache/sources.hpp"
#include "cachewright/engine/unit_turns.hpp"

namespace cachewright::detail {

/// A store that `WriteThrough` writes to, apart from its type.
template <class Key, class Value>
class Sink : public Source {
 public:
  using Rows = std::vector<std::pair<Key, Value>>;

  virtual void check(const Key& key, const Value& value) = 0;

  virtual Procedure load_row(Waiting waiting, const Key& key, std::optional<Value>& row) = 0;

  /// `row` has the value, and then the row as stored, or nothing if that is not known.
  virtual Procedure save(Waiting waiting, const Key& key, std::optional<Value>& row) = 0;

  /// In one transaction, if the store has them.
  virtual Procedure save_many(Waiting waiting, const Rows& rows) = 0;
  virtual Procedure erase(Waiting waiting, const Key& key) = 0;

  /// Only if `can_update`. It is atomic.
  virtual Procedure update(Waiting waiting, const Key& key, const std::function<void(Value&)>& edit,
                           std::optional<Value>& row) = 0;
  [[nodiscard]] virtual bool can_update() const noexcept = 0;

  /// Where the store has no atomic update, the cache's writes to a key take turns.
  Procedure take_turn(Call& call, UnitOfWork& unit, AnyKeys keys, bool is_alone) {
    return can_update() ? Procedure{} : turns_.take(call, unit, keys, is_alone);
  }

  Procedure before_write(Call& call, UnitOfWork& unit, AnyKeys keys) final {
    return take_turn(call, unit, keys, true);
  }

  /// See `UnitTurns`.
  void edit(const AnyKey& key, FunctionRef<void()> work) { turns_.edit(key, work); }

 private:
  UnitTurns turns_{key_type<Key>};
};

template <class Key, class Value, class Store>
class BlockingSink final : public StoreSource<Key, Value, Store, Sink<Key, Value>> {
  using Base = StoreSource<Key, Value, Store, Sink<Key, Value>>;
  using Base::store;

 public:
  using Base::Base;

  void check(const Key& key, const Value& value) override { check_row(store(), key, value); }

  Procedure load_row(Waiting /*waiting*/, const Key& key, std::optional<Value>& row) override {
    replace<Value>(row, store().load(key));
    return {};
  }

  Procedure save(Waiting /*waiting*/, const Key& key, std::optional<Value>& row) override {
    using Result = decltype(store().save(key, std::as_const(*row)));
    require_finished<Result>();
    if constexpr (std::same_as<Result, std::optional<Value>> ||
                  (std::same_as<Result, Value> && !std::is_arithmetic_v<Value>)) {
      replace<Value>(row, store().save(key, std::as_const(*row)));
    } else {
      static_cast<void>(store().save(key, std::as_const(*row)));
    }
    return {};
  }

  Procedure save_many(Waiting /*waiting*/, const Base::Rows& rows) override {
    atomically_if_able(store(), [&] { save_all(store(), rows); });
    return {};
  }

  Procedure erase(Waiting /*waiting*/, const Key& key) override {
    require_finished<decltype(store().erase(key))>();
    static_cast<void>(store().erase(key));
    return {};
  }

  Procedure update(Waiting /*waiting*/, [[maybe_unused]] const Key& key,
                   [[maybe_unused]] const std::function<void(Value&)>& edit,
                   [[maybe_unused]] std::optional<Value>& row) override {
    if constexpr (has_update) replace<Value>(row, store().update(key, edit));
    return {};
  }

  [[nodiscard]] bool can_update() const noexcept override { return has_update; }

 private:
  static constexpr bool has_update = UpdatesAtomically<typename Base::Plain, Key, Value>;
};

template <class Key, class Value, class Store>
class AsyncSink final : public StoreSource<Key, Value, Store, Sink<Key, Value>> {
  using Base = StoreSource<Key, Value, Store, Sink<Key, Value>>;
  using Base::store;

 public:
  using Base::Base;

  void check(const Key& key, const Value& value) override { check_row(store(), key, value); }

  Procedure load_row(Waiting waiting, const Key& key, std::optional<Value>& row) override {
    return calls_.load(waiting, key, row);
  }

  Procedure save(Waiting waiting, const Key& key, std::optional<Value>& row) override {
    return calls_.save(waiting, key, row);
  }

  Procedure save_many(Waiting waiting, const Base::Rows& rows) override {
    return calls_.save_many(waiting, rows);
  }

  Procedure erase(Waiting waiting, const Key& key) override { return calls_.erase(waiting, key); }

  Procedure update([[maybe_unused]] Waiting waiting, [[maybe_unused]] const Key& key,
                   [[maybe_unused]] const std::function<void(Value&)>& edit,
                   [[maybe_unused]] std::optional<Value>& row) override {
    if constexpr (has_update) return calls_.update(waiting, key, edit, row);
    return {};
  }

  [[nodiscard]] bool can_update() const noexcept override { return has_update; }

 private:
  static constexpr bool has_update = UpdatesAsync<typename Base::Plain, Key, Value>;

  AsyncStore<Key, Value, typename Base::Plain> calls_{store()};
};

template <class Key, class Value, class Store>
using StoreSink = std::conditional_t<AsyncStoreOf<Store, Key, Value>, AsyncSink<Key, Value, Store>,
                                     BlockingSink<Key, Value, Store>>;

}  // namespace cachewright::detail
