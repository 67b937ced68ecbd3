#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "cachewright/core/platform.hpp"
#include "cachewright/eviction/heat.hpp"
#include "cachewright/eviction/history.hpp"
#include "cachewright/eviction/slot_queues.hpp"
#include "cachewright/eviction/strategy.hpp"

namespace cachewright {

/// The default strategy: balances recency against frequency by itself, and resists scans and loops.
///
/// New keys wait in a trial queue, and move to the main queue if they are hit there. The main queue
/// gives an entry another round for each recent hit. A key that returns after eviction goes
/// straight to the main queue if it is hotter than the entry that it would displace, not counting
/// the miss that brought it back: every candidate has one of those, so it proves nothing.
///
/// A key that returns soon after its eviction shows that the queue it left was too short, and the
/// split between the two moves that way.
class Adaptive {
 public:
  void reserve(std::size_t slots) { queues_.reserve(slots); }

  void on_insert(Entry& entry, std::uint64_t hash) noexcept {
    ++size_;
    const Mark now = Mark::from(clock_.load(std::memory_order_relaxed));
    int heat = 0;
    bool is_proven = false;
    if (const auto past = history_.take(hash, now.score)) {
      is_proven = past->heat > detail::heat_of<16>(score_to_beat_, now.score);
      heat = detail::heated(past->heat);
      resize_trial(*past);
    }
    entry.set_mark(Mark{now.score + static_cast<std::uint32_t>(heat), now.tick, 0}.packed());
    // A slot whose entry was erased is still queued, and the newcomer takes over its place.
    if (!queues_.is_queued(entry.slot())) queues_.push(is_proven ? main_ : trial_, entry.slot());
    if (!has_evicted_ && trial_.size > trial_target()) queues_.push(main_, queues_.pop(trial_));
    advance_clock();
  }

  [[gnu::always_inline]] void on_hit(Entry& entry) noexcept {
    const Mark mark = Mark::from(entry.mark());
    if (mark.lives == max_lives) [[likely]] {
      return;
    }
    const Mark now = Mark::from(clock_.load(std::memory_order_relaxed));
    if ((now.tick - mark.tick) % Mark::ticks < burst_ticks) return;
    const int heat = detail::heated(detail::heat_of<16>(mark.score, now.score));
    entry.set_mark(
        Mark{now.score + static_cast<std::uint32_t>(heat), now.tick, mark.lives + 1}.packed());
  }

  void on_erase(Entry& entry, std::uint64_t hash) noexcept {
    const std::uint32_t era = Mark::from(clock_.load(std::memory_order_relaxed)).score;
    const int heat = detail::heat_of<16>(Mark::from(entry.mark()).score, era);
    history_.remember(hash, {heat, victim_note_}, era);
    // Dated long ago, so that a key which is erased and not evicted does not move the split.
    victim_note_ = note_of(false, -128);
    --size_;
  }

  Slot victim(Entries entries) noexcept {
    history_.fit(size_);
    has_evicted_ = true;
    for (;;) {
      const bool from_main = trial_.size < trial_target() && settle_main(entries);
      const Slot slot = queues_.pop(from_main ? main_ : trial_);
      Entry* entry = entries[slot];
      if (entry == nullptr) continue;
      if (!from_main && Mark::from(entry->mark()).lives > 0) {
        entry->set_mark(entry->mark() & ~Mark::lives_mask);
        queues_.push(main_, slot);
        continue;
      }
      evictions_[from_main ? 1 : 0].count(size_);
      victim_note_ = note_of(from_main, 0);
      settle_main(entries);
      __builtin_prefetch(entries[trial_.front]);
      return slot;
    }
  }

 private:
  /// An entry's mark. The clock has the same form, with the era as its score.
  struct Mark {
    static constexpr std::uint32_t ticks = 1U << 14;
    static constexpr std::uint32_t lives_mask = 3;

