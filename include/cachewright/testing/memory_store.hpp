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
      for (std::unique_lock lock{mutex_}; rows_.contains(key);) {
        const Stored seen = rows_.at(key);
        lock.unlock();
        edit(row.emplace(seen.value));
        lock.lock();
        if (!rows_.contains(key) || rows_.at(key).version != seen.version) continue;
        return static_cast<void>(rows_.at(key) = {*row, ++version_});
      }
      row.reset();
    });
    return row;
  }

  /// These two bypass the faults and the cache, as someone at the database's console would.
  [[nodiscard]] Row peek(const Key& key) const {
    const std::lock_guard lock{mutex_};
    const auto found = rows_.find(key);
    return found != rows_.end() ? Row{found->second.value} : std::nullopt;
  }

  void set(const Key& key, Row row) {
    const std::lock_guard lock{mutex_};
    rows_.erase(key);
    if (row) rows_.emplace(key, Stored{std::move(*row), ++version_});
  }

  Faults faults;

 private:
  struct Stored {
    Value value;
    std::uint64_t version;
  };

  mutable std::mutex mutex_;
  std::unordered_map<Key, Stored, detail::KeyHash, detail::KeyEqual> rows_;
  std::uint64_t version_ = 0;
};

}  // namespace cachewright::testing
