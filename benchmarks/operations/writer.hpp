#pragma once

#include <algorithm>
#include <chrono>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "operations/worker.hpp"

namespace bench::operations {

/// Changes one worker's rows, gives the twin the same change by plain SQL, and compares the two
/// tables after every change. What the call reported decides what the twin gets:
///
///   returned, or `applied`   the change, which it must accept
///   `Rejected`               the change, which it must refuse too
///   `not_applied`            nothing
///   `unknown`                the change, if the table shows any trace of it
///
/// So a difference is never excused, and the twin is never copied from the table. The only change
/// that goes unchecked is the one under way when the primary is killed, which is lost with it.
class Writer {
 public:
  Writer(Worker& worker, unsigned seed) : worker_{worker}, random_{seed} {}

  /// Makes one change, unless told to pause. Returns whether order `number` is carried out.
  bool step(std::uint64_t number) {
    const bool is_probe = orders_.probe_at.at(worker_.setup.index) == number && probed_ != number;
    if (has_diverged_ || (orders_.writers_pause && !is_probe)) return true;
    probed_ = number;
    try {
      const bool is_tame = orders_.tame_values;
      const Items before = own_rows(cached_table);
      const auto sharer = std::ranges::find_if(before, shares_email);
      if (is_tame && sharer != before.end()) {
        write_through_cache({Change::Kind::put, {new_row(sharer->first)}}, before, false);
        return false;
      }
      const Change change = next_change(is_probe, is_tame, before);
      if (!is_probe && random_() % 5 == 0) {
        write_bypassing_cache(change, before);
      } else {
        write_through_cache(change, before, is_probe);
      }
      return true;
    } catch (const PrimarySession::PrimaryLost&) {
      return true;
    }
  }

 private:
  enum class Result : std::uint8_t { done, refused, applied, not_applied, unknown };

  static bool shares_email(const Items::value_type& entry) {
    return entry.second.email == shared_email(entry.first);
  }

  /// An upsert goes wrong here if anywhere: it may take the other row for the one to update.
  static bool is_clashing_insert(const Change& change, const Items& before) {
    const Item& row = change.rows.front();
    return change.kind == Change::Kind::put && !before.contains(row.id) &&
           row.email == shared_email(row.id) && std::ranges::any_of(before, shares_email);
  }

  Item new_row(Key key) { return Item::of(key, history_.next_version(key)); }

  Change next_change(bool is_probe, bool is_tame, const Items& before) {
    using enum Change::Kind;
    constexpr std::array kinds{put, put, put_many, update, update, erase};
    Change change{is_probe ? put_many : kinds.at(random_() % kinds.size()), {}};

    const Key first = orders_.write_upper_half ? key_count / 2 : 0;
    std::vector<Key> keys;
    for (Key key = first; key < first + key_count / 2; ++key) {
      if (owner_of(key) == worker_.setup.index) keys.push_back(key);
    }
    std::ranges::shuffle(keys, random_);
    // Few rows are absent at a time, so left to chance few puts would insert one.
    const bool seeks_insert = change.kind == put && random_() % 2 == 0;
    if (seeks_insert) std::ranges::partition(keys, [&](Key key) { return !before.contains(key); });
    if (!is_probe) keys.resize(change.kind == put_many ? 2 + random_() % 5 : 1);

    // If one row of a batch gave the email up and another took it, the outcome would depend on
    // their order, which `put_many` does not promise.
    const bool may_share =
        keys.size() == 1 || std::ranges::none_of(keys, [&](Key key) {
          return before.contains(key) && before.at(key).email == shared_email(key);
        });
    for (const Key key : keys) {
      Item& row = change.rows.emplace_back(new_row(key));
      if (is_tame || is_probe) continue;
      if (may_share && random_() % (2 * keys.size()) == 0) row.email = shared_email(key);
      if (random_() % 2 == 0) row.note = blank_note;
    }
    if (change.kind == erase) history_.begin_erase(change.rows.front());
    return change;
  }

  void write_bypassing_cache(const Change& change, const Items& before) {
    const bool is_accepted = write_by_sql(cached_table, change);
    record(change, before, is_accepted ? Result::applied : Result::refused);
    ++worker_.progress.successes.at(Progress::sql_write);
    write_twin(change, is_accepted);
    compare(change);
  }

  void write_through_cache(const Change& change, const Items& before, bool must_succeed) {
    Result result = call_cache(change, must_succeed);
    if (result == Result::unknown) {
      // The statement may still be running. The pause lets it arrive, and the locks wait for it.
      std::this_thread::sleep_for(std::chrono::milliseconds{200});
      const bool has_changed = own_rows(cached_table, " FOR UPDATE") != before;
      result = has_changed ? Result::applied : Result::not_applied;
    }
    if (result != Result::not_applied && is_clashing_insert(change, before))
      ++board_.clashing_inserts;
    record(change, before, result);
    if (result != Result::not_applied) write_twin(change, result != Result::refused);
    compare(change);
  }

  Result call_cache(const Change& change, bool must_succeed) {
    Application& application = worker_.application;
    const auto apply = [&] { application.apply(change); };
    const bool in_transaction = !must_succeed && random_() % 8 == 0;
    try {
      worker_.timed([&] { in_transaction ? application.database.transaction(apply) : apply(); });
      ++worker_.progress.successes.at(static_cast<std::size_t>(change.kind));
      return Result::done;
    } catch (const cw::Rejected&) {
      return Result::refused;
    } catch (const cw::Error& error) {
      worker_.count_failure(error);
      if (must_succeed && !worker_.was_slow_lately()) {
        board_.complain(board_.wrong_answers,
                        std::string{"put_many failed on healthy servers: "} + error.what());
      }
      const auto* failed = dynamic_cast<const cw::WriteError*>(&error);
      if (failed == nullptr || failed->outcome() == cw::Outcome::unknown) return Result::unknown;
      return failed->outcome() == cw::Outcome::applied ? Result::applied : Result::not_applied;
    }
  }

  void record(const Change& change, const Items& before, Result result) {
    const bool is_made = result == Result::done || result == Result::applied;
    if (is_made) ++board_.writes;
    if (result == Result::refused) ++board_.refusals;
    for (const Item& row : change.rows) {
      if (!is_made || (change.kind == Change::Kind::update && !before.contains(row.id))) {
        history_.retract(row);
      } else if (result == Result::done) {
        history_.acknowledge_through_cache(row, worker_.own_versions);
      } else {
        history_.acknowledge_bypassing(row);
      }
    }
  }

  void write_twin(const Change& change, bool table_accepted) {
    if (write_by_sql(twin_table, change) == table_accepted) return;
    board_.complain(board_.wrong_answers,
                    (table_accepted ? "accepted, though plain SQL refuses it: "
                                    : "refused, though plain SQL accepts it: ") +
                        change.describe());
  }

  void compare(const Change& change) {
    const Items table = own_rows(cached_table);
    const Items twin = own_rows(twin_table);
    Items either = table;
    either.insert(twin.begin(), twin.end());
    for (const auto& [key, unused] : either) {
      if (are_equal(find_item(table, key), find_item(twin, key))) continue;
      has_diverged_ = true;  // Later changes would only count the same fault again.
      board_.complain(board_.wrong_rows, "wrong row: the table has " +
                                             describe(find_item(table, key)) + " and its twin " +
                                             describe(find_item(twin, key)) + ", after " +
                                             change.describe());
    }
  }

  bool write_by_sql(const std::string& table, const Change& change) {
    return session_.run([&](PlainSql& sql) { return change_by_sql(sql, table, change); });
  }

  Items own_rows(const std::string& table, const std::string& locking = "") {
    const std::string from = table + " WHERE id % " + std::to_string(worker_count) + " = " +
                             std::to_string(worker_.setup.index) + locking;
    return session_.run([&](PlainSql& sql) { return select_items(sql, from); });
  }

  Worker& worker_;
  Board& board_ = worker_.board;
  History& history_ = board_.history;
  const Orders& orders_ = board_.orders;
  PrimarySession session_{worker_};
  std::mt19937 random_;
  std::uint64_t probed_ = 0;
  bool has_diverged_ = false;
};

}  // namespace bench::operations
