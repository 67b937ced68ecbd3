#pragma once

#include <algorithm>
#include <coroutine>
#include <exception>
#include <span>
#include <vector>

#include "cachewright/redis/router.hpp"
#include "cachewright/runtime/procedure.hpp"

namespace cachewright::detail::redis {

/// Sends the batches that procedures await. One procedure's are sent at once. Those of many are
/// joined, round by round, so that one thread serves them all with as many round trips as the
/// longest needs.
class RoundTrips {
 public:
  class [[nodiscard]] Trip {
   public:
    Trip(RoundTrips& all, Batch& batch) noexcept : all_{all}, batch_{batch} {}

    bool await_ready() {
      if (!all_.is_shared_ && !batch_.commands.empty()) all_.router_.run(batch_);
      return !all_.is_shared_ || batch_.commands.empty();
    }

    void await_suspend(std::coroutine_handle<> procedure) {
      all_.waiting_.push_back({&batch_, &failure_, procedure});
    }

    void await_resume() const {
      if (failure_) std::rethrow_exception(failure_);
    }

   private:
    RoundTrips& all_;
    Batch& batch_;
    std::exception_ptr failure_;
  };

  RoundTrips(Router& router, bool is_shared) noexcept : router_{router}, is_shared_{is_shared} {}

  /// To be awaited: sets the batch's replies, or throws.
  Trip make(Batch& batch) noexcept { return {*this, batch}; }

  /// Sends the waiting batches and resumes their procedures, until all have finished.
  void make_all() noexcept {
    while (!waiting_.empty()) {
      std::vector<Waiting> round = std::exchange(waiting_, {});
      for (std::span<Waiting> rest = round; !rest.empty();) {
        const std::span<Waiting> some = rest.first(count_for_one_trip(rest));
        send(some);
        rest = rest.subspan(some.size());
      }
      for (const Waiting& each : round) each.procedure.resume();
    }
  }

 private:
  struct Waiting {
    Batch* batch;
    std::exception_ptr* failure;
    std::coroutine_handle<> procedure;
  };

  /// Few enough that Redis answers them well within a timeout.
  static std::size_t count_for_one_trip(std::span<const Waiting> all) noexcept {
    std::size_t count = 0;
    for (std::size_t commands = 0, bytes = 0;
         count < all.size() && commands < 1024 && bytes < std::size_t{1} << 18; ++count) {
      commands += all[count].batch->commands.size();
      bytes += all[count].batch->pipeline.bytes().size();
    }
    return count;
  }

  /// A batch fails only if its own commands do. After a timeout, none is sent any more.
  void send(std::span<Waiting> some) noexcept {
    Batch joined;
    std::exception_ptr failure = timeout_;
    try {
      for (const Waiting& each : failure ? std::span<Waiting>{} : some) joined.append(*each.batch);
      if (!failure) router_.run(joined);
    } catch (const Timeout&) {
      failure = timeout_ = std::current_exception();
    } catch (...) {
      failure = std::current_exception();
    }
    std::span<Batch::Command> replies = joined.commands;
    for (const Waiting& each : some) {
      *each.failure = take_replies(*each.batch, replies) ? nullptr : failure;
    }
    if (!failure || !router_.is_cluster()) return;
    // A node that is skipped after a timeout must not fail the batches that need only other nodes.
    const auto failed =
        std::ranges::partition(some, [](const Waiting& each) { return !*each.failure; });
    const auto healthy = std::ranges::partition(
        failed, [&](const Waiting& each) { return router_.needs_resting_node(*each.batch); });
    if (!healthy.empty() && healthy.size() < failed.size()) send(healthy);
  }

  /// Takes the batch's from the front of `replies`, and returns whether they are all there.
  static bool take_replies(Batch& batch, std::span<Batch::Command>& replies) noexcept {
    bool is_answered = replies.size() >= batch.commands.size();
    for (std::size_t at = 0; at < batch.commands.size() && !replies.empty(); ++at) {
      is_answered = is_answered && replies.front().is_answered();
      batch.commands[at].reply = std::move(replies.front().reply);
      batch.commands[at].server = replies.front().server;
      replies = replies.subspan(1);
    }
    return is_answered;
  }

  Router& router_;
  const bool is_shared_;
  std::vector<Waiting> waiting_;
  std::exception_ptr timeout_;
};

}  // namespace cachewright::detail::redis
