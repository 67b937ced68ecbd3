#pragma once

#include "cachewright/eviction/min_tree.hpp"
#include "cachewright/eviction/strategy.hpp"

namespace cachewright {

/// Evicts the entry that expires soonest, and among equals the one written first.
class Ttl {
 public:
  void reserve(std::size_t slots) { order_.reserve(slots); }
  void on_insert(Entry& entry, std::uint64_t /*hash*/) noexcept { on_replace(entry); }
  void on_hit(Entry& /*entry*/) noexcept {}

  void on_replace(Entry& entry) noexcept {
    constexpr int tie_bits = 63 - detail::instant_bits;
    const auto expiry = static_cast<std::uint64_t>(entry.expires_at());
    order_.set(entry.slot(), expiry << tie_bits | writes_++ % (std::uint64_t{1} << tie_bits));
  }

  void on_erase(Entry& entry, std::uint64_t /*hash*/) noexcept {
    order_.set(entry.slot(), detail::MinTree::unused);
  }

  Slot victim(Entries /*entries*/) noexcept { return static_cast<Slot>(order_.index_of_lowest()); }

 private:
  detail::MinTree order_;
  std::uint64_t writes_ = 0;
};

}  // namespace cachewright
