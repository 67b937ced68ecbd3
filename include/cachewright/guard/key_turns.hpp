#pragma once

#include <condition_variable>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/core/key.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright::detail {

/// Makes a read-modify-write atomic within a process, over a store that cannot: plain writes to a
/// key may overlap each other, while an update has the key to itself.
template <class Key>
class KeyTurns {
 public:
  class Turn {
   public:
    /// Throws `WriteError` at the deadline.
    Turn(KeyTurns& turns, std::vector<Key> keys, bool alone, Deadline deadline)
        : turns_{turns}, keys_{std::move(keys)} {
      std::unique_lock lock{turns_.mutex_};
      if (!turns_.ended_.wait_until(lock, deadline,
                                    [&] { return turns_.are_free(keys_, alone); })) {
        throw WriteError{Outcome::not_applied, "timed out waiting for another write to the key"};
      }
      for (const Key& key : keys_) turns_.writers_[key] += alone ? updating : 1;
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    ~Turn() {
      const std::lock_guard lock{turns_.mutex_};
      for (const Key& key : keys_) {
        const auto found = turns_.writers_.find(key);
        if (--found->second <= 0) turns_.writers_.erase(found);
      }
      turns_.ended_.notify_all();
    }

   private:
    KeyTurns& turns_;
    std::vector<Key> keys_;
  };

 private:
  static constexpr long updating = -1;

  [[nodiscard]] bool are_free(const std::vector<Key>& keys, bool alone) const {
    for (const Key& key : keys) {
      const auto found = writers_.find(key);
      if (found != writers_.end() && (alone || found->second == updating)) return false;
    }
    return true;
  }

  std::mutex mutex_;
  std::condition_variable ended_;
  std::unordered_map<Key, long, KeyHash, KeyEqual> writers_;
};

}  // namespace cachewright::detail
