#pragma once

#include <algorithm>
#include <concepts>
#include <initializer_list>
#include <memory>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/eviction/adaptive.hpp"
#include "cachewright/local/requirements.hpp"
#include "cachewright/policy/async_reads.hpp"
#include "cachewright/policy/filter_build.hpp"
#include "cachewright/policy/key_scan.hpp"
#include "cachewright/policy/read.hpp"
#include "cachewright/policy/request_sample.hpp"
#include "cachewright/policy/write.hpp"

namespace cachewright {

/// What all four policies offer. Every call is thread-safe.
///
/// Once `write`, `invalidate` or `clear` has returned, no `get` that starts later returns the older
/// value, from this cache or from the shared tier. They throw `WriteError` if the shared tier
/// fails: `not_applied` before the store was touched, and `applied` after.
template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
class BasicCache {
 public:
  BasicCache(BasicCache&&) noexcept = default;
  BasicCache& operator=(BasicCache&& other) noexcept {
    if (this != &other) stop_loading();
    engine_ = std::move(other.engine_);
    return *this;
  }

  /// Answers from the in-process tier alone, and never blocks. Nothing means that it cannot tell;
  /// an empty `Ref` means "no such row".
  [[nodiscard]] std::optional<Ref<Value>> try_get(KeyView<Key> key) {
    std::optional<Ref<Value>> found = peek(key);
    if (!found) engine_->monitor.add(detail::Tally::local_miss);
    return found;
  }

  /// Fences `key`, runs `change`, and invalidates the key, also when `change` throws. Returns what
  /// `change` returns.
  ///
  /// `change` may call `invalidate` on any cache, for tags or for keys that it has only just
  /// learnt. Its reads behave as in a `transaction`.
  template <std::invocable Change>
  decltype(auto) write(const Key& key, Change&& change) {
    return write_past(engine_, {key}, change);
  }

  /// The same for several keys.
  template <RangeOf<Key> Keys = std::initializer_list<Key>, std::invocable Change>
  decltype(auto) write(const Keys& keys, Change&& change) {
    return write_past(engine_, to_vector(keys), change);
  }

  /// For an insert whose key the database chooses: `change` gets a function to call with each key
  /// that it writes, as soon as it knows it.
  template <std::invocable<const std::function<void(const Key&)>&> Change>
  decltype(auto) write(Change&& change) {
    const std::function<void(const Key&)> name = [engine = engine_](const Key& key) {
      drop(engine, {{key}});
      in_turn(*engine, {key}, [] {});
    };
    const auto work = [&]() -> decltype(auto) { return change(name); };
    return write_past(engine_, {}, work);
  }

  /// Drops the key from both tiers and from other processes, and defeats loads in flight.
  void invalidate(const Key& key) { drop(engine_, {{key}}); }

