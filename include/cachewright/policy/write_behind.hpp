#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/guard/key_turns.hpp"
#include "cachewright/policy/flusher.hpp"
#include "cachewright/policy/read_through.hpp"

namespace cachewright {
namespace detail {

/// The name under which a log keeps a key's change: the same for all of the key's spellings.
template <class Key, class Value>
[[nodiscard]] std::string row_name(Source<Key, Value>& source, const Key& key) {
  std::optional<std::string> identity = source.identity(key);
  return identity ? std::move(*identity) : key_text(key);
}

/// A store, with the changes that have yet to reach it laid over it.
template <class Key, class Value, class Store>
class JournaledSink final : public StoreSink<Key, Value, Store> {
 public:
  using Row = std::optional<Value>;

  JournaledSink(Store store, std::shared_ptr<ChangeLog> log)
      : StoreSink<Key, Value, Store>{std::move(store)}, log_{std::move(log)} {}

  [[nodiscard]] bool has_journal() const noexcept override { return true; }

  std::optional<Row> pending(const Key& key) override {
    if (log_->pending() == 0) return std::nullopt;
    const std::optional<Change> change = log_->find(row_name(*this, key));
    if (!change) return std::nullopt;
    Row row = change->value ? decode_value<Value>(*change->value) : std::nullopt;
    if (change->value && !row) return std::nullopt;  // It is about to become a dead letter.
    return std::optional<Row>{std::in_place, std::move(row)};
  }

 private:
  std::shared_ptr<ChangeLog> log_;
};

}  // namespace detail

struct BacklogStats {
  std::uint64_t pending = 0;       ///< Changes that have yet to reach the store; up to two a row.
  std::uint64_t dead_letters = 0;  ///< Rejected rows that the journal keeps.
};

/// A cache that acknowledges a write once its journal holds it, and writes to the store later, in
/// batches. `get` always sees pending changes; other processes see them once they are flushed.
///
/// The writes throw `WriteError` if the journal is full until the timeout, or fails, and
/// `InvalidArgument` for a key outside the journal's partition or inside a `transaction`.
template <CacheKey Key, std::move_constructible Value, EvictionStrategy Eviction = Adaptive>
class WriteBehind : public ReadThrough<Key, Value, Eviction> {
  using Base = ReadThrough<Key, Value, Eviction>;
  using Engine = typename Base::Engine;
  static_assert(
      Engine::is_shareable,
      "a journal needs a key and a value with CACHEWRIGHT_FIELDS or a cachewright::Codec");

 public:
  /// Resumes flushing what the journal holds.
  ///
  /// Throws `InvalidArgument`, naming the owner, if another journal claims the same keys on the
  /// shared tier.
  template <StoreOf<Key, Value> Store, std::derived_from<detail::ChangeLog> Log>
  WriteBehind(Store store, Log journal, Options<Key, Value> options = {},
              FlushOptions flushing = {})
      : WriteBehind{std::make_shared<Log>(std::move(journal)), std::move(store), std::move(options),
                    std::move(flushing)} {}

  /// Returns once the journal holds the change.
  void put(const Key& key, Value value) {
    const Turn turn = take_turn({&key, 1}, false);
    put_in_turn(key, std::move(value));
  }

  /// The journal takes all of the rows or none.
  void put_many(const std::vector<std::pair<Key, Value>>& rows) {
    std::vector<Key> keys;
    std::vector<detail::Change> changes;
    for (const auto& [key, value] : rows) {
      keys.push_back(key);
      changes.push_back(describe(key, &value));
    }
    const Turn turn = take_turn(keys, false);
    record(changes, {keys}, nullptr);
  }

  void erase(const Key& key) {
    const Turn turn = take_turn({&key, 1}, false);
    const detail::Change change = describe(key, nullptr);
    record({&change, 1}, {{key}}, nullptr);
  }

  /// Applies `edit` to a copy of the row, atomically among this cache's writes, and returns the
  /// new value; empty if there is no row.
  template <std::invocable<Value&> Edit>
    requires std::copy_constructible<Value>
  Ref<Value> update(const Key& key, Edit&& edit) {
    const Turn turn = take_turn({&key, 1}, true);
    const Ref<Value> current = this->get(key);
    if (!current) return {};
    Value value = *current;
    edit(value);
    return put_in_turn(key, std::move(value));
  }

