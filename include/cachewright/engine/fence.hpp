#pragma once

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/engine/local_state.hpp"
#include "cachewright/engine/targets.hpp"

namespace cachewright::detail {

/// Invalidates targets in this process, and keeps them from being cached for as long as it lives.
class Fence {
 public:
  Fence() = default;

  /// If it throws, for lack of memory, it has done nothing. A fence over everything needs none.
  [[gnu::noinline]] Fence(LocalState& local, const Targets& targets)
      : local_{&local}, key_count_{targets.keys.size()}, is_over_everything_{targets.everything} {
    parts_.reserve(key_count_ + targets.tags.size());  // So that linked parts never move.
    if (is_over_everything_) local.fence_everything();
    epoch_ = local.epoch();
    for (const AnyKey& key : targets.keys) local.invalidate(key, &parts_.emplace_back(key.hash));
    for (const std::string& tag : targets.tags)
      local.tags().raise(parts_.emplace_back(hash_text(tag)));
  }

  Fence(Fence&& other) noexcept { *this = std::move(other); }

  Fence& operator=(Fence&& other) noexcept {
    std::swap(local_, other.local_);
    parts_.swap(other.parts_);
    std::swap(key_count_, other.key_count_);
    std::swap(is_over_everything_, other.is_over_everything_);
    std::swap(epoch_, other.epoch_);
    return *this;
  }

  ~Fence() { lift(nullptr); }

  [[nodiscard]] std::size_t size() const noexcept {
    return std::max<std::size_t>(parts_.size(), 1);
  }

  /// Ends it early. `written` is its one key's new value, to cache if nothing overlapped.
  [[gnu::noinline]] void lift(Fill* written) noexcept {
    LocalState* local = std::exchange(local_, nullptr);
    if (local == nullptr) return;
    for (KeyFence& key : keys()) local->lift(key, written, epoch_);
    for (KeyFence& tag : tags()) local->tags().lift(tag);
    if (is_over_everything_) local->lift_from_everything();
  }

  /// For a write that is over while its fence stays: later reads must not join earlier loads.
  [[gnu::cold]] void end_loads() noexcept {
    if (is_over_everything_) local_->clear();
    for (const KeyFence& key : keys()) local_->end_loads(key);
    for (const KeyFence& tag : tags()) local_->tags().invalidate(tag.hash());
  }

 private:
  std::span<KeyFence> keys() noexcept { return std::span{parts_}.first(key_count_); }
  std::span<KeyFence> tags() noexcept { return std::span{parts_}.subspan(key_count_); }

  LocalState* local_ = nullptr;
  std::vector<KeyFence> parts_;  // The keys, and then the tags.
  std::size_t key_count_ = 0;
  bool is_over_everything_ = false;
  std::uint64_t epoch_ = 0;
};

}  // namespace cachewright::detail
