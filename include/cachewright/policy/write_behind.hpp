#pragma once

#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/policy/flushed_engine.hpp"
#include "cachewright/policy/journaled_sink.hpp"
#include "cachewright/policy/read_through.hpp"
#include "cachewright/write_behind/flusher.hpp"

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
      : Base{std::move(options),
             detail::make_sink<detail::JournaledStore, Key, Value>(
                 std::move(store),
                 std::shared_ptr<detail::ChangeLog>{std::make_shared<Log>(std::move(journal))})},
        writer_{
            detail::make_at_home<Writer>(this->engine(), detail::validated(std::move(flushing)))} {}

  /// Returns once the journal holds the change.
  void put(const Key& key, Value value) {
    const auto writer = writer_;
    Draft draft = writer->draft_for({key});
    writer->set_value(draft, 0, value);
    const Turn turn = writer->take_turn(draft, false);
    writer->record_put(draft, std::move(value));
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
    writer->sink.note_erase();
  }

  /// Applies `edit` to a copy of the row, atomically among this cache's writes, and returns the
  /// new value; empty if there is no row.
  ///
  /// Where a pending change may alter the row through a trigger or a cascade, that is flushed
  /// first. Throws `InvalidArgument` if the row has a change that this build cannot decode.
  template <std::invocable<Value&> Edit>
    requires std::copy_constructible<Value>
  Ref<Value> update(const Key& key, Edit&& edit) {
    detail::require_finished<std::invoke_result_t<Edit&, Value&>>();
    const auto writer = writer_;
    Draft draft = writer->draft_for({key});
    const Turn turn = writer->take_turn(draft, true);
    const std::string& row = draft.changes.front().row;
    const auto rules = writer->sink.rules();
    writer->sink.before_update(key, row, *rules, writer->engine->options.timeout);
    const Ref<Value> current = Base::read_span(writer->engine, {&key, 1}, writer->sink, {}).front();
    if (writer->log.dead() > 0 && writer->log.has_set_aside(row, detail::Fate::unreadable)) {
      throw InvalidArgument{"key " + draft.changes.front().key +
                            " has a dead letter that this build cannot decode"};
    }
    if (!current) return {};
    Value value = *current;
    detail::HeldTurns<std::string>::edit(writer->sink.turns, row, [&] { edit(value); });
    writer->set_value(draft, 0, value);
    leave_to_store(draft.changes.front().value.value(), *current, rules->self_set_fields);
    return writer->record_put(draft, std::move(value));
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
    return writer_->log.partition_of(writer_->sink.row_name(key));
  }

  [[nodiscard]] BacklogStats backlog() const {
    return {writer_->log.pending(), writer_->log.dead(), writer_->flusher.age()};
  }

 private:
  using Sink = detail::JournaledSink<Key, Value>;
  /// Empty within a unit of work, which holds the turn until it ends.
  using Turn = std::optional<typename detail::KeyTurns<std::string>::Turn>;

  /// A change for each key: an erase, until it gets a value.
  struct Draft {
    detail::Targets<Key> targets;
    std::vector<detail::Change> changes{};
  };

  /// A write keeps a copy of `writer_`, since the cache may be destroyed while it is in the store.
  struct Writer {
    Writer(std::shared_ptr<Engine> its_engine, FlushOptions options)
        : engine{std::move(its_engine)},
          flusher{{log, sink.destination(), flushed, *sink.requests, engine->local.clock(),
                   engine->options.on_event},
                  std::move(options)} {}

    [[nodiscard]] detail::Deadline deadline() const noexcept {
      return detail::deadline_in(engine->options.timeout);
    }

    Draft draft_for(std::vector<Key> keys) {
      engine->home.require_here("this cache");
      const auto* unit = detail::UnitOfWork::current();
      detail::require(
          unit == nullptr || !unit->is_transaction,
          "a write-behind change cannot be rolled back, so it cannot join a transaction");
      if (flushed.is_ousted()) {
        throw WriteError{Outcome::not_applied, "another journal has taken over these keys"};
      }
      Draft draft{{std::move(keys)}};
      for (const Key& key : draft.targets.keys) {
        const auto identity = detail::before_writing([&] { return sink.identity(key); });
        if (identity) draft.targets.tags.push_back(detail::spelling_tag(*identity));
        const std::string text = key_text(key);
        draft.changes.push_back({identity.value_or(text), text, std::nullopt});
        if (log.partition_of(draft.changes.back().row) != partition) {
          throw InvalidArgument{"the key " + text + " is outside this journal's partition"};
        }
      }
      return draft;
    }

    Turn take_turn(const Draft& draft, bool alone) {
      std::vector<std::string> rows;
      rows.reserve(draft.changes.size());
      for (const detail::Change& change : draft.changes) rows.push_back(change.row);
      detail::UnitOfWork* unit = detail::UnitOfWork::current();
      if (unit == nullptr)
        return Turn{std::in_place, *sink.turns, std::move(rows), alone, deadline()};
      detail::HeldTurns<std::string>::in(*unit, sink.turns).take(std::move(rows), true, deadline());
      return std::nullopt;
    }

    void set_value(Draft& draft, std::size_t at, const Value& value) {
      detail::before_writing([&] { sink.check(draft.targets.keys[at], value); });
      draft.changes[at].value = detail::encode_value(value);
    }

    Ref<Value> record_put(const Draft& draft, Value value) {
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
        log.append(draft.changes, deadline(), [this] { flusher.hurry(); });
        if (draft.targets.tags.empty() && !engine->options.tags_for) fence.written = written;
        flusher.on_append(draft.changes.size());
      } catch (...) {
        span.end(draft.changes.size(), std::current_exception());
        throw;
      }
      span.end(draft.changes.size());
    }

    const std::shared_ptr<Engine> engine;
    Sink& sink = static_cast<Sink&>(*engine->source);
    detail::ChangeLog& log = *sink.log;
    const std::uint32_t partition = log.claim().index;
    detail::FlushedEngine<Engine> flushed{engine, log};
    detail::Flusher flusher;
  };

  /// Takes out the fields that the store sets by itself, unless the edit has changed them: by the
  /// time that they were flushed, they could be outdated.
  static void leave_to_store(std::string& edited, const Value& before,
                             const std::vector<std::string>& fields) {
    const std::string old = fields.empty() ? "" : detail::encode_value(before);
    for (const std::string& field : fields) {
      if (detail::stored_field(edited, field) == detail::stored_field(old, field))
        edited = detail::without_field(edited, field);
    }
  }

  std::shared_ptr<Writer> writer_;
};

}  // namespace cachewright
