#pragma once

#include <mutex>
#include <vector>

#include "cachewright/core/any_key.hpp"
#include "cachewright/core/error.hpp"
#include "cachewright/core/hash_index.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::detail {

/// Makes a read-modify-write atomic within a process, over a store that cannot: plain writes to a
/// key may overlap each other, while an update has the key to itself. Thread-safe.
///
/// An update first shuts newcomers out and then waits for the writes under way, so a stream of
/// overlapping writes cannot starve it.
class KeyTurns {
  struct Use : HashLink {
    AnyKey key;
    const void* owner;
    bool is_alone;
  };

 public:
  /// Holds keys for as long as it lives.
  class Turn {
   public:
    explicit Turn(KeyTurns& turns) noexcept : turns_{turns} {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { turns_.leave(uses_); }

    /// Only once, with keys that outlive the turn. Skips those that `owner` has already. Throws
    /// `WriteError` at the deadline.
    void take(AnyKeys keys, const void* owner, bool is_alone, Duration timeout) {
      if (!turns_.enter(keys, owner, is_alone, timeout, uses_))
        throw WriteError{Outcome::not_applied, "timed out waiting for another write to the key"};
    }

   private:
    KeyTurns& turns_;
    std::vector<Use> uses_;
  };

  explicit KeyTurns(const KeyType& type) noexcept : type_{type} {}

  [[nodiscard]] const KeyType& type() const noexcept { return type_; }

 private:
  template <std::predicate<const Use&> Matches>
  [[nodiscard]] bool has_use(const AnyKey& key, Matches matches) const {
    for (const Use* use = index_.first<Use>(key.hash); use != nullptr;
         use = HashIndex::after(*use)) {
      if (matches(*use) && type_.are_equal(use->key, key)) return true;
    }
    return false;
  }

  bool enter(AnyKeys keys, const void* owner, bool is_alone, Duration timeout,
             std::vector<Use>& uses) {
    const auto is_own = [&](const Use& use) { return use.owner == owner; };
    const auto are_open = [&] {
      return std::ranges::all_of(keys, [&](const AnyKey& key) {
        return has_use(key, is_own) || !has_use(key, [](const Use& use) { return use.is_alone; });
      });
    };
    const auto are_free = [&] {
      return !is_alone || std::ranges::none_of(uses, [&](const Use& own) {
        return has_use(own.key, [&](const Use& use) { return !is_own(use); });
      });
    };
    uses.reserve(keys.size());
    const Deadline deadline = deadline_in(timeout);
    std::unique_lock lock{mutex_};
    if (!ended_.wait_until(lock, deadline, are_open)) return false;
    for (const AnyKey& key : keys) {
      if (!has_use(key, is_own))
        index_.insert(uses.emplace_back(Use{HashLink{key.hash}, key, owner, is_alone}));
    }
    return ended_.wait_until(lock, deadline, are_free);
  }

  void leave(std::vector<Use>& uses) noexcept {
    if (uses.empty()) return;
    const std::lock_guard lock{mutex_};
    for (Use& use : uses) index_.erase(use);
    ended_.notify_all();
  }

  const KeyType& type_;
  std::mutex mutex_;
  ConditionVariable ended_;
  HashIndex index_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail
