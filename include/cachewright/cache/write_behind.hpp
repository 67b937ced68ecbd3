#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/cache/journaled_store.hpp"
#include "cachewright/cache/read_through.hpp"

namespace cachewright {

/// A cache that acknowledges a write once its journal holds it, and writes to the store later, in
/// batches. `get` always sees pending changes; other processes see them once they are flushed.
///
/// `write` flushes first, and throws `WriteError` (`not_applied`) if that outlasts the timeout.
///
/// The writes throw `WriteError` if the journal is full until the timeout, or fails, and
/// `InvalidArgument` for a key outside the journal's partition or inside a `transaction`.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
class WriteBehind : public ReadThrough<Key, Value, Eviction> {
  using Base = ReadThrough<Key, Value, Eviction>;
  static_assert(
      detail::Shareable<Key, Value>,
      "a journal needs a key and a value with CACHEWRIGHT_FIELDS or a cachewright::Codec");

 public:
  /// Resumes flushing what the journal holds.
  ///
  /// Throws `InvalidArgument`, naming the owner, if another journal claims the same keys on the
  /// shared tier.
  template <class Store, std::derived_from<detail::ChangeLog> Log>
  WriteBehind(Store store, Log journal, Options<Key, Value> options = {},
              FlushOptions flushing = {})
      : Base{std::move(options),
             detail::BehindWriter::make_source(
                 detail::make_writable<detail::FlushedStore, detail::JournaledStore, Key, Value>(
                     std::move(store)),
                 std::make_shared<Log>(std::move(journal)))},
        owned_writer_{detail::BehindWriter::make(this->engine(), std::move(flushing))} {}

  WriteBehind(WriteBehind&&) noexcept = default;
  WriteBehind& operator=(WriteBehind&&) noexcept = default;

  /// Makes the last flush, while its hooks can still use the cache.
  ~WriteBehind() { owned_writer_.reset(); }

  /// Returns once the journal holds the change.
  void put(const Key& key, Value value) {
    const detail::AnyKey any = detail::any_key(key);
    writer()->put({any, {}, Base::Node::make(any, std::move(value))});
  }

  /// The journal takes all of the rows or none.
  void put_many(const std::vector<std::pair<Key, Value>>& rows) {
    std::vector<detail::AnyKey> keys;
    keys.reserve(rows.size());
    for (const auto& row : rows) keys.push_back(detail::any_key(row.first));
    writer()->put_many(keys, [&](detail::FlushedStore& store, std::size_t at) {
      return static_cast<detail::CheckedStore<Key, Value>&>(store).checked_bytes(rows[at].first,
                                                                                 rows[at].second);
    });
  }

  void erase(const Key& key) { writer()->put({detail::any_key(key)}); }

  /// Applies `edit` to a copy of the row, atomically among this cache's writes, and returns the
  /// new value; empty if there is no row.
  ///
  /// Where a pending change may alter the row through a trigger or a cascade, that is flushed
  /// first. Throws `InvalidArgument` if the row has a change that this build cannot decode.
  template <std::invocable<Value&> Edit>
    requires std::copy_constructible<Value>
  Ref<Value> update(const Key& key, Edit&& edit) {
    detail::require_finished<std::invoke_result_t<Edit&, Value&>>();
    const detail::AnyKey any = detail::any_key(key);
    return Base::Node::value_of(writer()->update(any, [&](const detail::Node& current) {
      Value value = Base::Node::of(current).value();
      edit(value);
      return Base::Node::make(any, std::move(value));
    }));
  }

  /// Returns whether everything acknowledged before the call has reached the store: false after
  /// `timeout`, and false once if rows have become dead letters since the last call.
  bool flush(Duration timeout) { return writer()->flush(timeout); }

  /// The index of the partition that writes `key`: the same in every process, for routing.
  [[nodiscard]] std::uint32_t partition_of(const Key& key) {
    return writer()->partition_of(detail::any_key(key));
  }

  [[nodiscard]] BacklogStats backlog() const { return writer()->backlog(); }

 private:
  /// A call keeps it, since the cache may be destroyed while the call is in the store.
  [[nodiscard]] std::shared_ptr<detail::BehindWriter> writer() const {
    this->engine().require_here();
    if (auto writer = writer_.lock()) return writer;
    throw Error{"the cache is being destroyed"};
  }

  std::shared_ptr<detail::BehindWriter> owned_writer_;
  std::weak_ptr<detail::BehindWriter> writer_ = owned_writer_;
};

}  // namespace cachewright
