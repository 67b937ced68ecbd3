#pragma once

// The write path: fence the targets in this process and in the shared tier, let the caller change
// the store, then invalidate and lift the fences. If the writer dies in between, the shared fence
// has already removed the old value, and keeps it out until the write can no longer land.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/engine/parts.hpp"

namespace cachewright::detail {

/// One caller's changes to one cache. If it is destroyed unfinished, it still invalidates.
class Write {
 public:
  enum class When : std::uint8_t {
    before_change,  // So the write can still be refused.
    after_change,   // The write goes on for a while.
    at_end,         // The same, but it is finished at once, so the shared tier needs no fence.
  };

  explicit Write(const Parts& parts) : parts_{parts} {
    if (parts.remote == nullptr) return;
    hold_.emplace(parts.remote->renewals(), TierRequest::Kind::fence, parts.remote->new_writer(),
                  lasting(fence_duration));
  }

  [[gnu::noinline]] ~Write() {
    if (!fences_.empty()) postpone(fence_duration, true);
  }

  /// Fences the targets. Before the change, throws `WriteError` (`not_applied`) if it cannot.
  Procedure add(Call& call, const Targets& targets, When when) {
    TierTargets named;
    Fence fence = fence_here(targets, when, named);
    if (!hold_) {
      fences_.push_back(std::move(fence));
      return {};
    }
    return fence_remote(call, std::move(fence), std::move(named), when);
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
    if (hold_ && !hold_->targets().empty()) return finish_remote(call, delay);
    conclude(delay, nullptr);
    return {};
  }

 private:
  [[nodiscard]] Duration lasting(Duration least) const noexcept {
    return Duration{after(least.count(), parts_.settings.double_delete_delay)};
  }

  /// Also over the keys' other spellings. Gives the shared tier's names for it all in `named`.
  [[gnu::noinline]] Fence fence_here(Targets targets, When when, TierTargets& named) {
    if (!targets.tags.empty()) named.tags = std::vector(targets.tags.begin(), targets.tags.end());
    try {
      for (const AnyKey& key : parts_.rules.has_spellings() ? targets.keys : AnyKeys{})
        parts_.rules.add_spelling_tag(key, named.tags);
    } catch (const Unavailable& error) {
      if (when == When::before_change) refuse(error);
      report_current_error(parts_.monitor.problems());
      targets.everything = true;
    }
    for (const AnyKey& key : hold_ ? targets.keys : AnyKeys{})
      named.keys.push_back(parts_.type.text_of(key));
    named.everything = targets.everything;
    targets.tags = named.tags;
    is_of_one_key_ =
        fences_.empty() && targets.keys.size() == 1 && targets.tags.empty() && !targets.everything;
    key_count_ += targets.keys.size();
    return Fence{parts_.local, targets};
  }

  Procedure fence_remote(Call& call, Fence fence, TierTargets named, When when) {
    const bool is_sent = when != When::at_end && !(named.keys.empty() && named.tags.empty());
    AwaitedRequest awaited;
    if (is_sent)
      co_await send(call, awaited, TierRequest::Kind::fence, named, lasting(fence_duration));
    keep(fence, named, awaited.request, when, is_sent);
  }

  [[gnu::noinline]] void keep(Fence& fence, TierTargets& named, const TierRequest& request,
                              When when, bool is_sent) {
    if (request.failure && when == When::before_change && !parts_.settings.write_without_remote)
      throw WriteError{Outcome::not_applied, message_of(request.failure)};
    parts_.remote->link().has_succeeded(request);
    fences_.push_back(std::move(fence));
    hold_->add(named, is_sent);
  }

  /// With a `delay`, the shared tier keeps the fence for that long.
  Procedure finish_remote(Call& call, Duration delay) {
    // A renewal that came after the write had ended would put its fence back.
    const std::shared_ptr<Latch> renewed = hold_->stop();
    if (renewed) co_await call.wait(*renewed, Deadline::max());
    const TierTargets& targets = hold_->targets();
    AwaitedRequest awaited;
    TierTargets clearing;
    clearing.everything = true;
    TierEntry entry;
    TierEntry* const written = &entry;
    const bool is_delayed = delay > Duration{0};
    awaited.request.flag = true;
    if (!is_delayed && describe_written(entry)) awaited.request.entries = TierEntries{&written, 1};
    co_await send(call, awaited, is_delayed ? TierRequest::Kind::fence : TierRequest::Kind::settle,
                  targets, delay);
    if (is_delayed && targets.everything && !awaited.request.failure)
      co_await send(call, awaited, TierRequest::Kind::settle, clearing, delay);
    if (entry.state != TierEntry::State::present) written_.node = OwnedNode{};
    conclude(delay, awaited.request.failure);
  }

  [[gnu::noinline]] Call::Wait send(Call& call, AwaitedRequest& awaited, TierRequest::Kind kind,
                                    const TierTargets& targets, Duration duration) noexcept {
    awaited.request.kind = kind;
    awaited.request.targets = &targets;
    awaited.request.writer = &hold_->writer();
    awaited.request.duration = duration;
    return parts_.remote->link().send(call, awaited);
  }

  /// If that fails, the row is written all the same, and only goes uncached.
  [[gnu::noinline]] bool describe_written(TierEntry& entry) noexcept try {
    if (!written_.node) return false;
    entry.key = hold_->targets().keys.front();
    parts_.rules.describe(written_, entry);
    return true;
  } catch (...) {
    report_current_error(parts_.monitor.problems());
    return false;
  }

  [[gnu::noinline]] void conclude(Duration delay, const std::exception_ptr& failure) {
    if (failure || delay > Duration{0}) postpone(delay, failure != nullptr);
    for (Fence& fence : fences_) fence.lift(written_.node && is_of_one_key_ ? &written_ : nullptr);
    fences_.clear();
    if (failure) fail(failure);
    span_.end(key_count_, nullptr);
  }

  [[gnu::cold]] void postpone(Duration delay, bool has_failed) noexcept {
    if (hold_) static_cast<void>(hold_->stop());
    written_.node = OwnedNode{};
    if (!fences_.empty())
      parts_.postponed.add(delay, fences_, hold_ ? &*hold_ : nullptr, has_failed);
  }

  [[gnu::cold]] void fail(const std::exception_ptr& failure) try {
    if (parts_.settings.write_without_remote)
      return report_error(parts_.monitor.problems(), failure);
    throw WriteError{Outcome::applied, message_of(failure)};
  } catch (...) {
    span_.end(key_count_, std::current_exception());
    throw;
  }

  [[noreturn, gnu::cold]] static void refuse(const Unavailable& error) {
    throw WriteError{Outcome::not_applied, error.what(), error.number(), error.sqlstate()};
  }

  const Parts& parts_;
  Monitor::Span span_ = parts_.monitor.time_write();
  std::size_t key_count_ = 0;
  bool is_of_one_key_ = false;
  std::vector<Fence> fences_;
  std::optional<Renewals::Hold> hold_;  // The shared tier's fences.
  Fill written_;
};

}  // namespace cachewright::detail
