#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "cachewright/local/stripe.hpp"

namespace cachewright::detail {

/// The writers' side of the in-process tier: its stripes, and the capacity that they share.
class Stripes {
 public:
  /// Makes one stripe for each of `published`, and points `strategies` at theirs.
  Stripes(const LocalTier::Plan& plan, std::span<PublishedBuckets> published,
          std::span<AnyStrategy*> strategies)
      : count_{published.size()},
        capacity_{plan.capacity},
        fair_share_{capacity_ / count_},
        stripes_{new Stripe[count_]},
        room_{capacity_} {
    for (std::size_t index = 0; index < count_; ++index) {
      std::unique_ptr<AnyStrategy> strategy = plan.make_strategy();
      strategies[index] = strategy.get();
      stripes_[index].configure(published[index], plan.type, std::move(strategy), plan.is_weighted);
    }
  }

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }
  [[nodiscard]] std::size_t weight() const noexcept { return capacity_ - room_.load(); }

  void prefetch(std::size_t index) const noexcept { prefetch_for_writing(&stripes_[index].mutex); }

  /// The weight must be within the capacity.
  void insert(std::size_t index, const AnyKey& key, OwnedNode& node, std::size_t weight,
              Instant now, Removals& removals) {
    Credit credit{room_, removals};
    // One thread at a time, or two heavy entries could each hold half of the room for ever.
    std::unique_lock borrowing{borrow_mutex_, std::defer_lock};
    while (!try_insert(stripes_[index], key, node, weight, now, credit, removals)) [[unlikely]] {
      if (!borrowing) {
        credit.refund();
        borrowing.lock();
      }
      evict_from_a_large_stripe(now, removals);
    }
  }

  bool erase(std::size_t index, const AnyKey& key, const Clock& clock, RemovalCause cause,
             Removals& removals) {
    Stripe& stripe = stripes_[index];
    Credit credit{room_, removals};
    const std::scoped_lock lock{stripe.mutex};
    const Table::Position position = stripe.find(key);
    if (!position) return false;
    removals.reserve(1);
    const Removal removal = noting_expiry(stripe.erase(key.hash, position, cause), clock.now());
    removals.add(removal);
    return removal.cause == cause;
  }

  /// Returns whether so few entries are left to purge that it takes no time.
  bool clear() noexcept {
    constexpr std::size_t few = 4096;
    std::size_t cleared = 0;
    for (Stripe& stripe : all()) {
      const std::scoped_lock lock{stripe.mutex};
      cleared += stripe.has_cleared_entries() ? few + 1 : stripe.size();
      stripe.clear();
    }
    return cleared <= few;
  }

  [[nodiscard]] std::size_t size() const noexcept {
    std::size_t total = 0;
    for (Stripe& stripe : all()) {
      const std::scoped_lock lock{stripe.mutex};
      total += stripe.size();
    }
    // Stripes are read one by one, so the sum may count room that moved between them twice.
    return std::min(total, weight());
  }

  /// Removes some of a stripe's expired and cleared entries. Returns whether there are more.
  bool sweep_some(std::size_t index, Instant now, Removals& removals) {
    Stripe& stripe = stripes_[index];
    Credit credit{room_, removals};
    const std::scoped_lock lock{stripe.mutex};
    remove_some_dead(stripe, now, removals);
    return has_dead_entries(stripe, now);
  }

 private:
  /// Capacity that one change has gathered: from its removals, and from the shared room. What it
  /// does not spend goes back.
  class Credit {
   public:
    Credit(std::atomic<std::size_t>& room, Removals& removals) noexcept
        : room_{room}, removals_{removals} {}
    Credit(const Credit&) = delete;
    Credit& operator=(const Credit&) = delete;
    ~Credit() { refund(); }

    void refund() noexcept {
      spend(0);
      if (amount_ > 0) room_ += std::exchange(amount_, 0);
    }

    void spend(std::size_t weight) noexcept { amount_ += removals_.take_freed() - weight; }

