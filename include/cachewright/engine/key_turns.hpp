#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "cachewright/core/any_key.hpp"
#include "cachewright/core/error.hpp"
#include "cachewright/core/hash_index.hpp"
#include "cachewright/runtime/call.hpp"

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
    OwnedKey copy{};  // What `key` refers to, if the turn outlives the caller's key.
  };

 public:
  /// Holds keys for as long as it lives.
  class Turn {
   public:
    explicit Turn(KeyTurns& turns) noexcept : turns_{turns} {}
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { turns_.leave(uses_); }

    /// Only once, with keys that outlive the turn. Throws `WriteError` after the timeout.
    void take(AnyKeys keys, bool is_alone, Duration timeout) {
      uses_.reserve(keys.size());
      for (const AnyKey& key : keys) uses_.push_back({HashLink{key.hash}, key, this, is_alone});
      turns_.enter(uses_, timeout);
    }

    /// The same with copies of the keys. Skips those that `owner` has in other turns.
    void take_copies(AnyKeys keys, const void* owner, bool is_alone, Duration timeout) {
      uses_.reserve(keys.size());
      for (const AnyKey& key : keys) {
        OwnedKey copy = turns_.type().copy(key);
        uses_.push_back({HashLink{key.hash}, copy.get(), owner, is_alone, std::move(copy)});
      }
      turns_.enter(uses_, timeout);
    }

   private:
    KeyTurns& turns_;
    std::vector<Use> uses_;
  };

  explicit KeyTurns(const KeyType& type) noexcept : type_{type} {}

  [[nodiscard]] const KeyType& type() const noexcept { return type_; }

 private:
  /// Who else uses a key.
  struct Company {
    bool has_owner = false;
    bool has_others = false;
    bool has_other_alone = false;
  };

  [[nodiscard]] Company company_of(const Use& own) const {
    Company found;
    for (Use* use = index_.first<Use>(own.hash()); use != nullptr; use = HashIndex::after(*use)) {
      if (use == &own || !type_.are_equal(use->key, own.key)) continue;
      const bool is_other = use->owner != own.owner;
      found.has_owner = found.has_owner || !is_other;
      found.has_others = found.has_others || is_other;
      found.has_other_alone = found.has_other_alone || (is_other && use->is_alone);
    }
    return found;
  }

  void enter(std::vector<Use>& uses, Duration timeout) {
    Call call{timeout};
    std::unique_lock lock{mutex_};
    const auto wait_while_any = [&](auto must_wait) {
      while (std::any_of(uses.begin(), uses.end(), must_wait)) {
        if (has_passed(call.deadline()))
          throw WriteError{Outcome::not_applied, "timed out waiting for another write to the key"};
        ended_.wait_until(lock, call.deadline());
      }
    };
    wait_while_any([&](const Use& use) {
      const Company company = company_of(use);
      return company.has_other_alone && !company.has_owner;
    });
    for (Use& use : uses) {
      if (!company_of(use).has_owner) index_.insert(use);
    }
    wait_while_any([&](const Use& use) {
      return use.is_alone && use.is_linked() && company_of(use).has_others;
    });
  }

  void leave(std::vector<Use>& uses) noexcept {
    if (uses.empty()) return;
    const std::scoped_lock lock{mutex_};
    for (Use& use : uses) {
      if (use.is_linked()) index_.erase(use);
    }
    ended_.notify_all();
  }

  const KeyType& type_;
  std::mutex mutex_;
  ConditionVariable ended_;
  HashIndex index_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail
