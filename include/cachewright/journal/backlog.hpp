#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <vector>

#include "cachewright/core/scoped.hpp"
#include "cachewright/journal/storage.hpp"
#include "cachewright/runtime/clock.hpp"

namespace cachewright::detail::journal {

/// Hands changes out and takes the results back, as `ChangeLog` describes, and keeps the file
/// small.
class Backlog {
 public:
  Backlog(const std::filesystem::path& path, const JournalOptions& options)
      : storage{path, options}, batch_bytes_{std::min(options.max_bytes / 4, most_batch_bytes)} {}
  Backlog(const Backlog&) = delete;
  Backlog& operator=(const Backlog&) = delete;

  /// If it is quick, rewrites the file with only the pending changes and the dead letters.
  ~Backlog() {
    stop_at = Deadline{};
    tidier_.cancel();
    stop_at = Deadline::max();
    if (storage.line().end != opened_end_ && live_bytes() <= most_batch_bytes)
      storage.attempt("cannot be shortened", [&] { storage.rewrite(rewrite()); });
  }

  void append(ChangeGroups groups) {
    if (storage.append(groups) >= merge_at_.load(std::memory_order_relaxed) &&
        !is_tidy_due_.exchange(true)) {
      tidier_.run_by(precise_now());
    }
  }

  /// Asks for the file to be shortened, and waits up to 100 ms for that. There may still be no
  /// room.
  void await_room(Deadline deadline) {
    std::unique_lock lock{room_mutex_};
    needs_room_ = true;
    tidier_.run_by(precise_now());
    rewritten_.wait_until(lock, std::min(deadline, deadline_in(Duration{100})));
  }

  void history(const std::string& row, const std::function<bool(Change)>& visit) const {
    const std::uint64_t hash = row_hash(row);
    std::int64_t oldest = std::numeric_limits<std::int64_t>::max();
    std::optional<Line> line;
    for (std::optional<std::uint64_t> offset;;) {
      storage.read([&](const Contents& contents) {
        if (!line || line->file != contents.file) offset = RowIndex::most_offset;
        line.emplace(contents);
        offset = contents.pending_before(hash, offset.value_or(0));
      });
      if (!offset || !line) return;
      FrameReader reader = line->reader(FrameReader::for_one);
      const ChangeView change = reader.at(*offset).change();
      // A rewrite makes this start over, and numbers a merged change by its oldest part.
      if (change.row != row || change.number >= oldest) continue;
      oldest = change.number;
      if (!visit(change.copy())) return;
    }
  }

  void merge_by(const WriteRules& rules) {
    const std::scoped_lock lock{storage.upkeep};
    rules_ = rules;
  }

  [[nodiscard]] Batch next(std::size_t count) {
    const std::scoped_lock lock{storage.upkeep};
    const Line line = storage.line();
    Batch batch{{}, front_number() + 1, line.last_number};
    Merger merger{rules_};
    line.reader(FrameReader::for_many).for_each_change(line.front, [&](const Frame& frame) {
      batch.is_full = merger.count() >= count ||
                      (merger.count() > 0 && frame.end() - line.front > batch_bytes_);
      if (batch.is_full) batch.last = frame.head.number - 1;
      if (!batch.is_full) merger.add(frame);
      return !batch.is_full;
    });
    const SetAside& aside = storage.aside();
    merger.for_each_kept(line, [&](const ChangeView& change, std::int64_t place) {
      batch.changes.emplace_back(change.copy()).place = place;
      if (!aside.waiting().empty() && aside.has(row_hash(change.row), Fate::waiting))
        batch.meets_waiting = true;
    });
    handed_out_ = batch.last;
    return batch;
  }

  void put_back() {
    const std::scoped_lock lock{storage.upkeep};
    handed_out_ = 0;
  }

  [[nodiscard]] Batch waiting_from(std::int64_t first, std::size_t count) {
    const std::scoped_lock lock{storage.upkeep};
    const Line line = storage.line();
    const SetAside& aside = storage.aside();
    FrameReader reader = line.reader(FrameReader::for_one);
    Batch batch{{}, first, first - 1};
    std::uint64_t bytes = 0;
    for (auto each = aside.waiting().lower_bound(first); each != aside.waiting().end(); ++each) {
      batch.is_full = batch.changes.size() == count || bytes > batch_bytes_;
      if (batch.is_full) break;
      const SetAside::Entry& entry = aside.all().at(*each);
      batch.last = batch.changes.emplace_back(reader.at(entry.offset).change().copy()).number;
      bytes += entry.size;
    }
    return batch;
  }

