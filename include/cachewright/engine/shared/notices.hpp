#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "cachewright/core/scoped.hpp"
#include "cachewright/engine/parts.hpp"
#include "cachewright/engine/shared/tier_link.hpp"

namespace cachewright::detail {

/// Applies what the shared tier reports to the in-process tier. Whatever thread that comes on, it
/// runs no hook there.
class Notices final : public TierListener {
 public:
  Notices(const Parts& parts, TierLink& link) noexcept : parts_{parts}, link_{link} {}

  /// Counts the notices that may end a wait for someone else's lease.
  [[nodiscard]] std::uint64_t count() const noexcept { return count_.load(); }

  /// What opens once the count has passed `seen`, or null if it has.
  [[nodiscard, gnu::noinline]] std::shared_ptr<Latch> after(std::uint64_t seen) {
    const std::scoped_lock lock{mutex_};
    if (count_ != seen) return nullptr;
    if (!next_) next_ = std::make_shared<Latch>();
    return next_;
  }

  void on_invalidated(const TierTargets& targets) noexcept override {
    const Scoped upkeep{this_thread.is_upkeep, true};
    try {
      if (targets.everything) parts_.local.clear();
      for (const std::string& tag : targets.tags) parts_.local.tags().invalidate(hash_text(tag));
      for (const std::string& text : targets.keys) {
        if (const OwnedKey key = parts_.type.parse(text))
          parts_.local.invalidate(key.get(), nullptr);
      }
    } catch (...) {
      parts_.local.clear();
      report_current_error(parts_.monitor.problems());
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
    parts_.trust.extend_to(Clock{nullptr}.expiry(moment, parts_.settings.max_staleness));
    link_.on_heartbeat(moment);
  }

  void on_failure(const char* cause) noexcept override {
    const Scoped upkeep{this_thread.is_upkeep, true};
    parts_.monitor.warn("invalidations cannot be heard: ", cause);
  }

 private:
  const Parts& parts_;
  TierLink& link_;
  std::atomic<std::uint64_t> count_{0};
  std::mutex mutex_;
  std::shared_ptr<Latch> next_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail
