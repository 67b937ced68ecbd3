#pragma once

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cachewright/mysql/schema.hpp"

namespace cachewright::detail::mysql {

/// What a write may do to the rows that it affects.
struct WriteEffect {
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
      for (const auto& [schema, names] : by_schema) add_constraints(schema, names);
      for (const Constraint& constraint : constraints_) {
        if (known.insert(constraint.parent).second) next.insert(constraint.parent);
      }
    }
  }

  [[nodiscard]] bool are_started_by(const std::string& table, const WriteEffect& change) const {
    return std::ranges::any_of(constraints_, [&](const Constraint& constraint) {
      return effect_of(constraint, own(table), change) ||
             may_pass_unseen(constraint, own(table), change);
    });
  }

  /// Whether an erase in `table` may cascade to other rows of it.
  [[nodiscard]] bool lead_back(const std::string& table) const {
    std::vector<Table> reached{own(table)};
    for (std::size_t at = 0; at < reached.size(); ++at) {
      for (const Constraint& constraint : constraints_) {
        if (!constraint.parent.is(reached[at]) || !constraint.columns.front().acts_on_delete)
          continue;
        if (constraint.child.is(reached.front())) return true;
        if (std::ranges::none_of(reached,
                                 [&](const Table& each) { return each.is(constraint.child); }))
          reached.push_back(constraint.child);
      }
    }
    return false;
  }

  /// In a transaction that has locked `rows`: locks the rows that their change reaches, and
  /// invalidates those. Where they are too many, or cannot be read, it clears their caches.
  void invalidate(const Rows& rows, const WriteEffect& change) {
    for (const Constraint& constraint : constraints_) {
      if (!may_pass_unseen(constraint, own(rows.table), change)) continue;
      database_.warn_once("the foreign keys of " + constraint.parent.sql() +
                          " are hidden, so erases clear the caches below it. Grant SELECT on it");
      clear(constraint.child, everything());
    }
    walk(rows, own(rows.table), change, own(rows.table).sql() + " AS " + root, 0);
  }

  /// Clears the caches of `table` and of all that such a change to it reaches.
  void clear(const std::string& table, const WriteEffect& change) { clear(own(table), change); }

  /// Clears all that any change to the other tables reaches.
  void clear_all_but(const std::string& table) {
    for (const std::string& name : database_.cached_tables.names()) {
      if (name != table) clear(name, everything());
    }
    for (const Constraint& constraint : constraints_) {
      if (!constraint.parent.is(own(table))) clear(constraint.child, everything());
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
  struct Constraint {
    Table child;
    Table parent;
    std::vector<ForeignKey> columns{};
    mutable std::optional<bool> is_parent_hidden{};
  };

  static constexpr std::size_t most_rows = 10'000;
  static constexpr std::size_t most_steps = 100;
  /// InnoDB refuses a deeper cascade.
  static constexpr std::size_t most_depth = 15;

  [[nodiscard]] static WriteEffect everything() { return {true, {}, true}; }

  [[nodiscard]] Table own(const std::string& name) const {
    return {database_.address().database, name};
  }

  void add_constraints(const std::string& schema, const std::set<std::string>& tables) {
    for (const ForeignKey& key : foreign_keys_of(database_, tables, schema)) {
      if (!key.acts_on_delete && !key.acts_on_update) continue;
      const Table child{schema, key.child_table};
      if (constraints_.empty() || constraints_.back().columns.front().name != key.name ||
          !constraints_.back().child.is(child)) {
        constraints_.push_back({child, {key.parent_database, key.parent_table}});
      }
      constraints_.back().columns.push_back(key);
    }
  }

  /// What the change does to the constraint's child rows, if anything.
  static std::optional<WriteEffect> effect_of(const Constraint& constraint, const Table& table,
                                              const WriteEffect& change) {
    const ForeignKey& first = constraint.columns.front();
    if (!constraint.parent.is(table)) return std::nullopt;
    const bool is_by_erase = change.erases && first.acts_on_delete;
    const bool is_by_update =
        first.acts_on_update && std::ranges::any_of(constraint.columns, [&](const ForeignKey& key) {
          return change.changes_any_column || change.columns.contains(lowercase(key.parent_column));
        });
    if (!is_by_erase && !is_by_update) return std::nullopt;
    WriteEffect effect{is_by_erase && first.may_erase};
    for (const ForeignKey& key : constraint.columns)
      effect.columns.insert(lowercase(key.child_column));
    return effect;
  }

  /// Whether an erase in `table` may reach the constraint's parent through foreign keys that the
  /// user lacks the privilege to see.
  [[nodiscard]] bool may_pass_unseen(const Constraint& constraint, const Table& table,
                                     const WriteEffect& change) const {
    if (!change.erases || constraint.child.is(table) || constraint.parent.is(table)) return false;
    if (!constraint.is_parent_hidden)
      constraint.is_parent_hidden =
          !is_visible(database_, constraint.parent.name, constraint.parent.schema);
    return *constraint.is_parent_hidden;
  }

  void clear(const Table& table, const WriteEffect& change) {
    if (change.changes_any_column && !cleared_.insert(lowercase(table.sql())).second) return;
    for_each_cache(table, [](const CachedTable& cached) { cached.invalidate(std::nullopt); });
    for (const Constraint& constraint : constraints_) {
      if (effect_of(constraint, table, change)) clear(constraint.child, everything());
    }
  }

  template <class Visit>
  void for_each_cache(const Table& table, Visit visit) {
    if (table.is(own(table.name))) database_.cached_tables.for_each_of(table.name, visit);
  }

  /// `joins` leads from the root to the changed rows of `table`.
  void walk(const Rows& rows, const Table& table, const WriteEffect& change,
            const std::string& joins, std::size_t depth) {
    const std::string parent = 't' + std::to_string(depth);
    const std::string child = 't' + std::to_string(depth + 1);
    for (const Constraint& constraint : constraints_) {
      const std::optional<WriteEffect> effect = effect_of(constraint, table, change);
      if (!effect || cleared_.contains(lowercase(constraint.child.sql()))) continue;
      std::vector<std::string> equalities;
      equalities.reserve(constraint.columns.size());
      for (const ForeignKey& key : constraint.columns) {
        equalities.push_back(column(child, key.child_column) + " = " +
                             column(parent, key.parent_column));
      }
      const std::string further = join({joins, "STRAIGHT_JOIN", constraint.child.sql(), "AS", child,
                                        "ON", join(equalities, " AND ")},
                                       " ");
      const auto count = depth < most_depth && ++steps_ <= most_steps
                             ? invalidate_rows(rows, constraint.child, child, further)
                             : std::nullopt;
      if (!count) clear(constraint.child, everything());
      if (count > 0U) walk(rows, constraint.child, *effect, further, depth + 1);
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
  std::vector<Constraint> constraints_;
  // Tables whose caches were cleared, with those of every table that they cascade to.
  std::set<std::string> cleared_;
  std::size_t steps_ = 0;
};

}  // namespace cachewright::detail::mysql
