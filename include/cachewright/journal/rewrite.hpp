#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "cachewright/journal/draft.hpp"
#include "cachewright/journal/merger.hpp"

namespace cachewright::detail::journal {

/// Copies the changes that are still in line to a new file, merging them as the rules allow.
struct Rewrite {
  /// About how many bytes merging would save.
  [[nodiscard]] std::uint64_t savings(const Line& line) const {
    double changes = 0;
    double kept = 0;
    merge(
        line, [&](const Frame&) { return ++changes, true; },
        [&](const Merger& merger) { kept += static_cast<double>(merger.count()); });
    const auto bytes = static_cast<double>(line.end - line.front);
    return changes > 0 ? static_cast<std::uint64_t>(bytes * (1 - kept / changes)) : 0;
  }

  void copy(const Line& line, Draft& draft) const {
    merge(
        line, [&](const Frame& frame) { return frame.change().key != dropped_key; },
        [&](const Merger& merger) {
          merger.for_each_kept(line, [&](ChangeView change, std::int64_t place) {
            change.number = place;
            draft.add(change);
          });
        });
  }

  /// Merges a window at a time, which bounds the memory.
  template <class IsWanted, class OnWindow>
  void merge(const Line& line, IsWanted is_wanted, OnWindow on_window) const {
    constexpr std::size_t window = std::size_t{1} << 18;
    const WriteRules keep_all{WriteRules::Merging::none};
    FrameReader reader = line.reader(FrameReader::for_many);
    bool is_handed_out = true;
    for (std::uint64_t offset = line.front; offset < line.end;) {
      if (has_passed(stop_at)) throw Error{"the journal is being closed"};
      Merger merger{is_handed_out ? keep_all : rules};
      offset = reader.for_each_change(offset, [&](const Frame& frame) {
        if (is_handed_out ? frame.head.number > handed_out : merger.count() == window) return false;
        if (is_wanted(frame)) merger.add(frame);
        return true;
      });
      on_window(merger);
      is_handed_out = false;
    }
  }

  const WriteRules& rules;
  /// Changes up to this number stay as they are, since the flusher knows them by their numbers.
  std::int64_t handed_out;
  const std::atomic<Deadline>& stop_at;
  std::optional<std::string> dropped_key{};
};

}  // namespace cachewright::detail::journal