  [[nodiscard]] std::vector<std::string> keys_in(const Progress& progress) {
    const std::scoped_lock lock{storage.upkeep};
    std::vector<std::string> keys;
    if (!fits(progress)) return keys;
    const Line line = storage.line();
    FrameReader reader = line.reader(FrameReader::for_one);
    const std::int64_t last_waiting = progress.is_of_retry ? progress.last : 0;
    for (const std::int64_t number : storage.aside().waiting_between(progress.first, last_waiting))
      keys.emplace_back(reader.at(storage.aside().all().at(number).offset).change().key);
    line.reader(FrameReader::for_many).for_each_change(line.front, [&](const Frame& frame) {
      if (frame.head.number <= progress.last) keys.emplace_back(frame.change().key);
      return frame.head.number <= progress.last;
    });
    return keys;
  }

  void settle(const Progress& progress) {
    const std::scoped_lock lock{storage.upkeep};
    if (!fits(progress)) return;
    Refusals refusals;
    for (const Refusal& refusal : progress.refusals)
      refusals.emplace(refusal.replaced_from, &refusal);
    {
      const OnExit saving{[&] { save(); }};  // Also what was done before a failure.
      if (progress.is_of_retry) settle_waiting(progress, refusals);
      if (progress.last > front_number()) settle_line(progress.last, refusals);
    }
    tidy();
  }

  /// Returns whether the file has all that was settled.
  [[nodiscard]] bool try_save() {
    if (is_saved_) return true;
    const std::scoped_lock lock{storage.upkeep};
    save();
    return is_saved_;
  }

  void supersede(const std::string& row) {
    if (storage.dead == 0) return;
    const std::scoped_lock lock{storage.upkeep};
    storage.change([&](Contents& contents) { contents.aside.supersede(row_hash(row)); });
    save();
  }

  /// With `upkeep`.
  [[nodiscard]] Rewrite rewrite() const { return {rules_, handed_out_, stop_at}; }

  Storage storage;
  /// A rewrite is given up at this time.
  std::atomic<Deadline> stop_at{Deadline::max()};

 private:
  using Refusals = std::map<std::int64_t, const Refusal*>;  // By the first change of each.

  static constexpr std::uint64_t most_batch_bytes = std::uint64_t{8} << 20;
  /// A smaller file is not worth rewriting, unless it is full.
  static constexpr std::uint64_t small_file = std::uint64_t{2} << 20;

  [[nodiscard]] std::int64_t front_number() const {
    return storage.read([](const Contents& contents) { return contents.header.settled; });
  }

  /// Whether `progress` can apply to this journal. A receipt may be from another copy of it.
  [[nodiscard]] bool fits(const Progress& progress) const {
    const Line line = storage.line();
    bool leaves_gap = false;
    line.reader(FrameReader::for_one).for_each_change(line.front, [&](const Frame& first) {
      leaves_gap = first.head.number < progress.first;
      return false;
    });
    return !leaves_gap && progress.last <= line.last_number;
  }

  [[nodiscard]] std::uint64_t live_bytes() const {
    const Line line = storage.line();
    return first_frame + line.end - line.front + storage.aside().bytes();
  }

  void save() noexcept {
    bool has_saved = false;
    storage.attempt("cannot note what was flushed, so a crash would repeat it", [&] {
      storage.save();
      has_saved = true;
    });
    is_saved_ = has_saved;
  }

  void settle_waiting(const Progress& progress, const Refusals& refusals) {
    storage.change([&](Contents& contents) {
      SetAside& aside = contents.aside;
      for (const std::int64_t number : aside.waiting_between(progress.first, progress.last)) {
        SetAside::Entry entry = aside.all().at(number);
        if (const auto refusal = refusals.find(number); refusal == refusals.end()) {
          aside.supersede(entry.row, number + 1);
        } else if (refusal->second->fate != Fate::waiting) {
          entry.fate = refusal->second->fate;
          entry.reason = refusal->second->reason;
          aside.set(number, std::move(entry));
        }
      }
    });
  }

