#pragma once

#include <algorithm>
#include <optional>

#include "cachewright/cdc/row_names.hpp"
#include "cachewright/cdc/sql/side_effects.hpp"
#include "cachewright/cdc/sql/statement.hpp"
#include "cachewright/cdc/stats.hpp"
#include "cachewright/core/event.hpp"

namespace cachewright::detail::cdc {

/// Maps each change to the keys and tags that it invalidates, and collects them for each rule.
/// Where it cannot tell which those are, it marks the rule's whole cache for clearing.
class ChangeMapper final : public ChangeSink {
 public:
  ChangeMapper(mysql::Database& database, CdcStats& stats, EventHook on_event)
      : database_{database}, stats_{stats}, on_event_{std::move(on_event)} {}

  /// Throws `InvalidArgument` if the rule does not fit its table.
  void add(const CdcRule& rule, bool is_private) {
    if (const std::string flaw = RulePlan{database_, {rule}}.flaws.front(); !flaw.empty()) {
      throw InvalidArgument{flaw};
    }
    rules_.push_back(rule);
    is_private_.push_back(is_private);
    pending.emplace_back();
    replan_at_ = 0;
  }

  /// The number of keys, tags and clearings that are waiting.
  [[nodiscard]] std::size_t pending_count() const noexcept {
    std::size_t total = 0;
    for (const Invalidations& each : pending) total += each.size();
    return total;
  }

  std::shared_ptr<const Interest> interest_in(std::string_view database,
                                              std::string_view table) override {
    return has_plan() ? plan_->find(database, table) : nullptr;
  }

  std::vector<std::shared_ptr<const Interest>> interests() override {
    std::vector<std::shared_ptr<const Interest>> all;
    if (!has_plan()) return all;
    for (const auto& [name, table] : plan_->tables()) all.push_back(table);
    return all;
  }

  bool has_table(std::string_view name) override { return plan_ && plan_->has_table(name); }

  void on_row(const Interest& interest, const RowChange& change) override {
    const auto& table = static_cast<const TablePlan&>(interest);
    ++stats_.rows;
    if (change.needs_full_image && !plan_->has_full_images) {
      return on_doubt(&table, "messages need binlog_row_image = FULL");
    }
    for (const TablePlan::Mapping& mapping : table.mappings) {
      if (pending[mapping.rule].targets.everything) continue;
      try {
        map_change(table, mapping, change);
      } catch (const Error& error) {
        clear(mapping.rule, error.what());
      }
    }
    for (const TablePlan::Cascade& cascade : table.cascades) {
      if (!pending[cascade.rule].targets.everything && starts_cascade(cascade, change)) {
        clear(cascade.rule, "a foreign key cascades from " + mysql::quoted_name(table.name));
      }
    }
  }

  /// The SQL stays out of the log, as it may hold a password.
  void on_statement(std::string_view sql, std::string_view default_database) override {
    if (Statement{sql}.kind() != Statement::Kind::change) return on_no_change();
    const TouchedTables touched = tables_touched_by(sql, default_database);
    if (touched.written.empty()) side_effects_.forget();
    const std::string cause = "a change was logged as a statement, not as rows";
    try {
      if (const auto effect = side_effects_.of(touched)) {
        // A statement that is known to write rows is not DDL. Any other may have been.
        if (touched.written.empty()) replan_at_ = 0;
        return clear_all(cause + ", and " + *effect);
      }
    } catch (const Error& error) {
      return on_doubt(nullptr, cause + ", and " + error.what());
    }
    if (!has_plan()) return;
    for (const auto& [name, table] : plan_->tables()) {
      if (is_among(*table, touched.defined)) {
        on_doubt(table.get(), "DDL or TRUNCATE");
        replan_at_ = 0;
      } else if (is_among(*table, touched.written)) {
        for (const auto& mapping : table->mappings) clear(mapping.rule, cause);
        if (touched.may_change_old_rows) on_doubt(table.get(), cause);
      }
    }
  }

  void on_doubt(const Interest* interest, const std::string& cause) override {
    if (interest == nullptr) {
      replan_at_ = 0;  // What was missed may have been DDL.
      return clear_all(cause);
    }
    const auto& table = static_cast<const TablePlan&>(*interest);
    for (const auto& mapping : table.mappings) clear(mapping.rule, cause);
    for (const auto& cascade : table.cascades) clear(cascade.rule, cause);
  }

  void on_no_change() override { ++stats_.no_changes; }
  void on_time(std::int64_t milliseconds) override { latest_change = milliseconds; }

  [[nodiscard]] bool has_private_cache() const override {
    return std::find(is_private_.begin(), is_private_.end(), true) != is_private_.end();
  }

