#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/codec/stored_fields.hpp"
#include "cachewright/codec/value_bytes.hpp"
#include "cachewright/core/synchronous.hpp"
#include "cachewright/ports/store.hpp"
#include "cachewright/write_behind/destination.hpp"

namespace cachewright::detail {

/// A store that knows its own constraints, as `MySqlTable` does. See `mysql::TableBehind`.
template <class Store>
concept TableStore = requires(Store& store) { written_behind(store); };

template <class Store>
[[nodiscard]] auto table_of(Store& store) {
  if constexpr (TableStore<Store>) {
    return written_behind(store);
  } else {
    return nullptr;
  }
}

/// Throws `Undecodable`.
template <class Value>
[[nodiscard]] Decoded<Value> decode_change(const std::string& bytes,
                                           std::optional<Value>&& base = {}) {
  Decoded<Value> decoded = decode_over<Value>(bytes, std::move(base));
  if (!decoded.value) throw Undecodable{"value", decoded.has_codec_failed};
  return decoded;
}

/// Decodes changes, and calls the store with them.
template <class Key, class Value, class Store>
class StoreDestination final : public Destination {
 public:
  explicit StoreDestination(Store& store) : store_{store} {}

  [[nodiscard]] Abilities abilities() const noexcept override {
    return {HasTransactions<Store>, SavesMany<Store, Key, Value>, ErasesMany<Store, Key>, is_table};
  }

  WriteRules ask_rules() override {
    if constexpr (is_table) return table_.rules();
    return {};
  }

  std::string inspect(const Change& change) override {
    static_cast<void>(key_of(change));
    if (!change.value || !decode_change<Value>(*change.value).lacks_fields) return {};
    std::string names = ",";
    for (const std::string& name : names_in(change)) names.append(name) += ',';
    return names;
  }

  bool can_load(const Change& change) noexcept override try {
    static_cast<void>(store_.load(key_of(change)));
    return true;
  } catch (...) {
    return false;
  }

  void transaction(const std::function<void()>& work) override { atomically_if_able(store_, work); }

  void write(Run run) override {
    if (!run.front()->value) return erase(keys_of(run));
    bool lacks_fields = false;
    Rows rows = rows_of(run, lacks_fields);
    if (lacks_fields) {
      if constexpr (is_table) return table_.save(rows, names_in(*run.front()));
      if constexpr (!is_table) fill_from_store(run, rows);
    }
    save_all(store_, rows);
  }

  std::vector<std::exception_ptr> write_each(Run run) override {
    if constexpr (is_table) {
      if (!run.front()->value) return table_.erase_each(keys_of(run));
      bool lacks_fields = false;
      return table_.save_each(rows_of(run, lacks_fields), names_in(*run.front()));
    }
    return {};
  }

  void keep_receipt(const std::string& journal, const std::string& bytes) override {
    if constexpr (is_table) table_.keep_receipt(journal, bytes);
  }

  std::optional<std::string> receipt(const std::string& journal) override {
    if constexpr (is_table) return table_.receipt(journal);
    return std::nullopt;
  }

  static constexpr bool is_table = TableStore<Store>;

 private:
  using Keys = std::vector<Key>;
  using Rows = std::vector<std::pair<Key, Value>>;

  static Key key_of(const Change& change) {
    if (std::optional<Key> key = parse_key<Key>(change.key)) return std::move(*key);
    throw Undecodable{"key", HasCodec<Key>};
  }

  static Keys keys_of(Run run) {
    Keys keys;
    keys.reserve(run.size());
    for (const Change* change : run) keys.push_back(key_of(*change));
    return keys;
  }

  static Rows rows_of(Run run, bool& lacks_fields) {
    Rows rows;
    rows.reserve(run.size());
    for (const Change* change : run) {
      Decoded<Value> decoded = decode_change<Value>(change->value.value());
      rows.emplace_back(key_of(*change), std::move(decoded.value).value());
      lacks_fields = decoded.lacks_fields;
    }
    return rows;
  }

  static std::vector<std::string> names_in(const Change& change) {
    std::vector<std::string> names;
    for_each_stored_field(change.value.value(), [&](std::string_view name, std::string_view) {
      names.emplace_back(name);
    });
    return names;
  }

  void fill_from_store(Run run, Rows& rows) {
    std::vector<std::optional<Value>> stored;
    if constexpr (LoadsMany<Store, Key>) {
      stored = store_.load_many(keys_of(run));
      require_one_for_each(stored.size(), rows.size());
    } else {
      for (const auto& row : rows) stored.emplace_back(store_.load(row.first));
    }
    for (std::size_t at = 0; at < rows.size(); ++at) {
      rows[at].second =
          decode_change<Value>(run[at]->value.value(), std::move(stored[at])).value.value();
    }
  }

  void erase(const Keys& keys) {
    require_finished<decltype(store_.erase(keys.front()))>();
    if constexpr (ErasesMany<Store, Key>) {
      require_finished<decltype(store_.erase_many(keys))>();
      store_.erase_many(keys);
    } else {
      static_cast<void>(store_.erase(keys.front()));
    }
  }

  Store& store_;
  decltype(table_of(store_)) table_ = table_of(store_);
};

}  // namespace cachewright::detail
