#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/ports/tier_notices.hpp"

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
    full,     ///< There is no room for it, and no write is under way: it may be kept in-process.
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

/// Who is writing.
struct TierWriter {
  std::string token;                    ///< Unique to one write.
  const TierListener* cache = nullptr;  ///< Need not be told of its own write.
};

/// One call of `SharedEntries`, with its arguments.
struct TierRequest {
  enum class Kind : std::uint8_t { read, lease, extend, fill, fence, settle };

  Kind kind = Kind::read;
  TierEntries entries{};                 ///< For `settle`, the entry that was written, if any.
  const TierTargets* targets = nullptr;  ///< For `extend`, its keys.
  const TierWriter* writer = nullptr;    ///< Also has the token of a lease.
  Duration duration{};
  bool with_ttl = false;
  bool refresh = false;
  bool again = false;
  std::exception_ptr failure{};  ///< What the call threw.
};

using TierRequests = std::span<TierRequest* const>;

/// The part of a shared tier that holds values, leases and fences.
class SharedEntries {
 public:
  /// Sets each entry to `missing`, or to `present` with its bytes, tags and, if `with_ttl`, the
  /// time it has left. An entry is missing if it is damaged, or a tag was invalidated.
  virtual void read(TierEntries entries, bool with_ttl) = 0;

  /// Tries to lease each entry for `duration`; its `tags` are those that the value will carry,
  /// for about `ttl`. Sets `leased`, `loading`, `writing`, `absent` or `full`, or `missing` if the
  /// entry should be read again. A value that `read` saw, the caller could not use, and the lease
  /// replaces it.
  ///
  /// With `refresh`, a value that `read` found stays readable, and only one caller gets its lease,
  /// until that ends or expires.
  virtual void lease(TierEntries entries, const std::string& token, Duration duration,
                     bool refresh) = 0;

  /// Makes those leases of `token` that still stand last for `duration` from now.
  virtual void extend(std::span<const std::string> keys, const std::string& token,
                      Duration duration) = 0;

  /// Ends the leases. Where one still stood and the entry's `ttl` is positive, stores `bytes` and
  /// sets `present`, or `full` if there is no room; otherwise sets `missing`. The entry's tags must
  /// last as long as it does.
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

  /// Makes calls that do not depend on each other, and sets the failure of each that throws. This
  /// one makes them in turn, until one times out. A tier that can send them together should.
  virtual void run_all(TierRequests requests);

 protected:
  ~SharedEntries() = default;
};

}  // namespace cachewright
