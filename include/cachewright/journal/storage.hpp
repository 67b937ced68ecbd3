#pragma once

// A journal's file, while it is in use. Three locks keep its users out of each other's way, and
// are taken in this order:
//
// - `upkeep` is for whoever moves the front, changes what is set aside, or rewrites the file. Its
//   holder may read those without another lock.
// - `append_mutex_` is for the end of the file, and is held during an append's sync.
// - `contents_mutex_` is held only for moments, never during I/O. It is the only one that reads
// take.

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include "cachewright/journal/group_commit.hpp"
#include "cachewright/journal/opening.hpp"
#include "cachewright/journal/rewrite.hpp"

namespace cachewright::detail::journal {

class Storage {
 public:
  Storage(const std::filesystem::path& path, const JournalOptions& options)
      : options_{options}, opening_{path}, contents_{opening_.open()} {
    contents_.header.unsynced_since = syncs() ? 0 : this_boot();
    publish_counts();
    if (opening_.warning) warn(*opening_.warning);
    attempt("cannot be written to", [&] {
      if (opening_.warning) log_.erase_tail();
      sync_all();
    });
  }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  ~Storage() {
    attempt("cannot be closed", [&] {
      write_notes();
      sync_all();
      opening_.mark_as_closed();
      log_.take_reserve();  // The disk may be full by the next start.
    });
  }

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return opening_.path(); }

  /// Returns `use(contents)`, which must be quick. To change them, hold `upkeep`.
  template <class Use>
  auto read(Use use) const {
    const std::scoped_lock lock{contents_mutex_};
    return use(contents_);
  }

  template <class Use>
  void change(Use use) {
    const std::scoped_lock lock{contents_mutex_};
    use(contents_);
    publish_counts();
  }

  [[nodiscard]] Line line() const {
    return read([](const Contents& contents) { return Line{contents}; });
  }

  /// For the holder of `upkeep`.
  [[nodiscard]] const SetAside& aside() const noexcept { return contents_.aside; }

  /// All of the groups or none. Returns the new end of the file.
  std::uint64_t append(ChangeGroups groups) {
    const std::scoped_lock lock{append_mutex_};
    frames_.clear();
    appended_.clear();
    for (const auto group : groups) {
      for (const Change& each : group)
        appended_.emplace_back(row_hash(each.row),
                               frames_.add(ChangeView::of(each, ++last_number_)));
    }
    if (appended_.empty()) return log_.end();
    // What is in the file must get into the index.
    change([&](Contents& contents) { contents.line.reserve(appended_.size()); });
    const std::uint64_t start = log_.append_changes(frames_);
    change([&](Contents& contents) {
      for (const auto& [row, offset] : appended_) contents.line.add(row, start + offset);
      contents.end = log_.end();
      contents.last_number = last_number_;
    });
    return log_.end();
  }

  /// With `upkeep`: makes the front, and what is set aside, durable.
  void save() {
    if (write_notes()) sync();
    if (std::exchange(saved_front_, 0) != contents_.header.front) write_header();
    saved_front_ = contents_.header.front;
  }

  /// With `upkeep`: replaces the file. Appends wait only while the newest changes are copied.
  void rewrite(const Rewrite& how) {
    Line copied = line();
    Draft draft{path(), *copied.file, contents_.header};
    draft.set_aside_all(contents_);
    how.copy(copied, draft);
    const auto catch_up = [&] {
      const std::uint64_t from = std::exchange(copied, line()).end;
      copied.reader(FrameReader::for_many).for_each_change(from, [&](const Frame& frame) {
        return draft.add(frame.change()), true;
      });
    };
    catch_up();
    draft.sync();
    catch_up();
    std::optional<Contents> old;  // Freed after the locks are.
    std::unique_lock lock{append_mutex_};
    catch_up();
    Contents next = draft.install(syncs());
    next.last_number = copied.last_number;
    log_ = LogFile{next.file, next.end, options_};
    change([&](Contents& contents) { old = std::exchange(contents, std::move(next)); });
    saved_front_ = contents_.header.front;
    if (!syncs()) lock.unlock();
    DiskFile::sync_name(path());
  }

  /// With `upkeep`: frees the file's reserved space, for when the disk is full.
  void give_up_reserve() {
    const std::scoped_lock lock{append_mutex_};
    log_.give_up_reserve();
  }

  /// Runs `work`, and turns an exception into a warning. Out of memory, the warning is dropped.
  template <class Work>
  void attempt(const char* failing, Work work) noexcept try {
    try {
      work();
    } catch (const std::exception& error) {
      warn("the journal " + path().string() + ' ' + failing + ": " + error.what());
    }
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch)
  }

  [[nodiscard]] std::vector<std::string> take_warnings() {
    const std::scoped_lock lock{contents_mutex_};
    return std::exchange(warnings_, {});
  }

  std::mutex upkeep;
  std::atomic<std::int64_t> mark{0};
  std::atomic<std::int64_t> settled{0};
  std::atomic<std::uint64_t> pending{0};
  std::atomic<std::uint64_t> dead{0};

 private:
  [[nodiscard]] bool syncs() const noexcept { return options_.durability == Durability::power_cut; }

  /// Change numbers start at the current time or later, so that a journal restored from a backup
  /// does not reuse any.
  static std::int64_t microseconds_now() {
    return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds{1};
  }

  void publish_counts() noexcept {
    const std::size_t rows = contents_.line.rows();
    pending.store(rows + contents_.aside.waiting().size(), std::memory_order_release);
    dead.store(contents_.aside.dead(), std::memory_order_release);
    settled.store(rows == 0 ? contents_.last_number : contents_.header.settled,
                  std::memory_order_release);
    mark.store(contents_.last_number, std::memory_order_release);
  }

  void warn(const std::string& text) {
    const std::scoped_lock lock{contents_mutex_};
    if (std::exchange(last_warning_, text) != text) warnings_.push_back(text);
  }

  /// Writes the unsaved notes about changes that are set aside. They go in one write with the new
  /// front, so that a crash cannot leave the front past a change whose note was lost.
  bool write_notes() {
    SetAside& aside = contents_.aside;
    if (aside.unsaved.empty()) return false;
    FrameWriter notes;
    for (const std::int64_t number : aside.unsaved) {
      const auto entry = aside.all().find(number);
      if (entry != aside.all().end()) {
        notes.add_note(number, entry->second);
      } else {
        notes.add_release(number);
      }
    }
    notes.add_settled(contents_.header.settled, contents_.header.front);
    const std::scoped_lock lock{append_mutex_};
    log_.append_notes(notes);
    change([&](Contents& contents) { contents.end = log_.end(); });
    aside.unsaved.clear();
    return true;
  }

  void sync() {
    const Line written = line();
    written.file->sync();
    contents_.header.synced_end = written.end;
  }

  void write_header() {
    contents_.file->write(0, contents_.header.encode());
    sync();
  }

  void sync_all() {
    sync();
    write_header();
  }

  const JournalOptions options_;
  Opening opening_;
  mutable std::mutex contents_mutex_;  // Guards the next three.
  Contents contents_;
  std::vector<std::string> warnings_;
  std::string last_warning_;
  std::uint64_t saved_front_ = 0;  // Guarded by `upkeep`.
  std::mutex append_mutex_;        // Guards all below.
  LogFile log_{contents_.file, contents_.end, options_};
  std::int64_t last_number_ = std::max(contents_.last_number, microseconds_now());
  FrameWriter frames_;
  std::vector<std::pair<std::uint64_t, std::size_t>> appended_;  // Each row's hash, and its frame.
};

}  // namespace cachewright::detail::journal
