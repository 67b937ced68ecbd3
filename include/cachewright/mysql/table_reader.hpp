#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "cachewright/mysql/mapped_table.hpp"

namespace cachewright::detail::mysql {

inline constexpr std::size_t max_parameters = 65'535;

/// Calls `run(count, parameters)` for up to 4,096 keys at a time. It repeats the last key up to a
/// power of two, so that few statements get prepared.
template <class Run>
void in_padded_batches(std::span<const Cells> keys, Run run) {
  while (!keys.empty()) {
    const std::size_t most =
        std::bit_floor(std::min<std::size_t>(4096, max_parameters / keys.front().size()));
    const auto batch = keys.first(std::min(most, keys.size()));
    const std::size_t count = std::bit_ceil(batch.size());
    Cells parameters;
    for (std::size_t at = 0; at < count; ++at) {
      const Cells& key = batch[std::min(at, batch.size() - 1)];
      parameters.insert(parameters.end(), key.begin(), key.end());
    }
    run(count, parameters);
    keys = keys.subspan(batch.size());
  }
}

/// The reads of one call on a table, within `MappedTable::use`.
class TableReader {
 public:
  using Purpose = TableSql::Purpose;
  using Row = std::optional<Cells>;

  TableReader(MappedTable& table, const MappedTable::Version& version) noexcept
      : database{table.database()},
        definition{version.definition},
        table_{table},
        version_{version} {}

  [[nodiscard]] Row load(const Cells& key, Purpose purpose, bool may_use_replica = false) const {
    std::vector<Cells> rows = select(1, key, purpose, may_use_replica);
    return rows.empty() ? Row{} : Row{std::move(rows.front())};
  }

  /// One result for each key, in order.
  [[nodiscard]] std::vector<Row> load_many(std::span<const Cells> keys, Purpose purpose) const {
    std::multimap<std::string, std::size_t> wanted;
    for (std::size_t at = 0; at < keys.size(); ++at)
      wanted.emplace(definition.identity.of(keys[at]), at);
    std::vector<Row> rows(keys.size());
    in_padded_batches(keys, [&](std::size_t count, const Cells& parameters) {
      for (Cells& row : select(count, parameters, purpose, purpose == Purpose::load)) {
        auto [first, last] = wanted.equal_range(definition.identity.of(definition.key_of(row)));
        if (first == last) continue;
        for (auto other = std::next(first); other != last; ++other) rows[other->second] = row;
        rows[first->second] = std::move(row);
      }
    });
    return rows;
  }

  /// Up to `count` keys in order, after `last` unless that is empty.
  [[nodiscard]] std::vector<Cells> keys_after(const Cells& last, std::size_t count) const {
    Cells prefixes;
    for (auto end = last.begin(); end != last.end();)
      prefixes.insert(prefixes.end(), last.begin(), ++end);
    return database.read_rows(definition.sql.scan(count, last.empty()), prefixes, true).rows;
  }

  Database& database;
  const TableDefinition& definition;

 private:
  std::vector<Cells> select(std::size_t count, const Cells& keys, Purpose purpose,
                            bool may_use_replica) const {
    Result result =
        database.read_rows(definition.sql.select(count, purpose), keys, may_use_replica);
    // Later reads may follow a write, after which the call cannot start over.
    const bool is_first = !std::exchange(has_read_, true);
    // The result's types cannot always show that the table has changed: `find` selects too few
    // columns, and no result shows which columns are generated.
    const bool skips_fields = definition.sql.inserted.size() < definition.columns.size();
    if (purpose == Purpose::find || (purpose != Purpose::load && skips_fields && !is_verified_)) {
      table_.verify(version_);
      is_verified_ = true;
    } else if (is_first) {
      table_.verify_if_in_doubt(version_, shape_of(result));
    }
    std::erase_if(result.rows, [&](const Cells& row) { return is_null(row[definition.keys[0]]); });
    return std::move(result.rows);
  }

  /// A hash of the fields' types and the key's collations.
  [[nodiscard]] std::size_t shape_of(const Result& result) const {
    const Cells& row = result.rows.at(0);
    std::size_t shape = 0;
    for (std::size_t at = 0; at < row.size(); ++at) {
      if (at < definition.columns.size()) {
        shape = shape * 31 + result.types[at];
      } else if (const auto* collation = std::get_if<std::string>(&row[at])) {
        shape = shape * 31 + std::hash<std::string>{}(*collation);
      }
    }
    return shape;
  }

  MappedTable& table_;
  const MappedTable::Version& version_;
  mutable bool has_read_ = false;
  mutable bool is_verified_ = false;
};

}  // namespace cachewright::detail::mysql
