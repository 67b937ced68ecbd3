#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "cachewright/cache/named_targets.hpp"
#include "cachewright/cache/pending_write.hpp"
#include "cachewright/cache/reads.hpp"
#include "cachewright/core/scoped.hpp"
#include "cachewright/engine/engine.hpp"
#include "cachewright/eviction/adaptive.hpp"
#include "cachewright/local/requirements.hpp"

namespace cachewright {

/// Gets the result of `get_async`: a value, no row, or else what `get` would have thrown.
template <class Value>
using ReadCallback = std::function<void(Ref<Value> value, std::exception_ptr error)>;

/// What all four policies offer. Every call is thread-safe.
///
/// Once `write`, `invalidate` or `clear` has returned, no `get` that starts later returns the older
/// value, from this cache or from the shared tier. They throw `WriteError` if the shared tier
/// fails: `not_applied` before the store was touched, and `applied` after.
///
/// Each call that may block has an `_async` form that never does. It returns an `Async`, or takes a
/// callback as its last argument, which is called once: at once for an in-process hit, and
/// otherwise on a background thread. It joins no transaction of its thread, and the writes to one
/// key are made in the order of their calls. With 65,536 reads or writes under way it throws
/// `Overloaded`, and does not call back. Destroying the cache fails the calls that are still
/// waiting.
template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
class BasicCache {
 public:
  BasicCache(BasicCache&&) noexcept = default;

  BasicCache& operator=(BasicCache&& other) noexcept {
    if (this != &other) stop();
    engine_ = std::move(other.engine_);
    return *this;
  }

  /// Answers from the in-process tier alone, and never blocks. Nothing means that it cannot tell,
  /// which counts as no miss; an empty `Ref` means "no such row".
  [[nodiscard]] std::optional<Ref<Value>> try_get(KeyView<Key> key) {
    bool is_known = true;
    Ref<Value> value = Reads::peek(*engine_, key, is_known);
    return is_known ? std::optional{std::move(value)} : std::nullopt;
  }

  /// Fences `key`, runs `change`, and invalidates the key, also when `change` throws. Returns what
  /// `change` returns.
  ///
  /// `change` may call `invalidate` on any cache, for tags or for keys that it has only just
  /// learnt. Its reads behave as in a `transaction`.
  template <std::invocable Change>
  decltype(auto) write(const Key& key, Change&& change) {
    const detail::AnyKey any = detail::any_key(key);
    return write_keys({&any, 1}, change);
  }

  /// The same for several keys.
  template <RangeOf<Key> Keys = std::initializer_list<Key>, std::invocable Change>
  decltype(auto) write(const Keys& keys, Change&& change) {
    const std::vector<Key> copies = detail::to_vector<Key>(keys);
    return write_keys(detail::any_keys<Key>(copies), change);
  }

  /// For an insert whose key the database chooses: `change` gets a function to call with each key
  /// that it writes, as soon as it knows it.
  template <std::invocable<const std::function<void(const Key&)>&> Change>
  decltype(auto) write(Change&& change) {
    const std::function<void(const Key&)> name = [engine = engine_.get(),
                                                  alive = engine_->keep()](const Key& key) {
      engine->name_written(detail::any_key(key));
    };
    const auto work = [&]() -> decltype(auto) { return change(name); };
    return write_keys({}, work);
  }

