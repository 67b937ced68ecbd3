#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cachewright/mysql/schema.hpp"

namespace cachewright::detail::mysql {

/// What happens to some rows.
struct RowChange {
  bool erases = false;
  std::set<std::string> columns{};  // In lower case.
  bool changes_any_column = false;
};

/// The foreign keys that lead to a client's cached tables, as they are now.
class Cascades {
 public:
  /// Some rows of a table, which has the alias `root`.
  struct Rows {
    const std::string& table;
    std::string condition;
    const Cells& parameters;
  };
  static constexpr const char* root = "t0";

  explicit Cascades(Database& database) : database_{database} {
    std::set<Table> known;
    for (const std::string& name : database.cached_tables.names()) known.insert(own(name));
    for (std::set<Table> next = known; !next.empty();) {
      std::map<std::string, std::set<std::string>> by_schema;
      for (const Table& table : std::exchange(next, {})) by_schema[table.schema].insert(table.name);
      for (const auto& [schema, names] : by_schema) add_links(schema, names);
      for (const Link& link : links_) {
        if (known.insert(link.parent).second) next.insert(link.parent);
      }
    }
  }

  [[nodiscard]] bool follow(const std::string& table, const RowChange& change) const {
    return std::ranges::any_of(links_, [&](const Link& link) {
      return effect_of(link, own(table), change) || may_pass_unseen(link, own(table), change);
    });
  }

  /// Whether an erase in `table` may cascade to other rows of it.
  [[nodiscard]] bool lead_back(const std::string& table) const {
    std::vector<Table> reached{own(table)};
    for (std::size_t at = 0; at < reached.size(); ++at) {
      for (const Link& link : links_) {
        if (!link.parent.is(reached[at]) || !link.columns.front().acts_on_delete) continue;
        if (link.child.is(reached.front())) return true;
        if (std::ranges::none_of(reached, [&](const Table& each) { return each.is(link.child); }))
          reached.push_back(link.child);
      }
    }
    return false;
  }

  /// In a transaction that has locked `rows`: locks the rows that their change reaches, and
  /// invalidates those. Where they are too many, or cannot be read, it clears their caches.
  void invalidate(const Rows& rows, const RowChange& change) {
    for (const Link& link : links_) {
      if (!may_pass_unseen(link, own(rows.table), change)) continue;
      database_.warn_once("the foreign keys of " + link.parent.sql() +
                          " are hidden, so erases clear the caches below it. Grant SELECT on it");
      clear(link.child, everything());
    }
    walk(rows, own(rows.table), change, own(rows.table).sql() + " AS " + root, 0);
  }

  /// Clears the caches of `table` and of all that such a change to it reaches.
  void clear(const std::string& table, const RowChange& change) { clear(own(table), change); }

  /// Clears all that any change to the other tables reaches.
  void clear_all_but(const std::string& table) {
    for (const std::string& name : database_.cached_tables.names()) {
      if (name != table) clear(name, everything());
    }
    for (const Link& link : links_) {
      if (!link.parent.is(own(table))) clear(link.child, everything());
    }
  }

 private:
  struct Table {
    std::string schema;
    std::string name;

    [[nodiscard]] std::string sql() const { return quoted_name(schema) + '.' + quoted_name(name); }
    /// Letter case is ignored, as some servers ignore it.
    [[nodiscard]] bool is(const Table& other) const {
      return same_letters(schema, other.schema) && same_letters(name, other.name);
    }
    bool operator<(const Table& other) const {
      return std::tie(schema, name) < std::tie(other.schema, other.name);
    }
  };

  /// One foreign key.
  struct Link {
    Table child;
    Table parent;
    std::vector<ForeignKey> columns{};
    mutable std::optional<bool> is_parent_hidden{};
  };

  static constexpr std::size_t most_rows = 10'000;
  static constexpr std::size_t most_steps = 100;
  /// InnoDB refuses a deeper cascade.
  static constexpr std::size_t most_depth = 15;

  [[nodiscard]] static RowChange everything() { return {true, {}, true}; }

  [[nodiscard]] Table own(const std::string& name) const {
    return {database_.address().database, name};
  }

  void add_links(const std::string& schema, const std::set<std::string>& tables) {
    for (const ForeignKey& key : foreign_keys_of(database_, tables, schema)) {
      if (!key.acts_on_delete && !key.acts_on_update) continue;
      const Table child{schema, key.child_table};
      if (links_.empty() || links_.back().columns.front().name != key.name ||
          !links_.back().child.is(child)) {
        links_.push_back({child, {key.parent_database, key.parent_table}});
      }
      links_.back().columns.push_back(key);
    }
  }

  /// What becomes of the link's child rows, if anything.
  static std::optional<RowChange> effect_of(const Link& link, const Table& table,
                                            const RowChange& change) {
    const ForeignKey& first = link.columns.front();
    if (!link.parent.is(table)) return std::nullopt;
    const bool is_by_erase = change.erases && first.acts_on_delete;
    const bool is_by_update =
        first.acts_on_update && std::ranges::any_of(link.columns, [&](const ForeignKey& key) {
          return change.changes_any_column || change.columns.contains(lowercase(key.parent_column));
        });
    if (!is_by_erase && !is_by_update) return std::nullopt;
    RowChange effect{is_by_erase && first.may_erase};
    for (const ForeignKey& key : link.columns) effect.columns.insert(lowercase(key.child_column));
    return effect;
  }

  /// Whether an erase in `table` may reach the link's parent by keys that the user is not shown.
  [[nodiscard]] bool may_pass_unseen(const Link& link, const Table& table,
                                     const RowChange& change) const {
    if (!change.erases || link.child.is(table) || link.parent.is(table)) return false;
    if (!link.is_parent_hidden)
      link.is_parent_hidden = !is_visible(database_, link.parent.name, link.parent.schema);
    return *link.is_parent_hidden;
  }

  void clear(const Table& table, const RowChange& change) {
    if (change.changes_any_column && !cleared_.insert(lowercase(table.sql())).second) return;
    for_each_cache(table, [](const CachedTable& cached) { cached.invalidate(std::nullopt); });
    for (const Link& link : links_) {
      if (effect_of(link, table, change)) clear(link.child, everything());
    }
  }

  template <class Visit>
  void for_each_cache(const Table& table, Visit visit) {
    if (table.is(own(table.name))) database_.cached_tables.for_each_of(table.name, visit);
  }

  /// `joins` leads from the root to the changed rows of `table`.
  void walk(const Rows& rows, const Table& table, const RowChange& change, const std::string& joins,
            std::size_t depth) {
    const std::string parent = 't' + std::to_string(depth);
    const std::string child = 't' + std::to_string(depth + 1);
    for (const Link& link : links_) {
      const std::optional<RowChange> effect = effect_of(link, table, change);
      if (!effect || cleared_.contains(lowercase(link.child.sql()))) continue;
      std::vector<std::string> equalities;
      equalities.reserve(link.columns.size());
      for (const ForeignKey& key : link.columns) {
        equalities.push_back(column(child, key.child_column) + " = " +
                             column(parent, key.parent_column));
      }
      const std::string further = join(
          {joins, "STRAIGHT_JOIN", link.child.sql(), "AS", child, "ON", join(equalities, " AND ")},
          " ");
      const auto count = depth < most_depth && ++steps_ <= most_steps
                             ? invalidate_rows(rows, link.child, child, further)
                             : std::nullopt;
      if (!count) clear(link.child, everything());
      if (count > 0U) walk(rows, link.child, *effect, further, depth + 1);
    }
  }

  /// Returns how many rows there are; nothing if too many, or if the user may not lock them.
  std::optional<std::size_t> invalidate_rows(const Rows& rows, const Table& table,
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
    for_each_cache(table, [&](const CachedTable& cached) {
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
  std::set<std::string> cleared_;  // With all below them.
  std::size_t steps_ = 0;
};

}  // namespace cachewright::detail::mysql
