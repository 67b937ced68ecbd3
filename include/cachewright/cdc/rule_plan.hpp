#pragma once

// The rules, bound to the tables as they are now.

#include <map>
#include <memory>
#include <set>

#include "cachewright/cdc/change.hpp"
#include "cachewright/cdc/rule.hpp"
#include "cachewright/mysql/key_identity.hpp"

namespace cachewright::detail::cdc {

/// What to do with the changes to one table. Column numbers are indexes into `names` and `columns`.
struct TablePlan : Interest {
  /// Literal text, and then perhaps a column's value.
  struct Piece {
    std::string text;
    std::optional<std::size_t> column;
  };
  using Pattern = std::vector<Piece>;

  struct Mapping {
    std::size_t rule;
    std::vector<std::size_t> key{};
    std::vector<Pattern> tags{};
    std::optional<mysql::KeyIdentity> spellings{};
    std::string flaw{};  // Why the rule no longer fits the table.
  };

  /// A foreign key through which this table changes a rule's table, with no trace in the binlog.
  struct Cascade {
    std::size_t rule;
    bool on_erase;
    std::vector<std::size_t> on_update_of;
  };

  std::vector<mysql::Column> columns;
  std::vector<Mapping> mappings;
  std::vector<Cascade> cascades;
};

class RulePlan {
 public:
  /// Throws `Unavailable` in an outage. A rule that does not fit its table gets a `flaw`.
  RulePlan(mysql::Database& database, const std::vector<CdcRule>& rules)
      : has_full_images{
            mysql::ask<std::string>(database, "SELECT @@global.binlog_row_image").at(0) == "FULL"},
        database_{database},
        default_database_{database.address().database} {
    for (std::size_t index = 0; index < rules.size(); ++index) {
      TablePlan& table = table_of(default_database_, rules[index].table);
      TablePlan::Mapping mapping{index};
      column_signatures.emplace_back();
      try {
        bind(table, rules[index], mapping);
        std::set<const TablePlan*> seen{&table};
        add_cascades(table, index, seen);
      } catch (const InvalidArgument& error) {
        mapping.flaw = "table " + mysql::quoted_name(table.name) + ": " + error.what();
      }
      flaws.push_back(mapping.flaw);
      table.mappings.push_back(std::move(mapping));
    }
    for (const std::string& name : mysql::ask<std::string>(
             database, "SELECT table_name FROM information_schema.tables WHERE table_schema = ?",
             {default_database_})) {
      default_database_tables_.insert(lowercase(name));
    }
  }

  /// Letter case is ignored, as some servers ignore it.
  [[nodiscard]] std::shared_ptr<const TablePlan> find(std::string_view database,
                                                      std::string_view table) const {
    const auto found =
        tables_.find(name_of(database.empty() ? default_database_ : database, table));
    return found != tables_.end() ? found->second : nullptr;
  }

  [[nodiscard]] auto& tables() const noexcept { return tables_; }

  /// Whether the rules' database had such a table, with or without a rule.
  [[nodiscard]] bool has_table(std::string_view name) const {
    return default_database_tables_.contains(lowercase(name));
  }

  bool has_full_images;
  std::vector<std::string> flaws;  // One for each rule.
  // For each rule, a description of the columns that it uses, to detect changes.
  std::vector<std::string> column_signatures;

 private:
  using Name = std::pair<std::string, std::string>;

  static Name name_of(std::string_view database, std::string_view table) {
    return {lowercase(table), lowercase(database)};
  }

  TablePlan& table_of(const std::string& database, const std::string& name) {
    std::shared_ptr<TablePlan>& table = tables_[name_of(database, name)];
    if (!table) {
      table = std::make_shared<TablePlan>();
      table->database = database;
      table->name = name;
    }
    return *table;
  }

