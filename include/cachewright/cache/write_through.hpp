#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/cache/read_through.hpp"
#include "cachewright/cache/sinks.hpp"

namespace cachewright {

/// A cache that owns its store, and writes to it before it returns.
///
/// The writes throw what the store throws, unchanged, and `WriteError` if the shared tier fails.
/// Either way the cache is left equal to the store.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
class WriteThrough : public ReadThrough<Key, Value, Eviction> {
  using Base = ReadThrough<Key, Value, Eviction>;

 public:
  /// Takes a `StoreOf<Key, Value>` by value; `std::ref` and `std::shared_ptr` work too.
  template <class Store>
    requires(!std::derived_from<Store, Base>)
  explicit WriteThrough(Store store, Options<Key, Value> options = {})
      : Base{std::move(options),
             detail::make_writable<detail::Source, detail::StoreSink, Key, Value>(
                 std::move(store))} {}

  /// Saves the row, and caches it unless another write to the key overlapped.
  void put(const Key& key, Value value) {
    const Access access{*this};
    access.check(key, value);
    const detail::AnyKey any = detail::any_key(key);
    access.write_one(any, false, [&] { return access.sink.save(key, std::move(value)); });
  }

  /// Saves the rows, in one transaction if the store has them, and invalidates their keys.
  void put_many(const std::vector<std::pair<Key, Value>>& rows) {
    const Access access{*this};
    std::vector<detail::AnyKey> keys;
    for (const auto& [key, value] : rows) {
      access.check(key, value);
      keys.push_back(detail::any_key(key));
    }
    access.write(keys, false, [&](detail::UnitOfWork&) { access.sink.save_many(rows); });
  }

  void erase(const Key& key) {
    const Access access{*this};
    const detail::AnyKey any = detail::any_key(key);
    access.write({&any, 1}, false, [&](detail::UnitOfWork&) { access.sink.erase(key); });
  }

  /// Applies `edit` to the stored row, atomically, and returns the new value; empty if there is no
  /// row. `edit` may run more than once.
  ///
  /// If the store has no atomic `update`, this cache's own writes take turns instead. That is not
  /// enough over a shared tier or in a transaction, so there it throws `InvalidArgument`.
  template <std::invocable<Value&> Edit>
  Ref<Value> update(const Key& key, Edit&& edit) {
    detail::require_finished<std::invoke_result_t<Edit&, Value&>>();
    const Access access{*this};
    const auto* unit = detail::UnitOfWork::current();
    detail::require(
        access.sink.can_update() ||
            !(this->has_shared_tier() || (unit != nullptr && unit->is_transaction())),
        "over a shared tier or in a transaction, update needs a store with an atomic update");
    const detail::AnyKey any = detail::any_key(key);
    const auto guarded_edit = [&](Value& value) { access.sink.edit(any, [&] { edit(value); }); };
    return Base::Node::value_of(
        access.write_one(any, true, [&] { return access.sink.update(key, guarded_edit); }));
  }

 private:
  /// One call's way to the store. The cache may be destroyed while the call is in there.
  struct Access {
    explicit Access(const WriteThrough& cache) : engine{cache.engine()} { engine.require_here(); }

    /// Refuses a row before the store has it, rather than keeping it from the shared tier.
    void check(const Key& key, const Value& value) const {
      sink.check(key, value);
      if constexpr (detail::Shareable<Key, Value>) {
        if (engine.settings().remote != nullptr) static_cast<void>(detail::encode_value(value));
      }
    }

    /// Runs `work(unit)` with the keys fenced.
    void write(detail::AnyKeys keys, bool is_alone,
               detail::FunctionRef<void(detail::UnitOfWork&)> work) const {
      // A unit that goes on may yet need the key to itself.
      is_alone = is_alone || detail::UnitOfWork::current() != nullptr;
      detail::UnitOfWork::run([&](detail::UnitOfWork& unit) {
        sink.take_turn(unit, keys, is_alone, engine.settings().timeout);
        engine.announce(unit, keys);
        work(unit);
      });
    }

    /// The same for a `save` that returns the row as stored, which is cached if it may be.
    Ref<detail::Node> write_one(const detail::AnyKey& key, bool is_alone,
                                detail::FunctionRef<std::optional<Value>()> save) const {
      const bool may_cache = detail::UnitOfWork::current() == nullptr;
      Ref<detail::Node> written;
      write({&key, 1}, is_alone, [&](detail::UnitOfWork& unit) {
        detail::Row row{key};
        detail::set_value<Key>(row, save());
        written = engine.offer(unit, key, std::move(row.node), may_cache);
      });
      return written;
    }

    detail::Engine& engine;
    const detail::Pin alive = engine.keep();
    detail::Sink<Key, Value>& sink = static_cast<detail::Sink<Key, Value>&>(*engine.source());
  };
};

}  // namespace cachewright