  void settle_line(std::int64_t last, const Refusals& refusals) {
    const Line line = storage.line();
    const bool is_plain = refusals.empty() && storage.aside().all().empty();
    std::map<std::uint64_t, const Refusal*> by_row;
    const auto leave = [&](const Frame& frame) {
      const std::uint64_t row = row_hash(frame.change().row);
      if (const auto first = refusals.find(frame.head.number); first != refusals.end())
        by_row[row] = first->second;
      const auto refused = by_row.find(row);
      const bool is_refused =
          refused != by_row.end() && frame.head.number <= refused->second->number;
      leave_line(frame, row, is_refused ? refused->second : nullptr);
    };
    const std::uint64_t front =
        line.reader(FrameReader::for_many).for_each_change(line.front, [&](const Frame& frame) {
          if (frame.head.number <= last && !is_plain) leave(frame);
          return frame.head.number <= last;
        });
    storage.change([&](Contents& contents) { contents.move_front(last, front); });
    if (last >= handed_out_) handed_out_ = 0;
  }

  void leave_line(const Frame& frame, std::uint64_t row, const Refusal* refusal) {
    const std::int64_t number = frame.head.number;
    storage.change([&](Contents& contents) {
      if (refusal == nullptr) return contents.aside.supersede(row, number);
      const Fate fate = number == refusal->number ? refusal->fate : Fate::waiting;
      contents.aside.set(
          number, {{frame.offset, fate, false, refusal->reason}, row, frame.end() - frame.offset});
    });
  }

  Instant tidy_in_background() noexcept {
    const std::scoped_lock lock{storage.upkeep};
    tidy();
    is_tidy_due_ = false;
    return end_of_time;
  }

  /// Rewrites the file once that frees a good part of it, so that each byte is copied few times.
  void tidy() noexcept {
    storage.attempt("cannot be shortened", [&] {
      const Line line = storage.line();
      const bool needs_room = needs_room_;
      if ((line.end < small_file && !needs_room) || has_passed(stop_at)) return;
      std::uint64_t dead_bytes = line.end - std::min(line.end, live_bytes());
      std::uint64_t enough = needs_room ? line.end / 8 : line.end / 2;
      if (dead_bytes < enough && line.end >= (needs_room ? merged_at_ / 8 * 9 : merge_at_.load())) {
        note_merged(line.end);
        dead_bytes += is_merging_worthwhile_ ? line.end : rewrite().savings(line);
        enough = std::min(enough, line.end / 4);
      }
      if (dead_bytes >= enough) shorten(line.front == line.end);
    });
  }

  void shorten(bool is_line_empty) {
    if (!is_line_empty && precise_now() < failed_until_) return;
    const std::uint64_t before = live_bytes();
    note_merged(storage.line().end);
    try {
      storage.rewrite(rewrite());
    } catch (const DiskFailure& failure) {
      failed_until_ = after(precise_now(), Duration{1000});
      if (!failure.is_full || !is_line_empty) throw;
      storage.give_up_reserve();
      storage.rewrite(rewrite());
    }
    note_merged(storage.line().end);
    is_merging_worthwhile_ = merged_at_ < before / 4 * 3;
    const std::scoped_lock lock{room_mutex_};
    needs_room_ = false;
    rewritten_.notify_all();
  }

  void note_merged(std::uint64_t end) noexcept {
    merged_at_ = end;
    merge_at_ = std::max(2 * end, small_file);
  }

  const std::uint64_t batch_bytes_;
  const std::uint64_t opened_end_ = storage.line().end;
  WriteRules rules_{WriteRules::Merging::none};  // Guarded by `upkeep`, as are the next four.
  std::int64_t handed_out_ = 0;
  std::uint64_t merged_at_ = 0;  // The file's end when merging was last tried.
  // Merging saved a lot last time, so the savings need not be estimated first.
  bool is_merging_worthwhile_ = false;
  Instant failed_until_ = 0;
  std::atomic<std::uint64_t> merge_at_{small_file};
  std::atomic<bool> is_saved_{true};
  std::atomic<bool> is_tidy_due_{false};
  std::atomic<bool> needs_room_{false};
  std::mutex room_mutex_;
  ConditionVariable rewritten_;
  Job tidier_{Clock{nullptr}, Work::user_code, [this] { return tidy_in_background(); }};
};

}  // namespace cachewright::detail::journal