  const std::vector<mysql::Column>& definition_of(TablePlan& table) {
    std::vector<mysql::Column>& columns = definitions_[&table];
    if (!columns.empty()) return columns;
    columns = mysql::columns_of(database_, table.name, table.database);
    for (const mysql::Column& column : columns) table.all_columns.push_back(column.name);
    table.primary_key =
        mysql::ask<std::string>(database_,
                                "SELECT column_name FROM information_schema.columns"
                                " WHERE table_schema = ? AND table_name = ? AND column_key = 'PRI'",
                                {table.database, table.name});
    return columns;
  }

  std::size_t add_column(TablePlan& table, const std::string& name) {
    const mysql::Column* column = mysql::find_column(definition_of(table), name);
    if (column == nullptr) throw InvalidArgument{"there is no column " + mysql::quoted_name(name)};
    for (const std::string& part :
         {table.name, std::to_string(column->ordinal), column->full_type, column->collation}) {
      column_signatures.back().append(part) += '\n';
    }
    const auto index = static_cast<std::size_t>(std::ranges::find(table.names, column->name) -
                                                table.names.begin());
    if (index == table.names.size()) {
      table.names.push_back(column->name);
      table.ordinals.push_back(column->ordinal);
      table.columns.push_back(*column);
    }
    return index;
  }

  std::size_t add_text_column(TablePlan& table, const std::string& name) {
    const std::size_t index = add_column(table, name);
    if (const mysql::Column& column = table.columns[index]; !column.can_be_key()) {
      throw InvalidArgument{"column " + mysql::quoted_name(column.name) + " (" + column.full_type +
                            ") cannot be part of a key or a tag"};
    }
    return index;
  }

  void bind(TablePlan& table, const CdcRule& rule, TablePlan::Mapping& mapping) {
    definition_of(table);
    require(!mysql::is_view(database_, table.name), "it is a view; map the tables under it");
    std::vector<mysql::Column> key;
    for (const std::string& name : rule.key) {
      mapping.key.push_back(add_text_column(table, name));
      key.push_back(table.columns[mapping.key.back()]);
    }
    if (!mapping.spellings.emplace(database_, key).is_loose()) mapping.spellings.reset();
    for (const std::string& tag : rule.tags) mapping.tags.push_back(pattern_of(table, tag));
  }

  TablePlan::Pattern pattern_of(TablePlan& table, const std::string& tag) {
    TablePlan::Pattern pattern(1);
    for (std::size_t at = 0; at < tag.size(); ++at) {
      const bool is_brace = tag[at] == '{';
      if (is_brace) ++at;
      if (!is_brace || tag[at] == '{') {
        pattern.back().text += tag[at];
        continue;
      }
      const std::size_t end = tag.find('}', at);
      if (end == std::string::npos) throw InvalidArgument{"the tag " + tag + " lacks a }"};
      pattern.back().column = add_text_column(table, tag.substr(at, end - at));
      pattern.emplace_back();
      at = end;
    }
    return pattern;
  }

  void add_cascades(const TablePlan& child, std::size_t rule, std::set<const TablePlan*>& seen) {
    for (const mysql::ForeignKey& key :
         mysql::foreign_keys_of(database_, {child.name}, child.database)) {
      if (!key.acts_on_delete && !key.acts_on_update) continue;
      TablePlan& parent = table_of(key.parent_database, key.parent_table);
      TablePlan::Cascade cascade{rule, key.acts_on_delete, {}};
      const std::size_t column = add_column(parent, key.parent_column);
      if (key.acts_on_update) cascade.on_update_of.push_back(column);
      parent.cascades.push_back(std::move(cascade));
      if (seen.insert(&parent).second) add_cascades(parent, rule, seen);
    }
  }

  mysql::Database& database_;
  std::string default_database_;
  std::set<std::string> default_database_tables_;  // In lower case.
  std::map<Name, std::shared_ptr<TablePlan>> tables_;
  std::map<const TablePlan*, std::vector<mysql::Column>> definitions_;
};

}  // namespace cachewright::detail::cdc
