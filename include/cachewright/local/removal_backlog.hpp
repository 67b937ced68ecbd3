#pragma once

#include <atomic>
#include <mutex>
#include <new>
#include <optional>
#include <vector>

#include "cachewright/local/tier.hpp"
#include "cachewright/runtime/spin_mutex.hpp"

namespace cachewright::detail {

/// Entries that an upkeep thread removed, and that the listener has yet to hear of. Thread-safe.
class RemovalBacklog {
 public:
  [[nodiscard]] std::size_t weight() const noexcept {
    return weight_.load(std::memory_order_relaxed);
  }

  /// Returns false if there is no memory.
  bool add(const Removal& removal) noexcept try {
    const std::scoped_lock lock{mutex_};
    removals_.push_back(removal);
    weight_ += removal.weight;
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }

  /// The oldest.
  [[nodiscard]] std::optional<Removal> take() noexcept {
    const std::scoped_lock lock{mutex_};
    if (removals_.empty()) return std::nullopt;
    const Removal removal = removals_[taken_++];
    weight_ -= removal.weight;
    if (2 * taken_ >= removals_.size()) {
      removals_.erase(removals_.begin(),
                      removals_.begin() + static_cast<std::ptrdiff_t>(std::exchange(taken_, 0)));
    }
    return removal;
  }

 private:
  std::atomic<std::size_t> weight_{0};
  SpinMutex mutex_;  // Guards all below.
  std::vector<Removal> removals_;
  std::size_t taken_ = 0;  // From the front.
};

}  // namespace cachewright::detail
