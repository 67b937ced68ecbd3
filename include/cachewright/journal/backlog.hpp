#pragma once

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <optional>
#include <vector>

#include "cachewright/journal/file.hpp"
#include "cachewright/journal/intake.hpp"

namespace cachewright::detail {

/// A journal's file and its intake, as one log. For one thread at a time, except for the counts.
///
/// Each change takes the next number of one sequence as its version. A row keeps the position of
/// its first unflushed change, so a key that is written all the time still gets its turn.
class Backlog {
 public:
  Backlog(const std::filesystem::path& path, const JournalOptions& options)
      : file_{path, options},
        sequence_{file_.last_sequence()},
        intake_{file_.path() + "-intake", std::min<std::uint64_t>(options.max_bytes / 8, 1 << 20),
                options.durability == Durability::power_cut, file_.epoch(), sequence_} {
    take_over({}, false);
  }
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;

  /// Leaves one file, which can be moved or copied.
  ~Backlog() {
    try {
      static_cast<void>(whole_file());
      file_.sync();
      intake_.remove_file();
    } catch (...) {  // NOLINT(bugprone-empty-catch): the intake stays, to be read.
    }
  }

  [[nodiscard]] const JournalFile& file() const noexcept { return file_; }

  /// The file, with every change in it.
  [[nodiscard]] JournalFile& whole_file() {
    if (!intake_.changes().empty()) take_over({}, false);
    return file_;
  }

  /// A row with a change in each part counts twice.
  [[nodiscard]] std::uint64_t pending() const noexcept { return pending_.load(); }
  [[nodiscard]] std::int64_t mark() const noexcept { return mark_.load(); }

  [[nodiscard]] std::int64_t complete_up_to() {
    const auto& newest = intake_.changes();
    return std::min(file_.first_position().value_or(sequence_ + 1),
                    newest.empty() ? sequence_ + 1 : newest.front().position) -
           1;
  }

  /// All of the groups or none.
  void append(ChangeGroups groups) {
    if (!intake_.append(groups, sequence_)) return take_over(groups, true);
    publish_counts();
  }

  [[nodiscard]] std::optional<Change> find(const std::string& row) {
    if (const Change* change = intake_.find(row)) return *change;
    return file_.find(row);
  }

  [[nodiscard]] std::vector<Change> oldest(std::size_t count) {
    try {
      if (file_.pending() < count && !intake_.changes().empty()) take_over({}, file_.pending() > 0);
    } catch (const sqlite::Failure& failure) {
      // Flushing what the file already holds makes the room.
      if (!failure.is(SQLITE_FULL) || file_.pending() == 0) throw;
    }
    return file_.oldest(count);
  }

  void complete(std::span<const Change> changes) {
    file_.complete(changes);
    publish_counts();
  }

  void supersede(const std::string& row) { file_.supersede(row); }

  std::uint64_t retry_dead(const std::optional<std::string>& key) {
    const std::uint64_t revived = whole_file().retry_dead(key, sequence_);
    publish_counts();
    return revived;
  }

 private:
  /// Moves the intake's changes, and then `groups`, into the file.
  void take_over(ChangeGroups groups, bool within_limit) {
    const std::uint64_t epoch = random_word();
    intake_.seal();  // A commit that reports failure may yet be on the disk, with the new epoch.
    file_.add(epoch, within_limit, [&](const auto& put) {
      for (const Change& change : intake_.changes()) put(change, change.position, change.version);
      for (const auto group : groups) {
        for (const Change& change : group) {
          ++sequence_;
          put(change, sequence_, sequence_);
        }
      }
    });
    intake_.restart(epoch);
    publish_counts();
  }

  void publish_counts() noexcept {
    pending_ = file_.pending() + intake_.changes().size();
    mark_ = sequence_;
  }

  JournalFile file_;
  std::int64_t sequence_;
  Intake intake_;
  std::atomic<std::uint64_t> pending_{0};
  std::atomic<std::int64_t> mark_{0};
};

}  // namespace cachewright::detail