  /// As `BasicCache::write`, but flushes first: a pending change would hide the write, and then
  /// undo it. Throws `WriteError` (`not_applied`) if that takes longer than the timeout.
  template <std::invocable Change>
  decltype(auto) write(const Key& key, Change&& change) {
    return write(std::span{&key, 1}, change);
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>, std::invocable Change>
  decltype(auto) write(const Keys& keys, Change&& change) {
    this->engine()->home.require_here("this cache");
    if (!writer_->flusher.drain(this->engine()->options.timeout)) {
      throw WriteError{Outcome::not_applied, "timed out flushing the changes that came before"};
    }
    const std::vector<Key> written = Base::to_vector(keys);
    for (const Key& key : written) {
      detail::before_writing([&] { writer_->log->supersede(detail::row_name(sink(), key)); });
    }
    return Base::write(written, change);
  }

  /// Returns whether everything acknowledged before the call has reached the store: false after
  /// `timeout`, and false once if rows have become dead letters since the last call.
  bool flush(Duration timeout) {
    this->engine()->home.require_here("this cache");
    return writer_->flusher.flush(timeout);
  }

  /// The index of the partition that writes `key`: the same in every process, for routing.
  [[nodiscard]] std::uint32_t partition_of(const Key& key) {
    return writer_->log->partition_of(detail::row_name(sink(), key));
  }

  [[nodiscard]] BacklogStats backlog() const noexcept {
    return {writer_->log->pending(), writer_->log->dead()};
  }

 private:
  using Turn = typename detail::KeyTurns<std::string>::Turn;

  struct Writer {
    Writer(const std::shared_ptr<Engine>& engine, std::shared_ptr<detail::ChangeLog> its_log,
           FlushOptions options)
        : log{std::move(its_log)}, flusher{engine, *log, std::move(options)} {}

    std::shared_ptr<detail::ChangeLog> log;
    std::uint32_t partition = log->claim().index;
    detail::KeyTurns<std::string> turns;  // By row, so that spellings of one key take turns.
    detail::Flusher<Engine> flusher;
  };

  template <class Store>
  WriteBehind(const std::shared_ptr<detail::ChangeLog>& log, Store store,
              Options<Key, Value> options, FlushOptions flushing)
      : Base{std::move(options),
             std::make_unique<detail::JournaledSink<Key, Value, Store>>(std::move(store), log)},
        writer_{detail::make_at_home<Writer>(this->engine(), log, std::move(flushing))} {}

  detail::Sink<Key, Value>& sink() noexcept {
    return static_cast<detail::Sink<Key, Value>&>(*this->engine()->source);
  }

  [[nodiscard]] detail::Deadline deadline() const noexcept {
    return detail::deadline_in(this->engine()->options.timeout);
  }

  Turn take_turn(std::span<const Key> keys, bool alone) {
    this->engine()->home.require_here("this cache");
    const auto* unit = detail::UnitOfWork::current();
    detail::require(unit == nullptr || !unit->is_transaction,
                    "a write-behind change cannot be rolled back, so it cannot join a transaction");
    if (writer_->flusher.is_ousted()) {
      throw WriteError{Outcome::not_applied, "another journal has taken over these keys"};
    }
    std::vector<std::string> rows;
    for (const Key& key : keys) {
      rows.push_back(detail::before_writing([&] { return detail::row_name(sink(), key); }));
      if (writer_->log->partition_of(rows.back()) != writer_->partition) {
        throw InvalidArgument{"the key " + key_text(key) + " is outside this journal's partition"};
      }
    }
    return {writer_->turns, std::move(rows), alone, deadline()};
  }

  detail::Change describe(const Key& key, const Value* value) {
    detail::Change change{detail::row_name(sink(), key), key_text(key), std::nullopt};
    if (value != nullptr) {
      sink().check(key, *value);
      change.value = detail::encode_value(*value);
    }
    return change;
  }

  Ref<Value> put_in_turn(const Key& key, Value value) {
    Engine& engine = *this->engine();
    const detail::Change change = describe(key, &value);
    auto fill = engine.prepare(key, std::move(value), {}, engine.local.clock().now());
    Ref<Value> handle = fill.share();
    record({&change, 1}, {{key}}, &fill);
    return handle;
  }

  void record(std::span<const detail::Change> changes, detail::Targets<Key> targets,
              typename Engine::Fill* written) {
    Engine& engine = *this->engine();
    targets = detail::with_other_spellings(engine, std::move(targets));
    detail::LocalFence fence{engine.local, targets};
    writer_->log->append(changes, deadline(), [this] { writer_->flusher.hurry(); });
    if (targets.tags.empty() && !engine.options.tags_for) fence.written = written;
    writer_->flusher.on_append();
  }

  std::shared_ptr<Writer> writer_;
};

}  // namespace cachewright
