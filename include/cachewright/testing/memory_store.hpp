#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "cachewright/core/key.hpp"
#include "cachewright/testing/faults.hpp"

namespace cachewright::testing {

/// A store in memory, with batches and an atomic update. Thread-safe; give it to a cache by
/// `std::ref`.
template <CacheKey Key, std::copyable Value>
class MemoryStore {
 public:
  using Row = std::optional<Value>;

  Row load(const Key& key) { return std::move(load_many({key}).front()); }

  std::vector<Row> load_many(const std::vector<Key>& keys) {
    std::vector<Row> rows;
    faults.run(Call::load, [&] {
      for (const Key& key : keys) rows.push_back(peek(key));
    });
    return rows;
  }

  void save(const Key& key, const Value& value) { save_many({{key, value}}); }

  void save_many(const std::vector<std::pair<Key, Value>>& rows) {
    faults.run(Call::save, [&] {
      for (const auto& [key, value] : rows) set(key, value);
    });
  }

  void erase(const Key& key) {
    faults.run(Call::erase, [&] { set(key, std::nullopt); });
  }

  /// `edit` runs with no lock held, and again if the row changed meanwhile.
  Row update(const Key& key, const std::function<void(Value&)>& edit) {
    Row row;
    faults.run(Call::update, [&] {
      while (const Stored seen = find(key)) {
        edit(row.emplace(*seen));
        Stored edited = std::make_shared<const Value>(*row);
        const std::scoped_lock lock{mutex_};
        if (Stored& current = rows_[key]; current == seen) return current.swap(edited);
      }
      row.reset();
    });
    return row;
  }

  /// These two bypass the faults and the cache, as someone at the database's console would.
  [[nodiscard]] Row peek(const Key& key) const {
    const Stored row = find(key);
    return row ? Row{*row} : std::nullopt;
  }

  void set(const Key& key, Row row) {
    Stored stored = row ? std::make_shared<const Value>(std::move(*row)) : nullptr;
    const std::scoped_lock lock{mutex_};
    rows_[key].swap(stored);
  }

  Faults faults;

 private:
  using Stored = std::shared_ptr<const Value>;

  [[nodiscard]] Stored find(const Key& key) const {
    const std::scoped_lock lock{mutex_};
    const auto found = rows_.find(key);
    return found != rows_.end() ? found->second : nullptr;
  }

  mutable std::mutex mutex_;
  std::unordered_map<Key, Stored, detail::KeyHash, detail::KeyEqual> rows_;
};

}  // namespace cachewright::testing
