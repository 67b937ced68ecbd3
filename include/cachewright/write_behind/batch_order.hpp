#pragma once

// The order in which a batch's changes are tried.

#include <algorithm>
#include <deque>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "cachewright/write_behind/delivery.hpp"

namespace cachewright::detail {

/// Where no row affects another, erases go first, so that each kind takes one call.
[[nodiscard]] inline std::vector<Delivery::Item*> in_order(std::vector<Delivery::Item>& items,
                                                           WriteRules::Merging merging) {
  std::vector<Delivery::Item*> line;
  line.reserve(items.size());
  for (Delivery::Item& item : items) line.push_back(&item);
  const auto is_put = [](const Delivery::Item* item) { return item->change.value.has_value(); };
  if (merging != WriteRules::Merging::free || std::ranges::all_of(line, is_put)) return line;
  std::vector<Delivery::Item*> early;
  std::vector<Delivery::Item*> late;
  std::unordered_set<std::string_view> put_rows;
  for (Delivery::Item* item : line) {
    if (is_put(item)) put_rows.insert(item->change.row);
    (put_rows.contains(item->change.row) ? late : early).push_back(item);
  }
  early.insert(early.end(), late.begin(), late.end());
  return early;
}

/// Retries changes that may have been refused only because they were merged. In place of a refused
/// change, it tries the puts that were merged into it, newest first, so that the store ends up as
/// if each had been written through. Where rows affect each other in unknown ways, merging has also
/// changed their order, so the refused changes themselves are tried again.
class MergeFallback {
 public:
  MergeFallback(Delivery& delivery, ChangeLog& log, WriteRules::Merging merging)
      : delivery_{delivery}, log_{log}, merging_{merging} {}

  /// Handles the changes that have been refused since the last call.
  void retry_refused() {
    if (!has_merged_) return;
    find_refused();
    for (int round = 0; round < most_rounds && !delivery_.is_stopped(); ++round) {
      const std::size_t stored = delivery_.stored;
      const bool has_earlier = try_earlier_puts();
      if (merging_ == WriteRules::Merging::between_erases) try_again();
      if (!has_earlier && delivery_.stored == stored) break;
    }
    for (const Refused& refused : refused_) {
      if (!delivery_.is_stopped()) refused.item->replaced_from = refused.oldest_failed;
    }
  }

 private:
  using Item = Delivery::Item;

  struct Refused {
    Item* item;
    /// The oldest of its puts that has been tried; zero once one is stored.
    std::int64_t tried = item->change.number;
    /// The oldest that has failed, and not for good.
    std::int64_t oldest_failed = item->change.number;
  };

  static constexpr int most_rounds = 8;

  /// Only a row's last change gets another chance, or an older one could land on a newer.
  void find_refused() {
    refused_.clear();
    std::vector<Item>& items = delivery_.items();
    const auto first = items.begin() + seen_;
    const auto undone = std::find_if_not(first, items.end(), std::mem_fn(&Item::is_done));
    seen_ = undone - items.begin();
    if (std::none_of(first, undone, [](const Item& item) { return item.refusal.has_value(); }))
      return;
    std::unordered_set<std::string_view> later_rows;
    for (const Item& later : std::span{undone, items.end()}) {
      if (later.is_done) later_rows.insert(later.change.row);
    }
    for (auto item = std::make_reverse_iterator(undone); item.base() != first; ++item) {
      if (later_rows.insert(item->change.row).second && item->refusal)
        refused_.push_front({&*item});
    }
  }

  /// Returns whether there were any.
  bool try_earlier_puts() {
    std::deque<Item> earlier;
    std::vector<Item*> line;
    std::vector<Refused*> owners;
    for (Refused& refused : refused_) {
      const Change& last = refused.item->change;
      if (!refused.item->refusal || refused.tried <= last.place) continue;
      log_.history(last.row, [&](Change change) {
        if (change.number >= refused.tried) return true;
        refused.tried = change.value ? change.number : 0;
        if (refused.tried < last.place) return false;
        line.push_back(&earlier.emplace_back(delivery_.inspected(std::move(change))));
        owners.push_back(&refused);
        return false;
      });
    }
    delivery_.deliver_again(line);
    for (std::size_t at = 0; at < line.size(); ++at) {
      const std::optional<WriteFailure>& refusal = line[at]->refusal;
      if (!refusal) owners[at]->tried = 0;
      if (refusal && !refusal->is_final()) owners[at]->oldest_failed = line[at]->change.number;
    }
    return !line.empty();
  }

  /// Copies are tried, so that a refusal stands until the store has the change.
  void try_again() {
    std::deque<Item> copies;
    std::vector<Item*> line;
    std::vector<Item*> originals;
    for (const Refused& refused : refused_) {
      if (!refused.item->refusal) continue;
      line.push_back(&copies.emplace_back(delivery_.inspected(refused.item->change)));
      originals.push_back(refused.item);
    }
    delivery_.deliver_again(line);
    for (std::size_t at = 0; at < line.size(); ++at) {
      if (line[at]->is_done && !line[at]->refusal) originals[at]->refusal.reset();
    }
  }

  Delivery& delivery_;
  ChangeLog& log_;
  const WriteRules::Merging merging_;
  const bool has_merged_ = std::ranges::any_of(
      delivery_.items(), [](const Item& item) { return item.change.place < item.change.number; });
  std::ptrdiff_t seen_ = 0;  // How many of the batch's changes have been handled.
  std::deque<Refused> refused_;
};

}  // namespace cachewright::detail
