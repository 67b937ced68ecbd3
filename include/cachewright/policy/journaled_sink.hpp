#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/guard/held_turns.hpp"
#include "cachewright/policy/sink.hpp"
#include "cachewright/write_behind/flush_requests.hpp"
#include "cachewright/write_behind/store_destination.hpp"

namespace cachewright::detail {

/// A store with a journal in front of it, apart from the store's type.
template <class Key, class Value>
class JournaledSink : public Sink<Key, Value> {
 public:
  using Row = std::optional<Value>;

  [[nodiscard]] virtual Destination& destination() noexcept = 0;
  [[nodiscard]] virtual std::shared_ptr<const WriteRules> rules() const = 0;

  /// Before anything else.
  void attach(const std::shared_ptr<ChangeLog>& its_log, bool has_own_defaults) {
    log = its_log;
    requests.emplace(log);
    inherited_ = log->mark();
    last_erase_ = inherited_;
    has_own_defaults_ = has_own_defaults;
  }

  /// The name under which the log keeps a key's changes: the same for all of the key's spellings.
  [[nodiscard]] std::string row_name(const Key& key) {
    std::optional<std::string> identity = this->identity(key);
    return identity ? std::move(*identity) : key_text(key);
  }

  [[nodiscard]] bool has_journal() const noexcept final { return true; }

  /// Throws `InvalidArgument` rather than skip a change that this build cannot decode.
  std::optional<Row> pending(const Key& key) final {
    if (log->pending() == 0) return std::nullopt;
    const std::string row = row_name(key);
    Found found = find(key, row);
    if (found.is_guess || found.error) {
      requests->await_line(inherited_, Duration{1000});
      found = find(key, row);
    }
    if (found.error) std::rethrow_exception(found.error);
    return std::move(found.row);
  }

  /// A pending change would hide the write, and then undo it. So the keys' turns are taken, and
  /// what came before is flushed.
  void before_write(UnitOfWork& unit, const std::vector<Key>& keys, Duration timeout) final {
    const std::vector<std::string> rows = row_names(keys);
    HeldTurns<std::string>::in(unit, turns).take(rows, true, deadline_in(timeout));
    flush_first(log->mark(), rows, timeout);
  }

  void after_write(UnitOfWork& unit, const std::vector<Key>& keys) final {
    if (log->dead() == 0) return;
    HeldTurns<std::string>::in(unit, turns)
        .unless_undone.emplace_back([kept = log, rows = row_names(keys)] {
          for (const std::string& row : rows) kept->supersede(row);
        });
  }

  void note_erase() noexcept {
    const std::int64_t mark = log->mark();
    for (std::int64_t seen = last_erase_;
         seen < mark && !last_erase_.compare_exchange_weak(seen, mark);) {
    }
  }

  /// Flushes the changes whose effect on the row only the store can work out.
  void before_update(const Key& key, const std::string& row, const WriteRules& rules,
                     Duration timeout) {
    if (log->pending() == 0) return;
    std::int64_t mark = rules.erases_reach_rows ? last_erase_.load() : 0;
    if (log->settled() < inherited_ && find(key, row).is_guess) mark = std::max(mark, inherited_);
    if (rules.puts_alter_rows) {
      log->history(row, [&](const Change& newest) {
        mark = std::max(mark, newest.value ? newest.number : 0);
        return false;
      });
    }
    if (mark > log->settled()) flush_first(mark, {}, timeout);
  }

  std::shared_ptr<ChangeLog> log;
  std::optional<FlushRequests> requests;
  /// By row, so that spellings of one key take turns.
  const std::shared_ptr<KeyTurns<std::string>> turns = std::make_shared<KeyTurns<std::string>>();

 private:
  struct Found {
    std::optional<Row> row{};
    bool is_guess = false;  // A new row lacks fields, whose defaults only the store knows.
    std::exception_ptr error{};
  };

  std::vector<std::string> row_names(const std::vector<Key>& keys) {
    std::vector<std::string> rows;
    rows.reserve(keys.size());
    for (const Key& key : keys) rows.push_back(before_writing([&] { return row_name(key); }));
    return rows;
  }

  void flush_first(std::int64_t mark, const std::vector<std::string>& rows, Duration timeout) {
    const auto is_waiting = [&](const auto& row) { return log->has_set_aside(row, Fate::waiting); };
    if (!requests->await_line(mark, timeout,
                              [&] { return std::ranges::none_of(rows, is_waiting); }))
      throw WriteError{Outcome::not_applied, "timed out flushing the changes that came before"};
  }

  /// A put that lacks fields is laid over the changes before it, and those over the stored row.
  Found find(const Key& key, const std::string& name) try {
    std::vector<Change> partial;
    std::optional<Row> row;
    log->history(name, [&](Change change) {
      Decoded<Value> decoded =
          change.value ? decode_change<Value>(*change.value) : Decoded<Value>{};
      if (decoded.lacks_fields) partial.push_back(std::move(change));
      if (!decoded.lacks_fields) row.emplace(std::move(decoded.value));
      return decoded.lacks_fields;
    });
    if (partial.empty()) return {std::move(row)};
    if (!row) row.emplace(this->load(key));
    const bool is_guess = has_own_defaults_ && !*row && partial.back().number <= inherited_;
    for (; !partial.empty(); partial.pop_back())
      row.emplace(decode_change<Value>(partial.back().value.value(), std::move(*row)).value);
    return {std::move(row), is_guess};
  } catch (const Undecodable& error) {
    return {.error = std::make_exception_ptr(InvalidArgument{"the pending change to key " +
                                                             key_text(key) + ": " + error.what()})};
  }

  std::int64_t inherited_ = 0;  // The changes up to this number are from earlier runs.
  bool has_own_defaults_ = false;
  std::atomic<std::int64_t> last_erase_{0};  // No erase that has returned has a higher number.
};

template <class Key, class Value, class Store>
class JournaledStore final : public StoreSink<Key, Value, Store, JournaledSink<Key, Value>> {
 public:
  JournaledStore(Store store, const std::shared_ptr<ChangeLog>& its_log)
      : StoreSink<Key, Value, Store, JournaledSink<Key, Value>>{std::move(store)} {
    this->attach(its_log, destination_.is_table);
  }

  Destination& destination() noexcept override { return destination_; }
  [[nodiscard]] std::shared_ptr<const WriteRules> rules() const override {
    return destination_.rules();
  }

 private:
  StoreDestination<Key, Value, std::remove_reference_t<Unwrapped<Store>>> destination_{
      this->store()};
};

}  // namespace cachewright::detail