  /// Does so for every entry that carries `tag`, in constant time.
  template <std::same_as<Tag> T>
  void invalidate(const T& tag) {
    invalidate_many(std::vector{tag});
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>>
  void invalidate_many(const Keys& keys) {
    drop(engine_, {to_vector(keys)});
  }

  template <std::same_as<std::vector<Tag>> Tags>
  void invalidate_many(const Tags& tags) {
    detail::Targets<Key> targets;
    for (const Tag& tag : tags) {
      detail::check_key_size(tag.name, "a tag");
      targets.tags.push_back(tag.name);
    }
    drop(engine_, std::move(targets));
  }

  /// Invalidates every entry, in constant time.
  void clear() { drop(engine_, {.everything = true}); }

  /// Builds a Bloom filter of every key that has a row. From then on a miss on any other key is
  /// almost always answered "no such row" without the store. Writes and invalidations add their
  /// keys; a row inserted in any other way is called absent.
  ///
  /// `scan` has `scan_keys`, or is a function that reads the keys: a list made before this call
  /// could lack a row that was written since.
  ///
  /// With a shared tier the filter lives there and serves every process, and building first waits
  /// up to 10 s for writes under way. An older filter serves meanwhile. `clear` and a restart of
  /// the shared tier end the filter, and every key reaches the store again.
  ///
  /// Returns false if that happened during the build, or another build overtook it.
  template <class Scan>
    requires KeyScanOf<Scan, Key>
  bool build_filter(Scan&& scan, const FilterOptions& options) {
    const std::shared_ptr<Engine> engine = engine_;  // The cache may be destroyed during the scan.
    return detail::build_filter(*engine, scan, options);
  }

  /// The number of values in the in-process tier.
  [[nodiscard]] std::size_t size() const { return engine_->local.values().size(); }

  [[nodiscard]] bool has_shared_tier() const noexcept { return engine_->remote != nullptr; }

  [[nodiscard]] Stats stats() const { return engine_->stats(); }

  /// Says what each tier has for the key, and changes nothing. Throws if the shared tier fails.
  [[nodiscard]] Explanation explain(const Key& key) const {
    engine_->home.require_here("this cache");
    auto& local = engine_->local;
    Explanation explanation{local.inspect(key), !local.is_trusted(local.clock().now())};
    if (explanation.local.content != Holding::Content::nothing)
      explanation.local.tags = engine_->tags_of(key);
    if (engine_->remote) {
      engine_->remote->call(
          [&](SharedTier& tier) { explanation.remote = inspect(tier, Engine::text_of(key)); });
    }
    explanation.is_pending = engine_->source && engine_->source->pending(key);
    return explanation;
  }

  /// Starts to note which keys are read, for the hottest keys and for a trace. Hits are slower
  /// until the result is destroyed. Throws `InvalidArgument` if there is one already.
  [[nodiscard]] RequestSample<Key> sample_requests(const SampleOptions& options = {}) {
    return {extension<detail::Sampling<Key>>().sampler, options};
  }

 protected:
  using Engine = detail::Engine<Key, Value, Eviction>;
  using Source = detail::Source<Key, Value>;
  using Writing = detail::Write<Engine>;

  BasicCache(Options<Key, Value> options, std::unique_ptr<Source> source);
  ~BasicCache() { stop_loading(); }

  [[nodiscard]] const std::shared_ptr<Engine>& engine() const noexcept { return engine_; }

  /// The hit path. `miss(hash, now)` answers when the in-process tier cannot.
  template <class OnMiss>
  [[nodiscard, gnu::always_inline]] Ref<Value> look_up(KeyView<Key> key, OnMiss miss) {
    auto& local = engine_->local;
    const std::uint64_t hash = local.values().prepare_read(key);
    const Instant now = local.clock().now();
    if (local.is_plain(now)) [[likely]] {
      if (Ref<Value> hit = local.values().find(hash, key, local.before_refresh(now))) [[likely]] {
        return hit;
      }
    }
    return miss(hash, now);
  }

  [[nodiscard, gnu::noinline]] Ref<Value> read(KeyView<Key> view, std::uint64_t hash, Instant now,
                                               Source& source, bool is_fresh = false);

  [[nodiscard]] Ref<Value> read_fresh(KeyView<Key> key, Source& source) {
    const Instant now = engine_->local.clock().now();
    return read(key, detail::hash_key(key), now, source, true);
  }

  template <class Keys>
  [[nodiscard]] std::vector<Ref<Value>> read_many(const Keys& keys, Source& source) {
    if constexpr (std::constructible_from<std::span<const Key>, const Keys&>) {
      return read_span(engine_, std::span<const Key>{keys}, source, {});
    } else {
      return read_span(engine_, to_vector(keys), source, {});
    }
  }

  /// Static, as are `announce` and `drop`, for calls that go on after the cache is destroyed.
  static std::vector<Ref<Value>> read_span(const std::shared_ptr<Engine>& engine,
                                           std::span<const Key> keys, Source& source,
                                           detail::ReadMode mode);

  template <class MakeSource>
  void read_async(const Key& key, MakeSource make_source, ReadCallback<Value> done) {
    detail::require(done != nullptr, "get_async needs a callback");
    if (std::optional<Ref<Value>> hit = peek(key)) return done(std::move(*hit), nullptr);
    extension<detail::AsyncReads<Engine>>().queue->add(
        key, {make_source(), std::move(done), detail::deadline_in(engine_->options.timeout)});
  }

  template <class Part>
  Part& extension() {
    engine_->home.require_here("this cache");
    return engine_->extensions.template get<Part>(engine_);
  }

  /// Runs `work(write)` with the targets fenced.
  template <class Work>
  static decltype(auto) announce(const std::shared_ptr<Engine>& engine,
                                 detail::Targets<Key> targets, Work work) {
    return detail::UnitOfWork::run([&](detail::UnitOfWork& unit) -> decltype(auto) {
      return work(begin_write(engine, unit, std::move(targets)));
    });
  }

  template <class Keys>
  [[nodiscard]] static std::vector<Key> to_vector(const Keys& keys) {
    std::vector<Key> copies;
    if constexpr (std::ranges::sized_range<const Keys>)
      copies.reserve(static_cast<std::size_t>(std::ranges::size(keys)));
    for (const auto& key : keys) copies.emplace_back(key);
    return copies;
  }

 private:
  [[gnu::noinline]] Ref<Value> find(std::uint64_t hash, KeyView<Key> key, Instant look_at,
                                    Instant now) {
    return engine_->local.is_trusted(now) ? engine_->local.values().find(hash, key, look_at)
                                          : Ref<Value>{};
  }

  std::optional<Ref<Value>> peek(KeyView<Key> key) {
    auto& local = engine_->local;
    const std::uint64_t hash = local.values().prepare_read(key);
    const Instant now = local.clock().now();
    if (local.is_watched()) engine_->extensions.on_request(key, hash);
    if (Ref<Value> hit = find(hash, key, local.before_refresh(now), now)) return hit;
    if (Ref<Value> due = find(hash, key, local.before_expiry(now), now)) {
      if (engine_->options.refresh_ahead > Duration{0})
        engine_->refresher.request(detail::owned_key<Key>(key));
      return due;
    }
    if (local.is_trusted(now) && local.has_absence(hash, key, now)) return Ref<Value>{};
    return std::nullopt;
  }

  /// Takes its own share of the engine, since `change` may destroy the cache.
  template <class Change>
  static decltype(auto) write_past(std::shared_ptr<Engine> engine, const std::vector<Key>& keys,
                                   Change& change) {
    return in_turn(*engine, keys, [&]() -> decltype(auto) {
      return announce(engine, {keys}, [&](Writing&) -> decltype(auto) { return change(); });
    });
  }

  /// Lets a store that the cache writes to keep `work` apart from the cache's own writes.
  template <class Work>
  static decltype(auto) in_turn(Engine& engine, const std::vector<Key>& keys, Work work) {
    engine.home.require_here("this cache");
    return detail::UnitOfWork::run([&](detail::UnitOfWork& unit) -> decltype(auto) {
      if (!engine.source) return work();
      engine.source->before_write(unit, keys, engine.options.timeout);
      const detail::OnReturn written{[&] { engine.source->after_write(unit, keys); }};
      return work();
    });
  }

  void listen_to_store();

  /// Before the engine is let go, since a background load may read this cache.
  void stop_loading() noexcept;

  static void drop(const std::shared_ptr<Engine>& engine, detail::Targets<Key> targets);
  static Writing& begin_write(const std::shared_ptr<Engine>& engine, detail::UnitOfWork& unit,
                              detail::Targets<Key> targets);

  std::shared_ptr<Engine> engine_;
};

// These stand outside the class, and so are not inline: `extern template` then spares a file the
// engine behind them.

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
BasicCache<Key, Value, Eviction>::BasicCache(Options<Key, Value> options,
                                             std::unique_ptr<Source> source)
    : engine_{detail::make_at_home<Engine>(std::move(options), std::move(source),
                                           detail::Read<Engine>::refresh)} {
  listen_to_store();
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
void BasicCache<Key, Value, Eviction>::listen_to_store() {
  // The subscription ends in `stop_loading`, before this cache lets the engine go.
  const detail::Invalidator<Key> invalidate =
      [engine = std::weak_ptr<Engine>{engine_}](std::optional<std::vector<Key>> keys) {
        drop(engine.lock(), {keys ? std::move(*keys) : std::vector<Key>{}, {}, !keys});
      };
  std::shared_ptr<void>& subscription = engine_->store_subscription;
  if (engine_->source) subscription = engine_->source->listen(invalidate);
  if (subscription) return;
  subscription = detail::caches_of_unknown_source().add(
      {engine_->options.max_staleness, [invalidate] { invalidate(std::nullopt); }});
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
Ref<Value> BasicCache<Key, Value, Eviction>::read(KeyView<Key> view, std::uint64_t hash,
                                                  Instant now, Source& source, bool is_fresh) {
  if (engine_->local.is_watched()) [[unlikely]] {
    engine_->extensions.on_request(view, hash);
    if (Ref<Value> hit =
            is_fresh ? Ref<Value>{} : find(hash, view, engine_->local.before_refresh(now), now))
      return hit;
  }
  const std::shared_ptr<Engine> engine = engine_;  // The cache may be destroyed during the load.
  return detail::Read<Engine>{*engine, source, {is_fresh}, now}.one(detail::owned_key<Key>(view),
                                                                    hash);
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
std::vector<Ref<Value>> BasicCache<Key, Value, Eviction>::read_span(
    const std::shared_ptr<Engine>& engine, std::span<const Key> keys, Source& source,
    detail::ReadMode mode) {
  auto& local = engine->local;
  const Instant now = local.clock().now();
  if (local.is_watched()) {
    for (const Key& key : keys) engine->extensions.on_request(key, detail::hash_key(key));
  }
  auto results = local.is_trusted(now) ? local.values().find_many(keys, local.before_refresh(now))
                                       : std::vector<Ref<Value>>(keys.size());
  if (std::ranges::find(results, nullptr, &Ref<Value>::get) != results.end()) {
    // The copy keeps the engine, should the cache be destroyed during the load.
    detail::Read<Engine>::run_many(*std::shared_ptr<Engine>{engine}, source, mode, keys, results);
  }
  return results;
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
void BasicCache<Key, Value, Eviction>::stop_loading() noexcept {
  if (!engine_ || !engine_->home.is_here()) return;
  engine_->store_subscription.reset();
  engine_->refresher.stop();
  engine_->extensions.stop();
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
void BasicCache<Key, Value, Eviction>::drop(const std::shared_ptr<Engine>& engine,
                                            detail::Targets<Key> targets) {
  const bool will_go_on = detail::UnitOfWork::current() != nullptr;
  detail::UnitOfWork::run([&](detail::UnitOfWork& unit) {
    Writing::in(unit, engine).invalidate(std::move(targets), will_go_on);
  });
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
auto BasicCache<Key, Value, Eviction>::begin_write(const std::shared_ptr<Engine>& engine,
                                                   detail::UnitOfWork& unit,
                                                   detail::Targets<Key> targets) -> Writing& {
  Writing& write = Writing::in(unit, engine);
  write.announce(std::move(targets));
  return write;
}

}  // namespace cachewright
