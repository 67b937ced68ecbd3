#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/codec/value_bytes.hpp"
#include "cachewright/core/random.hpp"
#include "cachewright/policy/extensions.hpp"
#include "cachewright/policy/local_state.hpp"
#include "cachewright/policy/refresher.hpp"
#include "cachewright/policy/remote_link.hpp"
#include "cachewright/policy/settlements.hpp"
#include "cachewright/policy/source.hpp"

namespace cachewright::detail {

/// The parts of one cache, which `Read` and `Write` work on.
template <class K, class V, class Eviction>
class Engine final : public TierListener {
 public:
  using Key = K;
  using Value = V;
  using Local = LocalState<Key, Value, Eviction>;
  using Fill = typename Local::Fill;

  /// Whether keys and values have a form outside this process.
  static constexpr bool is_shareable = Nameable<Key> && Encodable<Value>;

  using Reload = void (*)(Engine&, const std::vector<Key>&);

  Engine(Options<Key, Value> its_options, std::unique_ptr<Source<Key, Value>> its_source,
         Reload reload)
      : monitor{std::move(its_options.on_event)},
        options{validated(std::move(its_options), monitor.hook_for_problems())},
        source{std::move(its_source)},
        local{options},
        remote{options.remote ? std::make_unique<RemoteLink>(options.remote, monitor) : nullptr},
        refresher{local.clock(), options.refresh_ahead,
                  [this, reload](const std::vector<Key>& keys) { reload(*this, keys); },
                  options.on_event} {
    require(source || options.refresh_ahead == Duration{0},
            "refresh_ahead needs a cache that owns its loader");
    require(!options.identity || !source || !source->has_journal(),
            "WriteBehind takes identity from its store");
    if (!remote) return;
    require(
        is_shareable,
        "a shared tier needs a key and a value with CACHEWRIGHT_FIELDS or a cachewright::Codec");
    subscription_ =
        options.remote->listen(*this, std::min(options.max_staleness / 4, Duration{250}));
  }

  [[nodiscard]] static std::string text_of(const Key& key) {
    if constexpr (is_shareable) return key_text(key);
    return {};
  }

  [[nodiscard]] static std::string encode(const Value& value) {
    if constexpr (is_shareable) return encode_value(value);
    return {};
  }

  [[nodiscard]] static std::optional<Value> decode(std::string_view bytes) {
    if constexpr (is_shareable) return decode_value<Value>(bytes);
    return std::nullopt;
  }

  /// The tag that all spellings of a key share, where the store calls different keys equal.
  [[nodiscard]] std::optional<std::string> identity_tag(const Key& key) const {
    if (!options.identity && !source) return std::nullopt;
    const auto identity = options.identity ? options.identity(key) : source->identity(key);
    return identity ? std::optional{spelling_tag(*identity)} : std::nullopt;
  }

  [[nodiscard]] std::vector<std::string> tags_of(const Key& key) const {
    std::vector<std::string> tags;
    if (options.tags_for) {
      for (Tag& tag : options.tags_for(key)) {
        check_key_size(tag.name, "a tag");
        tags.push_back(std::move(tag.name));
      }
    }
    if (auto identity = identity_tag(key)) tags.push_back(std::move(*identity));
    return tags;
  }

  /// Makes a row ready to store. Without a `ttl`, chooses one, with `jitter` if given. Runs user
  /// code: hold no lock.
  [[nodiscard]] Fill prepare(const Key& key, std::optional<Value>&& row,
                             const Conditions& conditions, Instant start,
                             std::optional<Duration> ttl = std::nullopt,
                             std::optional<double> jitter = std::nullopt) {
    Fill fill{nullptr, 1, options.absent_ttl, start};
    if (row) {
      fill.weight = local.values().weight_of(key, *row);
      if (!ttl) fill.ttl = local.values().ttl_of(key, *row);
      fill.node = Local::Values::NodeType::make(key, std::move(*row), conditions);
    }
    fill.ttl = ttl ? *ttl : jittered(fill.ttl, jitter.value_or(options.ttl_jitter));
    return fill;
  }

  /// Puts the fill's bytes and TTL into `entry`.
  static void describe(const Fill& fill, TierEntry& entry) {
    entry.bytes.reset();
    if (fill.node) {
      auto bytes = std::make_shared<const std::string>(encode(fill.node->value()));
      entry.bytes = *bytes;
      entry.storage = std::move(bytes);
    }
    entry.ttl = fill.ttl;
  }

  [[nodiscard]] Stats stats() {
    Stats stats = monitor.stats();
    const LocalStats tier = local.stats();
    stats.local_hits = tier.hits;
    stats.removals = tier.removals;
    stats.weight = local.values().weight();
    stats.capacity = options.capacity;
    stats.loads_running = options.load_limit->running();
    stats.loads_waiting = options.load_limit->waiting();
    stats.loads_refused = options.load_limit->refused();
    stats.is_store_breaker_open = store_breaker.is_open();
    stats.is_remote_breaker_open = remote && remote->is_breaker_open();
    stats.is_local_bypassed = !local.is_trusted(local.clock().now());
    return stats;
  }

  Monitor monitor;
  const Options<Key, Value> options;
  const std::unique_ptr<Source<Key, Value>> source;  // Null where callers bring the loader.
  const HomeProcess home;
  Local local;

  Breaker store_breaker{"the store", local.clock(), 2, Duration{1000}};
  /// Numbers the followers of loads; see `Read`.
  std::atomic<std::uint64_t> tickets{0};
  const std::unique_ptr<RemoteLink> remote;
  Settlements settlements{local.clock(), remote.get(),
                          [this](int writers) { local.clear(writers); }};

  Refresher<Key> refresher;
  Extensions<Key> extensions;
  /// Brings the database's notices, until the cache is destroyed.
  std::shared_ptr<void> store_subscription;

 private:
  [[nodiscard]] static Duration jittered(Duration ttl, double jitter) {
    if (ttl.count() <= 0 || ttl.count() >= end_of_time) return std::max(ttl, Duration{0});
    const auto most = static_cast<std::uint64_t>(static_cast<double>(ttl.count()) * jitter);
    return ttl - Duration{static_cast<Duration::rep>((random_word() >> 41) * most >> 23)};
  }

  void on_invalidated(const TierTargets& targets) noexcept override {
    const Scoped deferring{defers_reclaiming, true};
    try {
      if (targets.everything) local.clear(0);
      for (const std::string& tag : targets.tags) local.tags().invalidate(tag, 0);
      if constexpr (is_shareable) {
        for (const std::string& text : targets.keys) {
          if (const auto key = parse_key<Key>(text)) local.invalidate(*key, 0);
        }
      }
    } catch (...) {
      report_current_error(options.on_event);
      local.clear(0);
    }
    remote->announce_news();
  }

  void on_failure(const char* cause) noexcept override {
    report(options.on_event,
           {Event::Kind::warning, std::string{"invalidations cannot be heard: "} + cause});
  }

  void on_filled() noexcept override { remote->announce_news(); }

  void on_heartbeat(Instant moment) noexcept override {
    local.trust_until(Clock{nullptr}.expiry(moment, options.max_staleness));
    remote->on_heartbeat(moment);
  }

  std::shared_ptr<void> subscription_;  // Last, so that notices stop before anything else does.
};

}  // namespace cachewright::detail
