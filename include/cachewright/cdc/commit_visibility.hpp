#pragma once

// A transaction is in the binlog before readers can see it: usually for microseconds, but for
// seconds while a semi-synchronous replica is slow. A load in between would cache the old row.

#include <tuple>

#include "cachewright/cdc/server_state.hpp"

namespace cachewright::detail::cdc {

/// Tells whether readers can see all the transactions that were in the binlog at the first call of
/// `are_visible`.
class CommitVisibility {
 public:
  explicit CommitVisibility(mysql::Database& database) noexcept : database_{database} {}

  [[nodiscard]] bool are_visible() {
    const bool result = database_.is_mariadb() ? is_snapshot_past_end() : are_commits_over();
    is_first_ = false;
    return result;
  }

 private:
  bool is_snapshot_past_end() {
    if (is_first_) end_ = binlog_end(database_);
    if (!end_) return true;
    auto status = show(database_, "STATUS LIKE 'binlog\\_snapshot\\_%'");
    const std::string& file = status["binlog_snapshot_file"];
    const auto position = parse_integer<std::uint64_t>(status["binlog_snapshot_position"]);
    return std::tuple{file.size(), file, position.value_or(0)} >=
           std::tuple{end_->file.size(), end_->file, end_->position};
  }

  /// A session owns its GTID from the binlog write to the commit, listed as `:number#session`.
  bool are_commits_over() {
    const auto [mode, owned] = mysql::ask<std::pair<std::string, std::string>>(
                                   database_, "SELECT @@global.gtid_mode, @@global.gtid_owned")
                                   .at(0);
    for (std::size_t at = 0; is_first_ && (at = owned.find('#', at + 1)) != std::string::npos;) {
      const std::size_t from = owned.rfind(':', at);
      if (from != std::string::npos) owned_.push_back(owned.substr(from, at + 1 - from));
    }
    for (const std::string& each : owned_) {
      if (owned.contains(each)) return false;
    }
    return mode == "ON" || are_anonymous_commits_over();
  }

  /// Without GTIDs, the server only gives a count of ongoing transactions, which on a busy server
  /// is never zero. But transactions commit in order, so once the count has fallen several times,
  /// the oldest ones are taken to have committed.
  bool are_anonymous_commits_over() {
    const std::string name = "ongoing_anonymous_transaction_count";
    const auto count =
        parse_integer<std::uint64_t>(show(database_, "STATUS LIKE '" + name + '\'')[name]);
    if (count < std::exchange(anonymous_, count.value_or(0))) ++falls_;
    return anonymous_ == 0 || falls_ >= 8;
  }

  mysql::Database& database_;
  bool is_first_ = true;
  std::optional<BinlogEnd> end_;
  std::vector<std::string> owned_;
  std::uint64_t anonymous_ = 0;
  int falls_ = 0;
};

}  // namespace cachewright::detail::cdc
