#pragma once

// The journal of `WriteBehind`. Needs SQLite and xxHash: link `cachewright::journal`.

#include <unistd.h>

#include <array>
#include <condition_variable>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cachewright/cachewright.hpp"
#include "cachewright/journal/backlog.hpp"
#include "cachewright/journal/group_commit.hpp"

namespace cachewright {

/// A file that holds changes until the store has them. Give it to one `WriteBehind`.
class Journal final : public detail::ChangeLog {
 public:
  /// Opens or creates the file, on a local disk, and keeps every other process out of it.
  ///
  /// Throws `InvalidArgument` if it is in use, damaged or not a journal, and leaves it as it is.
  explicit Journal(const std::filesystem::path& path, JournalOptions options = {}) {
    detail::require(!path.empty(), "a journal needs a path");
    detail::require(options.partition.index < options.partition.count,
                    "a partition's index must be below its count");
    // An absolute path cannot be taken for a URI or for ":memory:".
    state_ = detail::make_at_home<State>(std::filesystem::absolute(path), options);
  }
  Journal(Journal&&) noexcept = default;
  Journal& operator=(Journal&&) noexcept = default;

  /// Visits the pending rows in order, and then the dead letters. `visit` must not use the journal.
  void list(const std::function<void(const JournalRow&)>& visit) {
    locked([&](Backlog& backlog) { backlog.whole_file().list(visit); });
  }

  /// Makes the dead letters of one key's text, or all, pending again, and returns how many. One
  /// whose key has been written since stays dead.
  std::uint64_t retry_dead(const std::optional<std::string>& key = std::nullopt) {
    return locked([&](Backlog& backlog) { return backlog.retry_dead(key); });
  }

  /// Deletes the dead letters of one key's text, or all, and returns how many.
  std::uint64_t drop_dead(const std::optional<std::string>& key = std::nullopt) {
    return locked([&](Backlog& backlog) { return backlog.whole_file().drop_dead(key); });
  }

  [[nodiscard]] std::uint64_t pending() const noexcept override {
    return state_->backlog.pending();
  }
  [[nodiscard]] std::uint64_t dead() const noexcept override {
    return state_->backlog.file().dead();
  }

 private:
  using Backlog = detail::Backlog;
  using Change = detail::Change;

  struct State {
    State(std::filesystem::path its_path, const JournalOptions& its_options)
        : path{std::move(its_path)}, options{its_options}, backlog{path, options} {}

    const std::filesystem::path path;
    const JournalOptions options;
    const detail::HomeProcess home;
    std::mutex mutex;  // Guards `backlog`.
    Backlog backlog;
    std::condition_variable drained;
    detail::GroupCommit commits;
  };

  template <class Use>
  std::invoke_result_t<Use, Backlog&> locked(Use use) {
    state_->home.require_here("this journal");
    const std::lock_guard lock{state_->mutex};
    return use(state_->backlog);
  }

  void append(std::span<const Change> changes, detail::Deadline deadline,
              const std::function<void()>& on_full) override {
    const auto commit = [&](detail::ChangeGroups groups) {
      locked([&](Backlog& backlog) { backlog.append(groups); });
    };
    for (;;) {
      try {
        // With no sync to share, waking a group costs more than its writes.
        if (state_->options.durability == Durability::process_crash) return commit({&changes, 1});
        return state_->commits.submit(changes, deadline, commit);
      } catch (const detail::sqlite::Failure& failure) {
        // Only a failed sync can leave a whole commit on the disk.
        const Outcome outcome =
            failure.code == SQLITE_IOERR_FSYNC ? Outcome::unknown : Outcome::not_applied;
        if (!failure.is(SQLITE_FULL) || detail::has_passed(deadline)) {
          throw WriteError{outcome, "the journal " + state_->path.string() + ": " + failure.what()};
        }
      }
      on_full();
      std::unique_lock lock{state_->mutex};
      state_->drained.wait_until(lock, std::min(deadline, detail::deadline_in(Duration{100})));
    }
  }

  std::optional<Change> find(const std::string& row) override {
    return locked([&](Backlog& backlog) { return backlog.find(row); });
  }

  std::vector<Change> oldest(std::size_t count) override {
    return locked([&](Backlog& backlog) { return backlog.oldest(count); });
  }

  void complete(std::span<const Change> changes) override {
    locked([&](Backlog& backlog) { backlog.complete(changes); });
    state_->drained.notify_all();
  }

  void supersede(const std::string& row) override {
    locked([&](Backlog& backlog) { backlog.supersede(row); });
  }

  std::int64_t mark() override { return state_->backlog.mark(); }

  std::int64_t complete_up_to() override {
    return locked([](Backlog& backlog) { return backlog.complete_up_to(); });
  }

  [[nodiscard]] std::uint32_t partition_of(std::string_view row) const override {
    return static_cast<std::uint32_t>(detail::stable_hash(row) % state_->options.partition.count);
  }

  [[nodiscard]] TierClaim claim() const override {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    const JournalOptions& options = state_->options;
    return {state_->backlog.file().id(),
            "is written by " + state_->path.string() + " on " + host.data(),
            options.partition.index, options.partition.count, options.take_over};
  }

  std::shared_ptr<State> state_;
};

}  // namespace cachewright