  [[nodiscard]] bool has_shared_tier() const override {
    return std::find(is_private_.begin(), is_private_.end(), false) != is_private_.end();
  }

  void on_private_doubt(const std::string& cause) override {
    for (std::size_t rule = 0; rule < rules_.size(); ++rule) {
      if (is_private_[rule]) clear(rule, cause);
    }
  }

  void on_resume(std::string_view mark) override { resumed_marks.emplace(mark); }

  /// The table's rows were replaced wholesale, and its columns may be others now.
  void on_replaced(const std::string& table, const std::string& cause) {
    for (std::size_t rule = 0; rule < rules_.size(); ++rule) {
      if (rules_[rule].table == table) clear(rule, cause);
    }
    replan_at_ = 0;
  }

  /// The server's answers about triggers and views are kept for one batch only.
  void begin_batch() noexcept { side_effects_.forget(); }

  void clear_all(const std::string& cause) {
    for (std::size_t rule = 0; rule < rules_.size(); ++rule) clear(rule, cause);
  }

  void clear(std::size_t rule, const std::string& cause) {
    pending[rule] = {.targets = {.everything = true}};
    const std::string message =
        "clearing the cache of " + mysql::quoted_name(rules_[rule].table) + ": " + cause;
    if (std::exchange(last_warning, message) != message) {
      report(on_event_, {Event::Kind::warning, message});
    }
  }

  std::vector<Invalidations> pending;  // One for each rule.
  // Marks from `on_resume`, until the consumer has compared the tables with them.
  std::set<std::string> resumed_marks;
  std::optional<std::int64_t> latest_change;
  // The same warning is not reported again until the consumer empties this.
  std::string last_warning;

 private:
  using Mapping = TablePlan::Mapping;

  /// Rebuilds the plan periodically, since not every source reports DDL. If there is no plan, it
  /// marks every cache for clearing.
  bool has_plan() {
    if (coarse_now() >= replan_at_) {
      const bool is_current = replan_at_ != 0;
      try {
        RulePlan plan{database_, rules_};
        for (std::size_t rule = 0; plan_ && rule < plan_->column_signatures.size(); ++rule) {
          if (plan.column_signatures[rule] != plan_->column_signatures[rule])
            clear(rule, "a definition has changed");
        }
        plan_.emplace(std::move(plan));
      } catch (const Unavailable&) {
        report_current_error(on_event_);
        if (!is_current) plan_.reset();
      }
      const bool is_sound = plan_ && std::ranges::all_of(plan_->flaws, &std::string::empty);
      replan_at_ = after(coarse_now(), Duration{is_sound ? 60'000 : 1000});
    }
    if (!plan_) clear_all("the tables' definitions cannot be read");
    return plan_.has_value();
  }

  /// A name that is not ASCII may be in another character set, or another letter case.
  static bool may_be_same(std::string_view written, std::string_view name) {
    const auto is_wide = [](char each) { return (each & 0x80) != 0; };
    return written.empty() || same_letters(written, name) ||
           (std::ranges::any_of(written, is_wide) && std::ranges::any_of(name, is_wide));
  }

  static bool is_among(const TablePlan& table, const std::set<TableName>& names) {
    return std::ranges::any_of(names, [&](const TableName& each) {
      return may_be_same(each.database, table.database) && may_be_same(each.table, table.name);
    });
  }

  static bool starts_cascade(const TablePlan::Cascade& cascade, const RowChange& change) {
    if (change.kind == RowChange::Kind::erase) return cascade.on_erase;
    return change.kind == RowChange::Kind::update &&
           std::ranges::any_of(cascade.on_update_of, [&](std::size_t column) {
             return change.before[column] != change.after[column];
           });
  }

  void map_change(const TablePlan& table, const Mapping& mapping, const RowChange& change) {
    if (!mapping.flaw.empty()) throw InvalidArgument{mapping.flaw};
    Invalidations& invalidations = pending[mapping.rule];
    if (mapping.key.empty() && mapping.tags.empty()) invalidations.targets.everything = true;
    if (change.kind != RowChange::Kind::insert) {
      RowNames{database_, table, change.before}.add_to(invalidations, mapping);
    }
    if (change.kind == RowChange::Kind::insert ||
        (change.kind == RowChange::Kind::update &&
         !std::ranges::equal(change.before, change.after))) {
      RowNames{database_, table, change.after}.add_to(invalidations, mapping);
    }
  }

  mysql::Database& database_;
  CdcStats& stats_;
  const EventHook on_event_;
  std::vector<CdcRule> rules_;
  std::vector<bool> is_private_;  // One for each rule.
  SideEffects side_effects_{database_};
  std::optional<RulePlan> plan_;
  Instant replan_at_ = 0;
};

}  // namespace cachewright::detail::cdc
