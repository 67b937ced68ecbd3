#pragma once

#include <algorithm>
#include <exception>
#include <mutex>
#include <span>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/ports/change_log.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::detail::journal {

using ChangeGroups = std::span<const std::span<const Change>>;

/// Lets concurrent appends share a commit: whoever finds the disk idle writes for all who wait.
class GroupCommit {
 public:
  using Changes = std::span<const Change>;

  /// `commit(groups)` writes all of the groups or throws. Throws what it threw for `changes`.
  template <class Commit>
  void submit(Changes changes, Deadline deadline, Commit commit) {
    Request request{changes};
    std::unique_lock lock{mutex_};
    queue_.push_back(&request);
    const auto may_go_on = [&] { return request.is_done || !is_committing_; };
    if (!request.wake.wait_until(lock, deadline, may_go_on)) {
      if (std::erase(queue_, &request) > 0) {
        throw WriteError{Outcome::not_applied, "timed out waiting for the journal"};
      }
      request.wake.wait(lock, [&] { return request.is_done; });  // Its bytes are being written.
    }
    if (!request.is_done) lead(lock, commit);
    if (request.failure) std::rethrow_exception(request.failure);
  }

 private:
  struct Request {
    Changes changes;
    bool is_done = false;
    std::exception_ptr failure{};
    ConditionVariable wake{};
  };

  template <class Commit>
  void lead(std::unique_lock<std::mutex>& lock, Commit& commit) noexcept {
    is_committing_ = true;
    taken_.swap(queue_);
    lock.unlock();
    if (const std::exception_ptr failure = attempt(commit, taken_)) {
      // One at a time, so that a request that does not fit fails alone.
      for (Request*& request : taken_) {
        request->failure = taken_.size() == 1 ? failure : attempt(commit, {&request, 1});
      }
    }
    lock.lock();
    is_committing_ = false;
    if (!queue_.empty()) queue_.front()->wake.notify_one();
    for (Request* request : taken_) {
      request->is_done = true;
      request->wake.notify_one();
    }
    taken_.clear();
  }

  template <class Commit>
  std::exception_ptr attempt(Commit& commit, std::span<Request*> requests) noexcept {
    try {
      groups_.clear();
      for (const Request* request : requests) groups_.push_back(request->changes);
      commit(ChangeGroups{groups_});
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  std::mutex mutex_;  // Guards `queue_` and `is_committing_`.
  std::vector<Request*> queue_;
  bool is_committing_ = false;
  std::vector<Request*> taken_;  // The leader's own, as is `groups_`.
  std::vector<Changes> groups_;
};

}  // namespace cachewright::detail::journal
