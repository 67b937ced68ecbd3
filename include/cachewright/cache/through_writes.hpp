#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "cachewright/cache/sinks.hpp"
#include "cachewright/engine/engine.hpp"

namespace cachewright::detail {

/// The steps of `WriteThrough`'s writes, for callers that block and for those that do not. The
/// arguments must live until the unit of work has ended.
template <class Key, class Value>
class ThroughWrites {
 public:
  using Rows = std::vector<std::pair<Key, Value>>;

  [[nodiscard]] static Sink<Key, Value>& sink_of(const Engine& engine) noexcept {
    return static_cast<Sink<Key, Value>&>(*engine.source());
  }

  /// `row` has the value.
  static Procedure put(Writing writing, const Key& key, std::optional<Value>& row) {
    const AnyKey any = any_key(key);
    check(writing.engine, key, *row);
    co_await take_turn(writing, {&any, 1}, false);
    co_await fence(writing, {&any, 1});
    co_await sink_of(writing.engine).save(writing.waiting, key, row);
    offer(writing, any, std::move(row));
  }

  static Procedure put_many(Writing writing, const Rows& rows) {
    for (const auto& [key, value] : rows) check(writing.engine, key, value);
    const std::vector<AnyKey> keys = keys_of(rows);
    co_await take_turn(writing, keys, false);
    co_await fence(writing, keys);
    co_await sink_of(writing.engine).save_many(writing.waiting, rows);
  }

  static Procedure erase(Writing writing, const Key& key) {
    const AnyKey any = any_key(key);
    co_await take_turn(writing, {&any, 1}, false);
    co_await fence(writing, {&any, 1});
    co_await sink_of(writing.engine).erase(writing.waiting, key);
  }

  static Procedure update(Writing writing, const Key& key, FunctionRef<void(Value&)> edit,
                          Ref<Value>& updated) {
    Sink<Key, Value>& sink = sink_of(writing.engine);
    require(sink.can_update() ||
                (writing.engine.settings().remote == nullptr && !writing.unit.is_transaction()),
            "over a shared tier or in a transaction, update needs a store with an atomic update");
    const AnyKey any = any_key(key);
    const auto guarded_edit = [&](Value& value) { sink.edit(any, [&] { edit(value); }); };
    co_await take_turn(writing, {&any, 1}, true);
    co_await fence(writing, {&any, 1});
    std::optional<Value> row;
    if (sink.can_update()) {
      const std::function<void(Value&)> atomic_edit = std::cref(guarded_edit);
      co_await sink.update(writing.waiting, key, atomic_edit, row);
    } else {
      co_await sink.load_row(writing.waiting, key, row);
      if (!row) co_return;
      guarded_edit(*row);
      sink.check(key, *row);
      co_await sink.save(writing.waiting, key, row);
    }
    updated = TypedNode<Key, Value>::value_of(offer(writing, any, std::move(row)));
  }

 private:
  /// Refuses a row before the store has it, rather than keeping it from the shared tier.
  static void check(const Engine& engine, const Key& key, const Value& value) {
    sink_of(engine).check(key, value);
    if constexpr (Shareable<Key, Value>) {
      if (engine.settings().remote != nullptr) static_cast<void>(encode_value(value));
    }
  }

  /// A unit that goes on may yet need the key to itself.
  static Procedure take_turn(const Writing& writing, AnyKeys keys, bool is_alone) {
    return sink_of(writing.engine)
        .take_turn(writing.waiting.call, writing.unit, keys, is_alone || !writing.is_whole_unit);
  }

  static Procedure fence(const Writing& writing, AnyKeys keys) {
    return writing.engine.add_to_write(writing.waiting.call, writing.unit, {keys},
                                       When::before_change);
  }

  /// The row as stored is cached, if it may be.
  static Ref<Node> offer(const Writing& writing, const AnyKey& key, std::optional<Value>&& stored) {
    Row row{key};
    set_value<Key>(row, std::move(stored));
    return writing.engine.offer(writing.unit, key, std::move(row.node), writing.is_whole_unit);
  }
};

}  // namespace cachewright::detail
