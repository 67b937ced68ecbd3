#pragma once

#include <algorithm>
#include <bit>

#include "cachewright/local/removal_backlog.hpp"
#include "cachewright/local/stripes.hpp"
#include "cachewright/local/tier.hpp"
#include "cachewright/runtime/thread_state.hpp"

namespace cachewright::detail {

CACHEWRIGHT_INLINE void Removals::dispose_all() noexcept {
  tier_.dispose(first_);
  first_.entry = nullptr;
  if (!rest_.empty()) dispose_rest();
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void Removals::dispose_rest() noexcept {
  for (const Removal& removal : rest_) tier_.dispose(removal);
  rest_.clear();
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void Removals::grow(std::size_t count) {
  if (rest_.capacity() - rest_.size() < count) rest_.reserve(2 * rest_.size() + count);
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void Removals::add_to_rest(Entry* entry, RemovalCause cause,
                                                                std::size_t weight) noexcept {
  rest_.push_back({entry, cause, weight});
}

/// The tier's background work. It is the cache's own, so a slow listener delays no other cache.
struct LocalTier::Cleaner {
  static constexpr Duration period{1000};

  explicit Cleaner(LocalTier& tier)
      : job{tier.clock(), Work::user_code, [&tier] { return tier.clean(); }} {}

  RemovalBacklog backlog;
  std::atomic<bool> is_stopped{false};
  Job job;
};

/// Stripes of under a few hundred entries cost hit ratio. Weights are taken to be bytes.
[[nodiscard]] inline std::size_t stripe_count(const LocalTier::Plan& plan) noexcept {
  const std::size_t per_stripe = plan.is_weighted ? 512 * 1024 : 512;
  return std::bit_floor(
      std::clamp<std::size_t>(plan.capacity / per_stripe, 1, LocalTier::most_stripes));
}

[[gnu::cold]] CACHEWRIGHT_INLINE LocalTier::LocalTier(const Plan& plan)
    : clock_{plan.clock},
      stripe_mask_{stripe_count(plan) - 1},
      type_{plan.type},
      on_removal_{plan.on_removal},
      on_event_{plan.on_event},
      needs_care_{!plan.type.has_built_in_key || plan.on_removal.call != nullptr},
      // So that a thread holds back at most about a 64th of the capacity.
      pressure_per_weight_{64.0 * reclaim_pressure /
                           std::max(static_cast<double>(plan.capacity), 1.0)},
      stripes_{new Stripes{plan, {buckets_.data(), stripe_mask_ + 1}, strategies_}},
      cleaner_{new Cleaner{*this}} {
  if (plan.capacity > 0) cleaner_->job.run_by(after(clock_.exact_now(), Cleaner::period));
}

[[gnu::cold]] CACHEWRIGHT_INLINE LocalTier::~LocalTier() {
  stop();
  while (const auto removal = cleaner_->backlog.take()) retire(removal->entry, type_.destroy, 1);
  stripes_.reset();
  reclaim_all();
}

CACHEWRIGHT_INLINE void LocalTier::stop() noexcept {
  cleaner_->is_stopped = true;
  cleaner_->job.cancel();
}

[[gnu::noinline]] CACHEWRIGHT_INLINE Ref<Node> LocalTier::inspect(const AnyKey& key, Instant now) {
  ReaderRecord* thread = own_record != nullptr ? own_record : adopt_record();
  if (thread == nullptr) throw std::bad_alloc{};
  HazardSlot* kept = thread->free_slot();
  HazardSlot& hazard = kept != nullptr ? *kept : thread->slots.back();
  const Node* node = nullptr;
  try {
    node = find_protected(buckets_[stripe_index(key.hash)], type_, key, hazard);
  } catch (...) {
    hazard.store(0, std::memory_order_release);
    throw;
  }
  if (node == nullptr) return {};
  const bool is_live = now < node->expires_at() &&
                       (!node->is_conditional() || all_hold(NodeBlock::conditions_of(type_, node)));
  if (is_live && kept != nullptr) return {node, Pin{node, type_.destroy, kept}};
  if (is_live) node->references.fetch_add(1, std::memory_order_relaxed);
  hazard.store(0, std::memory_order_release);
  return is_live ? Ref<Node>{node, Pin{node, type_.destroy}} : Ref<Node>{};
}

[[gnu::noinline]] CACHEWRIGHT_INLINE Ref<Node> LocalTier::find(const AnyKey& key, Instant now) {
  Ref<Node> node = inspect(key, now);
  if (node) {
    strategies_[stripe_index(key.hash)]->on_hit(const_cast<Node&>(*node));
    counters_.add(*own_record, Tally::hit);
  }
  return node;
}

CACHEWRIGHT_INLINE void LocalTier::prepare_write(std::uint64_t hash) const noexcept {
  stripes_->prefetch(stripe_index(hash));
  prefetch_for_writing(&buckets_of(hash).home_of(hash));
}

/// The rare cases of `insert`. Returns whether the node is to be stored.
[[gnu::noinline]] CACHEWRIGHT_INLINE bool LocalTier::admits(const AnyKey& key, const Node& node,
                                                            std::size_t weight, Instant now,
                                                            Removals& removals) {
  // A key that differs from itself could never be found again.
  if (weight > stripes_->capacity() || node.expires_at() <= now || !type_.has_key(node, key)) {
    erase(key, removals, RemovalCause::replaced);
    return false;
  }
  // Writers share the work of a listener that has fallen behind, which bounds its backlog.
  if (cleaner_->backlog.weight() > stripes_->capacity()) {
    removals.reserve(2);
    for (int helped = 0; helped < 2; ++helped) {
      if (const auto removal = cleaner_->backlog.take()) removals.add(*removal);
    }
    static_cast<void>(removals.take_freed());  // That room went back when they were removed.
  }
  return true;
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void LocalTier::insert(const AnyKey& key, OwnedNode& node,
                                                            std::size_t weight, Instant now,
                                                            Removals& removals) {
  if (weight > stripes_->capacity() || node->expires_at() <= now || needs_care_) [[unlikely]] {
    if (!admits(key, *node, weight, now, removals)) return;
  }
  stripes_->insert(stripe_index(key.hash), key, node, weight, now, removals);
}

[[gnu::noinline]] CACHEWRIGHT_INLINE bool LocalTier::erase(const AnyKey& key, Removals& removals,
                                                           RemovalCause cause) {
  return stripes_->erase(stripe_index(key.hash), key, clock_, cause, removals);
}

[[gnu::cold]] CACHEWRIGHT_INLINE void LocalTier::clear() noexcept try {
  if (!stripes_->clear() || this_thread.is_upkeep) return cleaner_->job.run_soon();
  clean();
  reclaim_all();
} catch (const std::bad_alloc&) {
  cleaner_->job.run_soon();
}

CACHEWRIGHT_INLINE std::size_t LocalTier::size() const noexcept {
  return stripes_->size();
}

CACHEWRIGHT_INLINE std::size_t LocalTier::weight() const noexcept {
  return stripes_->weight();
}

CACHEWRIGHT_INLINE LocalStats LocalTier::stats() const noexcept {
  const auto total = [&](Tally tally) { return counters_.total(tally); };
  return {total(Tally::hit),
          total(Tally::miss),
          {total(Tally::evicted), total(Tally::expired), total(Tally::replaced),
           total(Tally::erased), total(Tally::cleared)},
          total(Tally::error)};
}

[[gnu::noinline]] CACHEWRIGHT_INLINE void LocalTier::dispose(const Removal& removal) noexcept {
  if (on_removal_.call != nullptr && !notify(removal)) return;
  counters_.add(static_cast<Tally>(removal.cause));
  const double pressure = static_cast<double>(removal.weight) * pressure_per_weight_;
  retire(removal.entry, type_.destroy, static_cast<std::size_t>(std::max(pressure, 1.0)));
}

/// Returns false if it has left the removal to the cleaner.
[[gnu::noinline]] CACHEWRIGHT_INLINE bool LocalTier::notify(const Removal& removal) noexcept try {
  if (!this_thread.is_upkeep) {
    if (!cleaner_->is_stopped)
      on_removal_.call(on_removal_.listener, *removal.entry, removal.cause);
    return true;
  }
  if (!cleaner_->backlog.add(removal)) return true;
  cleaner_->job.run_soon();
  return false;
} catch (...) {
  counters_.add(Tally::error);
  report_current_error(*on_event_);
  return true;
}

[[gnu::noinline]] CACHEWRIGHT_INLINE Instant LocalTier::clean() {
  const Instant now = clock_.now();
  Removals removals{*this};
  for (std::size_t index = 0; index <= stripe_mask_; ++index) {
    for (bool more = true; more; removals.dispose())
      more = stripes_->sweep_some(index, now, removals);
  }
  // Only what is there now, so that a stream of notices cannot put the next sweep off.
  for (std::size_t left = this_thread.task != nullptr ? cleaner_->backlog.weight() : 0; left > 0;) {
    const auto removal = cleaner_->backlog.take();
    left -= removal ? std::min(removal->weight, left) : left;
    if (removal) dispose(*removal);
  }
  return after(clock_.exact_now(), Cleaner::period);
}

}  // namespace cachewright::detail
