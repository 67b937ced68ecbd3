#pragma once

// Keeps a table's definition current. A call works on one `Version` of it, and starts over if that
// turns out to be outdated. It finds that out from a failure, from the types in a result, or from
// the table's description, which it reads once a second and before each batch that it writes.

#include <atomic>
#include <memory>
#include <mutex>

#include "cachewright/mysql/table_definition.hpp"

namespace cachewright::detail::mysql {

/// Thread-safe.
class MappedTable {
 public:
  struct Version {
    Version(Database& database, const Mapping& mapping, std::string its_description, bool is_sure)
        : description{std::move(its_description)},
          is_provisional{!is_sure},
          definition{database, mapping} {}

    const std::string description;
    const Deadline described_at = std::chrono::steady_clock::now();
    /// MySQL shows a transaction the columns of its snapshot, which may be older than
    /// `description`.
    const bool is_provisional;
    const TableDefinition definition;
    mutable std::atomic<std::size_t> verified_shape{0};
    mutable std::atomic<Instant> verified_until{0};
  };

  /// Throws `InvalidArgument`, naming the column that does not fit.
  MappedTable(std::shared_ptr<Database> database, Mapping mapping)
      : database_{std::move(database)},
        mapping_{std::move(mapping)},
        latest_{std::make_shared<const Version>(*database_, mapping_, describe(),
                                                !database_->is_in_transaction())} {}

  [[nodiscard]] Database& database() const noexcept { return *database_; }
  [[nodiscard]] const Mapping& mapping() const noexcept { return mapping_; }

  /// The same table with fewer fields. Throws `Rejected` if one of the key's is not among them.
  [[nodiscard]] std::shared_ptr<MappedTable> with_only(const std::vector<bool>& is_kept) const {
    Mapping narrow{mapping_.table, {}, {}, {{}, mapping_.options.version_column}};
    for (std::size_t field = 0; field < is_kept.size(); ++field) {
      if (!is_kept[field]) continue;
      const FieldInfo& kept = narrow.fields.emplace_back(mapping_.fields[field]);
      narrow.options.columns[kept.name] = mapping_.column_name(field);
    }
    for (const std::size_t key : mapping_.keys) {
      if (!is_kept[key])
        throw Rejected{"the row lacks its key's field " + mapping_.fields[key].name};
      const auto before = is_kept.begin() + static_cast<std::ptrdiff_t>(key);
      narrow.keys.push_back(static_cast<std::size_t>(std::count(is_kept.begin(), before, true)));
    }
    return std::make_shared<MappedTable>(database_, std::move(narrow));
  }

  /// The last version that matched the mapping. No I/O.
  [[nodiscard]] std::shared_ptr<const Version> latest() const {
    const std::scoped_lock lock{mutex_};
    return latest_;
  }

  /// Returns `work(version)`. That must leave the table unchanged when it throws.
  template <class Work>
  decltype(auto) use(Work work) {
    for (int attempts_left = 3;; --attempts_left) {
      const std::shared_ptr<const Version> used = latest();
      try {
        return work(*used);
      } catch (const Outdated&) {
        if (attempts_left == 0)
          throw Unavailable{"table " + quoted_name(mapping_.table) + " keeps changing"};
      } catch (const Error& error) {
        if (attempts_left == 0 || !may_come_of_a_change(error) || !has_changed(*used)) throw;
      }
    }
  }

  /// Within `use`: ends the work if the table has changed.
  void verify(const Version& used) {
    if (!is_current(used)) throw Outdated{};
  }

  /// The same, but it asks the server only if a result has a new `shape`, or it is time to.
  void verify_if_in_doubt(const Version& used, std::size_t shape) {
    if (shape == used.verified_shape && coarse_now() < used.verified_until) return;
    verify(used);
    used.verified_shape = shape;
  }

 private:
  struct Outdated : std::exception {};

  [[nodiscard]] std::string describe() const {
    std::string text = description_of(*database_, mapping_.table);
    for (const Trigger& trigger : triggers_on(*database_, {mapping_.table}))
      text.append(trigger.timing).append(trigger.event);
    return text;
  }

  static bool may_come_of_a_change(const Error& error) {
    const auto* write = dynamic_cast<const WriteError*>(&error);
    if (write == nullptr) return dynamic_cast<const InvalidArgument*>(&error) != nullptr;
    const bool is_from_server = error.number() != 0 && error.number() / 1000 != 2;
    return write->outcome() == Outcome::not_applied &&
           (is_from_server || dynamic_cast<const Rejected*>(&error) != nullptr);
  }

  bool has_changed(const Version& used) try {
    return !is_current(used);
  } catch (const Unavailable&) {
    return false;
  }

  /// Whether `used` still matches the table. If not, it reads the definition again, and throws
  /// `InvalidArgument` if the mapping no longer fits.
  bool is_current(const Version& used) {
    const std::string description = describe();
    const bool is_same = description == used.description;
    const bool can_be_sure = database_->snapshot_time() > used.described_at;
    if (is_same && !(used.is_provisional && can_be_sure)) {
      if (!used.is_provisional) used.verified_until = after(coarse_now(), Duration{1000});
      return true;
    }
    used.verified_until = 0;
    if (latest().get() == &used)
      replace(used, read(description, is_same || !database_->is_in_transaction()));
    return false;
  }

  /// Remembers a mapping error. Otherwise every call would read the whole definition again until
  /// the table is fixed.
  std::shared_ptr<const Version> read(const std::string& description, bool is_sure) {
    if (const std::scoped_lock lock{mutex_}; description == mapping_error_.description)
      throw InvalidArgument{mapping_error_.cause};
    try {
      return std::make_shared<const Version>(*database_, mapping_, description, is_sure);
    } catch (const InvalidArgument& error) {
      const std::scoped_lock lock{mutex_};
      if (is_sure && error.number() == 0) mapping_error_ = {description, error.what()};
      throw;
    }
  }

  /// Clears the table's caches if a column's type or collation has changed: a new type may change
  /// values, and a new collation changes which keys are equal.
  void replace(const Version& old, const std::shared_ptr<const Version>& next) {
    {
      const std::scoped_lock lock{mutex_};
      if (latest_.get() != &old) return;
      latest_ = next;
    }
    const auto is_same = [](const Column& one, const Column& other) {
      return one.full_type == other.full_type && one.collation == other.collation;
    };
    if (!std::ranges::equal(old.definition.columns, next->definition.columns, is_same))
      database_->cached_tables.clear(mapping_.table, database_->on_event());
  }

  struct MappingError {
    std::string description;
    std::string cause;
  };

  const std::shared_ptr<Database> database_;
  const Mapping mapping_;
  mutable std::mutex mutex_;  // Guards all below.
  std::shared_ptr<const Version> latest_;
  MappingError mapping_error_;
};

}  // namespace cachewright::detail::mysql
