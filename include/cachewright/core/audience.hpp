#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <list>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/core/shared_tier.hpp"

namespace cachewright::detail {

/// The caches that listen through one client. They are called with no lock held.
class Audience {
 public:
  struct Member {
    Member(TierListener& its_listener, std::string its_channel, Duration its_period)
        : listener{its_listener}, channel{std::move(its_channel)}, period{its_period} {}

    TierListener& listener;
    const std::string channel;
    const Duration period;
    /// The subscriber's own: in which of its eras it asked, and got its answer. 0 is never.
    unsigned requested_on = 0;
    unsigned subscribed_on = 0;

   private:
    friend Audience;
    int visitors_ = 0;  // Guarded by the audience's mutex, as are the next.
    bool is_leaving_ = false;
    bool is_answered_ = false;
    std::exception_ptr refusal_;
  };

  using Seat = std::list<Member>::iterator;

  [[nodiscard]] Seat join(TierListener& listener, std::string channel, Duration period) {
    const std::lock_guard lock{mutex_};
    return members_.emplace(members_.end(), listener, std::move(channel), period);
  }

  /// Returns once the listener is not being called, and never calls it again.
  void leave(Seat seat) {
    std::unique_lock lock{mutex_};
    seat->is_leaving_ = true;
    changed_.wait(lock, [&] { return seat->visitors_ == 0; });
    members_.erase(seat);
  }

  /// Ends the member's `await_answer`, which throws `refusal` if there is one.
  void answer(Member& member, const std::exception_ptr& refusal) {
    const std::lock_guard lock{mutex_};
    if (std::exchange(member.is_answered_, true)) return;
    member.refusal_ = refusal;
    changed_.notify_all();
  }

  void await_answer(Seat seat, Deadline deadline) {
    std::unique_lock lock{mutex_};
    changed_.wait_until(lock, deadline, [&] { return seat->is_answered_; });
    if (seat->refusal_) std::rethrow_exception(seat->refusal_);
  }

  /// `visit` must not throw.
  template <class Visit>
  void for_each(Visit visit) {
    std::unique_lock lock{mutex_};
    for (Member& member : members_) {
      if (member.is_leaving_) continue;
      ++member.visitors_;
      lock.unlock();
      visit(member);
      lock.lock();
      if (--member.visitors_ == 0 && member.is_leaving_) changed_.notify_all();
    }
  }

  void tell(std::string_view channel, const TierTargets& targets, const TierListener* except) {
    for_each([&](const Member& member) {
      if (member.channel == channel && &member.listener != except)
        member.listener.on_invalidated(targets);
    });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Member> members_;
};

}  // namespace cachewright::detail
