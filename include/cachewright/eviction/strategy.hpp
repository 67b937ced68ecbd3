#pragma once

#include <algorithm>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>

#include "cachewright/core/time.hpp"
#include "cachewright/runtime/hazard.hpp"

namespace cachewright {

/// An entry's number within its stripe: small, reused after removal, and kept across overwrites,
/// so that a strategy can index plain vectors by it.
using Slot = std::uint32_t;

/// What a strategy sees of a cached entry.
class Entry : public detail::Counted {
 public:
  [[nodiscard]] Slot slot() const noexcept { return static_cast<Slot>(fixed_ % slot_limit); }
  [[nodiscard]] Instant expires_at() const noexcept {
    return static_cast<Instant>(fixed_ >> slot_bits) & detail::end_of_time;
  }

  /// 32 bits for the strategy's own use: zero at first, and kept across overwrites.
  [[nodiscard]] std::uint32_t mark() const noexcept {
    return mark_.load(std::memory_order_relaxed);
  }

  /// Safe on any thread, though one of two racing calls is lost. Writes only a change, so that
  /// hot entries stay shared between cores.
  void set_mark(std::uint32_t value) noexcept {
    if (mark() != value) mark_.store(value, std::memory_order_relaxed);
  }

 protected:
  static constexpr int slot_bits = 63 - detail::instant_bits;

  static constexpr std::uint64_t slot_limit = std::uint64_t{1} << slot_bits;

  void set_slot(Slot slot) noexcept { fixed_ = fixed_ / slot_limit * slot_limit | slot; }

  void set_expiry(Instant expiry) noexcept {
    fixed_ ^= static_cast<std::uint64_t>(expires_at() ^ std::max<Instant>(expiry, 0)) << slot_bits;
  }

  void make_conditional() noexcept { fixed_ |= std::uint64_t{1} << 63; }
  [[nodiscard]] bool is_conditional() const noexcept { return fixed_ >> 63 != 0; }

  /// Unexpired and unconditional, in one comparison.
  [[nodiscard]] bool is_plainly_live(Instant now) const noexcept {
    return now < static_cast<Instant>(fixed_) >> slot_bits;
  }

 private:
  std::atomic<std::uint32_t> mark_{0};
  std::uint64_t fixed_ = 0;  // From the top: whether it has conditions, its expiry, its slot.
};

/// A stripe's entries by slot. Unused slots are null.
using Entries = std::span<Entry* const>;

/// Decides which entry leaves a full stripe. Each stripe has its own instance.
///
/// `on_hit` may run on many threads at once, beside the other calls and even just after the
/// entry's `on_erase`; it should touch only the entry's mark and atomics. The others run under the
/// stripe's lock. None may call the cache, or keep a pointer to an entry.
///
/// An overwrite keeps the slot and mark, and calls `on_replace(entry)` where there is one, else
/// `on_hit`. `hash` identifies the key, also after its entry has gone.
template <class S>
concept EvictionStrategy =
    std::default_initializable<S> &&
    requires(S strategy, Entry& entry, std::uint64_t hash, std::size_t slots, Entries entries) {
      /// Makes room for slots below `slots`, which only grows. The one call that may throw.
      strategy.reserve(slots);
      // These run half way through a change to the table, where a throw could not be undone.
      { strategy.on_insert(entry, hash) } noexcept;
      { strategy.on_hit(entry) } noexcept;
      { strategy.on_erase(entry, hash) } noexcept;
      /// Names a slot in use, for which `on_erase` follows. Never called on an empty stripe.
      { strategy.victim(entries) } noexcept -> std::same_as<Slot>;
    };

}  // namespace cachewright
