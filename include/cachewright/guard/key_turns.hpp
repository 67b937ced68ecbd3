#pragma once

#include <algorithm>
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
///
/// An update first shuts newcomers out and then waits for the writes under way, so a stream of
/// overlapping writes cannot starve it.
template <class Key>
class KeyTurns {
 public:
  class Turn {
   public:
    /// Throws `WriteError` at the deadline.
    Turn(KeyTurns& turns, std::vector<Key> keys, bool alone, Deadline deadline)
        : turns_{turns}, keys_{std::move(keys)}, alone_{alone} {
      std::unique_lock lock{turns_.mutex_};
      if (await(lock, deadline, [](const Use& use) { return !use.is_shut; })) {
        for (const Key& key : keys_) {
          Use& use = turns_.uses_[key];
          use = {use.writers + 1, alone};
        }
        if (!alone || await(lock, deadline, [](const Use& use) { return use.writers == 1; }))
          return;
        leave();
      }
      throw WriteError{Outcome::not_applied, "timed out waiting for another write to the key"};
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

    ~Turn() {
      const std::lock_guard lock{turns_.mutex_};
      leave();
    }

   private:
    template <class IsReady>
    bool await(std::unique_lock<std::mutex>& lock, Deadline deadline, IsReady is_ready) {
      return turns_.ended_.wait_until(lock, deadline, [&] {
        return std::ranges::all_of(keys_, [&](const Key& key) {
          const auto found = turns_.uses_.find(key);
          return found == turns_.uses_.end() || is_ready(found->second);
        });
      });
    }

    void leave() noexcept {
      for (const Key& key : keys_) {
        const auto found = turns_.uses_.find(key);
        if (alone_) found->second.is_shut = false;
        if (--found->second.writers == 0) turns_.uses_.erase(found);
      }
      turns_.ended_.notify_all();
    }

    KeyTurns& turns_;
    std::vector<Key> keys_;
    bool alone_;
  };

 private:
  struct Use {
    std::size_t writers = 0;
    bool is_shut = false;
  };

  std::mutex mutex_;
  std::condition_variable ended_;
  std::unordered_map<Key, Use, KeyHash, KeyEqual> uses_;
};

}  // namespace cachewright::detail
