#pragma once

#include <atomic>
#include <optional>

#include "cachewright/engine/engine.hpp"
#include "cachewright/engine/read.hpp"

namespace cachewright::detail {

/// Compares a sample of the cached entries that are read with the store, in the background.
class Auditor {
 public:
  Auditor(const Parts& parts, Source& source, AreEqual are_equal)
      : parts_{parts}, source_{source}, are_equal_{are_equal} {}

  void set_share(double share) noexcept {
    const bool was_on = share_.exchange(share) > 0;
    if (was_on != (share > 0)) parts_.trust.count_observer(!was_on);
  }

  void on_read(const AnyKey& key) {
    if (falls_within(random_word(), share_.load(std::memory_order_relaxed))) queue_.request(key);
  }

  void stop() noexcept {
    is_stopped_ = true;
    queue_.stop();
  }

 private:
  /// What the tiers have for a key. To look counts as no read, and loads nothing.
  struct Probe {
    std::optional<LocalState::Glimpse> local;
    TierEntry remote;

    /// Whether these are the very same entries. A value that is held keeps its address to itself.
    [[nodiscard]] bool is_same(const Probe& other) const {
      return remote.state == other.remote.state && remote.note == other.remote.note &&
             local.has_value() == other.local.has_value() &&
             (!local || (local->value.get() == other.local->value.get() &&
                         local->expiry == other.local->expiry));
    }
  };

  Probe probe(const AnyKey& key) {
    Probe found{{}, {parts_.type.text_of(key)}};
    if (parts_.local.is_trusted(parts_.local.clock().now()))
      found.local = parts_.local.glimpse(key);
    if (parts_.remote != nullptr)
      parts_.remote->call([&](SharedTier& tier) { tier.inspect(found.remote); });
    return found;
  }

  void check(const AnyKey& key) {
    const Probe before = probe(key);
    const bool is_shared = before.remote.state == TierEntry::State::present;
    const bool has_bytes = is_shared && before.remote.bytes;
    const OwnedNode decoded =
        has_bytes ? parts_.type.decode({key}, *before.remote.bytes) : OwnedNode{};
    // Without the shared entry, another process's write could be on its way.
    if (parts_.remote != nullptr ? !is_shared || (has_bytes && !decoded) : !before.local) return;
    const Ref<Node> cached = before.local ? before.local->value : decoded.share();
    Call call{parts_.settings.timeout, &is_stopped_};
    Ref<Node> stored;
    read_all(parts_, source_, {.is_alone = true}, call, {}, {&key, 1}, {&stored, 1});
    const bool differs = cached && stored ? !are_equal_(*cached, *stored) : cached || stored;
    // A write through any cache removes the entry before it commits, or is still in the journal.
    Row pending{key};
    if (differs && !source_.load_pending(pending) && before.is_same(probe(key))) {
      parts_.monitor.add(Tally::stale);
      parts_.monitor.warn("the entry of key " + before.remote.key + " differs from the store");
    }
    parts_.monitor.add(Tally::audited);
  }

  const Parts& parts_;
  Source& source_;
  const AreEqual are_equal_;
  std::atomic<double> share_{0};
  std::atomic<bool> is_stopped_{false};
  BackgroundKeys queue_{*parts_.settings.key_type,
                        parts_.local.clock(),
                        {1, Duration{50}, Duration{0}, Duration{250}},
                        [this](AnyKeys keys) {
                          for (const AnyKey& key : keys) {
                            if (!is_stopped_) check(key);
                          }
                        },
                        parts_.monitor.problems()};
};

}  // namespace cachewright::detail
