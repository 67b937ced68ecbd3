#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/cache/read_through.hpp"
#include "cachewright/cache/through_writes.hpp"

namespace cachewright {

/// A cache that owns its store, and writes to it before it returns.
///
/// The writes throw what the store throws, unchanged, and `WriteError` if the shared tier fails.
/// Either way the cache is left equal to the store. See `BasicCache` for the `_async` forms.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
class WriteThrough : public ReadThrough<Key, Value, Eviction> {
  using Base = ReadThrough<Key, Value, Eviction>;

 public:
  /// Takes a `StoreOf` or an `AsyncStoreOf` by value; `std::ref` and `std::shared_ptr` work too.
  template <class Store>
    requires(!std::derived_from<Store, Base>)
  explicit WriteThrough(Store store, Options<Key, Value> options = {})
      : Base{std::move(options),
             detail::make_writable<detail::Source, detail::StoreSink, Key, Value>(
                 std::move(store))} {}

  /// Saves the row, and caches it unless another write to the key overlapped.
  void put(const Key& key, Value value) {
    std::optional<Value> row{std::move(value)};
    this->engine().write_here([&](Writing writing) { return Writes::put(writing, key, row); });
  }

  template <CompletionFor<void> Done = Awaited>
  auto put_async(Key key, Value value, Done done = {}) {
    const detail::AnyKey any = detail::any_key(key);
    return start<void>(
        {&any, 1}, done,
        [key = std::move(key), row = std::optional<Value>{std::move(value)}](
            Writing writing, auto&) mutable { return Writes::put(writing, key, row); });
  }

  /// Saves the rows, in one transaction if the store has them, and invalidates their keys.
  void put_many(const std::vector<std::pair<Key, Value>>& rows) {
    this->engine().write_here([&](Writing writing) { return Writes::put_many(writing, rows); });
  }

  template <CompletionFor<void> Done = Awaited>
  auto put_many_async(std::vector<std::pair<Key, Value>> rows, Done done = {}) {
    const std::vector<detail::AnyKey> keys = detail::keys_of(rows);
    return start<void>(keys, done, [rows = std::move(rows)](Writing writing, auto&) {
      return Writes::put_many(writing, rows);
    });
  }

  void erase(const Key& key) {
    this->engine().write_here([&](Writing writing) { return Writes::erase(writing, key); });
  }

  template <CompletionFor<void> Done = Awaited>
  auto erase_async(const Key& key, Done done = {}) {
    const detail::AnyKey any = detail::any_key(key);
    return start<void>({&any, 1}, done,
                       [key](Writing writing, auto&) { return Writes::erase(writing, key); });
  }

  /// Applies `edit` to the stored row, atomically, and returns the new value; empty if there is no
  /// row. `edit` may run more than once.
  ///
  /// If the store has no atomic `update`, this cache's own writes take turns instead. That is not
  /// enough over a shared tier or in a transaction, so there it throws `InvalidArgument`.
  template <std::invocable<Value&> Edit>
  Ref<Value> update(const Key& key, Edit&& edit) {
    detail::require_finished<std::invoke_result_t<Edit&, Value&>>();
    const auto apply = [&](Value& value) { static_cast<void>(edit(value)); };
    Ref<Value> updated;
    this->engine().write_here(
        [&](Writing writing) { return Writes::update(writing, key, apply, updated); });
    return updated;
  }

  template <std::invocable<Value&> Edit, CompletionFor<Ref<Value>> Done = Awaited>
  auto update_async(const Key& key, Edit edit, Done done = {}) {
    detail::require_finished<std::invoke_result_t<Edit&, Value&>>();
    const detail::AnyKey any = detail::any_key(key);
    const auto apply = [edit = std::make_shared<Edit>(std::move(edit))](Value& value) {
      static_cast<void>((*edit)(value));
    };
    return start<Ref<Value>>({&any, 1}, done, [key, apply](Writing writing, Ref<Value>& updated) {
      return Writes::update(writing, key, apply, updated);
    });
  }

 private:
  using Writes = detail::ThroughWrites<Key, Value>;
  using Writing = detail::Writing;

  template <class Result, class Done, class Steps>
  auto start(detail::AnyKeys keys, Done& done, Steps steps) {
    detail::Engine& engine = this->engine();
    const bool may_block = !engine.source()->is_async() || engine.may_block_on_keys();
    return detail::begin_write_call<Result>(
        engine, {.ordered = keys, .may_block = may_block, .is_in_unit = true}, done,
        std::move(steps));
  }
};

}  // namespace cachewright
