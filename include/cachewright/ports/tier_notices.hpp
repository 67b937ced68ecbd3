#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cachewright/core/time.hpp"

namespace cachewright {

/// What a write affects.
struct TierTargets {
  std::vector<std::string> keys{};
  std::vector<std::string> tags{};
  bool everything = false;

  [[nodiscard]] bool empty() const noexcept { return keys.empty() && tags.empty() && !everything; }

  void drop_repeats();
};

/// Receives a shared tier's invalidations and heartbeats. Calls come on any thread, with no lock of
/// the tier held.
class TierListener {
 public:
  /// Another cache wrote to these. `everything` also means "some notices may have been lost".
  virtual void on_invalidated(const TierTargets& targets) noexcept = 0;

  /// A lease that someone waited for has ended. A hint: waiters also poll.
  virtual void on_filled() noexcept = 0;

  /// Every write that was acknowledged before `moment`, on `std::chrono::steady_clock`, has been
  /// reported.
  virtual void on_heartbeat(Instant moment) noexcept = 0;

  /// Why the heartbeats have stopped.
  virtual void on_failure(const char* cause) noexcept = 0;

 protected:
  ~TierListener() = default;
};

/// The part of a shared tier that tells caches of each other's writes.
class SharedNotices {
 public:
  /// Reports to `listener`, with a heartbeat at least every `period`, until the result is
  /// destroyed. If the tier is reachable, the first heartbeat comes before this returns.
  [[nodiscard]] virtual std::shared_ptr<void> listen(TierListener& listener, Duration period) = 0;

 protected:
  ~SharedNotices() = default;
};

}  // namespace cachewright
