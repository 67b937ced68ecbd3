#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <stop_token>
#include <thread>

#include "cachewright/cdc/replacement/tracked_table.hpp"
#include "cachewright/mysql/schema.hpp"

namespace cachewright::detail::cdc {

/// Detects that tables were truncated, recreated or swapped, which CDC messages often do not
/// report. It checks on a thread of its own, so that a locked table does not hold up the consumer.
class ReplacementDetector {
 public:
  struct Findings {
    std::set<std::string> replaced;
    std::string mark;     // A digest of the tables' state at the latest check.
    std::string failure;  // The latest check's error, if it failed.
  };

  explicit ReplacementDetector(mysql::Database& database) noexcept : database_{database} {}

  /// Records the table's current state. Later replacements are found once `start` has been called.
  void add(const std::string& table) {
    if (std::ranges::find(tables_, table, &TrackedTable::name) != tables_.end()) return;
    thread_ = {};
    tables_.emplace_back(table, tables_.size());
    try_to_check();
  }

  /// Checks now, and then twice a second. Does nothing if it is already running.
  void start() {
    if (thread_.joinable() || tables_.empty()) return;
    try_to_check();
    thread_ = std::jthread{[this](const std::stop_token& stop) {
      while (pause(stop)) try_to_check();
    }};
  }

  /// Also closes its connections.
  void stop() {
    thread_ = {};
    newer_.reset();
    older_.reset();
  }

  /// What was found since the last call.
  [[nodiscard]] Findings take() {
    const std::scoped_lock lock{mutex_};
    Findings findings = std::exchange(findings_, {});
    for (const auto& [table, mark] : marks_) findings.mark += mark;
    return findings;
  }

  /// The tables that may have been replaced since `take` returned `mark`, in any process.
  [[nodiscard]] std::set<std::string> replaced_since(std::string_view mark) {
    std::set<std::string> replaced;
    const std::scoped_lock lock{mutex_};
    for (const auto& [table, current] : marks_) {
      if (current.empty() || TrackedTable::is_replaced_since(mark, current)) replaced.insert(table);
    }
    return replaced;
  }

 private:
  static constexpr Duration period{500};

  bool pause(const std::stop_token& stop) {
    std::unique_lock lock{mutex_};
    never_notified_.wait_for(lock, stop, period, [] { return false; });
    return !stop.stop_requested();
  }

  void try_to_check() {
    std::string failure;
    std::set<std::string> replaced;
    try {
      replaced = check();
    } catch (const std::exception& error) {
      newer_.reset();
      older_.reset();
      failure = std::string{"cannot watch for truncated tables: "} + error.what();
    }
    const std::scoped_lock lock{mutex_};
    findings_.failure = failure;
    findings_.replaced.merge(replaced);
    for (const TrackedTable& table : tables_) marks_[table.name()] = table.mark();
  }

  /// The new snapshot begins before the old one is used, so that no moment is left out.
  std::set<std::string> check() {
    std::swap(newer_, older_);
    // After a switchover, the pool leads to another server.
    const auto server = mysql::ask<std::uint64_t>(database_, "SELECT @@server_id").at(0);
    for (auto* session : {&newer_, &older_}) {
      if (!*session) continue;
      if ((*session)->was_closed() || (*session)->server_id() != std::to_string(server)) {
        session->reset();
      }
    }
    if (!newer_) newer_ = std::make_unique<SnapshotSession>(database_);
    for (TrackedTable& table : tables_) table.observe(*newer_);
    // The snapshot reads nothing until the next check, so it holds no lock that would block DDL.
    newer_->run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY");
    if (older_) {
      for (TrackedTable& table : tables_) table.recheck(*older_);
      older_->run("COMMIT");
    }
    const StatementCounts counts = count_statements(*newer_);
    std::set<std::string> replaced;
    for (TrackedTable& table : tables_) {
      if (table.conclude(counts, database_.is_mariadb())) replaced.insert(table.name());
    }
    return replaced;
  }

  static StatementCounts count_statements(SnapshotSession& session) {
    StatementCounts counts{session.started_at(), {}};
    for (const auto& row :
         session.run("SHOW GLOBAL STATUS WHERE variable_name IN"
                     " ('Com_alter_table', 'Com_rename_table', 'Com_truncate')")) {
      (row[0] == "Com_truncate" ? counts.truncations : counts.renames_and_alters) += ' ' + row[1];
    }
    return counts;
  }

  // These belong to the thread while it runs.
  mysql::Database& database_;
  std::vector<TrackedTable> tables_;
  std::unique_ptr<SnapshotSession> newer_;  // Holds the snapshot between checks.
  std::unique_ptr<SnapshotSession> older_;

  std::mutex mutex_;
  Findings findings_;                         // Guarded by `mutex_`.
  std::map<std::string, std::string> marks_;  // Likewise; by table.
  std::condition_variable_any never_notified_;
  std::jthread thread_;
};

}  // namespace cachewright::detail::cdc
