#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "cachewright/core/key.hpp"
#include "cachewright/local/node.hpp"

namespace cachewright::detail {

/// Ties in-process entries to their tags. All entries with a tag share one `Condition`, so
/// invalidating the tag is one store, and a tag that no entry holds is forgotten.
class TagTable {
 public:
  struct Watch {
    Conditions conditions;
    bool is_fenced = false;  // A tag is being written, so the result must not be cached.
  };

  /// To pass to `watch`, when the tags of a value are learnt only after it has been read.
  [[nodiscard]] std::uint64_t version() const noexcept { return version_.load(); }

  /// Conditions that hold until one of `tags` is invalidated. With `since`, a tag that may have
  /// been invalidated after that version counts as fenced.
  [[nodiscard]] Watch watch(const std::vector<std::string>& tags,
                            std::uint64_t since = ~std::uint64_t{0}) {
    Watch watch;
    const std::lock_guard lock{mutex_};
    for (const std::string& tag : tags) {
      forget_unused();
      State& state = states_[tag];
      std::shared_ptr<Condition> condition = state.condition.lock();
      if (!condition) state.condition = condition = std::make_shared<Condition>();
      watch.conditions.push_back(std::move(condition));
      watch.is_fenced = watch.is_fenced || state.writers > 0 || last_change(tag) > since;
    }
    return watch;
  }

  /// Ends the tag's entries and loads. `writers` is +1 to raise a fence, and -1 to lift one.
  void invalidate(const std::string& tag, int writers) {
    const std::lock_guard lock{mutex_};
    last_change(tag) = ++version_;
    const auto found = writers > 0 ? states_.try_emplace(tag).first : states_.find(tag);
    if (found == states_.end()) return;
    State& state = found->second;
    if (const auto condition = std::exchange(state.condition, {}).lock()) condition->revoked = true;
    state.writers += writers;
    if (state.writers == 0) states_.erase(found);
  }

 private:
  struct State {
    std::weak_ptr<Condition> condition;
    int writers = 0;
  };

  std::uint64_t& last_change(const std::string& tag) noexcept {
    return last_changes_[hash_text(tag) % last_changes_.size()];
  }

  /// Checks a few buckets at each call, which outpaces the growth without ever pausing.
  void forget_unused() {
    if (states_.empty()) return;
    for (int step = 0; step < 4; ++step) {
      const std::size_t bucket = ++cursor_ % states_.bucket_count();
      for (auto each = states_.begin(bucket); each != states_.end(bucket);) {
        const auto& [tag, state] = *each++;
        if (state.writers == 0 && state.condition.expired()) states_.erase(states_.find(tag));
      }
    }
  }

  std::atomic<std::uint64_t> version_{0};
  std::mutex mutex_;  // Guards all below.
  std::unordered_map<std::string, State> states_;
  std::array<std::uint64_t, 512> last_changes_{};  // By hash.
  std::size_t cursor_ = 0;
};

}  // namespace cachewright::detail
