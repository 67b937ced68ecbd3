#pragma once

// The write path: fence the targets in this process and in the shared tier, let the caller change
// the store, then invalidate and lift the fences. If the writer dies in between, the shared fence
// has already removed the old value, and keeps it out until the write can no longer land.

#include <iterator>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cachewright/core/transaction.hpp"
#include "cachewright/policy/engine.hpp"

namespace cachewright::detail {

/// What a write affects in one cache.
template <class Key>
struct Targets {
  std::vector<Key> keys{};
  std::vector<std::string> tags{};
  bool everything = false;
};

template <class AnyTargets>
void append(AnyTargets& to, AnyTargets from) {
  if (to.keys.empty()) to.keys.swap(from.keys);
  std::move(from.keys.begin(), from.keys.end(), std::back_inserter(to.keys));
  std::move(from.tags.begin(), from.tags.end(), std::back_inserter(to.tags));
  to.everything = to.everything || from.everything;
}

/// Invalidates in this process. `writers` is +1 to raise fences, and -1 to lift them.
template <class Local, class Key>
void invalidate_locally(Local& local, const Targets<Key>& targets, int writers) {
  if (targets.everything) local.clear(writers);
  for (const std::string& tag : targets.tags) local.tags().invalidate(tag, writers);
  for (const Key& key : targets.keys) local.invalidate(key, writers);
}

/// Lifts the fences. `written` is the only target's new value, to cache if nothing overlapped.
template <class Local, class Key>
void lift_fences(Local& local, const Targets<Key>& targets, typename Local::Fill* written,
                 std::uint64_t epoch) {
  if (written != nullptr) return local.invalidate(targets.keys.front(), -1, written, epoch);
  invalidate_locally(local, targets, -1);
}

/// Fences targets in this process alone, for a scope.
template <class Local, class Key>
class LocalFence {
 public:
  LocalFence(Local& local, const Targets<Key>& targets) : local_{local}, targets_{targets} {
    invalidate_locally(local_, targets_, +1);
  }
  LocalFence(const LocalFence&) = delete;
  LocalFence& operator=(const LocalFence&) = delete;

  ~LocalFence() { lift_fences(local_, targets_, written, epoch_); }

  typename Local::Fill* written = nullptr;

 private:
  Local& local_;
  const Targets<Key>& targets_;
  std::uint64_t epoch_ = local_.epoch();
};

/// Adds the tags that reach the other spellings of the keys.
template <class EngineType, class Key>
[[nodiscard]] Targets<Key> with_other_spellings(const EngineType& engine, Targets<Key> targets) {
  for (const Key& key : targets.keys) {
    if (auto tag = engine.identity_tag(key)) targets.tags.push_back(std::move(*tag));
  }
  return targets;
}

/// One cache's part in a unit of work.
template <class EngineType>
class Write final : public UnitOfWork::Part {
 public:
  using Key = typename EngineType::Key;
  using Value = typename EngineType::Value;

  explicit Write(std::shared_ptr<EngineType> engine) : engine_{std::move(engine)} {
    engine_->home.require_here("this cache");
    if (engine_->remote) writer_ = {random_token(), engine_.get()};
  }

  [[nodiscard]] static Write& in(UnitOfWork& unit, const std::shared_ptr<EngineType>& engine) {
    return unit.part_of(engine.get(), [&] { return std::make_unique<Write>(engine); });
  }

  /// Before the store changes. Throws `WriteError` (`not_applied`) if the fence cannot be set.
  void announce(Targets<Key> targets) {
    targets = before_writing([&] { return with_other_spellings(*engine_, std::move(targets)); });
    TierTargets named = name(targets);
    invalidate_locally(engine_->local, targets, +1);
    try {
      fence_remote(named, engine_->options.write_without_remote);
    } catch (const std::exception& error) {
      invalidate_locally(engine_->local, targets, -1);
      throw WriteError{Outcome::not_applied, error.what()};
    }
    keep(std::move(targets), std::move(named));
  }

  /// When the store may have changed already, so that refusing would not help. `will_go_on` says
  /// that the unit does not end at once.
  void invalidate(Targets<Key> targets, bool will_go_on) {
    try {
      targets = with_other_spellings(*engine_, targets);
    } catch (const Unavailable&) {
      report_current_error(engine_->options.on_event);
      targets.everything = true;
    }
    TierTargets named = name(targets);
    invalidate_locally(engine_->local, targets, +1);
    if (will_go_on) fence_remote(named, true);
    keep(std::move(targets), std::move(named));
  }

