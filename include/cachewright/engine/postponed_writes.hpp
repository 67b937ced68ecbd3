#pragma once

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "cachewright/engine/fence.hpp"
#include "cachewright/engine/remote.hpp"

namespace cachewright::detail {

/// Invalidations that are still to be made: second deletes, and retries after the shared tier
/// failed. Their targets stay fenced in this process until then. Thread-safe.
class PostponedWrites {
 public:
  /// `remote` may be null.
  [[gnu::cold]] PostponedWrites(const Settings& settings, LocalState& local, Remote* remote)
      : usual_delay_{settings.double_delete_delay},
        local_{local},
        remote_{remote},
        clearer_{remote != nullptr ? remote->new_writer() : TierWriter{}},
        job_{local.clock(), remote != nullptr ? Work::upkeep : Work::user_code,
             [this] { return run(); }} {}

  /// Tries once more what is overdue. What is not yet due expires in the shared tier by itself.
  [[gnu::cold]] ~PostponedWrites() {
    job_.cancel();
    try {
      run();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): as if the tier had failed.
    }
  }

  /// Takes over a write's fences and its `hold`, if any. `has_failed` says that the shared tier may
  /// not know of it.
  [[gnu::cold]] void add(Duration delay, std::vector<Fence>& fences, Renewals::Hold* hold,
                         bool has_failed) noexcept try {
    for (Fence& fence : fences) fence.end_loads();
    auto write = std::make_unique<Postponed>();
    write->due = after(local_.clock().exact_now(), delay);
    if (hold != nullptr) {
      write->writer = hold->writer();
      write->targets = hold->take_targets();
      if (has_failed && !write->targets.empty()) {
        write->unsettled.emplace(remote_->neighbours(), write->targets);
        remote_->neighbours().tell(write->targets, write->writer.cache);
      }
    }
    for (const Fence& fence : fences) write->size += fence.size();
    write->fences.swap(fences);
    std::unique_lock lock{mutex_};
    backlog_ += write->size;
    job_.run_by(write->due);
    queues_[delay == Duration{0} ? 0 : delay == usual_delay_ ? 1 : 2].push_back(*write.release());
    const bool is_too_long = backlog_ > longest_backlog;
    lock.unlock();
    if (is_too_long) clear_after(delay);
  } catch (const std::bad_alloc&) {
    clear_after(delay);
  }

  /// Replaces all that is waiting by one `clear`, which bounds the memory, and needs none.
  [[gnu::cold]] void clear_after(Duration delay) noexcept {
    Queue replaced;
    Fence fence{local_, {.everything = true}};
    std::unique_lock lock{mutex_};
    clearing_.due = std::max(clearing_.due, after(local_.clock().exact_now(), delay));
    for (Queue& queue : queues_) {
      while (Postponed* write = queue.pop_front()) {
        clearing_.due = std::max(clearing_.due, write->due);
        backlog_ -= write->size;
        replaced.push_back(*write);
      }
    }
    clearing_.fence = std::move(fence);
    ++clearing_.requests;
    if (remote_ != nullptr && !clearing_.unsettled)
      clearing_.unsettled.emplace(remote_->neighbours(), everything_);
    job_.run_by(clearing_.due);
    lock.unlock();
    if (remote_ != nullptr) remote_->neighbours().tell(everything_, clearer_.cache);
  }

 private:
  static constexpr std::size_t longest_backlog = 200'000;
  static constexpr std::size_t most_at_once = 4096;
  static constexpr Duration retry_delay{100};

  struct Postponed : Listed<Postponed> {
    Instant due = 0;
    std::size_t size = 0;
    TierTargets targets;
    TierWriter writer;
    TierRequest request{TierRequest::Kind::settle, {}, &targets, &writer};
    std::optional<Neighbours::Unsettled> unsettled;
    std::vector<Fence> fences;
  };

  /// Owns its writes.
  struct Queue : LinkedList<Postponed> {
    [[gnu::cold]] ~Queue() {
      while (Postponed* write = pop_front()) delete write;
    }
  };

  struct Clearing {
    std::size_t requests = 0;  // None while no clearing is due.
    Instant due = 0;
    Fence fence;
    std::optional<Neighbours::Unsettled> unsettled;
  };

  [[gnu::cold]] Instant run() {
    for (;;) {
      const Instant now = local_.clock().exact_now();
      if (!clear_if_due(now) || !settle_some(now))
        return after(local_.clock().exact_now(), retry_delay);
      const std::lock_guard lock{mutex_};
      Instant next = clearing_.requests > 0 ? clearing_.due : end_of_time;
      for (const Queue& queue : queues_)
        next = queue.empty() ? next : std::min(next, queue.first()->due);
      if (next > now) return next;
    }
  }

  /// These two return false if the tier failed.
  [[gnu::cold]] bool clear_if_due(Instant now) noexcept {
    Fence lifted;
    std::unique_lock lock{mutex_};
    const std::size_t requests = clearing_.requests;
    if (requests == 0 || clearing_.due > now) return true;
    lock.unlock();
    if (remote_ != nullptr) {
      TierRequest request{TierRequest::Kind::settle, {}, &everything_, &clearer_};
      TierRequest* const only = &request;
      remote_->link().run_all({&only, 1});
      if (!remote_->link().has_succeeded(request)) return false;
      remote_->neighbours().tell(everything_, clearer_.cache);
    }
    lock.lock();
    if ((clearing_.requests -= requests) > 0) return true;
    lifted = std::move(clearing_.fence);
    clearing_.unsettled.reset();
    return true;
  }

  [[gnu::cold]] bool settle_some(Instant now) {
    Queue taken;
    std::vector<TierRequest*> requests;
    std::unique_lock lock{mutex_};
    requests.reserve(std::min(backlog_, most_at_once));
    std::size_t size = 0;
    for (Queue& queue : queues_) {
      while (!queue.empty() && queue.first()->due <= now && size < most_at_once) {
        Postponed& write = *queue.pop_front();
        taken.push_back(write);
        size += write.size;
        if (!write.targets.empty()) requests.push_back(&write.request);
      }
    }
    backlog_ -= size;
    lock.unlock();
    if (!requests.empty()) remote_->link().run_all(requests);
    bool has_succeeded = true;
    while (Postponed* write = taken.pop_front()) {
      if (write->request.failure) {
        has_succeeded = has_succeeded && remote_->link().has_succeeded(write->request);
        const std::lock_guard relock{mutex_};
        backlog_ += write->size;
        queues_[0].push_back(*write);
        continue;
      }
      if (write->unsettled) remote_->neighbours().tell(write->targets, write->writer.cache);
      delete write;
    }
    return has_succeeded;
  }

  const Duration usual_delay_;
  LocalState& local_;
  Remote* const remote_;
  const TierTargets everything_{.everything = true};
  const TierWriter clearer_;
  std::mutex mutex_;  // Guards all below.
  /// One for each delay that there is, so that each is in order of time: none, the usual one, and
  /// that of an unknown outcome.
  std::array<Queue, 3> queues_;
  std::size_t backlog_ = 0;
  Clearing clearing_;
  Job job_;
};

}  // namespace cachewright::detail