  /// As `write`, with `change` on one of the cache's threads. It returns nothing, or a type with a
  /// default constructor.
  template <std::invocable Change, CompletionFor<std::invoke_result_t<Change&>> Done = Awaited>
  auto write_async(const Key& key, Change change, Done done = {}) {
    return Named::key(key, [&](const Targets& all) { return start_write(all, change, done); });
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>, std::invocable Change,
            CompletionFor<std::invoke_result_t<Change&>> Done = Awaited>
  auto write_async(const Keys& keys, Change change, Done done = {}) {
    return Named::keys(keys, [&](const Targets& all) { return start_write(all, change, done); });
  }

  /// The first half of a `write`, for a change that is made on another thread, or is awaited.
  PendingWrite begin_write(const Key& key) { return Named::key(key, beginning()); }

  template <RangeOf<Key> Keys = std::initializer_list<Key>>
  PendingWrite begin_write(const Keys& keys) {
    return Named::keys(keys, beginning());
  }

  template <std::same_as<Tag> T>
  PendingWrite begin_write(const T& tag) {
    return Named::tags({&tag, 1}, beginning());
  }

  template <CompletionFor<PendingWrite> Done = Awaited>
  auto begin_write_async(const Key& key, Done done = {}) {
    return Named::key(key, beginning(done));
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>,
            CompletionFor<PendingWrite> Done = Awaited>
  auto begin_write_async(const Keys& keys, Done done = {}) {
    return Named::keys(keys, beginning(done));
  }

  template <std::same_as<Tag> T, CompletionFor<PendingWrite> Done = Awaited>
  auto begin_write_async(const T& tag, Done done = {}) {
    return Named::tags({&tag, 1}, beginning(done));
  }

  /// Drops the key from both tiers and from other processes, and defeats loads in flight.
  void invalidate(const Key& key) { Named::key(key, invalidating()); }

  /// Does so for every entry that carries `tag`, in constant time.
  template <std::same_as<Tag> T>
  void invalidate(const T& tag) {
    Named::tags({&tag, 1}, invalidating());
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>>
  void invalidate_many(const Keys& keys) {
    Named::keys(keys, invalidating());
  }

  template <std::same_as<std::vector<Tag>> Tags>
  void invalidate_many(const Tags& tags) {
    Named::tags(tags, invalidating());
  }

  /// Invalidates every entry, in constant time.
  void clear() { engine_->invalidate({.everything = true}); }

  /// These five are made even if the cache is destroyed first. One that is refused clears it.
  template <CompletionFor<void> Done = Awaited>
  auto invalidate_async(const Key& key, Done done = {}) {
    return Named::key(key, invalidating(done));
  }

  template <std::same_as<Tag> T, CompletionFor<void> Done = Awaited>
  auto invalidate_async(const T& tag, Done done = {}) {
    return Named::tags({&tag, 1}, invalidating(done));
  }

  template <RangeOf<Key> Keys = std::initializer_list<Key>, CompletionFor<void> Done = Awaited>
  auto invalidate_many_async(const Keys& keys, Done done = {}) {
    return Named::keys(keys, invalidating(done));
  }

  template <std::same_as<std::vector<Tag>> Tags, CompletionFor<void> Done = Awaited>
  auto invalidate_many_async(const Tags& tags, Done done = {}) {
    return Named::tags(tags, invalidating(done));
  }

  template <CompletionFor<void> Done = Awaited>
  auto clear_async(Done done = {}) {
    return invalidating(done)({.everything = true});
  }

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
    std::vector<Key> example;
    if constexpr (std::default_initializable<Key>) example.emplace_back();
    return engine_->build_filter(
        options, detail::any_keys<Key>(example),
        [&](detail::FunctionRef<bool(detail::AnyKeys)> add) {
          detail::for_each_batch<Key>(
              scan, 512, [&](std::span<const Key> keys) { return add(detail::any_keys(keys)); });
        });
  }

  /// The number of values in the in-process tier.
  [[nodiscard]] std::size_t size() const { return engine_->values().size(); }

  [[nodiscard]] bool has_shared_tier() const noexcept {
    return engine_->settings().remote != nullptr;
  }

  [[nodiscard]] Stats stats() const { return engine_->stats(); }

  /// Says what each tier has for the key, and changes nothing. Throws if the shared tier fails.
  [[nodiscard]] Explanation explain(const Key& key) const {
    return engine_->explain(detail::any_key(key));
  }

  /// Starts to note which keys are read, for the hottest keys and for a trace. Hits are slower
  /// until the result is destroyed. Throws `InvalidArgument` if there is one already.
  [[nodiscard]] RequestSample<Key> sample_requests(const SampleOptions& options = {}) {
    return RequestSample<Key>{engine_->sample(options)};
  }

 protected:
  using Node = detail::TypedNode<Key, Value>;
  using Reads = detail::Reads<Key, Value, Eviction>;

  /// `source` is null where callers bring the loader.
  BasicCache(Options<Key, Value>&& options, std::unique_ptr<detail::Source> source);
  ~BasicCache() { stop(); }

  [[nodiscard]] detail::Engine& engine() const noexcept { return *engine_; }

  /// `source` is null for the cache's own.
  [[nodiscard, gnu::noinline]] Ref<Value> read(KeyView<Key> key, std::uint64_t hash, Instant now,
                                               detail::Source* source, bool is_fresh = false);

  [[nodiscard]] Ref<Value> read_fresh(KeyView<Key> key, detail::Source* source) {
    const std::uint64_t hash = detail::hash_key(key);
    const Instant now = engine_->values().clock().now();
    Reads::observe(*engine_, key, hash, now);
    return read(key, hash, now, source, true);
  }

  /// Static, for calls that go on after the cache is destroyed.
  template <class Keys>
  [[nodiscard]] static std::vector<Ref<Value>> read_many(detail::Engine& engine, const Keys& keys,
                                                         detail::Source* source,
                                                         std::optional<double> jitter = {}) {
    std::vector<Ref<Value>> results;
    detail::with_span<Key>(
        keys, [&](std::span<const Key> all) { read_span(engine, all, source, jitter, results); });
    return results;
  }

 private:
  using Named = detail::NamedTargets<Key>;
  using Targets = detail::Targets;

  // What to do with the targets that a call names: without a completion it blocks.

  auto invalidating() noexcept {
    return [this](const Targets& targets) { engine_->invalidate(targets); };
  }

  template <class Done>
  auto invalidating(Done& done) noexcept {
    return
        [&](const Targets& targets) { return detail::invalidate_async(*engine_, targets, done); };
  }

  auto beginning() noexcept {
    return [this](const Targets& targets) { return detail::begin_write(*engine_, targets); };
  }

  template <class Done>
  auto beginning(Done& done) noexcept {
    return
        [&](const Targets& targets) { return detail::begin_write_async(*engine_, targets, done); };
  }

  template <class Change, class Done>
  auto start_write(const Targets& targets, Change& change, Done& done) {
    using Result = std::invoke_result_t<Change&>;
    auto steps = [owned = detail::OwnedTargets{detail::key_type<Key>, targets},
                  change = std::move(change)](detail::Writing writing, auto& result) mutable {
      return detail::write_around(writing, owned.get().keys, [&] {
        detail::require_finished<Result>();
        if constexpr (std::is_void_v<Result>) {
          change();
          result = {};
        } else {
          result = change();
        }
      });
    };
    return detail::begin_write_call<Result>(
        *engine_, {.ordered = targets.keys, .may_block = true, .is_in_unit = true}, done,
        std::move(steps));
  }

  /// Before the engine is let go, since a background load or hook may use this cache.
  void stop() noexcept {
    if (engine_) engine_->stop();
  }

  static void read_span(detail::Engine& engine, std::span<const Key> keys, detail::Source* source,
                        std::optional<double> jitter, std::vector<Ref<Value>>& results);

  template <class Change>
  decltype(auto) write_keys(detail::AnyKeys keys, Change& change) {
    detail::Engine& engine = *engine_;
    return detail::UnitOfWork::run([&](detail::UnitOfWork& unit) -> decltype(auto) {
      engine.begin_write(unit, keys);
      const detail::OnReturn written{[&] { engine.end_write(unit, keys); }};
      return change();
    });
  }

  detail::Engine::Owner engine_;
};

// These stand outside the class, and so are not inline: `extern template` then spares a file the
// engine behind them.

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
BasicCache<Key, Value, Eviction>::BasicCache(Options<Key, Value>&& options,
                                             std::unique_ptr<detail::Source> source) {
  auto* rows = new detail::TypedRows<Key, Value>{std::move(options)};
  engine_ =
      detail::Engine::make(std::unique_ptr<detail::RowType>{rows},
                           rows->settings(detail::make_strategy<Eviction>), std::move(source));
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
Ref<Value> BasicCache<Key, Value, Eviction>::read(KeyView<Key> key, std::uint64_t hash, Instant now,
                                                  detail::Source* source, bool is_fresh) {
  return Node::value_of(engine_->read(detail::any_view<Key>(key, hash), now, source, is_fresh));
}

template <detail::KeyArgument Key, detail::ValueArgument Value, detail::StrategyArgument Eviction>
void BasicCache<Key, Value, Eviction>::read_span(detail::Engine& engine, std::span<const Key> keys,
                                                 detail::Source* source,
                                                 std::optional<double> jitter,
                                                 std::vector<Ref<Value>>& results) {
  Reads::find_many(engine, keys, results);
  std::vector<detail::AnyKey> missed;
  for (std::size_t at = 0; at < keys.size(); ++at) {
    if (!results[at]) missed.push_back(detail::any_key(keys[at]));
  }
  if (missed.empty()) return;
  std::vector<Ref<detail::Node>> nodes(missed.size());
  engine.read_many(missed, source, jitter, nodes);
  auto node = nodes.begin();
  for (Ref<Value>& result : results) {
    if (!result) result = Node::value_of(std::move(*node++));
  }
}

}  // namespace cachewright
