#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "cachewright/eviction/min_tree.hpp"
#include "cachewright/local/any_strategy.hpp"
#include "cachewright/local/free_slots.hpp"
#include "cachewright/local/node.hpp"
#include "cachewright/local/table.hpp"
#include "cachewright/local/tier.hpp"
#include "cachewright/runtime/spin_mutex.hpp"

namespace cachewright::detail {

/// A share of the in-process tier's keys: their table, eviction order and expiry index. It knows
/// nothing of capacity. Every call needs `mutex`.
///
/// `clear` only empties the table. The entries keep their slots and weight, out of every reader's
/// reach, until `purge` or an eviction gets to them.
class alignas(cache_line) Stripe {
 public:
  /// The most entries that `expire_some` or `purge_some` removes. The expiry index keeps one lower
  /// bound for this many slots. A new entry seldom lowers it, so writes seldom touch the index.
  static constexpr std::size_t expiry_group = 16;

  Stripe() = default;
  Stripe(const Stripe&) = delete;
  Stripe& operator=(const Stripe&) = delete;

  ~Stripe() {
    for (Entry* entry : entries_) {
      if (entry != nullptr) retire(entry, type_->destroy, 1);
    }
  }

  void configure(PublishedBuckets& published, const NodeType& type,
                 std::unique_ptr<AnyStrategy> strategy, bool weighted) noexcept {
    table_.publish_at(published);
    type_ = &type;
    strategy_ = std::move(strategy);
    weighted_ = weighted;
  }

  [[nodiscard]] std::size_t size() const noexcept { return table_.size(); }
  [[nodiscard]] std::size_t weight() const noexcept { return weight_; }
  [[nodiscard]] bool has_cleared_entries() const noexcept { return purge_cursor_ > 0; }
  [[nodiscard]] bool is_out_of_slots() const noexcept {
    return entries_.size() == Node::slot_limit && vacant_ == no_slot && free_slots_.empty();
  }

  [[nodiscard]] std::size_t weight_at(Table::Position position) const noexcept {
    return weighted_ ? weights_[position.entry().load(std::memory_order_relaxed)->slot()] : 1;
  }

  /// Throws what the key's `==` throws.
  [[nodiscard]] Table::Position find(const AnyKey& key) const {
    return table_.find(key.hash, [&](const Entry* entry) { return type_->has_key(*entry, key); });
  }

  /// Allocates all that one `insert` needs.
  void reserve_one() {
    table_.reserve_one(*type_);
    if (entries_.size() == slots_ && vacant_ == no_slot && free_slots_.empty()) [[unlikely]] {
      add_slots();
    }
  }

  void insert(std::uint64_t hash, Node* node, std::size_t weight) noexcept {
    node->set_slot(take_slot());
    occupy(node, weight);
    strategy_->on_insert(*node, hash);
    table_.insert(hash, node);
  }

  [[nodiscard]] Removal replace(Table::Position position, Node* node, std::size_t weight) noexcept {
    Entry* old = position.entry().load(std::memory_order_relaxed);
    const std::size_t old_weight = weight_at(position);
    node->set_slot(old->slot());
    node->set_mark(old->mark());
    weight_ -= old_weight;
    occupy(node, weight);
    strategy_->on_replace(*node);
    position.entry().store(node, std::memory_order_release);
    return {old, RemovalCause::replaced, old_weight};
  }

  [[nodiscard]] Removal erase(std::uint64_t hash, Table::Position position,
                              RemovalCause cause) noexcept {
    Entry* entry = position.entry().load(std::memory_order_relaxed);
    table_.erase(hash, position);
    return vacate(entry, hash, cause);
  }

  /// The stripe must have weight.
  [[nodiscard]] Removal evict() noexcept {
    return remove(entries_[strategy_->victim(entries_)], RemovalCause::evicted);
  }

  /// Whether `expire_some` has work. It may then find that the entry was replaced or removed.
  [[nodiscard]] bool may_have_expired(Instant now) const noexcept {
    return expiries_.lowest() <= static_cast<MinTree::Rank>(now);
  }

