#pragma once

#include "cachewright/policy/read.hpp"

namespace cachewright::detail {

/// Compares a sample of the cached entries that are read with the store, in the background.
template <class EngineType>
class Auditor final : public Extension<typename EngineType::Key> {
 public:
  using Key = typename EngineType::Key;
  using Value = typename EngineType::Value;
  static constexpr std::size_t place = 1;

  explicit Auditor(const std::shared_ptr<EngineType>& engine) : engine_{*engine} {}

  void set_share(double share) {
    const bool was_on = share_.exchange(share) > 0;
    if (was_on != (share > 0)) engine_.local.watch(was_on ? -1 : +1);
  }

  void on_request(KeyView<Key> key, std::uint64_t /*hash*/) override {
    if (falls_within(random_word(), share_.load(std::memory_order_relaxed)))
      queue_.request(owned_key<Key>(key));
  }

  void stop() noexcept override { queue_.stop(); }

 private:
  /// What the tiers have for a key. To look counts as no read, and loads nothing.
  struct Probe {
    std::optional<typename EngineType::Local::Glimpse> local;
    TierEntry remote;

    /// Whether these are the very same entries. A value that is held keeps its address to itself.
    [[nodiscard]] bool is_same(const Probe& other) const {
      return remote.state == other.remote.state && remote.note == other.remote.note &&
             local.has_value() == other.local.has_value() &&
             (!local || (local->value.get() == other.local->value.get() &&
                         local->expiry == other.local->expiry));
    }
  };

  Probe probe(const Key& key) {
    Probe found{{}, {EngineType::text_of(key)}};
    if (engine_.local.is_trusted(engine_.local.clock().now()))
      found.local = engine_.local.glimpse(key);
    if (engine_.remote) engine_.remote->call([&](SharedTier& tier) { tier.inspect(found.remote); });
    return found;
  }

  static bool are_equal(const Value* one, const Value* other) {
    if (one == nullptr || other == nullptr) return one == other;
    if constexpr (HasCodec<Value> && std::equality_comparable<Value>) return *one == *other;
    return EngineType::encode(*one) == EngineType::encode(*other);
  }

  void check(const Key& key) {
    const Probe before = probe(key);
    const bool is_shared = before.remote.state == TierEntry::State::present;
    const auto decoded =
        is_shared && before.remote.bytes ? EngineType::decode(*before.remote.bytes) : std::nullopt;
    // Without the shared entry, another process's write could be on its way.
    if (engine_.remote ? !is_shared || (before.remote.bytes && !decoded) : !before.local) return;
    const Value* cached = before.local ? before.local->value.get() : decoded ? &*decoded : nullptr;
    const Ref<Value> stored =
        Read<EngineType>{engine_, *engine_.source, {.is_alone = true}, engine_.local.clock().now()}
            .one(key, hash_key(key));
    // A write through any cache removes the entry before it commits.
    const bool is_stale = !are_equal(cached, stored.get()) && before.is_same(probe(key));
    if (is_stale) {
      engine_.monitor.add(Tally::stale);
      report(engine_.options.on_event,
             {Event::Kind::warning,
              "the entry of key " + EngineType::text_of(key) + " differs from the store"});
    }
    engine_.monitor.add(Tally::audited);
  }

  EngineType& engine_;
  std::atomic<double> share_{0};
  Refresher<Key> queue_{engine_.local.clock(), Duration{1000},
                        [this](const std::vector<Key>& keys) {
                          for (const Key& key : keys) {
                            if (!queue_.is_stopped()) check(key);
                          }
                        },
                        engine_.options.on_event};
};

}  // namespace cachewright::detail
