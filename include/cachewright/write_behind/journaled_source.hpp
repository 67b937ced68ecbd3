#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/engine/unit_turns.hpp"
#include "cachewright/write_behind/flush_requests.hpp"
#include "cachewright/write_behind/writer.hpp"

namespace cachewright::detail {

/// Turns row names into keys, for use with `UnitTurns`.
[[nodiscard]] inline std::vector<AnyKey> as_keys(const std::vector<std::string>& rows) {
  return any_keys<std::string>(rows);
}

/// A store with a journal in front of it. Thread-safe.
class JournaledSource final : public Source {
 public:
  JournaledSource(std::unique_ptr<FlushedStore> store, std::shared_ptr<ChangeLog> log)
      : store_{std::move(store)}, log_{std::move(log)} {}

  [[nodiscard]] FlushedStore& store() const noexcept { return *store_; }
  [[nodiscard]] ChangeLog& log() const noexcept { return *log_; }
  [[nodiscard]] FlushRequests& requests() noexcept { return requests_; }
  /// Turns are taken by row name, so that all spellings of one key wait for each other.
  [[nodiscard]] UnitTurns& turns() noexcept { return turns_; }

  Procedure load(Waiting waiting, std::span<Row* const> rows) override {
    return store_->load(waiting, rows);
  }
  [[nodiscard]] bool is_async() const noexcept override { return store_->is_async(); }
  [[nodiscard]] bool can_batch() const noexcept override { return store_->can_batch(); }
  [[nodiscard]] bool has_identity() const noexcept override { return store_->has_identity(); }
  std::optional<std::string> identity(const AnyKey& key) override { return store_->identity(key); }
  std::shared_ptr<void> listen(const OnChange& on_change) override {
    return store_->listen(on_change);
  }
  [[nodiscard]] bool has_journal() const noexcept override { return true; }

  /// The name under which the log keeps a key's changes: the same for all of the key's spellings.
  [[nodiscard]] std::string row_name(const AnyKey& key) {
    std::optional<std::string> name = identity(key);
    return name ? std::move(*name) : store_->text_of(key);
  }

  /// Throws `InvalidArgument` rather than skip a change that this build cannot decode.
  bool load_pending(Row& row) override {
    if (log_->pending() == 0) return false;
    const std::string name = row_name(row.key);
    Found found = find(row, name);
    if (found.is_guess || found.error) {
      requests_.await_line(inherited_, Duration{1000});
      found = find(row, name);
    }
    if (found.error) std::rethrow_exception(found.error);
    return found.has_changes;
  }

  /// A pending change would hide the write, and then undo it. So the keys' turns are taken, and
  /// what came before is flushed.
  Procedure before_write(Call& call, UnitOfWork& unit, AnyKeys keys) override {
    const std::vector<std::string> rows = row_names(keys);
    const std::vector<AnyKey> names = as_keys(rows);
    co_await turns_.take(call, unit, names, true);
    co_await flush_first(call, log_->mark(), rows);
    log_->require_saved();  // Or a crash would repeat those changes over the write.
  }

  void after_write(UnitOfWork& unit, AnyKeys keys) override {
    if (log_->dead() == 0) return;
    turns_.unless_undone(unit, [log = log_, rows = row_names(keys)] {
      for (const std::string& row : rows) log->supersede(row);
    });
  }

  void note_erase() noexcept {
    const std::int64_t mark = log_->mark();
    for (std::int64_t seen = last_erase_;
         seen < mark && !last_erase_.compare_exchange_weak(seen, mark);) {
    }
  }

  /// Flushes the changes whose effect on the row only the store can work out.
  Procedure before_update(Call& call, const AnyKey& key, const std::string& name,
                          const WriteRules& rules) {
    if (log_->pending() == 0) return {};
    std::int64_t mark = rules.erases_reach_rows ? last_erase_.load() : 0;
    Row row{key};
    if (log_->settled() < inherited_ && find(row, name).is_guess) mark = std::max(mark, inherited_);
    if (rules.puts_alter_rows) {
      log_->history(name, [&](const Change& newest) {
        mark = std::max(mark, newest.value ? newest.number : 0);
        return false;
      });
    }
    return mark > log_->settled() ? flush_first(call, mark, {}) : Procedure{};
  }

 private:
  struct Found {
    bool has_changes = false;
    bool is_guess = false;  // A new row lacks fields, whose defaults only the store knows.
    std::exception_ptr error{};
  };

  std::vector<std::string> row_names(AnyKeys keys) {
    std::vector<std::string> rows;
    rows.reserve(keys.size());
    for (const AnyKey& key : keys) rows.push_back(before_writing([&] { return row_name(key); }));
    return rows;
  }

  Procedure flush_first(Call& call, std::int64_t mark, std::span<const std::string> rows) {
    const auto is_waiting = [&](const auto& row) {
      return log_->has_set_aside(row, Fate::waiting);
    };
    const auto is_enough = [&] { return std::ranges::none_of(rows, is_waiting); };
    bool is_over = false;
    call.renew_deadline();
    try {
      co_await requests_.await_line(call, mark, call.deadline(), is_enough, is_over);
      if (!is_over) throw Timeout{"timed out flushing the changes that came before"};
    } catch (const Error& error) {
      throw WriteError{Outcome::not_applied, error.what()};
    }
  }

  Found find(Row& row, const std::string& name) try {
    row.node = {};
    const auto [has_changes, lacks_defaults_since] = store_->replay(row, *log_, name);
    return {has_changes, lacks_defaults_since && *lacks_defaults_since <= inherited_};
  } catch (const Undecodable& error) {
    return {.error = std::make_exception_ptr(InvalidArgument{
                "the pending change to key " + store_->text_of(row.key) + ": " + error.what()})};
  }

  const std::unique_ptr<FlushedStore> store_;
  const std::shared_ptr<ChangeLog> log_;
  const std::int64_t inherited_ = log_->mark();       // The changes up to it are from earlier runs.
  std::atomic<std::int64_t> last_erase_{inherited_};  // No completed erase has a higher number.
  FlushRequests requests_{log_};
  UnitTurns turns_{key_type<std::string>};
};

}  // namespace cachewright::detail
