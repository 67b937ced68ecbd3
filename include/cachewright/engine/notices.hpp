#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "cachewright/core/scoped.hpp"
#include "cachewright/engine/local_state.hpp"
#include "cachewright/engine/tier_link.hpp"

namespace cachewright::detail {

/// Applies what the shared tier reports to the in-process tier. Whatever thread that comes on, it
/// runs no hook there.
class Notices final : public TierListener {
 public:
  Notices(const Settings& settings, const RowType& type, LocalState& local, Trust& trust,
          TierLink& link, Monitor& monitor) noexcept
      : max_staleness_{settings.max_staleness},
        type_{type},
        local_{local},
        trust_{trust},
        link_{link},
        monitor_{monitor} {}

  /// Counts the notices that may end a wait for someone else's lease.
  [[nodiscard]] std::uint64_t count() const noexcept { return count_.load(); }

  /// What opens once the count has passed `seen`, or null if it has.
  [[nodiscard, gnu::noinline]] std::shared_ptr<Latch> after(std::uint64_t seen) {
    const std::lock_guard lock{mutex_};
    if (count_ != seen) return nullptr;
    if (!next_) next_ = std::make_shared<Latch>();
    return next_;
  }

  void on_invalidated(const TierTargets& targets) noexcept override {
    const Scoped upkeep{this_thread.is_upkeep, true};
    try {
      if (targets.everything) local_.clear(0);
      for (const std::string& tag : targets.tags) local_.tags().invalidate(hash_text(tag));
      for (const std::string& text : targets.keys) {
        if (const OwnedKey key = type_.parse(text)) local_.invalidate(key.get(), nullptr);
      }
    } catch (...) {
      local_.clear(0);
      report_current_error(monitor_.problems());
    }
    on_filled();
  }

  [[gnu::noinline]] void on_filled() noexcept override {
    std::unique_lock lock{mutex_};
    ++count_;
    const std::shared_ptr<Latch> awaited_notice = std::move(next_);
    lock.unlock();
    if (awaited_notice) awaited_notice->open();
  }

  void on_heartbeat(Instant moment) noexcept override {
    trust_.extend_to(Clock{nullptr}.expiry(moment, max_staleness_));
    link_.on_heartbeat(moment);
  }

  void on_failure(const char* cause) noexcept override {
    const Scoped upkeep{this_thread.is_upkeep, true};
    monitor_.warn("invalidations cannot be heard: ", cause);
  }

 private:
  const Duration max_staleness_;
  const RowType& type_;
  LocalState& local_;
  Trust& trust_;
  TierLink& link_;
  Monitor& monitor_;
  std::atomic<std::uint64_t> count_{0};
  std::mutex mutex_;
  std::shared_ptr<Latch> next_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail
