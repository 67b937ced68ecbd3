#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/journal/backlog.hpp"

namespace cachewright::detail::journal {

/// What an operator does to a journal. The flusher waits for as long as this exists.
class Repairs {
 public:
  using Key = std::optional<std::string>;  // A key's text, or nothing for every key.

  explicit Repairs(Backlog& backlog) : backlog_{backlog}, lock_{backlog.storage.upkeep} {}

  void list(const std::function<void(const JournalRow&)>& visit) const {
    for_each_set_aside({}, false, [&](Change change, const SetAside::Entry& entry) {
      visit({std::move(change.key), std::move(change.value), std::nullopt, false, entry.reason});
    });
    for_each_in_line([&](const ChangeView& change) {
      visit({std::string{change.key}, std::optional<std::string>{change.value}});
    });
    for_each_set_aside({}, true, [&](const Change& change, const SetAside::Entry& entry) {
      visit({change.key, change.value, entry.reason, is_superseded(change, entry)});
    });
  }

  /// A crash between the two steps leaves a dead letter that is superseded by its own retry.
  std::uint64_t retry_dead(const Key& key) const {
    std::vector<std::int64_t> numbers;
    std::vector<Change> changes;
    const auto append = [&] {
      const std::span<const Change> group{changes};
      storage_.append({&group, 1});
      changes.clear();
    };
    for_each_set_aside(key, true, [&](Change change, const SetAside::Entry& entry) {
      if (is_superseded(change, entry)) return;
      numbers.push_back(change.number);
      changes.push_back(std::move(change));
      if (changes.size() == 1024) append();
    });
    append();
    return release(numbers);
  }

  std::uint64_t drop_dead(const Key& key) const { return drop_set_aside(key, true); }

  std::uint64_t drop_pending(const std::string& key) const {
    std::uint64_t in_line = 0;
    for_each_in_line([&](const ChangeView& change) { in_line += change.key == key ? 1U : 0U; });
    if (in_line > 0) {
      Rewrite without = backlog_.rewrite();
      without.dropped_key = key;
      storage_.rewrite(without);
    }
    return in_line + drop_set_aside(key, false);
  }

 private:
  template <class Visit>
  void for_each_in_line(Visit visit) const {
    const Line line = storage_.line();
    line.reader(FrameReader::for_many).for_each_change(line.front, [&](const Frame& frame) {
      return visit(frame.change()), true;
    });
  }

  template <class Visit>
  void for_each_set_aside(const Key& key, bool is_dead, Visit visit) const {
    const Line line = storage_.line();
    FrameReader reader = line.reader(FrameReader::for_one);
    for (const auto& [number, entry] : storage_.aside().all()) {
      if ((entry.fate != Fate::waiting) != is_dead) continue;
      const ChangeView change = reader.at(entry.offset).change();
      if (!key || change.key == *key) visit(change.copy(), entry);
    }
  }

  /// A later dead letter for the same row supersedes this one only until it is dropped.
  [[nodiscard]] bool is_superseded(const Change& dead, const SetAside::Entry& entry) const {
    bool has_later = storage_.aside().of_row(entry.row).back() > dead.number;
    backlog_.history(dead.row, [&](const Change& newest) {
      has_later = has_later || newest.number > dead.number;
      return false;
    });
    return entry.is_superseded || has_later;
  }

  std::uint64_t drop_set_aside(const Key& key, bool is_dead) const {
    std::vector<std::int64_t> numbers;
    for_each_set_aside(key, is_dead, [&](const Change& change, const SetAside::Entry&) {
      numbers.push_back(change.number);
    });
    return release(numbers);
  }

  std::uint64_t release(const std::vector<std::int64_t>& numbers) const {
    storage_.change([&](Contents& contents) {
      for (const std::int64_t number : numbers) contents.aside.release(number);
    });
    try {
      storage_.save();
    } catch (const DiskFailure& failure) {
      if (!failure.is_full) throw;
      storage_.give_up_reserve();
      storage_.rewrite(backlog_.rewrite());
    }
    return numbers.size();
  }

  Backlog& backlog_;
  Storage& storage_ = backlog_.storage;
  const std::scoped_lock<std::mutex> lock_;
};

}  // namespace cachewright::detail::journal
