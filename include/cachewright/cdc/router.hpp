#pragma once

#include <algorithm>
#include <optional>

#include "cachewright/cdc/field_text.hpp"
#include "cachewright/cdc/plan.hpp"
#include "cachewright/cdc/statement.hpp"
#include "cachewright/cdc/stats.hpp"
#include "cachewright/core/event.hpp"
#include "cachewright/core/shared_tier.hpp"

namespace cachewright::detail::cdc {

/// Gathers what changes invalidate, for each rule. Whatever it cannot be sure of clears.
class Router final : public ChangeSink {
 public:
  Router(mysql::Database& database, CdcStats& stats, EventHook on_event)
      : database_{database}, stats_{stats}, on_event_{std::move(on_event)} {}

  /// Throws `InvalidArgument` if the rule does not fit its table.
  void add(const CdcRule& rule) {
    if (const std::string flaw = Plan{database_, {rule}}.flaws.front(); !flaw.empty()) {
      throw InvalidArgument{flaw};
    }
    rules_.push_back(rule);
    pending.emplace_back();
    replan_at_ = 0;
  }

  /// The number of keys, tags and clearings that are waiting.
  [[nodiscard]] std::size_t load() const noexcept {
    std::size_t total = 0;
    for (const TierTargets& each : pending) {
      total += each.keys.size() + each.tags.size() + (each.everything ? 1 : 0);
    }
    return total;
  }

  std::shared_ptr<const Interest> interest_in(std::string_view database,
                                              std::string_view table) override {
    return has_plan() ? plan_->find(database, table) : nullptr;
  }

  void on_row(const Interest& interest, const RowChange& change) override {
    const auto& table = static_cast<const TablePlan&>(interest);
    ++stats_.rows;
    if (change.needs_full_image && !plan_->has_full_images) {
      return on_doubt(&table, "messages need binlog_row_image = FULL");
    }
    for (const TablePlan::Mapping& mapping : table.mappings) {
      if (pending[mapping.rule].everything) continue;
      try {
        route(table, mapping, change);
      } catch (const Error& error) {
        clear(mapping.rule, error.what());
      }
    }
    for (const TablePlan::Cascade& cascade : table.cascades) {
      if (!pending[cascade.rule].everything && sets_off(cascade, change)) {
        clear(cascade.rule, "a foreign key cascades from " + mysql::quoted_name(table.name));
      }
    }
  }

  /// The SQL stays out of the log, as it may hold a password.
  void on_statement(std::string_view sql) override {
    const Statement statement{sql};
    if (statement.kind() == Statement::Kind::unknown) {
      on_doubt(nullptr, "a change was logged as a statement, not as rows");
    } else if (statement.kind() != Statement::Kind::definition) {
      return on_no_change();
    } else if (has_plan()) {
      for (const auto& [name, table] : plan_->tables()) {
        if (!statement.mentions(name.first) && !statement.may_drop_database(name.second)) continue;
        on_doubt(table.get(), "DDL or TRUNCATE");
      }
    }
    replan_at_ = 0;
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

  void clear_all(const std::string& cause) {
    for (std::size_t rule = 0; rule < rules_.size(); ++rule) clear(rule, cause);
  }

  void clear(std::size_t rule, const std::string& cause) {
    pending[rule] = {.everything = true};
    const std::string message =
        "clearing the cache of " + mysql::quoted_name(rules_[rule].table) + ": " + cause;
    if (std::exchange(last_warning, message) != message) {
      report(on_event_, {Event::Kind::warning, message});
    }
  }

  std::vector<TierTargets> pending;  // One for each rule.
  std::optional<std::int64_t> latest_change;
  std::string last_warning;  // Not repeated until it is emptied.

 private:
  using Mapping = TablePlan::Mapping;

  /// Plans again now and then, since not every source reports DDL.
  bool has_plan() {
    if (coarse_now() >= replan_at_) {
      const bool is_current = replan_at_ != 0;
      try {
        Plan plan{database_, rules_};
        for (std::size_t rule = 0; plan_ && rule < plan_->bases.size(); ++rule) {
          if (plan.bases[rule] != plan_->bases[rule]) clear(rule, "a definition has changed");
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

  static bool sets_off(const TablePlan::Cascade& cascade, const RowChange& change) {
    if (change.kind == RowChange::Kind::erase) return cascade.on_erase;
    return change.kind == RowChange::Kind::update &&
           std::ranges::any_of(cascade.on_update_of, [&](std::size_t column) {
             return change.before[column] != change.after[column];
           });
  }

  void route(const TablePlan& table, const Mapping& mapping, const RowChange& change) {
    if (!mapping.flaw.empty()) throw InvalidArgument{mapping.flaw};
    if (mapping.key.empty() && mapping.tags.empty()) pending[mapping.rule].everything = true;
    if (change.kind != RowChange::Kind::insert) route(table, mapping, change.before);
    if (change.kind == RowChange::Kind::insert ||
        (change.kind == RowChange::Kind::update &&
         !std::ranges::equal(change.before, change.after))) {
      route(table, mapping, change.after);
    }
  }

  void route(const TablePlan& table, const Mapping& mapping, Image image) {
    TierTargets& targets = pending[mapping.rule];
    if (!mapping.key.empty()) add_key(table, mapping, image, targets);
    for (const TablePlan::Pattern& pattern : mapping.tags) add_tag(table, pattern, image, targets);
  }

  void add_key(const TablePlan& table, const Mapping& mapping, Image image, TierTargets& targets) {
    std::string key;
    mysql::Cells parts;
    for (const std::size_t column : mapping.key) {
      if (image[column].form == Form::null) return;
      std::string text = value_of(image[column], table.columns[column]);
      append_key_parts(key, text);
      if (mapping.spellings) parts.emplace_back(std::move(text));
    }
    key.pop_back();
    check_key_size(key, "a key");
    targets.keys.push_back(std::move(key));
    if (!mapping.spellings) return;
    targets.tags.push_back(spelling_tag(mapping.spellings->of(parts)));
    check_key_size(targets.tags.back(), "a key's weight");
  }

  void add_tag(const TablePlan& table, const TablePlan::Pattern& pattern, Image image,
               TierTargets& targets) {
    std::string tag;
    for (const auto& [text, column] : pattern) {
      if (column && image[*column].form == Form::null) return;
      tag += text;
      if (column) tag += value_of(image[*column], table.columns[*column]);
    }
    check_key_size(tag, "a tag");
    targets.tags.push_back(std::move(tag));
  }

  std::string value_of(const Field& field, const mysql::Column& column) {
    std::optional<std::string> text = text_of(field, column);
    if (!text) {
      throw InvalidArgument{"column " + mysql::quoted_name(column.name) +
                            (field.form == Form::missing ? " is not in the row's image"
                                                         : " holds a value of another type")};
    }
    if (field.form != Form::stored_text || column.family != mysql::Family::text ||
        is_utf8(*text, column)) {
      return std::move(*text);
    }
    const std::string sql =
        "SELECT CONVERT(CONVERT(? USING " + mysql::quoted_name(column.charset) + ") USING utf8mb4)";
    return mysql::ask<std::string>(database_, sql, {mysql::Blob{*text}}).at(0);
  }

  mysql::Database& database_;
  CdcStats& stats_;
  const EventHook on_event_;
  std::vector<CdcRule> rules_;
  std::optional<Plan> plan_;
  Instant replan_at_ = 0;
};

}  // namespace cachewright::detail::cdc
