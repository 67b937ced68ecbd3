#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/core/time.hpp"

namespace cachewright {

/// One key on its way through a shared tier: read, then leased, then filled.
struct TierEntry {
  enum class State : std::uint8_t {
    missing,  ///< Nothing usable is there.
    present,  ///< `bytes` is the value, or empty for "no such row".
    absent,   ///< The filter says that there is no such row.
    leased,   ///< The caller is to load it.
    loading,  ///< Someone else is loading it.
    writing,  ///< It, or one of its tags, is being written: load it, and do not cache it.
  };

  std::string key;
  State state = State::missing;
  std::optional<std::string_view> bytes{};
  std::shared_ptr<const void> storage{};  ///< Keeps `bytes` alive.
  Duration ttl{};
  std::vector<std::string> tags{};
  Duration age{};      ///< Set by `read`, if the tier knows it.
  std::string note{};  ///< The tier's own, from one call to the next.
};

using TierEntries = std::span<TierEntry* const>;

/// What a write affects.
struct TierTargets {
  std::vector<std::string> keys{};
  std::vector<std::string> tags{};
  bool everything = false;

  [[nodiscard]] bool empty() const noexcept { return keys.empty() && tags.empty() && !everything; }

  void drop_repeats() {
    for (auto* names : {&keys, &tags}) {
      std::sort(names->begin(), names->end());
      names->erase(std::unique(names->begin(), names->end()), names->end());
    }
  }
};

/// A cache's ear on a shared tier. Calls come on any thread, with no lock of the tier held.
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

/// Who is writing.
struct TierWriter {
  std::string token;                    ///< Unique to one write.
  const TierListener* cache = nullptr;  ///< Need not be told of its own write.
};

/// A journal's claim to be the only one that writes partition `index` of `count`.
struct TierClaim {
  std::string journal;      ///< Stays the same across restarts.
  std::string description;  ///< For error messages.
  std::uint32_t index = 0;
  std::uint32_t count = 1;
  bool take_over = false;
};

/// A Bloom filter's size, and how many of its bits stand for a key.
struct FilterShape {
  std::uint32_t bits;
  std::uint32_t probes;
};

/// A cache that processes share. Implement it to use something other than Redis.
///
/// Every call is thread-safe, safe to repeat, and atomic for each key. A call that fails throws a
/// `cachewright::Error`, within a bounded time; `Timeout` opens the caller's circuit breaker.
class SharedTier {
 public:
  virtual ~SharedTier() = default;

  /// Sets each entry to `missing`, or to `present` with its bytes, tags and, if `with_ttl`, the
  /// time it has left. An entry is missing if it is damaged, or a tag was invalidated.
  virtual void read(TierEntries entries, bool with_ttl) = 0;

  /// Tries to lease each entry for `duration`; its `tags` are those that the value will carry,
  /// for about `ttl`. Sets `leased`, `loading`, `writing` or `absent`, or `missing` if the entry
  /// should be read again. A value that `read` saw, the caller could not use, and the lease
  /// replaces it.
  ///
  /// With `refresh`, a value that `read` found stays readable, and only one caller gets its lease.
  virtual void lease(TierEntries entries, const std::string& token, Duration duration,
                     bool refresh) = 0;

  /// Makes those leases of `token` that still stand last for `duration` from now.
  virtual void extend(std::span<const std::string> keys, const std::string& token,
                      Duration duration) = 0;

  /// Ends the leases. Where one still stood and the entry's `ttl` is positive, stores `bytes` and
  /// sets `present`; otherwise sets `missing`.
  virtual void fill(TierEntries entries, const std::string& token) = 0;

  /// Announces a write: removes the targets' values and leases, tells the other listeners, and
  /// grants no lease on them until `settle`, or for `duration`. Ignores `everything`.
  ///
  /// `again` changes the duration of an earlier fence, and restores one that was lost.
  virtual void fence(const TierTargets& targets, const TierWriter& writer, Duration duration,
                     bool again) = 0;

  /// Lifts the writer's fence, if any, and invalidates the targets. Other writers' fences stay.
  ///
  /// If `written` is given, it is the one target key's new value. It is stored as by `fill`, but
  /// only if the fence stood throughout and no other write or clearing overlapped it.
  virtual void settle(const TierTargets& targets, const TierWriter& writer, TierEntry* written) = 0;

  /// As `read` with the TTL, but also sets `loading` or `writing`, and changes nothing.
  virtual void inspect(TierEntry& entry) = 0;

  /// Starts a new filter, to which `fence` and `settle` add their keys from now on, as they do to
  /// the one in use. Returns how long the fences set so far may last.
  [[nodiscard]] virtual Duration begin_filter(FilterShape shape, const std::string& token) = 0;

  /// Adds keys to the new filter, and if `is_complete` puts it in use. Returns false if it is gone.
  /// A filter must end with whatever could lose its bits, and with `everything`.
  [[nodiscard]] virtual bool fill_filter(std::span<const std::string> keys,
                                         const std::string& token, bool is_complete) = 0;

  /// Records the claim, or says why not: who owns the keys, or that the journal was ousted.
  [[nodiscard]] virtual std::optional<std::string> claim(const TierClaim& claim) = 0;
  virtual void release(const TierClaim& claim) = 0;

  /// Reports to `listener`, with a heartbeat at least every `period`, until the result is
  /// destroyed. If the tier is reachable, the first heartbeat comes before this returns.
  [[nodiscard]] virtual std::shared_ptr<void> listen(TierListener& listener, Duration period) = 0;
};

}  // namespace cachewright
