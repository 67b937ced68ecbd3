#pragma once

// Calls of an asynchronous store: as procedures, and for a thread that can wait.

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "cachewright/ports/store.hpp"

namespace cachewright::detail {

/// Assigns, also where `Value` cannot be assigned.
template <class Value>
void replace(std::optional<Value>& row, std::optional<Value>&& value) {
  row.reset();
  if (value) row.emplace(std::move(*value));
}

/// The store gets copies of the arguments, since it may go on after the cache has given up.
template <class Key, class Value, class Store>
class AsyncStore {
 public:
  using Rows = std::vector<std::pair<Key, Value>>;

  explicit AsyncStore(Store& store) noexcept : store_{store} {}

  Procedure load(Waiting waiting, const Key& key, std::optional<Value>& row) const {
    const auto load = [this](auto&&... all) { store_.load(std::forward<decltype(all)>(all)...); };
    return ask<Reply<Value>>(waiting, Asking::to_read, load, setter_of(row), key);
  }

  /// `row` has the value, and then the row as stored.
  Procedure save(Waiting waiting, const Key& key, std::optional<Value>& row) const {
    const auto save = [this](auto&&... all) { store_.save(std::forward<decltype(all)>(all)...); };
    if constexpr (SavesWith<Store, Key, Value, Reply<void>>) {
      return ask<Reply<void>>(waiting, Asking::to_write, save, ignore, key, *row);
    } else {
      return ask<Reply<Value>>(waiting, Asking::to_write, save, setter_of(row), key, *row);
    }
  }

  Procedure save_many(Waiting waiting, const Rows& rows) const {
    if constexpr (SavesManyAsync<Store, Key, Value>) {
      const auto save = [this](const Rows& all, Reply<void>&& reply) {
        store_.save_many(all, std::move(reply));
      };
      if (!rows.empty()) co_await ask<Reply<void>>(waiting, Asking::to_write, save, ignore, rows);
    } else {
      for (const auto& [key, value] : rows) {
        std::optional<Value> row{value};
        co_await save(waiting, key, row);
      }
    }
  }

  Procedure erase(Waiting waiting, const Key& key) const {
    const auto erase = [this](const Key& its_key, Reply<void>&& reply) {
      store_.erase(its_key, std::move(reply));
    };
    return ask<Reply<void>>(waiting, Asking::to_write, erase, ignore, key);
  }

  Procedure update(Waiting waiting, const Key& key, const std::function<void(Value&)>& edit,
                   std::optional<Value>& row) const {
    const auto loan = std::make_shared<Loan>(&edit);
    const OnExit ending{[&] { loan->end(); }};
    const std::function<void(Value&)> lent = [loan](Value& value) { loan->apply(value); };
    const auto update = [this](auto&&... all) {
      store_.update(std::forward<decltype(all)>(all)...);
    };
    co_await ask<Reply<Value>>(waiting, Asking::to_write, update, setter_of(row), key, lent);
  }

 private:
  /// An edit refers to its caller's variables, so the store has it only while the caller waits.
  class Loan {
   public:
    explicit Loan(const std::function<void(Value&)>* edit) noexcept : edit_{edit} {}

    void apply(Value& value) {
      const std::scoped_lock lock{mutex_};
      if (edit_ == nullptr) throw Error{"the cache has given this update up"};
      (*edit_)(value);
    }

    void end() noexcept {
      const std::scoped_lock lock{mutex_};
      edit_ = nullptr;
    }

   private:
    std::recursive_mutex mutex_;
    const std::function<void(Value&)>* edit_;
  };

  static void ignore(std::monostate /*nothing*/) noexcept {}

  static auto setter_of(std::optional<Value>& row) noexcept {
    return [&row](std::optional<Value>&& given) { replace(row, std::move(given)); };
  }

  Store& store_;
};

/// An asynchronous store with the functions of a blocking one, for the thread that flushes.
template <class Key, class Value, class Store>
class WaitedStore {
 public:
  WaitedStore(Store& store, Duration timeout) noexcept : store_{store}, limits_{timeout} {}

  std::optional<Value> load(const Key& key) const {
    std::optional<Value> row;
    Call call{never};
    store_.load({call, limits_}, key, row).check();
    return row;
  }

  void save(const Key& key, const Value& value) const {
    std::optional<Value> row{value};
    Call call{never};
    store_.save({call, limits_}, key, row).check();
  }

  void save_many(const std::vector<std::pair<Key, Value>>& rows) const
    requires SavesManyAsync<Store, Key, Value>
  {
    Call call{never};
    store_.save_many({call, limits_}, rows).check();
  }

  void erase(const Key& key) const {
    Call call{never};
    store_.erase({call, limits_}, key).check();
  }

 private:
  AsyncStore<Key, Value, Store> store_;
  ReplyLimits limits_;
};

}  // namespace cachewright::detail
