#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "cachewright/core/any_key.hpp"
#include "cachewright/runtime/latch.hpp"

namespace cachewright::detail {

/// Keeps a cache's asynchronous writes to each key in the order in which they were asked for. So a
/// slow key also takes only one thread. Keys with the same hash share a line. Thread-safe.
class WriteOrder {
 public:
  /// A place in the line of each key, until `leave`.
  class Ticket {
   public:
    explicit Ticket(WriteOrder& order) noexcept : order_{order} {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() { leave(); }

    /// Only once.
    void join(AnyKeys keys) {
      places_.reserve(keys.size());
      const std::scoped_lock lock{order_.mutex_};
      auto& lines = order_.lines_;
      for (const AnyKey& key : keys) {
        const auto end = lines.upper_bound(key.hash);
        const bool has_line = end != lines.begin() && std::prev(end)->first == key.hash;
        if (has_line && std::prev(end)->second == this) continue;
        places_.push_back(lines.emplace_hint(end, key.hash, this));
        lines_behind_others_ += has_line ? 1 : 0;
      }
      if (lines_behind_others_ == 0) first_.open();
    }

    /// Opens once it is first in every line.
    [[nodiscard]] Latch& first() noexcept { return first_; }

    void leave() noexcept {
      if (places_.empty()) return;
      const std::scoped_lock lock{order_.mutex_};
      auto& lines = order_.lines_;
      for (const auto place : places_) {
        const std::uint64_t hash = place->first;
        const bool was_first = place == lines.begin() || std::prev(place)->first != hash;
        const auto next = lines.erase(place);
        if (!was_first || next == lines.end() || next->first != hash) continue;
        if (--next->second->lines_behind_others_ == 0) next->second->first_.open();
      }
      places_.clear();
    }

   private:
    WriteOrder& order_;
    std::vector<std::multimap<std::uint64_t, Ticket*>::iterator> places_;
    std::size_t lines_behind_others_ = 0;
    Latch first_;
  };

 private:
  std::mutex mutex_;  // Guards the lines and the tickets' counts.
  std::multimap<std::uint64_t, Ticket*> lines_;
};

}  // namespace cachewright::detail
