#pragma once

#include <array>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "cachewright/ports/store.hpp"
#include "cachewright/testing/violation.hpp"

namespace cachewright::testing {

/// Checks what the caches assume of a store, including the optional functions that it has. Throws
/// `ContractViolation`, or what the store throws.
///
/// `key` and `other` must differ and have no rows. `row(key, n)` makes a row for the key, a
/// different one for each `n` from 0 to 40.
template <class Key, class Store, std::invocable<const Key&, int> MakeRow>
  requires StoreOf<Store, Key, std::invoke_result_t<MakeRow, const Key&, int>>
void check_store_contract(Store& store, const Key& key, const Key& other, MakeRow row) {
  using Value = std::invoke_result_t<MakeRow, const Key&, int>;
  using Row = std::optional<Value>;
  const auto expect = ContractViolation::unless;
  const auto has = [&](const Key& which, const Row& wanted) {
    return Row{store.load(which)} == wanted;
  };
  const auto fails = [](const auto& work) {
    try {
      work();
    } catch (const std::domain_error&) {
      return true;
    }
    return false;
  };

  expect(has(key, {}), "a key without a row loads as nothing");
  store.erase(key);
  for (const int n : {1, 0}) {
    static_cast<void>(store.save(key, row(key, n)));
    expect(has(key, row(key, n)) && has(other, {}), "save inserts or replaces its own row alone");
  }
  if constexpr (requires { store.load_many(std::vector{key}); }) {
    expect(store.load_many(std::vector{other, key, key}) ==
               std::vector<Row>{{}, row(key, 0), row(key, 0)},
           "load_many gives a result for each key, in order");
  }
  if constexpr (requires(std::function<void(Value&)> edit) { store.update(key, edit); }) {
    const auto raise = [&](Value& value) {
      int n = 0;
      while (n < 40 && value != row(key, n)) ++n;
      std::this_thread::yield();
      value = row(key, n + 1);
    };
    expect(!store.update(other, raise) && has(other, {}), "update of a missing row does nothing");
    expect(fails([&] {
             store.update(key, [&](Value& value) { raise(value), throw std::domain_error{""}; });
           }) &&
               has(key, row(key, 0)),
           "an edit that throws changes nothing");
    std::atomic<int> raised{0};
    std::array<std::future<void>, 4> writers;
    for (std::future<void>& writer : writers) {
      writer = std::async(std::launch::async, [&] {
        try {
          for (int step = 0; step < 8; ++step) raised += store.update(key, raise) ? 1 : 0;
        } catch (const Conflict&) {  // NOLINT(bugprone-empty-catch): it was not applied.
        }
      });
    }
    for (std::future<void>& writer : writers) writer.get();
    expect(raised > 0 && store.update(key, raise) == row(key, raised + 1),
           "concurrent updates lose nothing, and return the new row");
  }
  if constexpr (requires(std::function<void()> work) { store.transaction(work); }) {
    expect(
        fails([&] { store.transaction([&] { store.erase(key), throw std::domain_error{""}; }); }) &&
            !has(key, {}),
        "a transaction that throws changes nothing");
  }
  const std::vector<std::pair<Key, Value>> rows{{key, row(key, 2)}, {other, row(other, 3)}};
  if constexpr (requires { store.save_many(rows); }) {
    store.save_many(rows);
    expect(has(key, row(key, 2)) && has(other, row(other, 3)), "save_many inserts and replaces");
  }
  if constexpr (requires { store.erase_many(std::vector{key}); }) {
    store.erase_many(std::vector{other});
    expect(has(other, {}) && !has(key, {}), "erase_many removes its own rows alone");
  }
  store.erase(key);
  store.erase(other);
  expect(has(key, {}) && has(other, {}), "erase removes the row");
}

}  // namespace cachewright::testing
