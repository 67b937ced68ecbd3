#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/mysql/table_rules.hpp"
#include "cachewright/mysql/table_writer.hpp"

namespace cachewright::detail::mysql {

/// What a `WriteBehind` needs of a table, beyond what any store offers. For one thread at a time.
/// `Cast` is the table's `RowCast`.
template <class Cast>
class TableBehind {
 public:
  using Names = std::vector<std::string>;

  explicit TableBehind(std::shared_ptr<MappedTable> table) : table_{std::move(table)} {}

  /// The table's own definition is checked each time, and other tables' keys to it once a second.
  [[nodiscard]] WriteRules rules() {
    table_->use([&](const MappedTable::Version& used) {
      table_->verify(used);
      if (used.description == described_ && coarse_now() < known_until_) return;
      rules_ = rules_of(table_->database(), table_->mapping(), used);
      described_ = used.description;
      known_until_ = after(coarse_now(), Duration{1000});
    });
    return rules_;
  }

  /// Writes only the columns of the named fields. The others stay, or get their defaults.
  template <class Rows>
  void save(const Rows& rows, const Names& fields) {
    use(fields, [&](const TableReader& table, const std::vector<bool>& is_mapped) {
      std::vector<Cells> cells;
      cells.reserve(rows.size());
      for (const auto& [key, value] : rows)
        cells.push_back(Cast{table.definition}.row_of(key, value, is_mapped));
      TableWriter{table}.save_many(cells);
    });
  }

  /// The same in a transaction, going on past the rows that fail.
  template <class Rows>
  [[nodiscard]] WriteErrors save_each(const Rows& rows, const Names& fields) {
    return use(fields, [&](const TableReader& table, const std::vector<bool>& is_mapped) {
      const Cast cast{table.definition};
      return each(
          rows, [&](const auto& row) { return cast.row_of(row.first, row.second, is_mapped); },
          [&](const std::vector<Cells>& cells) { return TableWriter{table}.save_each(cells); });
    });
  }

  template <class Keys>
  [[nodiscard]] WriteErrors erase_each(const Keys& keys) {
    return table_->use([&](const MappedTable::Version& used) {
      const TableReader table{*table_, used};
      return each(
          keys, [&](const auto& key) { return Cast{used.definition}.cells_of(key); },
          [&](const std::vector<Cells>& cells) { return TableWriter{table}.erase_each(cells); });
    });
  }

  void keep_receipt(const std::string& journal, const std::string& bytes) const {
    Receipts{table_->database()}.keep(journal, bytes);
  }

  [[nodiscard]] std::optional<std::string> receipt(const std::string& journal) const {
    return Receipts{table_->database()}.of(journal);
  }

 private:
  /// Writes those of `all` that can be turned into cells.
  template <class All, class ToCells, class Write>
  static WriteErrors each(const All& all, ToCells to_cells, Write write) {
    WriteErrors errors(all.size());
    std::vector<Cells> cells;
    for (std::size_t at = 0; at < all.size(); ++at) {
      try {
        cells.push_back(to_cells(all[at]));
      } catch (const Rejected&) {
        errors[at] = std::current_exception();
      }
    }
    const WriteErrors of_server = cells.empty() ? WriteErrors{} : write(cells);
    auto next = of_server.begin();
    for (std::exception_ptr& error : errors) {
      if (!error) error = *next++;
    }
    return errors;
  }

  template <class Work>
  decltype(auto) use(const Names& fields, Work work) {
    std::vector<bool> is_mapped;
    for (const FieldInfo& field : table_->mapping().fields)
      is_mapped.push_back(std::ranges::find(fields, field.name) != fields.end());
    MappedTable& table = table_with(is_mapped);
    return table.use([&](const MappedTable::Version& used) {
      return work(TableReader{table, used}, is_mapped);
    });
  }

  MappedTable& table_with(const std::vector<bool>& is_mapped) {
    if (std::find(is_mapped.begin(), is_mapped.end(), false) == is_mapped.end()) return *table_;
    std::shared_ptr<MappedTable>& narrow = narrow_tables_[is_mapped];
    if (!narrow) narrow = table_->with_only(is_mapped);
    return *narrow;
  }

  const std::shared_ptr<MappedTable> table_;
  std::map<std::vector<bool>, std::shared_ptr<MappedTable>> narrow_tables_;
  WriteRules rules_;
  std::string described_;
  Instant known_until_ = 0;
};

}  // namespace cachewright::detail::mysql