    /// Tops up from the shared room, and returns whether there is enough.
    bool covers(std::size_t needed) noexcept {
      spend(0);
      if (amount_ >= needed) return true;
      const std::size_t lacking = needed - amount_;
      std::size_t free = room_.load(std::memory_order_relaxed);
      while (free >= lacking) {
        if (room_.compare_exchange_weak(free, free - lacking)) {
          amount_ = needed;
          return true;
        }
      }
      return false;
    }

   private:
    std::atomic<std::size_t>& room_;
    Removals& removals_;
    std::size_t amount_ = 0;
  };

  [[nodiscard]] std::span<Stripe> all() const noexcept { return {stripes_.get(), count_}; }

  static Removal noting_expiry(Removal removal, Instant now) noexcept {
    if (removal.cause != RemovalCause::cleared && removal.entry->expires_at() <= now) {
      removal.cause = RemovalCause::expired;
    }
    return removal;
  }

  /// Fails if the room has to come from another stripe.
  [[gnu::always_inline]] bool try_insert(Stripe& stripe, const AnyKey& key, OwnedNode& node,
                                         std::size_t weight, Instant now, Credit& credit,
                                         Removals& removals) const {
    const std::scoped_lock lock{stripe.mutex};
    Table::Position old = stripe.find(key);
    for (;;) {
      const std::size_t reused = old ? std::min(stripe.weight_at(old), weight) : 0;
      if (credit.covers(weight - reused) && (old || !stripe.is_out_of_slots())) break;
      const bool is_small = stripe.weight() <= fair_share_ - fair_share_ / 8;
      if (count_ > 1 && is_small && !stripe.is_out_of_slots()) return false;
      if (stripe.weight() == 0) return false;
      free_some(stripe, now, removals);
      if (old && old.entry().load(std::memory_order_relaxed) == nullptr) old = {};
    }
    if (old) {
      removals.reserve(1);
      removals.add(noting_expiry(stripe.replace(old, node.release(), weight), now));
    } else {
      stripe.reserve_one();
      stripe.insert(key.hash, node.release(), weight);
    }
    credit.spend(weight);
    return true;
  }

  /// Dead entries go before live ones. Always makes progress.
  static void free_some(Stripe& stripe, Instant now, Removals& removals) {
    const std::size_t before = stripe.weight();
    if (has_dead_entries(stripe, now)) [[unlikely]] {
      remove_some_dead(stripe, now, removals);
      if (stripe.weight() < before) return;
    }
    removals.reserve(1);
    removals.add(noting_expiry(stripe.evict(), now));
  }

  static bool has_dead_entries(const Stripe& stripe, Instant now) noexcept {
    return stripe.has_cleared_entries() || stripe.may_have_expired(now);
  }

  /// Works for a bounded time, so that the lock is never held long.
  [[gnu::noinline]] static void remove_some_dead(Stripe& stripe, Instant now, Removals& removals) {
    for (int groups = 0; groups < 8 && has_dead_entries(stripe, now); ++groups) {
      removals.reserve(Stripe::expiry_group);
      if (stripe.has_cleared_entries()) {
        stripe.purge_some(removals);
      } else {
        stripe.expire_some(now, removals);
      }
    }
  }

  /// Takes from the next stripe that has its share; in a full round of none, from any.
  [[gnu::noinline]] void evict_from_a_large_stripe(Instant now, Removals& removals) {
    for (std::size_t visited = 0; visited < 2 * count_; ++visited) {
      Stripe& stripe = stripes_[++borrow_cursor_ % count_];
      const std::scoped_lock lock{stripe.mutex};
      if (stripe.weight() > 0 && (stripe.weight() >= fair_share_ || visited >= count_))
        return free_some(stripe, now, removals);
    }
  }

  const std::size_t count_;
  const std::size_t capacity_;
  const std::size_t fair_share_;
  const std::unique_ptr<Stripe[]> stripes_;
  alignas(cache_line) std::atomic<std::size_t> room_;  // Capacity that no entry has claimed.
  alignas(cache_line) SpinMutex borrow_mutex_;
  std::size_t borrow_cursor_ = 0;  // Guarded by `borrow_mutex_`.
};

}  // namespace cachewright::detail
