#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/core/hash_index.hpp"
#include "cachewright/core/key.hpp"
#include "cachewright/ports/shared_tier.hpp"
#include "cachewright/runtime/listeners.hpp"

namespace cachewright::detail {

/// The caches of this process that have one shared tier. They usually hear of each other's writes
/// through it. Where that has failed they hear here, and do not believe what the tier still has for
/// those targets. Thread-safe.
class Neighbours {
 public:
  /// Targets that the tier has yet to hear of, for as long as it lives.
  class Unsettled {
   public:
    /// Needs no memory for `everything`.
    [[gnu::cold]] Unsettled(Neighbours& neighbours, const TierTargets& targets)
        : neighbours_{neighbours} {
      if (!targets.everything) {
        for (const std::string& key : targets.keys) names_.emplace_back(hash_text(key));
        for (const std::string& tag : targets.tags) names_.emplace_back(hash_text(tag));
      }
      neighbours_.add(names_);
    }
    Unsettled(const Unsettled&) = delete;
    Unsettled& operator=(const Unsettled&) = delete;
    ~Unsettled() { neighbours_.remove(names_); }

   private:
    Neighbours& neighbours_;
    std::vector<HashLink> names_;  // None stands for everything.
  };

  [[nodiscard, gnu::cold]] static std::shared_ptr<Neighbours> of(const SharedTier& tier) {
    auto& registry = per_process<Registry>();
    const std::scoped_lock lock{registry.mutex};
    std::weak_ptr<Neighbours>* vacant = nullptr;
    for (std::weak_ptr<Neighbours>& each : registry.all) {
      std::shared_ptr<Neighbours> found = each.lock();
      if (found && found->tier_ == &tier) return found;
      if (!found) vacant = &each;
    }
    auto made = std::make_shared<Neighbours>();
    made->tier_ = &tier;
    (vacant != nullptr ? *vacant : registry.all.emplace_back()) = made;
    return made;
  }

  [[nodiscard]] std::shared_ptr<void> join(TierListener& cache) { return caches_.add(&cache); }

  /// Do so after the targets become unsettled, and again before they stop being so.
  [[gnu::cold]] void tell(const TierTargets& targets, const TierListener* except) noexcept {
    caches_.for_each([&](TierListener* cache) {
      if (cache != except) cache->on_invalidated(targets);
    });
  }

  [[nodiscard]] bool is_unsettled(const std::string& key, const std::vector<std::string>& tags) {
    return writes_.load() != 0 && find(key, tags);
  }

 private:
  struct Registry {
    std::mutex mutex;
    std::vector<std::weak_ptr<Neighbours>> all;
  };

  [[gnu::cold]] void add(std::vector<HashLink>& names) noexcept {
    const std::scoped_lock lock{mutex_};
    for (HashLink& name : names) index_.insert(name);
    ++writes_;
    if (names.empty()) ++clearings_;
  }

  [[gnu::cold]] void remove(std::vector<HashLink>& names) noexcept {
    const std::scoped_lock lock{mutex_};
    for (HashLink& name : names) index_.erase(name);
    --writes_;
    if (names.empty()) --clearings_;
  }

  [[gnu::cold]] bool find(const std::string& key, const std::vector<std::string>& tags) {
    const auto has = [&](const std::string& name) {
      return index_.first<HashLink>(hash_text(name)) != nullptr;
    };
    const std::scoped_lock lock{mutex_};
    return clearings_ > 0 || has(key) || std::any_of(tags.begin(), tags.end(), has);
  }

  const SharedTier* tier_ = nullptr;
  Listeners<TierListener*> caches_;
  std::atomic<int> writes_{0};
  std::mutex mutex_;  // Guards all below.
  HashIndex index_;
  int clearings_ = 0;
};

}  // namespace cachewright::detail
