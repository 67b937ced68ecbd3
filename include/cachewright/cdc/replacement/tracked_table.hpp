#pragma once

// Tells whether a table's rows were replaced wholesale, with no privilege but SELECT. InnoDB's ids
// of tables would need PROCESS, and no other sign shows every case, so several are combined:
//
// - InnoDB refuses to read a table or a partition from a snapshot that is older than it is.
// - A snapshot's first row of a partition changes only through an exchange.
// - The creation time and the list of partitions show most swaps, and a dropped partition.
// - A prepared statement is prepared again when its table is swapped. But MySQL also does that
//   after FLUSH and ANALYZE, so it counts only if the server has run a RENAME or an ALTER.
// - Where no snapshot spans the time, a table is in doubt if the server has run such a statement or
//   a TRUNCATE, on whichever table, and this one does not look as it did.

#include <functional>

#include "cachewright/cdc/replacement/snapshot_session.hpp"
#include "cachewright/mysql/column.hpp"
#include "cachewright/mysql/literal.hpp"

namespace cachewright::detail::cdc {

/// How many statements a server has begun since it started, with the time of that start.
struct StatementCounts {
  std::string renames_and_alters;
  std::string truncations;

  bool operator==(const StatementCounts&) const = default;
};

/// One table, in the session's default database. Each check calls `observe` just before a new
/// snapshot, `recheck` in the previous check's snapshot, and then `conclude`.
class TrackedTable {
 public:
  /// `number` makes the name of its prepared statement unique in the session.
  TrackedTable(std::string name, std::size_t number)
      : name_{std::move(name)}, probe_{"probe_" + std::to_string(number)} {}

  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  void observe(SnapshotSession& session) {
    now_.reset();
    evidence_ = SnapshotEvidence::none;
    try {
      session.run("SET @probe = " +
                  mysql::text_literal("SELECT 1 FROM " + mysql::quoted_name(name_) + " LIMIT 1"));
      session.run("PREPARE " + probe_ + " FROM @probe");
      now_ = read_state(session);
    } catch (const SnapshotSession::StatementError& error) {
      if (is_missing(error)) now_ = TableState{};
    }
  }

  void recheck(SnapshotSession& session) {
    if (!is_observed_ || !now_) return;
    try {
      const auto count = [&] { return session.run("SHOW STATUS LIKE 'Com\\_stmt\\_reprepare'"); };
      const auto before = count();
      session.run("EXECUTE " + probe_);
      const bool is_reprepared = count() != before;
      const bool has_other_rows = last_->is_innodb && !last_->partitions.empty() &&
                                  first_rows(session, last_->partitions) != last_->first_rows;
      evidence_ =
          is_reprepared || has_other_rows ? SnapshotEvidence::suspect : SnapshotEvidence::same;
    } catch (const SnapshotSession::StatementError& error) {
      constexpr unsigned newer_than_snapshot = 1412;
      if (error.number() == mysql::deadlock) throw;  // It has ended the snapshot.
      const bool is_remade = error.number() == newer_than_snapshot || is_missing(error);
      evidence_ = is_remade ? SnapshotEvidence::remade : SnapshotEvidence::none;
    }
  }

  /// Returns whether the rows may have been replaced since the last check.
  bool conclude(const StatementCounts& counts, bool is_mariadb) {
    is_observed_ = now_ && !now_->definition.empty();
    if (!now_) return false;
    if (!last_) counts_ = earlier_counts_ = counts_at_change_ = counts;
    const bool is_replaced = last_ && was_replaced(counts, is_mariadb);
    if (is_replaced) counts_at_change_ = counts;
    earlier_counts_ = std::exchange(counts_, counts);
    last_ = std::exchange(now_, std::nullopt);
    return is_replaced;
  }

  /// What was last seen, in a few bytes that another process can compare with. Empty if nothing.
  [[nodiscard]] std::string mark() const {
    if (!last_) return {};
    return digest(name_) + digest(last_->definition) + digest(last_->contents) +
           digest(counts_.renames_and_alters + counts_.truncations);
  }

  /// Compares a table's current `mark` with its earlier one in `marks`, which is the marks of
  /// several tables joined together. Nothing vouches for a table that has none there.
  [[nodiscard]] static bool is_replaced_since(std::string_view marks, std::string_view mark) {
    for (; marks.size() >= 4 * digest_size; marks.remove_prefix(4 * digest_size)) {
      const auto differs = [&](std::size_t part) {
        const std::size_t at = part * digest_size;
        return marks.substr(at, digest_size) != mark.substr(at, digest_size);
      };
      if (!differs(0)) return differs(1) || (differs(2) && differs(3));
    }
    return true;
  }

