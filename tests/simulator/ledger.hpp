#pragma once

// The database's true history, and what each read may therefore return: promises 1 and 2.

#include <list>
#include <optional>
#include <vector>

#include "network.hpp"
#include "user_code.hpp"

namespace simulator {

class Ledger {
 public:
  /// One change to one row.
  struct Commit {
    int key;
    int version;
    Process* process;
    int owner;  // Which of the process's sets of caches made it.
    /// Whether it was fenced, so that nothing older is held even if the writer dies.
    bool was_fenced;
    /// When its call returned, if it did so without an error.
    std::optional<Time> acknowledged_at{};
    /// Under `write_without_remote`, a write that missed the shared tier binds its own caches
    /// alone.
    bool binds_others = false;
    bool is_being_retried = false;
  };

  /// The oldest version that a read may return.
  struct Floor {
    int key;
    int version;
    const char* promise;
  };

  Ledger(int keys, bool is_shared, Time max_staleness)
      : is_shared_{is_shared}, max_staleness_{max_staleness} {
    for (int key = 0; key < keys; ++key) exists_.push_back({key % 4 != 3});
  }

  [[nodiscard]] int keys() const noexcept { return static_cast<int>(exists_.size()); }

  [[nodiscard]] std::optional<Value> row(int key) const {
    if (!history(key).back()) return std::nullopt;
    return Value{key, static_cast<int>(history(key).size()) - 1};
  }

  Commit& commit(int key, bool exists, int owner, bool is_fenced) {
    exists_[static_cast<std::size_t>(key)].push_back(exists);
    const int version = static_cast<int>(history(key).size()) - 1;
    world->note(exists ? "commits key " : "erases key ", key, " as version ", version);
    return commits_.emplace_back(Commit{key, version, &world->process(), owner, is_fenced});
  }

  /// For a read that starts now.
  [[nodiscard]] Floor floor(int key, int owner, bool is_fresh) const {
    Floor floor{key, 0, "promise 1"};
    for (const Commit& commit : commits_) {
      if (commit.key != key || !commit.acknowledged_at) continue;
      const bool is_own = commit.process == &world->process();
      if ((is_own && commit.owner == owner) || (commit.binds_others && (is_own || is_fresh))) {
        floor = {key, commit.version, "promise 1"};
      } else if (commit.binds_others && *commit.acknowledged_at + max_staleness_ < world->time()) {
        floor = {key, commit.version, "promise 2"};
      }
    }
    return floor;
  }

  /// Once all is quiet, also the writes that failed or died must be seen. The exception is beyond
  /// reach: the tier had no fence, and nobody is left to tell it. `survives(commit)` says whether
  /// the caches that made it still exist.
  template <std::predicate<const Commit&> Survives>
  [[nodiscard]] Floor floor_at_rest(int key, Survives survives) const {
    Floor floor{key, 0, "promise 1, at rest"};
    for (const Commit& commit : commits_) {
      const bool is_replayed =
          (commit.acknowledged_at || commit.is_being_retried) && survives(commit);
      const bool is_covered = commit.was_fenced && (is_shared_ || survives(commit));
      if (commit.key == key && (is_covered || commit.binds_others || is_replayed))
        floor.version = commit.version;
    }
    return floor;
  }

  void check(const Floor& floor, const cw::Ref<Value>& found) const {
    const InSimulator own;
    const std::vector<bool>& versions = history(floor.key);
    if (found) {
      world->note("gets key ", floor.key, " as version ", found->version());
      world->expect(found->key() == floor.key, "a read got the row of key ", found->key());
      world->expect(found->version() >= floor.version, floor.promise, ": it needed version ",
                    floor.version);
    } else {
      world->note("finds key ", floor.key, " absent");
      world->expect(
          std::find(versions.begin() + floor.version, versions.end(), false) != versions.end(),
          floor.promise, ": the row exists since version ", floor.version);
    }
  }

 private:
  [[nodiscard]] const std::vector<bool>& history(int key) const {
    return exists_[static_cast<std::size_t>(key)];
  }

  const bool is_shared_;  // Whether there is a shared tier.
  const Time max_staleness_;
  std::vector<std::vector<bool>> exists_;  // By key, and by version.
  std::list<Commit> commits_;
};

}  // namespace simulator
