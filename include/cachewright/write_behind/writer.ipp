#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/codec/stored_fields.hpp"
#include "cachewright/engine/key_turns.hpp"
#include "cachewright/write_behind/flushed_engine.hpp"
#include "cachewright/write_behind/flusher.hpp"
#include "cachewright/write_behind/journaled_source.hpp"

namespace cachewright::detail {

/// Records a cache's writes in its journal, and has them flushed.
class JournalWriter final : public BehindWriter {
 public:
  JournalWriter(Engine& engine, FlushOptions options)
      : engine_{engine},
        flusher_{{log_, source_.store().destination(), flushed_, source_.requests(),
                  parts_.local.clock(), parts_.monitor.problems()},
                 std::move(options)} {}

  Procedure put(Call& call, Row row) override {
    const auto alive = shared_from_this();
    PreparedWrite prepared = prepare_write({&row.key, 1});
    const bool is_erase = !row.node;
    if (!is_erase) prepared.changes.front().value = source_.store().checked_bytes(row);
    Recording recording{source_};
    co_await take_turn(call, recording.turn, prepared, false);
    record(recording, prepared, std::move(row.node));
    if (is_erase) source_.note_erase();
  }

  Procedure put_many(Call& call, std::vector<AnyKey> keys, BytesAt bytes_at) override {
    const auto alive = shared_from_this();
    PreparedWrite prepared = prepare_write(keys);
    for (std::size_t at = 0; at < keys.size(); ++at)
      prepared.changes[at].value = bytes_at(source_.store(), at);
    Recording recording{source_};
    co_await take_turn(call, recording.turn, prepared, false);
    record(recording, prepared, {});
  }

  Procedure update(Call& call, AnyKey key, Edited edited) override {
    const auto alive = shared_from_this();
    PreparedWrite prepared = prepare_write({&key, 1});
    Change& change = prepared.changes.front();
    Recording recording{source_};
    co_await take_turn(call, recording.turn, prepared, true);
    const std::shared_ptr<const WriteRules> rules = flushed_.rules();
    co_await source_.before_update(call, key, change.row, *rules);
    const Ref<Node> current = engine_.read(key, parts_.local.clock().now(), nullptr, false);
    if (log_.dead() > 0 && log_.has_set_aside(change.row, Fate::unreadable))
      throw InvalidArgument{"key " + change.key +
                            " has a dead letter that this build cannot decode"};
    if (!current) co_return;
    Row row{key};
    source_.turns().edit(prepared.rows.front(), [&] { row.node = edited(*current); });
    leave_to_store(change.value.emplace(source_.store().checked_bytes(row)), *current,
                   rules->self_set_fields);
    record(recording, prepared, std::move(row.node));
  }

  Procedure flush(Call& call, Deadline deadline, bool& is_flushed) override {
    return source_.requests().flush(call, deadline, is_flushed);
  }

  std::uint32_t partition_of(const AnyKey& key) override {
    return log_.partition_of(source_.row_name(key));
  }

  [[nodiscard]] BacklogStats backlog() const override {
    return {log_.pending(), log_.dead(), flusher_.age()};
  }

 private:
  /// A change for each key: an erase, until it gets a value.
  struct PreparedWrite {
    AnyKeys keys;
    std::vector<std::string> spellings{};
    std::vector<Change> changes{};
    std::vector<AnyKey> rows{};  // Each change's `row`, as a key that points into `changes`.
  };

  struct Recording {
    explicit Recording(JournaledSource& source) : turn{source.turns().plain()} {}

    std::optional<Monitor::Span> span;  // Outlives the turn.
    KeyTurns::Turn turn;
  };

  PreparedWrite prepare_write(AnyKeys keys) {
    const UnitOfWork* unit = UnitOfWork::current();
    require(unit == nullptr || !unit->is_transaction(),
            "a write-behind change cannot be rolled back, so it cannot join a transaction");
    if (flushed_.is_ousted())
      throw WriteError{Outcome::not_applied, "another journal has taken over these keys"};
    PreparedWrite prepared{keys};
    prepared.changes.reserve(keys.size());
    for (const AnyKey& key : keys) {
      const auto identity = before_writing([&] { return source_.identity(key); });
      if (identity) prepared.spellings.push_back(spelling_tag(*identity));
      const std::string text = source_.store().text_of(key);
      const Change& change =
          prepared.changes.emplace_back(Change{identity.value_or(text), text, std::nullopt});
      if (log_.partition_of(change.row) != partition_)
        throw InvalidArgument{"the key " + text + " is outside this journal's partition"};
      prepared.rows.push_back(any_key(change.row));
    }
    return prepared;
  }

  /// A unit of work holds the turn itself, until it ends.
  Procedure take_turn(Call& call, KeyTurns::Turn& turn, const PreparedWrite& prepared,
                      bool is_alone) {
    if (UnitOfWork* unit = UnitOfWork::current())
      return source_.turns().take(call, *unit, prepared.rows, true);
    source_.turns().refuse_edited(prepared.rows);
    turn.ask_for(prepared.rows, is_alone);
    return turn.wait(call);
  }

  /// `written` is the only key's new value, if there is one.
  void record(Recording& recording, const PreparedWrite& prepared, OwnedNode written) {
    std::optional<Fill> fill;
    if (written && prepared.spellings.empty() && !parts_.settings.has_tags_for) {
      fill.emplace(Fill{{prepared.keys.front(), {}, std::move(written)}});
      parts_.rules.prepare(*fill, parts_.local.clock().now(), parts_.settings.ttl_jitter);
    }
    Monitor::Span& span = recording.span.emplace(parts_.monitor, Event::Kind::write);
    try {
      Fence fence{parts_.local, {prepared.keys, prepared.spellings}};
      log_.append(prepared.changes, deadline_in(parts_.settings.timeout),
                  [this] { flusher_.hurry(); });
      flusher_.on_append(prepared.changes.size());
      fence.lift(fill ? &*fill : nullptr);
    } catch (...) {
      span.end(prepared.changes.size(), std::current_exception());
      throw;
    }
    span.end(prepared.changes.size(), nullptr);
  }

  /// Takes out the fields that the store sets by itself, unless the edit has changed them: by the
  /// time that they were flushed, they could be outdated.
  void leave_to_store(std::string& edited, const Node& before,
                      const std::vector<std::string>& fields) const {
    const std::string old = fields.empty() ? "" : parts_.type.encode(before);
    for (const std::string& field : fields) {
      if (stored_field(edited, field) == stored_field(old, field))
        edited = without_field(edited, field);
    }
  }

  Engine& engine_;
  const Pin alive_ = engine_.keep();
  const Parts& parts_ = engine_.parts();
  JournaledSource& source_ = static_cast<JournaledSource&>(*engine_.source());
  ChangeLog& log_ = source_.log();
  const std::uint32_t partition_ = log_.claim().index;
  FlushedEngine flushed_{engine_, log_};
  Flusher flusher_;
};

CACHEWRIGHT_INLINE std::unique_ptr<Source> BehindWriter::make_source(
    std::unique_ptr<FlushedStore> store, std::shared_ptr<ChangeLog> log) {
  return std::make_unique<JournaledSource>(std::move(store), std::move(log));
}

CACHEWRIGHT_INLINE std::shared_ptr<BehindWriter> BehindWriter::make(Engine& engine,
                                                                    FlushOptions options) {
  return make_at_home<JournalWriter>(engine, validated(std::move(options)));
}

}  // namespace cachewright::detail
