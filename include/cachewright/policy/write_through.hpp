#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/guard/held_turns.hpp"
#include "cachewright/policy/read_through.hpp"
#include "cachewright/policy/sink.hpp"

namespace cachewright {
namespace detail {

/// Where the store has no atomic update, the cache's writes to a key take turns.
template <class Key, class Value>
class SinkWithTurns : public Sink<Key, Value> {
 public:
  /// Without `alone`, the turn may overlap others that are not.
  void take_turn(UnitOfWork& unit, const std::vector<Key>& keys, bool alone, Duration timeout) {
    if (!this->can_update())
      HeldTurns<Key>::in(unit, turns).take(keys, alone, deadline_in(timeout));
  }

  void before_write(UnitOfWork& unit, const std::vector<Key>& keys, Duration timeout) final {
    take_turn(unit, keys, true, timeout);
  }

  const std::shared_ptr<KeyTurns<Key>> turns = std::make_shared<KeyTurns<Key>>();
};

template <class Key, class Value, class Store>
using DirectSink = StoreSink<Key, Value, Store, SinkWithTurns<Key, Value>>;

}  // namespace detail

/// A cache that owns its store, and writes to it before it returns.
///
/// The writes throw what the store throws, unchanged, and `WriteError` if the shared tier fails.
/// Either way the cache is left equal to the store.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
class WriteThrough : public ReadThrough<Key, Value, Eviction> {
  using Base = ReadThrough<Key, Value, Eviction>;
  using Writing = typename Base::Writing;

 public:
  /// Takes a `StoreOf<Key, Value>` by value; `std::ref` and `std::shared_ptr` work too.
  template <class Store>
    requires(!std::derived_from<Store, Base>)
  explicit WriteThrough(Store store, Options<Key, Value> options = {})
      : Base{std::move(options),
             detail::make_sink<detail::DirectSink, Key, Value>(std::move(store))} {}

  /// Saves the row, and caches it unless another write to the key overlapped.
  void put(const Key& key, Value value) {
    check(key, value);
    const bool may_cache = detail::UnitOfWork::current() == nullptr;
    change({key}, false, [&](Writing& write, Sink& store) {
      write.offer(key, store.save(key, std::move(value)), may_cache);
    });
  }

  /// Saves the rows, in one transaction if the store has them, and invalidates their keys.
  void put_many(const std::vector<std::pair<Key, Value>>& rows) {
    std::vector<Key> keys;
    for (const auto& [key, value] : rows) {
      check(key, value);
      keys.push_back(key);
    }
    change(keys, false, [&](Writing&, Sink& store) { store.save_many(rows); });
  }

  void erase(const Key& key) {
    change({key}, false, [&](Writing&, Sink& store) { store.erase(key); });
  }

  /// Applies `edit` to the stored row, atomically, and returns the new value; empty if there is no
  /// row. `edit` may run more than once.
  ///
  /// If the store has no atomic `update`, this cache's own writes take turns instead. That is not
  /// enough over a shared tier or in a transaction, so there it throws `InvalidArgument`.
  template <std::invocable<Value&> Edit>
  Ref<Value> update(const Key& key, Edit&& edit) {
    detail::require_finished<std::invoke_result_t<Edit&, Value&>>();
    const auto* unit = detail::UnitOfWork::current();
    detail::require(
        sink().can_update() ||
            !(this->engine()->remote || (unit != nullptr && unit->is_transaction)),
        "over a shared tier or in a transaction, update needs a store with an atomic update");
    return change({key}, true, [&](Writing& write, Sink& store) {
      const auto guarded_edit = [&](Value& value) {
        detail::HeldTurns<Key>::edit(store.turns, key, [&] { edit(value); });
      };
      return write.offer(key, store.update(key, guarded_edit), unit == nullptr);
    });
  }

 private:
  using Sink = detail::SinkWithTurns<Key, Value>;

  Sink& sink() noexcept { return static_cast<Sink&>(*this->engine()->source); }

  /// Refuses a row before the store has it, rather than failing every read afterwards.
  void check(const Key& key, const Value& value) {
    sink().check(key, value);
    if (this->engine()->remote) static_cast<void>(Base::Engine::encode(value));
  }

  template <class Work>
  decltype(auto) change(const std::vector<Key>& keys, bool alone, Work work) {
    // Copies, since the cache may be destroyed while this or another call is in the store.
    const auto engine = this->engine();
    Sink& store = sink();
    // A unit that goes on may yet need the key to itself.
    alone = alone || detail::UnitOfWork::current() != nullptr;
    engine->home.require_here("this cache");
    return detail::UnitOfWork::run([&](detail::UnitOfWork& unit) -> decltype(auto) {
      store.take_turn(unit, keys, alone, engine->options.timeout);
      return Base::announce(engine, {keys}, [&](Writing& write) { return work(write, store); });
    });
  }
};

}  // namespace cachewright
