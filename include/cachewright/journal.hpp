#pragma once

// The journal of `WriteBehind`. Needs SQLite and xxHash: link `cachewright::journal`.

#include <unistd.h>

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/cachewright.hpp"
#include "cachewright/journal/repairs.hpp"

#if !defined(CACHEWRIGHT_COMPILED)
#include "cachewright/write_behind/writer.ipp"
#endif

namespace cachewright {

/// A file that holds changes until the store has them. Give it to one `WriteBehind`.
class Journal final : public detail::ChangeLog {
 public:
  /// Opens or creates the file, on a local disk, and keeps every other process out of it. A journal
  /// of an earlier format is converted.
  ///
  /// Throws `InvalidArgument` if it is in use, damaged or not a journal, and leaves it as it is.
  explicit Journal(const std::filesystem::path& path, JournalOptions options = {}) {
    detail::require(!path.empty(), "a journal needs a path");
    detail::require(options.partition.index < options.partition.count,
                    "a partition's index must be below its count");
    state_ = detail::make_at_home<State>(path, options);
  }
  Journal(Journal&&) noexcept = default;
  Journal& operator=(Journal&&) noexcept = default;

  /// Writes what is readable of a damaged journal to a new one, and returns a line for each part
  /// that is not. Leaves the damaged one as it is.
  static std::vector<std::string> salvage(const std::filesystem::path& damaged,
                                          const std::filesystem::path& salvaged) {
    std::vector<std::string> losses;
    detail::journal::Opening from{damaged};
    detail::journal::Opening{salvaged}.salvage(
        from, [&](const std::string& loss) { losses.push_back(loss); });
    if (from.warning) losses.push_back(*from.warning);
    return losses;
  }

  /// Visits the pending changes in order, and then the dead letters. `visit` must not use the
  /// journal.
  void list(const std::function<void(const JournalRow&)>& visit) { Repairs{backlog()}.list(visit); }

  /// Makes the dead letters of one key's text, or all, pending again, and returns how many. One
  /// whose key has been written since stays dead.
  std::uint64_t retry_dead(const std::optional<std::string>& key = std::nullopt) {
    return Repairs{backlog()}.retry_dead(key);
  }

  /// Deletes the dead letters of one key's text, or all, and returns how many.
  std::uint64_t drop_dead(const std::optional<std::string>& key = std::nullopt) {
    return Repairs{backlog()}.drop_dead(key);
  }

  /// Deletes the pending changes of one key's text, and returns how many.
  std::uint64_t drop_pending(const std::string& key) {
    return Repairs{backlog()}.drop_pending(key);
  }

  [[nodiscard]] std::uint64_t pending() const noexcept override { return storage().pending; }
  [[nodiscard]] std::uint64_t dead() const noexcept override { return storage().dead; }

  /// What an operator should know, such as that the last write was cut short. A `WriteBehind`
  /// passes these to its `on_event`.
  [[nodiscard]] std::vector<std::string> take_warnings() override {
    return backlog().storage.take_warnings();
  }

 private:
  using Change = detail::Change;
  using Contents = detail::journal::Contents;
  using Repairs = detail::journal::Repairs;

  struct State {
    State(const std::filesystem::path& path, const JournalOptions& its_options)
        : options{its_options}, backlog{path, options} {}

    const JournalOptions options;
    const detail::HomeProcess home;
    detail::journal::Backlog backlog;
    detail::journal::GroupCommit commits;
  };

  detail::journal::Backlog& backlog() {
    state_->home.require_here("this journal");
    return state_->backlog;
  }

  [[nodiscard]] const detail::journal::Storage& storage() const noexcept {
    return state_->backlog.storage;
  }

  void append(std::span<const Change> changes, detail::Deadline deadline,
              const std::function<void()>& on_full) override {
    const auto commit = [&](detail::journal::ChangeGroups groups) { backlog().append(groups); };
    for (;; backlog().await_room(deadline)) {
      try {
        // With no sync to share, waking a group costs more than its writes.
        if (state_->options.durability == Durability::process_crash) return commit({&changes, 1});
        return state_->commits.submit(changes, deadline, commit);
      } catch (const detail::journal::DiskFailure& failure) {
        if (!failure.is_full || detail::has_passed(deadline)) {
          throw WriteError{failure.is_of_sync ? Outcome::unknown : Outcome::not_applied,
                           "the journal " + storage().path().string() +
                               (failure.is_full ? " is full: " : ": ") + failure.what()};
        }
      }
      on_full();
    }
  }

  void history(const std::string& row, const std::function<bool(Change)>& visit) override {
    backlog().history(row, visit);
  }

  void merge_by(const detail::WriteRules& rules) override { backlog().merge_by(rules); }
  detail::Batch next(std::size_t count) override { return backlog().next(count); }
  void put_back() override { backlog().put_back(); }

  detail::Batch waiting_from(std::int64_t first, std::size_t count) override {
    return backlog().waiting_from(first, count);
  }

  std::vector<std::string> keys_in(const detail::Progress& progress) override {
    return backlog().keys_in(progress);
  }

  void settle(const detail::Progress& progress) override { backlog().settle(progress); }

  void require_saved() override {
    if (backlog().try_save()) return;
    throw WriteError{Outcome::not_applied,
                     "the journal " + storage().path().string() + " cannot note what was flushed"};
  }

  void supersede(const std::string& row) override { backlog().supersede(row); }

  bool has_set_aside(const std::string& row, detail::Fate fate) override {
    const std::uint64_t hash = detail::journal::row_hash(row);
    return storage().read([&](const Contents& contents) { return contents.aside.has(hash, fate); });
  }

  void stop_upkeep_at(detail::Deadline deadline) noexcept override {
    state_->backlog.stop_at = deadline;
  }

  [[nodiscard]] std::int64_t mark() const noexcept override { return storage().mark; }
  [[nodiscard]] std::int64_t settled() const noexcept override { return storage().settled; }

  std::optional<std::int64_t> first_waiting() override {
    return storage().read([](const Contents& contents) {
      const auto& waiting = contents.aside.waiting();
      return waiting.empty() ? std::nullopt : std::optional{*waiting.begin()};
    });
  }

  [[nodiscard]] std::uint32_t partition_of(std::string_view row) const override {
    return static_cast<std::uint32_t>(detail::stable_hash(row) % state_->options.partition.count);
  }

  [[nodiscard]] TierClaim claim() const override {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    const JournalOptions& options = state_->options;
    return {storage().read([](const Contents& contents) { return contents.id(); }),
            "is written by " + storage().path().string() + " on " + host.data(),
            options.partition.index, options.partition.count, options.take_over};
  }

  std::shared_ptr<State> state_;
};

}  // namespace cachewright
