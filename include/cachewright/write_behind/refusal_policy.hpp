#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "cachewright/write_behind/delivery.hpp"

namespace cachewright::detail {

/// Decides which refused changes wait, and which become dead letters.
class RefusalPolicy {
 public:
  using Kind = WriteFailure::Kind;

  /// How long a change waits for another cache's row, or for a codec.
  static constexpr Duration longest_wait{60'000};

  /// Call it once for each whole batch from the line. Returns whether its refusals should count as
  /// an outage: the store took nothing, and either keeps giving the same reason or gave only errors
  /// that do not blame a row.
  bool is_outage(Delivery& delivery) {
    const auto& items = delivery.items();
    // An erase proves little, since there may have been no such row.
    const bool has_puts = std::ranges::any_of(items, is_put);
    std::map<std::string_view, std::size_t> rejections;
    for (const Delivery::Item& item : items) {
      if (is_put(item) != has_puts) continue;
      if (!item.refusal) {
        on_stored();
        return false;
      }
      if (item.refusal->kind == Kind::rejected || item.refusal->kind == Kind::duplicate)
        ++rejections[item.refusal->reason];
    }
    for (const auto& [reason, count] : rejections) {
      if (reason != reason_ && count < same_reason_count_) continue;
      same_reason_count_ =
          count + (std::exchange(reason_, reason) == reason ? same_reason_count_ : 0);
    }
    const auto needs_mending = [](const Delivery::Item& item) {
      return item.refusal &&
             (item.refusal->kind == Kind::other || item.refusal->kind == Kind::of_schema);
    };
    return delivery.stored == 0 && (suspects_store() || std::ranges::all_of(items, needs_mending));
  }

  void on_stored() noexcept { same_reason_count_ = 0; }

  struct BacklogState {
    Instant now;
    bool follows_waiting;      // An older change is waiting.
    bool has_lagging_sibling;  // Another cache has yet to flush what may be its parent.
  };

  [[nodiscard]] Fate fate_of(std::int64_t number, const WriteFailure& failure,
                             const BacklogState& backlog) {
    const Kind kind = failure.kind;
    const Instant now = backlog.now;
    const bool may_be_transient = kind == Kind::foreign_key || kind == Kind::of_codec ||
                                  (kind == Kind::duplicate && backlog.follows_waiting);
    if (may_be_transient &&
        now < deadlines_.emplace(number, after(now, longest_wait)).first->second)
      return Fate::waiting;
    if (kind == Kind::foreign_key && backlog.has_lagging_sibling) return Fate::waiting;
    if (kind == Kind::undecodable || kind == Kind::of_codec) return end(number, Fate::unreadable);
    const bool is_final = kind == Kind::foreign_key || failure.is_final();
    return is_final && !suspects_store() ? end(number, Fate::rejected) : Fate::waiting;
  }

  /// No change before this number is waiting any more.
  void forget_before(std::int64_t number) {
    deadlines_.erase(deadlines_.begin(), deadlines_.lower_bound(number));
  }

 private:
  static bool is_put(const Delivery::Item& item) noexcept { return item.change.value.has_value(); }

  Fate end(std::int64_t number, Fate fate) {
    deadlines_.erase(number);
    return fate;
  }

  /// Several consecutive rows that are rejected for the same reason suggest that the store is at
  /// fault, and not the rows.
  [[nodiscard]] bool suspects_store() const noexcept { return same_reason_count_ >= 4; }

  std::map<std::int64_t, Instant> deadlines_;
  std::string reason_;
  std::size_t same_reason_count_ = 0;
};

}  // namespace cachewright::detail