    static Mark from(std::uint32_t bits) noexcept {
      return {bits >> 16, (bits >> 2) % ticks, bits & lives_mask};
    }
    [[nodiscard]] std::uint32_t packed() const noexcept {
      return score << 16 | (tick % ticks) << 2 | lives;
    }

    std::uint32_t score;
    std::uint32_t tick;   // Of the last use that counted; 64 make a turnover of the stripe.
    std::uint32_t lives;  // Rounds of the main queue that it has earned.
  };

  static constexpr std::uint32_t max_lives = 2;
  static constexpr std::uint32_t burst_ticks = 2;  // Uses closer than this count as one.
  static constexpr float min_trial_share = 0.005F;
  static constexpr float max_trial_share = 0.9F;

  [[nodiscard]] std::uint32_t trial_target() const noexcept {
    return std::max(static_cast<std::uint32_t>(trial_share_ * static_cast<float>(size_)), 1U);
  }

  /// Which queue a key left, and when, counted in that queue's evictions.
  [[nodiscard]] unsigned note_of(bool from_main, int offset) const noexcept {
    const unsigned queue = from_main ? 1 : 0;
    return queue << 8 | (evictions_[queue].in<5>() + static_cast<unsigned>(offset)) % 256;
  }

  /// Adjusts the trial queue's share for a key that has returned. It shrinks faster than it grows,
  /// since a long trial queue protects less against loops and scans.
  void resize_trial(detail::History::Record past) noexcept {
    const bool from_main = past.note >> 8 != 0;
    // The note wraps round, but a key that has only just left the trial cannot have cooled much.
    if ((note_of(from_main, 0) - past.note) % 256 > 3 || (!from_main && past.heat <= -16)) return;
    trial_share_ = std::clamp(trial_share_ + (from_main ? -0.00375F : 0.0025F), min_trial_share,
                              max_trial_share);
  }

  /// Turns the main queue until its front has no lives left. Returns false if it is empty.
  bool settle_main(Entries entries) noexcept {
    // Bounded, because other threads may add lives as fast as this one takes them.
    for (std::size_t steps_left = std::size_t{max_lives} * main_.size; main_.size > 0;) {
      Entry* entry = entries[main_.front];
      if (entry == nullptr) {
        queues_.pop(main_);
        continue;
      }
      __builtin_prefetch(entries[queues_.second(main_)]);
      const std::uint32_t bits = entry->mark();
      score_to_beat_ = Mark::from(bits).score;
      if (Mark::from(bits).lives == 0 || steps_left-- == 0) return true;
      entry->set_mark(bits - 1);
      queues_.push(main_, queues_.pop(main_));
    }
    return false;
  }

  /// Heat halves in eight turnovers, and only while the stripe is full.
  void advance_clock() noexcept {
    insertions_.count(size_);
    if (std::exchange(has_evicted_, false)) replacements_.count(size_);
    const std::uint32_t now = Mark{replacements_.in<3>(), insertions_.in<6>(), 0}.packed();
    if (now != clock_.load(std::memory_order_relaxed)) clock_.store(now, std::memory_order_relaxed);
  }

  detail::SlotQueues::Queue trial_;
  detail::SlotQueues::Queue main_;
  std::uint32_t size_ = 0;
  std::uint32_t score_to_beat_ = 0;  // Of the main queue's next victim.
  float trial_share_ = min_trial_share;
  unsigned victim_note_ = 0;
  bool has_evicted_ = false;  // Since the last insertion.
  detail::StripeRelativeCounter insertions_;
  detail::StripeRelativeCounter replacements_;
  std::array<detail::StripeRelativeCounter, 2>
      evictions_;  // From the trial queue, and from the main one.
  alignas(detail::cache_line) std::atomic<std::uint32_t> clock_{0};  // All that a hit reads.
  detail::SlotQueues queues_;
  detail::History history_;
};

}  // namespace cachewright
