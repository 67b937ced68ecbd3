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

  explicit Auditor(EngineType& engine) : engine_{engine} {}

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
  using Bytes = std::optional<std::string>;

  Bytes read(const Key& key, ReadMode mode, bool* was_cached = nullptr) {
    Miss<Key, Value> miss{key, hash_key(key)};
    auto* pointer = &miss;
    Read<EngineType> reading{engine_, *engine_.source, mode, engine_.local.clock().now()};
    reading.run({&pointer, 1});
    if (was_cached != nullptr) *was_cached = !reading.has_queried();
    return miss.result ? Bytes{EngineType::encode(*miss.result)} : std::nullopt;
  }

  void check(const Key& key) {
    bool was_cached = false;
    const Bytes cached = read(key, {}, &was_cached);
    if (!was_cached) return;
    // A write through any cache removes the entry before it commits, so the second look tells.
    const bool is_stale = read(key, {.is_alone = true}) != cached &&
                          read(key, {.is_fresh = true}, &was_cached) == cached && was_cached &&
                          read(key, {.is_alone = true}) != cached;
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
