#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <utility>

#include "cachewright/journal/contents.hpp"

namespace cachewright::detail::journal {

/// The files that go with a journal are named after it.
[[nodiscard]] inline std::filesystem::path beside(std::filesystem::path journal,
                                                  const char* suffix) {
  return journal += suffix;
}

/// A new file for a journal. It is written beside the old one, and takes its place whole or not at
/// all. Add what is set aside first, and then the line.
class Draft {
 public:
  static constexpr const char* suffix = "-new";

  /// Keeps the `id`, `settled` and `unsynced_since` of `header`, and the permissions of `old`.
  Draft(std::filesystem::path path, const DiskFile& old, const Header& header)
      : path_{std::move(path)},
        contents_{std::make_shared<const DiskFile>(own_path_, O_RDWR | O_CREAT | O_TRUNC), header,
                  first_frame, header.settled} {
    if (!contents_.file->try_lock()) throw DiskFailure{EBUSY};
    contents_.file->copy_permissions_from(old);
    contents_.header.front = first_frame;
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  ~Draft() {
    std::error_code ignored;
    if (contents_.file) std::filesystem::remove(own_path_, ignored);
  }

  void set_aside(const ChangeView& change, SetAsideNote note) {
    note.offset = contents_.end + frames_.add(change);
    const std::uint64_t size = end() - note.offset;
    frames_.add_note(change.number, note);
    contents_.aside.set(change.number, {std::move(note), row_hash(change.row), size});
    contents_.move_front(change.number, end());
    write_if_full();
  }

  /// Copies those of another file, which stay as they are meanwhile.
  void set_aside_all(const Contents& from) {
    FrameReader reader{*from.file, from.file->size(), FrameReader::for_one};
    for (const auto& [number, entry] : from.aside.all())
      set_aside(reader.at(entry.offset).change(), entry);
  }

  void add(const ChangeView& change) {
    contents_.line.add(row_hash(change.row), contents_.end + frames_.add(change));
    contents_.last_number = std::max(contents_.last_number, change.number);
    write_if_full();
  }

  void sync() {
    write();
    contents_.header.synced_end = contents_.end;
    contents_.file->write(0, contents_.header.encode());
    contents_.file->sync();
  }

  /// Without `syncs`, a power cut may lose what was added since `sync`. The caller must sync the
  /// journal's name before it relies on what it appends.
  [[nodiscard]] Contents install(bool syncs = true) {
    if (syncs) {
      sync();
    } else {
      write();
    }
    std::filesystem::rename(own_path_, path_);
    contents_.aside.unsaved.clear();
    return std::move(contents_);
  }

 private:
  [[nodiscard]] std::uint64_t end() const noexcept { return contents_.end + frames_.size(); }

  void write_if_full() {
    if (frames_.size() >= FrameReader::for_many) write();
  }

  void write() {
    const std::uint64_t offset = std::exchange(contents_.end, end());
    contents_.file->write(offset, frames_.finish(offset));
    frames_.clear();
  }

  const std::filesystem::path path_;
  const std::filesystem::path own_path_ = beside(path_, suffix);
  Contents contents_;
  FrameWriter frames_;
};

}  // namespace cachewright::detail::journal