 private:
  /// What reading the table in the previous check's snapshot shows.
  enum class SnapshotEvidence : std::uint8_t { none, same, suspect, remade };

  struct TableState {
    std::string definition{};  // Empty if there is no such table.
    std::string contents{};    // Ordinary writes change it too.
    std::string first_rows{};
    std::vector<std::string> partitions{};
    bool is_innodb = false;
  };

  static constexpr std::size_t digest_size = 8;

  static std::string digest(std::string_view text) {
    std::string digits(digest_size, '0');
    std::size_t bits = std::hash<std::string_view>{}(text);
    for (char& digit : digits)
      digit = static_cast<char>('0' + (std::exchange(bits, bits >> 6) & 63));
    return digits;
  }

  /// No such database, or no such table.
  static bool is_missing(const SnapshotSession::StatementError& error) noexcept {
    return error.number() == 1049 || error.number() == 1146;
  }

  [[nodiscard]] bool was_replaced(const StatementCounts& counts, bool is_mariadb) const {
    if (evidence_ == SnapshotEvidence::remade || now_->definition != last_->definition) return true;
    // The server counts a statement when it begins, which may be one check before it takes effect.
    const bool is_altered = counts.renames_and_alters != earlier_counts_.renames_and_alters;
    const bool looks_different = now_->contents != last_->contents;
    const bool is_partitioned = !last_->partitions.empty();
    // EXCHANGE PARTITION validates every row first, so it may take effect much later than that.
    const bool may_be_exchanged =
        is_partitioned && counts.renames_and_alters != counts_at_change_.renames_and_alters;
    if (evidence_ == SnapshotEvidence::suspect && (is_altered || may_be_exchanged)) return true;
    if (evidence_ == SnapshotEvidence::none || !last_->is_innodb) {
      return looks_different && counts != earlier_counts_;
    }
    // MariaDB does not prepare statements again after EXCHANGE PARTITION, and the new partition may
    // be a corrected copy that looks the same. So any ALTER or RENAME counts.
    return is_mariadb && is_partitioned && is_altered;
  }

  [[nodiscard]] TableState read_state(SnapshotSession& session) const {
    const std::string where =
        " WHERE table_schema = DATABASE() AND table_name = " + mysql::text_literal(name_);
    TableState seen;
    for (const auto& row :
         session.run("SELECT engine, create_time FROM information_schema.tables" + where)) {
      seen.is_innodb = row[0] == "InnoDB";
      seen.definition = row[0] + row[1];
    }
    for (const auto& row :
         session.run("SELECT COALESCE(subpartition_name, partition_name), update_time, table_rows"
                     " FROM information_schema.partitions" +
                     where + " ORDER BY 1")) {
      if (!row[0].empty()) seen.partitions.push_back(row[0]);
      seen.definition += ' ' + row[0];
      seen.contents += ' ' + row[1] + ' ' + row[2];
    }
    seen.first_rows = first_rows(session, seen.partitions);
    seen.contents += seen.first_rows;
    return seen;
  }

  [[nodiscard]] std::string first_rows(SnapshotSession& session,
                                       const std::vector<std::string>& partitions) const {
    std::string digests;
    const auto add = [&](const std::string& which) {
      std::string values;
      for (const auto& row :
           session.run("SELECT * FROM " + mysql::quoted_name(name_) + which + " LIMIT 1")) {
        for (const std::string& value : row) values.append(value) += ',';
      }
      digests += digest(values);
    };
    if (partitions.empty()) add("");
    for (const std::string& each : partitions) add(" PARTITION (" + mysql::quoted_name(each) + ')');
    return digests;
  }

  std::string name_;
  std::string probe_;
  std::optional<TableState> now_;   // Nothing while the table is locked.
  std::optional<TableState> last_;  // The latest state from before this check.
  bool is_observed_ = false;        // `last_` is from the previous check.
  SnapshotEvidence evidence_ = SnapshotEvidence::none;
  StatementCounts counts_;  // At `last_`.
  StatementCounts earlier_counts_;
  StatementCounts counts_at_change_;
};

}  // namespace cachewright::detail::cdc
