#pragma once

// What reads and writes need of the engine's other half, in `shared/`, which a cache has only if it
// has a shared tier. That half comes with the tier, so a file that makes no tier never compiles it.

#include <exception>
#include <memory>
#include <span>

#include "cachewright/core/function_ref.hpp"
#include "cachewright/engine/miss.hpp"
#include "cachewright/engine/targets.hpp"
#include "cachewright/monitor/stats.hpp"
#include "cachewright/ports/shared_tier.hpp"
#include "cachewright/runtime/call.hpp"

namespace cachewright::detail {

class Leader;

/// How long a dead loader keeps others waiting.
inline constexpr Duration lease_duration{3000};

/// How long a dead writer keeps its keys uncached. A store must give up on a write sooner.
inline constexpr Duration fence_duration{10'000};

/// One read's dealings with the shared tier.
class SharedRead {
 public:
  virtual ~SharedRead() = default;

  /// Publishes the leaders that the tier has. It needs no thread, and is one round trip for any
  /// number of keys.
  virtual Procedure look_up(Misses misses) = 0;

  /// Publishes every leader, whether this read or another process loads it.
  virtual Procedure lead(Misses misses) = 0;
};

/// One write's fences in the shared tier. They are renewed until it is finished or postponed.
class SharedWrite {
 public:
  enum class Fencing : std::uint8_t { must, may_fail, none };

  virtual ~SharedWrite() = default;

  /// Throws `WriteError` (`not_applied`) if a fence that must be set is not.
  virtual Procedure add(Call& call, const Targets& targets, Fencing fencing) = 0;

  /// Invalidates the targets, or with a `delay` keeps them fenced for that long. Takes the node out
  /// of `written` unless the tier has stored it. Sets `failure` rather than throw it.
  virtual Procedure finish(Call& call, Duration delay, Fill& written,
                           std::exception_ptr& failure) = 0;

  /// It is left to `Remote::settle`. `has_failed` says that the tier may not know of it.
  virtual void postpone(bool has_failed) = 0;
  [[nodiscard]] virtual bool is_settled() const noexcept = 0;
};

/// One cache's use of its shared tier. Thread-safe.
class Remote {
 public:
  virtual ~Remote() = default;

  [[nodiscard]] virtual std::unique_ptr<SharedRead> begin_read(Leader& leader) = 0;
  [[nodiscard]] virtual std::unique_ptr<SharedWrite> begin_write() = 0;

  /// Invalidates the targets of postponed writes, all in one go.
  virtual void settle(std::span<SharedWrite* const> writes) = 0;

  /// A `clear` is owed to the tier, until `try_clear` succeeds after it. Neither needs memory.
  virtual void owe_clearing() noexcept = 0;
  [[nodiscard]] virtual bool try_clear() noexcept = 0;

  /// Makes any other call. Blocks, and throws what `use` throws.
  virtual void call(FunctionRef<void(SharedTier&)> use) = 0;

  virtual void add_to(Stats& stats) const noexcept = 0;
};

}  // namespace cachewright::detail
