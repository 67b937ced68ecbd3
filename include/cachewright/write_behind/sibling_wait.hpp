#pragma once

#include <functional>
#include <memory>

#include "cachewright/ports/change_log.hpp"
#include "cachewright/runtime/listeners.hpp"

namespace cachewright::detail {

/// Keeps the order between the write-behind caches of a process where a foreign key demands it. A
/// change that is refused for a missing parent, or a remaining child, holds up its line for a
/// moment while the others flush what came before it.
class SiblingWait {
 public:
  struct Sibling {
    const ChangeLog* log;
    std::function<void()> hurry;    // Makes its flusher run soon.
    std::function<Duration()> age;  // Of its oldest change.
  };

  explicit SiblingWait(Sibling self) : log_{*self.log}, membership_{all().add(std::move(self))} {}

  /// Whether another cache's line is at least this old.
  [[nodiscard]] bool has_one_behind_by(Duration age) const {
    bool has_one = false;
    for_each_busy([&](const Sibling& sibling) { has_one = has_one || sibling.age() >= age; });
    return has_one;
  }

  /// Notes whether another cache has changes in line. Call it before a batch is written: a parent
  /// row that was put earlier is then either already stored, or noticed here.
  void note_busy_siblings() {
    has_busy_sibling_ = false;
    for_each_busy([&](const Sibling&) { has_busy_sibling_ = true; });
  }

  /// Whether the line should wait at the change that a foreign key has just refused.
  [[nodiscard]] bool should_hold() {
    if (!has_busy_sibling_ || !has_passed(rests_until_)) return false;
    if (const std::int64_t front = log_.settled(); std::exchange(front_, front) != front)
      gives_up_at_ = deadline_in(longest_wait);
    if (has_passed(gives_up_at_)) {
      rests_until_ = deadline_in(rest);
      return false;
    }
    for_each_busy([](const Sibling& sibling) { sibling.hurry(); });
    return true;
  }

 private:
  static constexpr Duration longest_wait{2000};
  /// How long it does not wait again after a wait has timed out, so that rows whose parents never
  /// come cost little.
  static constexpr Duration rest{20'000};

  static Listeners<Sibling>& all() { return per_process<Listeners<Sibling>>(); }

  template <class Visit>
  void for_each_busy(Visit visit) const {
    all().for_each([&](const Sibling& each) {
      if (each.log != &log_ && each.log->settled() < each.log->mark()) visit(each);
    });
  }

  const ChangeLog& log_;
  bool has_busy_sibling_ = false;
  std::int64_t front_ = -1;  // Where the line stood when the wait began.
  Deadline gives_up_at_{};
  Deadline rests_until_{};
  std::shared_ptr<void> membership_;
};

}  // namespace cachewright::detail
