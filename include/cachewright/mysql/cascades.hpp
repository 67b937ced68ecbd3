#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "cachewright/mysql/schema.hpp"

namespace cachewright::detail::mysql {

/// The foreign keys that lead to a client's cached tables, as they are now.
class Cascades {
 public:
  /// What happens to some rows. Columns are in lower case.
  struct Change {
    bool erases = false;
    std::set<std::string> columns{};
  };

  /// Some rows of a table, which has the alias `root`.
  struct Rows {
    const std::string& table;
    std::string condition;
    const Cells& parameters;
  };
  static constexpr const char* root = "t0";

  explicit Cascades(Database& database) : database_{database} {
    const std::vector<std::string> cached = database.cached_tables.names();
    std::set<std::string> known{cached.begin(), cached.end()};
    for (std::set<std::string> next = known; !next.empty();) {
      for (const ForeignKey& key :
           foreign_keys_of(database, std::exchange(next, {}), database.address().database)) {
        if (!key.acts_on_delete && !key.acts_on_update) continue;
        if (!same_letters(key.parent_database, database.address().database)) continue;
        if (links_.empty() || links_.back().front().name != key.name ||
            links_.back().front().child_table != key.child_table) {
          links_.emplace_back();
        }
        links_.back().push_back(key);
        if (known.insert(key.parent_table).second) next.insert(key.parent_table);
      }
    }
  }

  [[nodiscard]] bool follow(const std::string& table, const Change& change) const {
    return std::ranges::any_of(
        links_, [&](const Link& link) { return effect_of(link, table, change).has_value(); });
  }

  /// In a transaction that has locked `rows`: locks the rows that their change reaches, and
  /// invalidates those. Where they are too many, or cannot be read, it clears their caches.
  void invalidate(const Rows& rows, const Change& change) {
    walk(rows, rows.table, change, quoted_name(rows.table) + " AS " + root, 0);
  }

  /// Clears the caches of `table` and of all that any change to it reaches.
  void clear(const std::string& table) {
    if (!cleared_.insert(lowercase(table)).second) return;
    database_.cached_tables.for_each_of(
        table, [](const CachedTable& cached) { cached.invalidate(std::nullopt); });
    for (const Link& link : links_) {
      if (same_letters(link.front().parent_table, table)) clear(link.front().child_table);
    }
  }

 private:
  using Link = std::vector<ForeignKey>;  // The columns of one foreign key.

  static constexpr std::size_t most_rows = 10'000;
  static constexpr std::size_t most_steps = 100;
  /// InnoDB refuses a deeper cascade.
  static constexpr std::size_t most_depth = 15;

  /// What becomes of the link's child rows, if anything.
  static std::optional<Change> effect_of(const Link& link, const std::string& table,
                                         const Change& change) {
    const ForeignKey& first = link.front();
    if (!same_letters(first.parent_table, table)) return std::nullopt;
    const bool is_by_erase = change.erases && first.acts_on_delete;
    const bool is_by_update =
        first.acts_on_update && std::ranges::any_of(link, [&](const ForeignKey& key) {
          return change.columns.contains(lowercase(key.parent_column));
        });
    if (!is_by_erase && !is_by_update) return std::nullopt;
    Change effect{is_by_erase && first.may_erase};
    for (const ForeignKey& key : link) effect.columns.insert(lowercase(key.child_column));
    return effect;
  }

  /// `joins` leads from the root to the changed rows of `table`.
  void walk(const Rows& rows, const std::string& table, const Change& change,
            const std::string& joins, std::size_t depth) {
    const std::string parent = 't' + std::to_string(depth);
    const std::string child = 't' + std::to_string(depth + 1);
    for (const Link& link : links_) {
      const std::string& name = link.front().child_table;
      const std::optional<Change> effect = effect_of(link, table, change);
      if (!effect || cleared_.contains(lowercase(name))) continue;
      std::vector<std::string> equalities;
      for (const ForeignKey& key : link) {
        equalities.push_back(column(child, key.child_column) + " = " +
                             column(parent, key.parent_column));
      }
      const std::string further = join(
          {joins, "STRAIGHT_JOIN", quoted_name(name), "AS", child, "ON", join(equalities, " AND ")},
          " ");
      const auto count = depth < most_depth && ++steps_ <= most_steps
                             ? invalidate_rows(rows, name, child, further)
                             : std::nullopt;
      if (!count) clear(name);
      if (count > 0U) walk(rows, name, *effect, further, depth + 1);
    }
  }

  /// Returns how many rows there are; nothing if too many, or if the user may not lock them.
  std::optional<std::size_t> invalidate_rows(const Rows& rows, const std::string& table,
                                             const std::string& alias,
                                             const std::string& joins) try {
    const auto select = [&](const std::string& columns) {
      const std::string sql = "SELECT " + columns + " FROM " + joins + " WHERE " + rows.condition +
                              " LIMIT " + std::to_string(most_rows + 1) + " FOR UPDATE";
      return database_.read(sql, rows.parameters).rows;
    };
    const std::size_t count = select("1").size();
    if (count == 0) return count;
    if (count > most_rows) return std::nullopt;
    database_.cached_tables.for_each_of(table, [&](const CachedTable& cached) {
      std::vector<std::string> key = cached.key_columns;
      for (std::string& name : key) name = column(alias, name);
      cached.invalidate(select(join(key)));
    });
    return count;
  } catch (const InvalidArgument&) {
    return std::nullopt;
  }

  static std::string column(const std::string& alias, const std::string& name) {
    return alias + '.' + quoted_name(name);
  }

  Database& database_;
  std::vector<Link> links_;
  std::set<std::string> cleared_;
  std::size_t steps_ = 0;
};

}  // namespace cachewright::detail::mysql
