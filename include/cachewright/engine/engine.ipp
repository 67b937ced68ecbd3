#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cachewright/engine/auditor.hpp"
#include "cachewright/engine/engine.hpp"
#include "cachewright/engine/extensions.hpp"
#include "cachewright/engine/filter_build.hpp"
#include "cachewright/engine/read.hpp"
#include "cachewright/engine/write_in_unit.hpp"
#include "cachewright/monitor/sampler.hpp"
#include "cachewright/ports/store_notices.hpp"

namespace cachewright::detail {

/// Owns the parts that a hit has no need of.
class Engine::Inside {
 public:
  [[gnu::cold]] Inside(Engine& engine, const RowType& type, Monitor& monitor, Trust& trust)
      : engine_{engine},
        rules_{settings_, type, engine.source()},
        local_{settings_, type, engine.values(), trust},
        parts_{
            settings_,      type,       rules_,       monitor, trust, local_, load_limit_.permits(),
            store_breaker_, postponed_, reply_limits_},
        remote_{settings_.remote != nullptr ? settings_.remote->attach(parts_) : nullptr},
        refresher_{settings_.refresh_ahead > Duration{0} ? make_refresher() : nullptr} {
    parts_.remote = remote_.get();
    parts_.refresher = refresher_.get();
  }
  [[gnu::cold]] ~Inside() {}  // NOLINT(modernize-use-equals-default)

  [[nodiscard]] const Parts& parts() const noexcept { return parts_; }
  [[nodiscard]] Extensions& extensions() noexcept { return extensions_; }

  [[gnu::cold]] void listen_to_store() {
    const Source::OnChange on_change = [this](AnyKeys keys, bool everything) {
      engine_.invalidate({keys, {}, everything});
    };
    if (engine_.source() != nullptr) store_subscription_ = engine_.source()->listen(on_change);
    if (store_subscription_) return;
    store_subscription_ = caches_of_unknown_source().add(
        {settings_.max_staleness, [this] { engine_.invalidate({.everything = true}); }});
  }

  [[gnu::cold]] void stop() noexcept {
    store_subscription_.reset();
    stopping_.request_stop();
    if (refresher_) refresher_->stop();
    extensions_.stop();
  }

 private:
  /// So that a refresh that hangs holds up no other.
  static constexpr std::size_t refreshing_threads = 8;

  [[gnu::cold]] BackgroundKeys* make_refresher() {
    const Duration window = settings_.refresh_ahead;
    BackgroundKeys::Pace pace{
        refreshing_threads, {}, std::min(window / 16, Duration{50}), window / 4};
    if (engine_.source()->can_batch()) pace.between_batches = pace.rest;
    const auto refresh = [this](AnyKeys keys) {
      Call call{settings_.timeout, &engine_.is_stopped()};
      read_all(parts_, *engine_.source(), {.is_refresh = true}, call, {}, keys, {});
    };
    return new BackgroundKeys{*settings_.key_type, local_.clock(), pace, refresh,
                              parts_.monitor.problems()};
  }

