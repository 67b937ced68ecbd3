#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/cache/async_store.hpp"
#include "cachewright/cache/sources.hpp"
#include "cachewright/write_behind/store_destination.hpp"
#include "cachewright/write_behind/writer.hpp"

namespace cachewright::detail {

/// A store that `WriteBehind` writes to, apart from its type.
template <class Key, class Value>
class CheckedStore : public FlushedStore {
 public:
  /// Returns the value's bytes, or throws if it could never be saved.
  virtual std::string checked_bytes(const Key& key, const Value& value) = 0;

  std::string checked_bytes(const Row& row) final {
    return checked_bytes(key_in<Key>(row.key), TypedNode<Key, Value>::of(*row.node).value());
  }

  [[nodiscard]] std::string text_of(const AnyKey& key) const final {
    return key_text(key_in<Key>(key));
  }
};

template <class Key, class Value, class Store>
class JournaledStore final : public StoreSource<Key, Value, Store, CheckedStore<Key, Value>> {
  using Base = StoreSource<Key, Value, Store, CheckedStore<Key, Value>>;
  using Base::store;

 public:
  /// `timeout` bounds the wait for an asynchronous store's replies.
  JournaledStore(Store its_store, Duration timeout)
      : Base{std::move(its_store)}, blocking_{as_blocking(timeout)} {}

  using Base::checked_bytes;

  Destination& destination() noexcept override { return destination_; }

  std::string checked_bytes(const Key& key, const Value& value) override {
    before_writing([&] { check_row(store(), key, value); });
    return encode_value(value);
  }

  FlushedStore::Replayed replay(Row& row, ChangeLog& log, const std::string& name) override {
    std::vector<Change> partial;
    std::optional<std::optional<Value>> found;
    log.history(name, [&](Change change) {
      Decoded<Value> decoded =
          change.value ? decode_change<Value>(*change.value) : Decoded<Value>{};
      if (decoded.lacks_fields) partial.push_back(std::move(change));
      if (!decoded.lacks_fields) found.emplace(std::move(decoded.value));
      return decoded.lacks_fields;
    });
    if (!found && partial.empty()) return {};
    if (!found) found.emplace(blocking_.load(key_in<Key>(row.key)));
    FlushedStore::Replayed replayed{true};
    if (destination_.is_table && !*found && !partial.empty())
      replayed.lacks_defaults_since = partial.back().number;
    for (; !partial.empty(); partial.pop_back())
      found.emplace(decode_change<Value>(partial.back().value.value(), std::move(*found)).value);
    set_value<Key>(row, std::move(*found));
    return replayed;
  }

 private:
  using Blocking = std::conditional_t<Base::replies, WaitedStore<Key, Value, typename Base::Plain>,
                                      typename Base::Plain&>;

  Blocking as_blocking([[maybe_unused]] Duration timeout) noexcept {
    if constexpr (Base::replies) {
      return {store(), timeout};
    } else {
      return store();
    }
  }

  Blocking blocking_;
  StoreDestination<Key, Value, std::remove_reference_t<Blocking>> destination_{blocking_};
};

}  // namespace cachewright::detail