  /// Returns a handle to the row just written. With `may_cache`, the row is cached at the end, if
  /// this write was the only one to touch the key.
  Ref<Value> offer(const Key& key, std::optional<Value>&& row, bool may_cache) {
    auto fill = engine_->prepare(key, std::move(row), {}, engine_->local.clock().now());
    Ref<Value> handle = fill.share();
    const bool is_plain = targets_.keys.size() == 1 && targets_.tags.empty() &&
                          !targets_.everything && !engine_->options.tags_for;
    if (may_cache && handle && is_plain) written_ = std::move(fill);
    return handle;
  }

  void finish(bool may_land_later) override {
    const std::size_t keys = targets_.keys.size();
    try {
      conclude(may_land_later);
    } catch (...) {
      span_.end(keys, std::current_exception());
      throw;
    }
    span_.end(keys);
  }

 private:
  void conclude(bool may_land_later) {
    renewals_.clear();
    const Duration hold = lasting(may_land_later ? intent_duration : Duration{0});
    try {
      if (hold > Duration{0}) {
        hold_remote(hold);
      } else {
        settle_remote();
      }
    } catch (const std::exception& error) {
      postpone(hold);
      if (!engine_->options.write_without_remote) throw WriteError{Outcome::applied, error.what()};
      return report_current_error(engine_->options.on_event);
    }
    if (hold > Duration{0}) return postpone(hold);
    lift_fences(engine_->local, targets_, written_ ? &*written_ : nullptr, epoch_);
  }
  [[nodiscard]] Duration lasting(Duration least) const noexcept {
    return Duration{after(least.count(), engine_->options.double_delete_delay)};
  }

  [[nodiscard]] TierTargets name(const Targets<Key>& targets) const {
    if (!engine_->remote) return {};
    TierTargets named{{}, targets.tags, targets.everything};
    for (const Key& key : targets.keys) named.keys.push_back(EngineType::text_of(key));
    return named;
  }

  /// The fences count, and `everything` does not, so a second one is lifted at once.
  void keep(Targets<Key> targets, TierTargets named) {
    if (targets.everything && targets_.everything) engine_->local.clear(-1);
    append(targets_, std::move(targets));
    append(named_, std::move(named));
  }

  void fence_remote(const TierTargets& named, bool may_fail) {
    if (named.keys.empty() && named.tags.empty()) return;
    const Duration duration = lasting(intent_duration);
    const auto fence = [&](SharedTier& tier) { tier.fence(named, writer_, duration, false); };
    if (may_fail) {
      engine_->remote->attempt(fence);
    } else {
      engine_->remote->call(fence);
    }
    renewals_.emplace_back(*engine_->remote, RemoteLink::Hold{named, writer_, duration});
  }

  void hold_remote(Duration hold) {
    if (named_.empty()) return;
    engine_->remote->call([&](SharedTier& tier) {
      tier.fence(named_, writer_, hold, true);
      if (named_.everything) tier.settle({.everything = true}, writer_, nullptr);
    });
  }

  void settle_remote() {
    if (named_.empty()) return;
    TierEntry entry;
    if (written_) {
      try {
        entry.key = named_.keys.front();
        EngineType::describe(*written_, entry);
      } catch (...) {  // The row is written; it only goes uncached.
        report_current_error(engine_->options.on_event);
        written_.reset();
      }
    }
    engine_->remote->call(
        [&](SharedTier& tier) { tier.settle(named_, writer_, written_ ? &entry : nullptr); });
    if (entry.state != TierEntry::State::present) written_.reset();
  }

  /// Keeps the fences until the timer has invalidated the targets again.
  void postpone(Duration delay) {
    invalidate_locally(engine_->local, targets_, 0);
    const std::size_t size = 1 + targets_.keys.size() + targets_.tags.size();
    auto lift = [&local = engine_->local, targets = std::move(targets_)] {
      invalidate_locally(local, targets, -1);
    };
    engine_->settlements.add(delay, {std::move(named_), writer_, size, std::move(lift)});
  }

  const std::shared_ptr<EngineType> engine_;
  const std::uint64_t epoch_ = engine_->local.epoch();
  Monitor::Span span_{engine_->monitor, Event::Kind::write};
  TierWriter writer_;
  Targets<Key> targets_;
  TierTargets named_;
  std::list<RemoteLink::Renewal> renewals_;
  std::optional<typename EngineType::Fill> written_;
};

}  // namespace cachewright::detail
