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

/// A cache that acknowledges a write once its journal holds it, and writes to the store later, in
/// batches. `get` always sees pending changes; other processes see them once they are flushed.
///
/// The writes throw `WriteError` if the journal is full until the timeout, or fails, and
/// `InvalidArgument` for a key outside the journal's partition or inside a `transaction`.
template <detail::KeyArgument Key, detail::ValueArgument Value,
          detail::StrategyArgument Eviction = Adaptive>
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
  template <class Store, std::derived_from<detail::ChangeLog> Log>
  WriteBehind(Store store, Log journal, Options<Key, Value> options = {},
              FlushOptions flushing = {})
      : WriteBehind{std::make_shared<Log>(std::move(journal)), std::move(store), std::move(options),
                    std::move(flushing)} {}

  /// Returns once the journal holds the change.
  void put(const Key& key, Value value) {
    const auto writer = writer_;
    Draft draft = writer->draft_for({key});
    const Turn turn = writer->take_turn(draft, false);
    writer->put_in_turn(draft, std::move(value));
  }

  /// The journal takes all of the rows or none.
  void put_many(const std::vector<std::pair<Key, Value>>& rows) {
    std::vector<Key> keys;
    keys.reserve(rows.size());
    for (const auto& row : rows) keys.push_back(row.first);
    const auto writer = writer_;
    Draft draft = writer->draft_for(std::move(keys));
    for (std::size_t at = 0; at < rows.size(); ++at) writer->set_value(draft, at, rows[at].second);
    const Turn turn = writer->take_turn(draft, false);
    writer->record(draft, nullptr);
  }

  void erase(const Key& key) {
    const auto writer = writer_;
    const Draft draft = writer->draft_for({key});
    const Turn turn = writer->take_turn(draft, false);
    writer->record(draft, nullptr);
  }

  /// Applies `edit` to a copy of the row, atomically among this cache's writes, and returns the
  /// new value; empty if there is no row.
  template <std::invocable<Value&> Edit>
    requires std::copy_constructible<Value>
  Ref<Value> update(const Key& key, Edit&& edit) {
    detail::require_finished<std::invoke_result_t<Edit&, Value&>>();
    const auto writer = writer_;
    Draft draft = writer->draft_for({key});
    const Turn turn = writer->take_turn(draft, true);
    const Ref<Value> current =
        Base::read_span(writer->engine, {&key, 1}, writer->sink(), {}).front();
    if (!current) return {};
    Value value = *current;
    edit(value);
    return writer->put_in_turn(draft, std::move(value));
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
    const auto writer = writer_;
    if (!writer->flusher.drain(writer->engine->options.timeout)) {
      throw WriteError{Outcome::not_applied, "timed out flushing the changes that came before"};
    }
    const std::vector<Key> written = Base::to_vector(keys);
    for (const Key& key : written) {
      detail::before_writing(
          [&] { writer->log->supersede(detail::row_name(writer->sink(), key)); });
    }
    return Base::announce(writer->engine, {written},
                          [&](typename Base::Writing&) -> decltype(auto) { return change(); });
  }

  /// Returns whether everything acknowledged before the call has reached the store: false after
  /// `timeout`, and false once if rows have become dead letters since the last call.
  bool flush(Duration timeout) {
    this->engine()->home.require_here("this cache");
    const auto writer = writer_;
    return writer->flusher.flush(timeout);
  }

  /// The index of the partition that writes `key`: the same in every process, for routing.
  [[nodiscard]] std::uint32_t partition_of(const Key& key) {
    return writer_->log->partition_of(detail::row_name(writer_->sink(), key));
  }

  [[nodiscard]] BacklogStats backlog() const {
    return {writer_->log->pending(), writer_->log->dead(), writer_->flusher.age()};
  }

 private:
  using Turn = typename detail::KeyTurns<std::string>::Turn;

  /// A change for each key: an erase, until it gets a value.
  struct Draft {
    detail::Targets<Key> targets;
    std::vector<detail::Change> changes{};
  };

  /// A write keeps a copy of `writer_`, since the cache may be destroyed while it is in the store.
  struct Writer {
    Writer(std::shared_ptr<Engine> its_engine, std::shared_ptr<detail::ChangeLog> its_log,
           FlushOptions options)
        : engine{std::move(its_engine)},
          log{std::move(its_log)},
          flusher{engine, *log, std::move(options)} {}

    detail::Sink<Key, Value>& sink() noexcept {
      return static_cast<detail::Sink<Key, Value>&>(*engine->source);
    }

    [[nodiscard]] detail::Deadline deadline() const noexcept {
      return detail::deadline_in(engine->options.timeout);
    }

    Draft draft_for(std::vector<Key> keys) {
      engine->home.require_here("this cache");
      const auto* unit = detail::UnitOfWork::current();
      detail::require(
          unit == nullptr || !unit->is_transaction,
          "a write-behind change cannot be rolled back, so it cannot join a transaction");
      if (flusher.is_ousted()) {
        throw WriteError{Outcome::not_applied, "another journal has taken over these keys"};
      }
      Draft draft{{std::move(keys)}};
      for (const Key& key : draft.targets.keys) {
        const auto identity = detail::before_writing([&] { return sink().identity(key); });
        if (identity) draft.targets.tags.push_back(detail::spelling_tag(*identity));
        const std::string text = key_text(key);
        draft.changes.push_back({identity.value_or(text), text, std::nullopt});
        if (log->partition_of(draft.changes.back().row) != partition) {
          throw InvalidArgument{"the key " + text + " is outside this journal's partition"};
        }
      }
      return draft;
    }

    Turn take_turn(const Draft& draft, bool alone) {
      std::vector<std::string> rows;
      rows.reserve(draft.changes.size());
      for (const detail::Change& change : draft.changes) rows.push_back(change.row);
      return {turns, std::move(rows), alone, deadline()};
    }

    void set_value(Draft& draft, std::size_t at, const Value& value) {
      detail::before_writing([&] { sink().check(draft.targets.keys[at], value); });
      draft.changes[at].value = detail::encode_value(value);
    }

    Ref<Value> put_in_turn(Draft& draft, Value value) {
      set_value(draft, 0, value);
      auto fill = engine->prepare(draft.targets.keys.front(), std::move(value), {},
                                  engine->local.clock().now());
      Ref<Value> handle = fill.share();
      record(draft, &fill);
      return handle;
    }

    void record(const Draft& draft, typename Engine::Fill* written) {
      detail::Monitor::Span span{engine->monitor, Event::Kind::write};
      try {
        detail::LocalFence fence{engine->local, draft.targets};
        log->append(draft.changes, deadline(), [this] { flusher.hurry(); });
        if (draft.targets.tags.empty() && !engine->options.tags_for) fence.written = written;
        flusher.on_append(draft.changes.size());
      } catch (...) {
        span.end(draft.changes.size(), std::current_exception());
        throw;
      }
      span.end(draft.changes.size());
    }

    const std::shared_ptr<Engine> engine;
    std::shared_ptr<detail::ChangeLog> log;
    std::uint32_t partition = log->claim().index;
    detail::KeyTurns<std::string> turns;  // By row, so that spellings of one key take turns.
    detail::Flusher<Engine> flusher;
  };

  template <class Store>
  WriteBehind(const std::shared_ptr<detail::ChangeLog>& log, Store store,
              Options<Key, Value> options, FlushOptions flushing)
      : Base{std::move(options),
             detail::make_sink<detail::JournaledSink, Key, Value>(std::move(store), log)},
        writer_{detail::make_at_home<Writer>(this->engine(), log, std::move(flushing))} {}

  std::shared_ptr<Writer> writer_;
};

}  // namespace cachewright
