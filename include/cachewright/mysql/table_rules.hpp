#pragma once

#include <set>
#include <string>
#include <vector>

#include "cachewright/mysql/mapped_table.hpp"
#include "cachewright/mysql/receipts.hpp"
#include "cachewright/ports/write_rules.hpp"

namespace cachewright::detail::mysql {

/// The columns that foreign keys tie to other rows, so that the order of writes to them matters.
struct OrderedLinks {
  OrderedLinks(Database& database, const TableDefinition& table) {
    const std::vector<ForeignKey> incoming = foreign_keys_to(database, table.name);
    if (incoming.empty()) return;
    is_parent = true;
    lead_back = Cascades{database}.lead_back(table.name);
    std::set<std::string> key;
    for (const std::size_t field : table.keys) key.insert(lowercase(table.columns[field].name));
    bool refers_to_itself = lead_back;
    for (const ForeignKey& each : incoming) {
      refers_to_itself = refers_to_itself || same_letters(each.child_table, table.name);
      if (!key.contains(lowercase(each.parent_column)))
        columns.insert(lowercase(each.parent_column));
    }
    if (!refers_to_itself) return;
    for (const ForeignKey& each :
         foreign_keys_of(database, {table.name}, database.address().database))
      columns.insert(lowercase(each.child_column));
  }

  std::set<std::string> columns;  // In lower case.
  bool is_parent = false;
  bool lead_back = false;
};

/// The rules for merging this table's write-behind changes, from its current definition.
[[nodiscard]] inline WriteRules rules_of(Database& database, const Mapping& mapping,
                                         const MappedTable::Version& version) {
  using Merging = WriteRules::Merging;
  const TableDefinition& table = version.definition;
  OrderedLinks links{database, table};
  std::set<std::string>& linked = links.columns;
  linked.insert(table.unique_columns.begin(), table.unique_columns.end());
  const bool is_plain = linked.empty() && !table.has_counter && !links.is_parent;
  WriteRules rules{is_plain ? Merging::free : Merging::same_links};
  rules.puts_alter_rows = table.triggers_alter_rows;
  for (std::size_t field = 0; field < table.columns.size(); ++field) {
    const Column& column = table.columns[field];
    const std::string& name = mapping.fields[field].name;
    if (!linked.contains(lowercase(column.name)) && !column.is_counter)
      rules.free_fields.push_back(name);
    rules.puts_alter_rows = rules.puts_alter_rows || column.is_generated;
    if (column.is_auto_updated) rules.self_set_fields.push_back(name);
  }
  // It is unknown which fields an index expression or a computed column depends on.
  const bool links_expression = std::ranges::any_of(linked, [&](const std::string& column) {
    return column.empty() || table.computed.contains(column);
  });
  const bool keeps_history =
      table.version || version.description.contains("WITH SYSTEM VERSIONING");
  if (!table.triggers.empty() || !table.sees_triggers || keeps_history || links_expression)
    rules.merging = Merging::none;
  if (!table.sees_triggers) {
    database.warn_once("MySQL hides whether " + quoted_name(table.name) +
                       " has triggers, so every change to it is written. Grant TRIGGER on it");
  }
  rules.erases_reach_rows = links.lead_back;
  rules.needs_receipt = rules.merging != Merging::free && Receipts{database}.are_usable();
  return rules;
}

}  // namespace cachewright::detail::mysql
