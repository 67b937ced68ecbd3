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
/// `InvalidArgument` for a key outside the journal's partition or inside a `transaction`. See
/// `BasicCache` for the `_async` forms.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
class WriteBehind : public ReadThrough<Key, Value, Eviction> {
  using Base = ReadThrough<Key, Value, Eviction>;
  using Call = detail::Call;
  using Procedure = detail::Procedure;
  using Writer = detail::BehindWriter;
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
                     std::move(store), options.timeout),
                 std::make_shared<Log>(std::move(journal)))},
        owned_writer_{detail::BehindWriter::make(this->engine(), std::move(flushing))} {}

  WriteBehind(WriteBehind&&) noexcept = default;
  WriteBehind& operator=(WriteBehind&&) noexcept = default;

  /// Makes the last flush, while its hooks can still use the cache.
  ~WriteBehind() { owned_writer_.reset(); }

  /// Returns once the journal holds the change.
  void put(const Key& key, Value value) {
    run([&](Call& call, Writer& writer) { return put_with(call, writer, key, std::move(value)); });
  }

  template <CompletionFor<void> Done = Awaited>
  auto put_async(const Key& key, Value value, Done done = {}) {
    const detail::AnyKey any = detail::any_key(key);
    return start<void>({&any, 1}, done,
                       [key, value = std::move(value)](Call& call, Writer& writer, auto&) mutable {
                         return put_with(call, writer, key, std::move(value));
                       });
  }

  /// The journal takes all of the rows or none.
  void put_many(const std::vector<std::pair<Key, Value>>& rows) {
    run([&](Call& call, Writer& writer) { return put_many_with(call, writer, rows); });
  }

  template <CompletionFor<void> Done = Awaited>
  auto put_many_async(std::vector<std::pair<Key, Value>> rows, Done done = {}) {
    const std::vector<detail::AnyKey> keys = detail::keys_of(rows);
    return start<void>(keys, done, [rows = std::move(rows)](Call& call, Writer& writer, auto&) {
      return put_many_with(call, writer, rows);
    });
  }

  void erase(const Key& key) {
    run([&](Call& call, Writer& writer) { return writer.put(call, {detail::any_key(key)}); });
  }

  template <CompletionFor<void> Done = Awaited>
  auto erase_async(const Key& key, Done done = {}) {
    const detail::AnyKey any = detail::any_key(key);
    return start<void>({&any, 1}, done, [key](Call& call, Writer& writer, auto&) {
      return writer.put(call, {detail::any_key(key)});
    });
  }

  /// Applies `edit` to a copy of the row, atomically among this cache's writes, and returns the
  /// new value; empty if there is no row.
  ///
  /// Where a pending change may alter the row through a trigger or a cascade, that is flushed
  /// first. Throws `InvalidArgument` if the row has a change that this build cannot decode.
  template <std::invocable<Value&> Edit>
    requires std::copy_constructible<Value>
  Ref<Value> update(const Key& key, Edit&& edit) {
    Ref<Value> updated;
    run([&](Call& call, Writer& writer) { return update_with(call, writer, key, edit, updated); });
    return updated;
  }

  template <std::invocable<Value&> Edit, CompletionFor<Ref<Value>> Done = Awaited>
    requires std::copy_constructible<Value>
  auto update_async(const Key& key, Edit edit, Done done = {}) {
    const detail::AnyKey any = detail::any_key(key);
    return start<Ref<Value>>(
        {&any, 1}, done,
        [key, edit = std::move(edit)](Call& call, Writer& writer, Ref<Value>& updated) mutable {
          return update_with(call, writer, key, edit, updated);
        });
  }

  /// Returns whether everything acknowledged before the call has reached the store: false after
  /// `timeout`, and false once if rows have become dead letters since the last call.
  bool flush(Duration timeout) {
    Call call{timeout};
    bool is_flushed = false;
    writer()->flush(call, call.deadline(), is_flushed).check();
    return is_flushed;
  }

  template <CompletionFor<bool> Done = Awaited>
  auto flush_async(Duration timeout, Done done = {}) {
    const auto steps = [writer = writer_, deadline = detail::deadline_in(timeout)](
                           detail::Writing writing, bool& is_flushed) {
      return lock(writer)->flush(writing.waiting.call, deadline, is_flushed);
    };
    return detail::begin_write_call<bool>(this->engine(), {}, done, steps);
  }

  /// The index of the partition that writes `key`: the same in every process, for routing.
  [[nodiscard]] std::uint32_t partition_of(const Key& key) {
    return writer()->partition_of(detail::any_key(key));
  }

  [[nodiscard]] BacklogStats backlog() const { return writer()->backlog(); }

 private:
  /// A call keeps it, since the cache may be destroyed while the call is in the store.
  [[nodiscard]] static std::shared_ptr<Writer> lock(const std::weak_ptr<Writer>& writer) {
    if (auto kept = writer.lock()) return kept;
    throw WriteError{Outcome::not_applied, "the cache is being destroyed"};
  }

  [[nodiscard]] std::shared_ptr<Writer> writer() const {
    this->engine().require_here();
    return lock(writer_);
  }

  static Procedure put_with(Call& call, Writer& writer, const Key& key, Value&& value) {
    const detail::AnyKey any = detail::any_key(key);
    return writer.put(call, {any, {}, Base::Node::make(any, std::move(value))});
  }

  static Procedure put_many_with(Call& call, Writer& writer,
                                 const std::vector<std::pair<Key, Value>>& rows) {
    const auto bytes_at = [&](detail::FlushedStore& store, std::size_t at) {
      return static_cast<detail::CheckedStore<Key, Value>&>(store).checked_bytes(rows[at].first,
                                                                                 rows[at].second);
    };
    return writer.put_many(call, detail::keys_of(rows), bytes_at);
  }

  template <class Edit>
  static Procedure update_with(Call& call, Writer& writer, const Key& key, Edit& edit,
                               Ref<Value>& updated) {
    detail::require_finished<std::invoke_result_t<Edit&, Value&>>();
    return writer.update(call, detail::any_key(key), [&](const detail::Node& current) {
      Value value = Base::Node::of(current).value();
      edit(value);
      detail::OwnedNode node = Base::Node::make(detail::any_key(key), std::move(value));
      updated = Base::Node::value_of(node.share());
      return node;
    });
  }

  template <class Write>
  void run(Write write) {
    Call call{this->engine().settings().timeout};
    write(call, *writer()).check();
  }

  /// The journal blocks, so `write(call, writer, result)` runs on one of the cache's threads.
  template <class Result, class Done, class Write>
  auto start(detail::AnyKeys keys, Done& done, Write write) {
    return detail::begin_write_call<Result>(
        this->engine(), {.ordered = keys, .may_block = true}, done,
        [writer = writer_, write = std::move(write)](detail::Writing writing,
                                                     auto& result) mutable {
          return write(writing.waiting.call, *lock(writer), result);
        });
  }

  std::shared_ptr<Writer> owned_writer_;
  std::weak_ptr<Writer> writer_ = owned_writer_;
};

}  // namespace cachewright