  /// Removes the dead entries of the group of slots that is due first.
  void expire_some(Instant now, Removals& removals) noexcept {
    const std::size_t group = expiries_.index_of_lowest();
    const std::size_t end = std::min((group + 1) * expiry_group, entries_.size());
    MinTree::Rank soonest = MinTree::unused;
    for (std::size_t slot = group * expiry_group; slot < end; ++slot) {
      Entry* entry = entries_[slot];
      if (entry == nullptr) continue;
      if (entry->expires_at() <= now) {
        removals.add(remove(entry, RemovalCause::expired));
      } else {
        soonest = std::min(soonest, static_cast<MinTree::Rank>(entry->expires_at()));
      }
    }
    expiries_.set(group, soonest);
  }

  void clear() noexcept {
    table_.clear();
    purge_cursor_ = entries_.size();
  }

  /// Removes what `clear` left in the next group of slots.
  void purge_some(Removals& removals) noexcept {
    for (std::size_t left = expiry_group; left > 0 && purge_cursor_ > 0; --left) {
      Entry* entry = entries_[--purge_cursor_];
      if (entry == nullptr) continue;
      const std::uint64_t hash = type_->hash_of(*entry);
      if (!locate(hash, entry)) removals.add(vacate(entry, hash, RemovalCause::cleared));
    }
    if (purge_cursor_ == 0) table_.trim();
  }

  SpinMutex mutex;

 private:
  static constexpr Slot no_slot = ~Slot{0};

  [[nodiscard]] Table::Position locate(std::uint64_t hash, const Entry* entry) const noexcept {
    return table_.find(hash, [&](const Entry* other) { return other == entry; });
  }

  [[gnu::noinline]] void add_slots() {
    // Steps of a quarter, since strategies size their history by the slots.
    const std::size_t slots =
        std::min(slots_ + std::max(slots_ / 4, expiry_group), Node::slot_limit);
    entries_.reserve(slots);
    free_slots_.reserve(slots);
    if (weighted_) weights_.resize(slots);
    expiries_.reserve((slots + expiry_group - 1) / expiry_group);
    strategy_->reserve(slots);
    slots_ = slots;
  }

  Slot take_slot() noexcept {
    if (vacant_ != no_slot) return std::exchange(vacant_, no_slot);
    if (free_slots_.empty()) {
      entries_.push_back(nullptr);
      return static_cast<Slot>(entries_.size() - 1);
    }
    return free_slots_.take();
  }

  void occupy(Entry* entry, std::size_t weight) noexcept {
    const Slot slot = entry->slot();
    entries_[slot] = entry;
    if (weighted_) weights_[slot] = weight;
    weight_ += weight;
    const auto expiry = static_cast<MinTree::Rank>(entry->expires_at());
    if (expiry < expiries_.at(slot / expiry_group)) expiries_.set(slot / expiry_group, expiry);
  }

  Removal remove(Entry* entry, RemovalCause cause) noexcept {
    const std::uint64_t hash = type_->hash_of(*entry);
    const Table::Position position = locate(hash, entry);
    return position ? erase(hash, position, cause) : vacate(entry, hash, RemovalCause::cleared);
  }

  Removal vacate(Entry* entry, std::uint64_t hash, RemovalCause cause) noexcept {
    const Slot slot = entry->slot();
    const std::size_t weight = weighted_ ? weights_[slot] : 1;
    strategy_->on_erase(*entry, hash);
    entries_[slot] = nullptr;
    if (vacant_ != no_slot) free_slots_.add(vacant_);
    vacant_ = slot;
    weight_ -= weight;
    return {entry, cause, weight};
  }

  // What every write changes shares the lock's cache line.
  bool weighted_ = false;
  Slot vacant_ = no_slot;  // The slot freed last, which an eviction hands straight to an insert.
  std::size_t weight_ = 0;
  Table table_;
  const NodeType* type_ = nullptr;
  std::unique_ptr<AnyStrategy> strategy_;
  std::vector<Entry*> entries_;
  FreeSlots free_slots_;
  std::vector<std::size_t> weights_;
  MinTree expiries_;
  std::size_t slots_ = 0;
  std::size_t purge_cursor_ = 0;
};

}  // namespace cachewright::detail