  Engine& engine_;
  const Settings& settings_ = engine_.settings();
  const LoadLimit load_limit_ =
      settings_.load_limit != nullptr ? *settings_.load_limit : LoadLimit{};
  std::stop_source stopping_;
  const ReplyLimits reply_limits_{settings_.timeout, stopping_.get_token()};
  const RowRules rules_;
  LocalState local_;
  Breaker store_breaker_{"the store", local_.clock(), 2, Duration{1000}};
  Parts parts_;
  const std::unique_ptr<Remote> remote_;
  PostponedWrites postponed_{settings_, local_, remote_.get()};
  const std::unique_ptr<BackgroundKeys> refresher_;
  Extensions extensions_;
  std::shared_ptr<void> store_subscription_;
};

CACHEWRIGHT_INLINE bool is_in_a_loader() noexcept {
  return Leader::outermost_loading(thread_context.enclosing) != nullptr;
}

[[gnu::cold]] CACHEWRIGHT_INLINE Engine::Engine(std::unique_ptr<RowType> type,
                                                const Settings& settings,
                                                std::unique_ptr<Source> source)
    : type_{std::move(type)},
      source_{std::move(source)},
      settings_{validated(settings, source_.get())},
      monitor_{new Monitor{*settings.on_event}},
      trust_{settings.remote == nullptr},
      margin_{settings_.stale_if_error + settings.refresh_ahead},
      values_{{*settings.value_type, settings.make_strategy, settings.capacity,
               settings.has_weigher, settings.clock, settings.on_removal, &monitor_->problems()}},
      inside_{new Inside{*this, *type_, *monitor_, trust_}} {}

[[gnu::cold]] CACHEWRIGHT_INLINE Engine::~Engine() = default;

[[gnu::cold]] CACHEWRIGHT_INLINE Engine::Owner Engine::make(std::unique_ptr<RowType> type,
                                                            const Settings& settings,
                                                            std::unique_ptr<Source> source) {
  Owner engine{new Engine{std::move(type), settings, std::move(source)}};
  engine->inside_->listen_to_store();
  return engine;
}

/// A forked child leaves it alone.
[[gnu::cold]] CACHEWRIGHT_INLINE void Engine::destroy(const Counted* engine) noexcept {
  if (static_cast<const Engine*>(engine)->home_.is_here())
    delete static_cast<const Engine*>(engine);
}

[[gnu::cold]] CACHEWRIGHT_INLINE void Engine::Close::operator()(Engine* engine) const noexcept {
  engine->stop();
  drop_reference(engine, destroy);
}

[[gnu::cold]] CACHEWRIGHT_INLINE void Engine::stop() noexcept {
  if (!home_.is_here() || is_stopped_.exchange(true)) return;
  inside_->stop();
  values_.stop();
  monitor_->stop();
}

CACHEWRIGHT_INLINE const Parts& Engine::parts() const noexcept {
  return inside_->parts();
}

CACHEWRIGHT_INLINE const ReplyLimits& Engine::reply_limits() const noexcept {
  return parts().reply_limits;
}

CACHEWRIGHT_INLINE bool Engine::observe(const AnyKey& key, Instant now) {
  if (trust_.is_observed()) inside_->extensions().on_read(key);
  return trust_.holds(values_.clock().system_time(now));
}

/// The hits that the inline path leaves, such as those of tagged values and of those due for a
/// refresh.
[[gnu::noinline]] CACHEWRIGHT_INLINE Ref<Node> Engine::find_value(const AnyKey& key, Instant now) {
  const bool may_hit = trust_.holds(values_.clock().system_time(now)) && values_.may_have(key.hash);
  Ref<Node> value =
      may_hit ? values_.find(key, now + settings_.stale_if_error.count()) : Ref<Node>{};
  if (value && settings_.refresh_ahead > Duration{0}) refresh_if_due(parts(), key, *value, now);
  return value;
}

CACHEWRIGHT_INLINE bool Engine::peek(const AnyKey& key, Instant now, Ref<Node>& value) {
  value = find_value(key, now);
  return value || (parts().local.is_trusted(now) && parts().local.find_absence(key, now));
}

CACHEWRIGHT_INLINE Ref<Node> Engine::read(const AnyKey& key, Instant now, Source* source,
                                          bool is_fresh) {
  Ref<Node> value = is_fresh ? Ref<Node>{} : find_value(key, now);
  if (!value) value = read_missed(key, now, source, is_fresh);
  return value;
}

[[gnu::noinline]] CACHEWRIGHT_INLINE Ref<Node> Engine::read_missed(const AnyKey& key, Instant now,
                                                                   Source* source, bool is_fresh) {
  require_here();
  const Pin alive = keep();
  std::optional<std::string> text;
  Miss miss{key};
  if (key.object == nullptr) miss.key.object = &text.emplace(key.text);
  Miss* only = &miss;
  Call call{settings_.timeout};
  read_blocking(parts(), source != nullptr ? *source : *source_, is_fresh ? fresh_read : plain_read,
                call, thread_context, now, {&only, 1});
  return std::move(miss.result);
}

CACHEWRIGHT_INLINE void Engine::read_many(AnyKeys keys, Source* source,
                                          std::optional<double> jitter,
                                          std::span<Ref<Node>> results) {
  require_here();
  const Pin alive = keep();
  if (trust_.is_observed()) {
    for (const AnyKey& key : keys) inside_->extensions().on_read(key);
  }
  Call call{settings_.timeout};
  read_all(parts(), source != nullptr ? *source : *source_, {.jitter = jitter}, call,
           thread_context, keys, results);
}

CACHEWRIGHT_INLINE void Engine::write_here(FunctionRef<Procedure(Writing)> steps) {
  require_here();
  const Pin alive = keep();
  const bool is_whole_unit = UnitOfWork::current() == nullptr;
  UnitOfWork::run([&](UnitOfWork& unit) {
    Call call{settings_.timeout};
    steps({*this, {call, reply_limits()}, unit, is_whole_unit}).check();
  });
}

CACHEWRIGHT_INLINE bool Engine::may_block_on_keys() const noexcept {
  return parts().rules.has_spellings() || (source_ && source_->has_journal());
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void Engine::begin_write(UnitOfWork& unit, AnyKeys keys) {
  WriteInUnit& write = WriteInUnit::of(unit, *this);
  Call call{settings_.timeout};
  if (source_) source_->before_write(call, unit, keys).check();
  write.add(call, {keys}, When::before_change).check();
}

CACHEWRIGHT_INLINE void Engine::end_write(UnitOfWork& unit, AnyKeys keys) {
  if (source_) source_->after_write(unit, keys);
}

CACHEWRIGHT_INLINE void Engine::name_written(const AnyKey& key) {
  invalidate({{&key, 1}});
  if (!source_) return;
  UnitOfWork::run([&](UnitOfWork& unit) {
    Call call{settings_.timeout};
    source_->before_write(call, unit, {&key, 1}).check();
    source_->after_write(unit, {&key, 1});
  });
}

CACHEWRIGHT_INLINE Procedure Engine::add_to_write(Call& call, UnitOfWork& unit,
                                                  const Targets& targets, When when) const {
  return WriteInUnit::of(unit, *this).add(call, targets, when);
}

CACHEWRIGHT_INLINE Ref<Node> Engine::offer(UnitOfWork& unit, const AnyKey& key, OwnedNode row,
                                           bool may_cache) const {
  return WriteInUnit::of(unit, *this).offer(key, std::move(row), may_cache);
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void Engine::invalidate(const Targets& targets) {
  const When when = UnitOfWork::current() != nullptr ? When::after_change : When::at_end;
  const Pin alive = keep();
  try {
    UnitOfWork::run([&](UnitOfWork& unit) {
      Call call{settings_.timeout};
      add_to_write(call, unit, targets, when).check();
    });
  } catch (...) {
    make_up_for(std::current_exception());
    throw;
  }
}

CACHEWRIGHT_INLINE void Engine::repeat_at_end_of_unit(const Targets& targets) const {
  Call call{settings_.timeout};
  if (UnitOfWork* unit = UnitOfWork::current())
    add_to_write(call, *unit, targets, When::at_end).check();
}

[[gnu::cold]] CACHEWRIGHT_INLINE void Engine::make_up_for(
    const std::exception_ptr& failure) const noexcept {
  try {
    std::rethrow_exception(failure);
  } catch (const std::bad_alloc&) {
    parts().postponed.clear_after(settings_.double_delete_delay);
  } catch (const Overloaded&) {
    parts().postponed.clear_after(settings_.double_delete_delay);
  } catch (...) {  // NOLINT(bugprone-empty-catch): it is being retried, or was a bad argument.
  }
}

CACHEWRIGHT_INLINE bool Engine::build_filter(const FilterOptions& options, AnyKeys examples,
                                             KeyScan scan) {
  const FilterShape shape = shape_of(options);
  require_here();
  const Pin alive = keep();
  require(UnitOfWork::current() == nullptr,
          "a filter cannot be built from a transaction's snapshot");
  require(!settings_.write_without_remote,
          "a filter would miss the keys of writes made without the shared tier");
  std::vector<std::string> spellings;
  for (const AnyKey& key : examples) parts().rules.add_spelling_tag(key, spellings);
  require(spellings.empty(), "a filter cannot serve keys that have several spellings");
  if (parts().remote == nullptr) return build_local_filter(parts().local.filter(), shape, scan);
  return build_shared_filter(*parts().remote, *type_, shape, scan);
}

CACHEWRIGHT_INLINE Stats Engine::stats() const {
  Stats stats = monitor_->stats();
  const LocalStats tier = values_.stats();
  stats.local_hits = tier.hits + parts().local.absence_hits();
  stats.removals = tier.removals;
  stats.weight = values_.weight();
  stats.capacity = settings_.capacity;
  stats.loads_running = parts().permits.running();
  stats.loads_waiting = parts().permits.waiting();
  stats.loads_refused = parts().permits.refused();
  stats.is_store_breaker_open = parts().store_breaker.is_open();
  stats.is_local_bypassed = !parts().local.is_trusted(values_.clock().now());
  if (parts().remote != nullptr) parts().remote->add_to(stats);
  return stats;
}

CACHEWRIGHT_INLINE Explanation Engine::explain(const AnyKey& key) const {
  require_here();
  const Pin alive = keep();
  LocalState& local = parts().local;
  Explanation found{local.inspect(key), !local.is_trusted(local.clock().now())};
  if (found.local.content != TierStatus::Content::nothing)
    found.local.tags = parts().rules.tags_of(key);
  if (Remote* remote = parts().remote)
    remote->call([&](SharedTier& tier) { found.remote = inspect(tier, type_->text_of(key)); });
  Row pending{key};
  found.is_pending = source_ && source_->load_pending(pending);
  return found;
}

CACHEWRIGHT_INLINE std::unique_ptr<AnySample> Engine::sample(const SampleOptions& options) {
  require_here();
  return inside_->extensions()
      .get<Sampler>(Extensions::Place::sampler, *settings_.key_type,
                    [this](bool is_on) { trust_.count_observer(is_on); })
      .begin(options);
}

CACHEWRIGHT_INLINE void Engine::audit(double share, AreEqual are_equal) {
  require(share >= 0 && share <= 1, "an audit's share must be from 0 to 1");
  require_here();
  inside_->extensions()
      .get<Auditor>(Extensions::Place::auditor, parts(), *source_, are_equal)
      .set_share(share);
}

}  // namespace cachewright::detail
