#pragma once

#include <atomic>
#include <deque>
#include <mutex>

#include "cachewright/ports/change_log.hpp"

namespace cachewright::detail {

/// Tells how old a log's oldest change is. It records the time of some appends: the older the
/// backlog, the fewer.
class BacklogAge {
 public:
  BacklogAge(ChangeLog& log, Instant now) : log_{log} { on_append(now, log.pending()); }

  void on_append(Instant now, std::size_t changes) {
    if (now < next_note_.load(std::memory_order_relaxed)) return;
    const std::scoped_lock lock{mutex_};
    if (log_.pending() == 0) return;
    notes_.push_back({log_.mark() - static_cast<std::int64_t>(changes), now});
    next_note_ = now + std::max<Instant>((now - notes_.front().time) / 1024, 10);
  }

  /// Every change up to `mark` has left the log.
  void on_progress(std::int64_t mark) {
    const std::scoped_lock lock{mutex_};
    while (notes_.size() > 1 && notes_[1].mark_before <= mark) notes_.pop_front();
    // Reset before the check below, so that a change appended meanwhile is recorded.
    next_note_ = 0;
    if (log_.pending() == 0) notes_.clear();
  }

  [[nodiscard]] Duration age(Instant now) const {
    const std::scoped_lock lock{mutex_};
    return Duration{notes_.empty() || log_.pending() == 0
                        ? 0
                        : std::max<Instant>(now - notes_.front().time, 0)};
  }

 private:
  struct Note {
    std::int64_t mark_before;
    Instant time;
  };

  ChangeLog& log_;
  std::atomic<Instant> next_note_{0};
  mutable std::mutex mutex_;
  std::deque<Note> notes_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail
