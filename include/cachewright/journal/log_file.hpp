#pragma once

#include <algorithm>
#include <fstream>
#include <memory>
#include <string>

#include "cachewright/journal/disk_file.hpp"
#include "cachewright/journal/format.hpp"
#include "cachewright/journal/options.hpp"
#include "cachewright/journal/row_index.hpp"

namespace cachewright::detail::journal {

/// Identifies the machine's current boot. Never zero, and random if the system has no boot id.
[[nodiscard]] inline std::uint64_t this_boot() {
  std::string id;
  std::getline(std::ifstream{"/proc/sys/kernel/random/boot_id"}, id);
  return (id.empty() ? random_word() : stable_hash(id)) | 1;
}

/// The end of a journal's file, where frames are appended. For one thread at a time.
///
/// Appending changes always leaves some allocated space free, as a reserve. On a full disk, the
/// flusher can use it to note what it sets aside, and truncating it makes room for a small new
/// file.
class LogFile {
 public:
  LogFile(std::shared_ptr<const DiskFile> file, std::uint64_t end, const JournalOptions& options)
      : file_{std::move(file)},
        end_{end},
        size_{file_->size()},
        most_size_{std::clamp(options.max_bytes, least_size, RowIndex::most_offset / 2)},
        syncs_{options.durability == Durability::power_cut} {}

  [[nodiscard]] std::uint64_t end() const noexcept { return end_; }

  /// Whether this many more bytes of changes are within `max_bytes`.
  [[nodiscard]] bool has_room_for(std::uint64_t bytes) const noexcept {
    return with_reserve(end_ + bytes) <= most_size_;
  }

  /// All of the frames or none. Returns their offset.
  std::uint64_t append_changes(FrameWriter& frames) {
    if (!has_room_for(frames.size())) throw DiskFailure{EFBIG};
    allocate(with_reserve(end_ + frames.size()));
    return append(frames);
  }

  /// These may use the reserve, and go past `max_bytes`.
  void append_notes(FrameWriter& frames) {
    allocate(end_ + frames.size() + sizeof(FrameHead));
    append(frames);
  }

  /// Replaces whatever follows the last whole write.
  void erase_tail() {
    write_zeros(end_, size_);
    FrameWriter nothing;
    append_notes(nothing);
  }

  void take_reserve() { allocate(with_reserve(end_)); }

  void give_up_reserve() {
    size_ = end_ + sizeof(FrameHead);
    file_->cut(size_);
  }

 private:
  static constexpr std::uint64_t least_size = std::uint64_t{64} << 10;
  static constexpr std::uint64_t block = std::uint64_t{64} << 10;

  [[nodiscard]] std::uint64_t with_reserve(std::uint64_t end) const noexcept {
    return end + end / 64 + std::min(most_size_ / 8, std::uint64_t{16} << 10);
  }

  /// After a failure the next write goes to the same place, since the system may have dropped it.
  std::uint64_t append(FrameWriter& frames) {
    const std::size_t size = frames.size();
    const std::string_view bytes = frames.finish(end_);
    file_->write(end_, syncs_ ? bytes.substr(0, size) : bytes);
    if (syncs_) {
      file_->sync();
      seal(end_ + size, bytes.substr(size));
    }
    return std::exchange(end_, end_ + size);
  }

  void seal(std::uint64_t offset, std::string_view frame) const try {
    file_->write(offset, frame);
  } catch (const DiskFailure&) {  // NOLINT(bugprone-empty-catch): the write itself is durable.
  }

  /// Writing within the file's size lets a sync skip the file system's own journal.
  void allocate(std::uint64_t needed) {
    if (needed <= size_) return;
    const std::uint64_t ahead = std::min(needed, std::uint64_t{1} << 20);
    try {
      write_zeros(size_, std::max(needed, std::min(needed + ahead, most_size_)));
    } catch (const DiskFailure&) {
      if (file_->size() < needed) throw;
    }
    // Sync the new size, or a write torn by a power cut could look like a truncated file.
    if (syncs_) file_->sync();
    size_ = file_->size();
  }

  void write_zeros(std::uint64_t from, std::uint64_t to) const {
    const std::string zeros(block, '\0');
    for (; from < to; from += block) file_->write(from, {zeros.data(), std::min(block, to - from)});
  }

  std::shared_ptr<const DiskFile> file_;
  std::uint64_t end_;
  std::uint64_t size_;
  std::uint64_t most_size_;
  bool syncs_;
};

}  // namespace cachewright::detail::journal
