#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "cachewright/write_behind/delivery.hpp"

namespace cachewright::detail {

/// Decides which refused changes wait, and which become dead letters.
class Verdicts {
 public:
  using Kind = WriteFailure::Kind;

  /// How long a change waits for another cache's row, or for a codec.
  static constexpr Duration patience{60'000};

  /// Call it once for each batch from the line. Returns whether its refusals are an outage: the
  /// store took nothing, and gave every row the same error.
  bool is_outage(Delivery& delivery) {
    const auto& items = delivery.items();
    if (delivery.stored > 0 || items.empty() || !items.front().refusal) {
      alike_ = 0;
      return false;
    }
    const WriteFailure& first = *items.front().refusal;
    const bool are_alike = std::ranges::all_of(items, [&](const Delivery::Item& item) {
      return item.refusal && item.refusal->reason == first.reason;
    });
    if (are_alike && (first.kind == Kind::other || first.kind == Kind::of_schema)) return true;
    if (!are_alike || std::exchange(reason_, first.reason) != first.reason) alike_ = 0;
    if (are_alike && first.kind == Kind::rejected) alike_ += items.size();
    return is_in_doubt();
  }

  /// `follows_waiting` says whether an older change is waiting.
  [[nodiscard]] Fate fate_of(std::int64_t number, const WriteFailure& failure, bool follows_waiting,
                             Instant now) {
    const Kind kind = failure.kind;
    const bool may_pass = kind == Kind::foreign_key || kind == Kind::of_codec ||
                          (kind == Kind::duplicate && follows_waiting);
    if (may_pass && now < deadlines_.emplace(number, after(now, patience)).first->second)
      return Fate::waiting;
    deadlines_.erase(number);
    if (kind == Kind::misfit || kind == Kind::of_codec) return Fate::unreadable;
    const bool is_final = kind == Kind::foreign_key || kind == Kind::duplicate ||
                          (kind == Kind::rejected && !(is_in_doubt() && failure.reason == reason_));
    return is_final ? Fate::rejected : Fate::waiting;
  }

  /// No change before this number is waiting any more.
  void forget_before(std::int64_t number) {
    deadlines_.erase(deadlines_.begin(), deadlines_.lower_bound(number));
  }

 private:
  /// So many rows in a row, rejected alike, say more about the store than about the rows.
  [[nodiscard]] bool is_in_doubt() const noexcept { return alike_ >= 4; }

  std::map<std::int64_t, Instant> deadlines_;
  std::string reason_;
  std::size_t alike_ = 0;
};

}  // namespace cachewright::detail
