#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "cachewright/runtime/process.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::detail {

/// Listeners that come and go, and are called with no lock held. Thread-safe.
template <class Listener>
class Listeners {
 public:
  /// Keeps `listener` until the result is destroyed, which waits for the visits under way.
  [[nodiscard]] std::shared_ptr<void> add(Listener listener) {
    std::unique_lock lock{mutex_};
    const auto place = members_.insert(members_.end(), {std::move(listener)});
    lock.unlock();  // If there is no memory for the result, its deleter runs.
    return {&*place, [this, place, home = HomeProcess{}](void*) {
              if (home.is_here()) remove(place);
            }};
  }

  template <class Visit>
  void for_each(Visit visit) {
    std::unique_lock lock{mutex_};
    for (Member& member : members_) {
      if (member.is_leaving) continue;
      const Visiting visiting{*this, member, lock};
      visit(member.listener);
    }
  }

 private:
  struct Member {
    Listener listener;
    int visitors = 0;
    bool is_leaving = false;
  };

  /// Keeps a member in the list while the lock is released.
  class Visiting {
   public:
    Visiting(Listeners& all, Member& member, std::unique_lock<std::mutex>& lock)
        : all_{all}, member_{member}, lock_{lock} {
      ++member_.visitors;
      lock_.unlock();
    }
    Visiting(const Visiting&) = delete;
    Visiting& operator=(const Visiting&) = delete;

    ~Visiting() {
      lock_.lock();
      if (--member_.visitors == 0 && member_.is_leaving) all_.visit_ended_.notify_all();
    }

   private:
    Listeners& all_;
    Member& member_;
    std::unique_lock<std::mutex>& lock_;
  };

  void remove(std::list<Member>::iterator place) {
    std::list<Member> removed;  // Destroyed after the lock is released.
    std::unique_lock lock{mutex_};
    place->is_leaving = true;
    visit_ended_.wait(lock, [&] { return place->visitors == 0; });
    removed.splice(removed.end(), members_, place);
  }

  std::mutex mutex_;  // Guards `members_`, but not the listeners in it.
  ConditionVariable visit_ended_;
  std::list<Member> members_;
};

}  // namespace cachewright::detail
