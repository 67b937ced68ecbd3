#pragma once

// The write path: fence the targets in this process and in the shared tier, let the caller change
// the store, then invalidate and lift the fences. If the writer dies in between, the shared fence
// has already removed the old value, and keeps it out until the write can no longer land.

#include <memory>
#include <string>
#include <vector>

#include "cachewright/engine/parts.hpp"

namespace cachewright::detail {

/// One caller's changes to one cache. If it is destroyed unfinished, it still invalidates.
class Write {
 public:
  explicit Write(const Parts& parts)
      : parts_{parts}, shared_{parts.remote != nullptr ? parts.remote->begin_write() : nullptr} {}

  [[gnu::noinline]] ~Write() {
    if (!fences_.empty()) parts_.postponed.add(lasting(fence_duration), fences_, shared_, true);
  }

  /// Fences the targets. Before the change, throws `WriteError` (`not_applied`) if it cannot.
  Procedure add(Call& call, Targets targets, When when) {
    std::vector<std::string> tags;
    if (parts_.rules.has_spellings()) add_spellings(targets, tags, when);
    Fence fence{parts_.local, targets};
    if (shared_) co_await shared_->add(call, targets, fencing(when));
    is_of_one_key_ =
        fences_.empty() && targets.keys.size() == 1 && targets.tags.empty() && !targets.everything;
    key_count_ += targets.keys.size();
    fences_.push_back(std::move(fence));
  }

  /// Returns a handle to the row just written. With `may_cache`, the row is cached at the end, if
  /// this write was the only one to touch the key. The key must live until then.
  Ref<Node> offer(const AnyKey& key, OwnedNode node, bool may_cache) {
    Ref<Node> handle = node.share();
    if (!may_cache || !node || !is_of_one_key_ || parts_.settings.has_tags_for) return handle;
    Fill fill{{key, {}, std::move(node)}};
    parts_.rules.prepare(fill, parts_.local.clock().now(), parts_.settings.ttl_jitter);
    written_ = std::move(fill);
    return handle;
  }

  /// Invalidates the targets. Throws `WriteError` (`applied`) if that is being retried.
  Procedure finish(Call& call, bool may_land_later) {
    const Duration delay = lasting(may_land_later ? fence_duration : Duration{0});
    if (shared_) return finish_shared(call, delay);
    conclude(delay, nullptr);
    return {};
  }

 private:
  [[nodiscard]] Duration lasting(Duration least) const noexcept {
    return Duration{after(least.count(), parts_.settings.double_delete_delay)};
  }

  [[nodiscard]] SharedWrite::Fencing fencing(When when) const noexcept {
    if (when == When::at_end) return SharedWrite::Fencing::none;
    const bool must = when == When::before_change && !parts_.settings.write_without_remote;
    return must ? SharedWrite::Fencing::must : SharedWrite::Fencing::may_fail;
  }

  /// Widens the targets to the keys' other spellings. `tags` holds their tags from then on.
  [[gnu::noinline]] void add_spellings(Targets& targets, std::vector<std::string>& tags,
                                       When when) const {
    for (std::string tag : targets.tags) tags.push_back(std::move(tag));
    try {
      for (const AnyKey& key : targets.keys) parts_.rules.add_spelling_tag(key, tags);
    } catch (const Unavailable&) {
      if (when == When::before_change) before_writing([] { throw; });
      report_current_error(parts_.monitor.problems());
      targets.everything = true;
    }
    targets.tags = tags;
  }

  Procedure finish_shared(Call& call, Duration delay) {
    std::exception_ptr failure;
    co_await shared_->finish(call, delay, written_, failure);
    conclude(delay, failure);
  }

  [[gnu::noinline]] void conclude(Duration delay, const std::exception_ptr& failure) {
    const bool is_postponed = failure || delay > Duration{0};
    if (is_postponed && !fences_.empty())
      parts_.postponed.add(delay, fences_, shared_, failure != nullptr);
    for (Fence& fence : fences_)
      fence.lift(written_.node && is_of_one_key_ && !is_postponed ? &written_ : nullptr);
    fences_.clear();
    if (failure) fail(failure);
    span_.end(key_count_, nullptr);
  }

  [[gnu::cold]] void fail(const std::exception_ptr& failure) try {
    if (parts_.settings.write_without_remote)
      return report_error(parts_.monitor.problems(), failure);
    throw WriteError{Outcome::applied, message_of(failure)};
  } catch (...) {
    span_.end(key_count_, std::current_exception());
    throw;
  }

  const Parts& parts_;
  Monitor::Span span_{parts_.monitor, Event::Kind::write};
  std::size_t key_count_ = 0;
  bool is_of_one_key_ = false;
  std::vector<Fence> fences_;
  std::unique_ptr<SharedWrite> shared_;  // Null without a shared tier.
  Fill written_;
};

}  // namespace cachewright::detail
