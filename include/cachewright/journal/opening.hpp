#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "cachewright/journal/format_1.hpp"

namespace cachewright::detail::journal {

/// Reserves a journal's path within this process, and opens, migrates or salvages the file there.
/// Calls throw `InvalidArgument`, and do not change a journal that they refuse.
class Opening {
 public:
  explicit Opening(const std::filesystem::path& path)
      : path_{std::filesystem::weakly_canonical(std::filesystem::absolute(path))} {
    // The file's lock keeps out only other processes.
    const std::scoped_lock lock{open_paths_.mutex};
    if (!open_paths_.all.insert(path_).second) refuse_as_open();
  }
  Opening(const Opening&) = delete;
  Opening& operator=(const Opening&) = delete;

  ~Opening() {
    const std::scoped_lock lock{open_paths_.mutex};
    open_paths_.all.erase(path_);
  }

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

  /// Reads the journal, migrates it, or makes a new one.
  [[nodiscard]] Contents open() {
    const OnDamage on_damage = [this](const std::string& what) {
      refuse("is damaged: " + what + ". `cachewright journal salvage` saves what is readable");
    };
    return guarded([&] {
      require_no_loss();
      const auto file = lock(O_CREAT);
      Contents contents = file->size() == 0    ? Draft{path_, *file, new_header()}.install()
                          : is_format_1(*file) ? migrate(*this, *file, on_damage)
                                               : scan(file, on_damage).contents;
      for (const char* suffix : {Draft::suffix, Format1::log_suffix, Format1::intake_suffix}) {
        if (std::filesystem::exists(beside(path_, suffix))) DiskFile::sync_name(path_);
        std::filesystem::remove(beside(path_, suffix));
      }
      mark_as_open();
      return contents;
    });
  }

  /// After a clean stop the journal is one file, which may be moved or removed.
  void mark_as_closed() const { std::filesystem::remove(beside(path_, open_suffix)); }

  /// Writes what is readable of `damaged` to this path, where there must be no journal yet.
  void salvage(Opening& damaged, const OnDamage& on_damage) {
    if (std::filesystem::exists(path_)) refuse("exists already; name a new file");
    damaged.guarded([&] {
      const auto file = damaged.lock(0);
      if (is_format_1(*file)) return static_cast<void>(migrate(damaged, *file, on_damage));
      const Scan found = damaged.scan(file, on_damage);
      Draft draft{path_, *file, found.contents.header};
      draft.set_aside_all(found.contents);
      found.for_each_in_line([&](const ChangeView& change) { draft.add(change); });
      static_cast<void>(draft.install());
    });
    DiskFile::sync_name(path_);
  }

  std::optional<std::string> warning;

 private:
  struct OpenPaths {
    std::mutex mutex;
    std::set<std::filesystem::path> all;
  };

  /// An empty file that is there while the journal is open, and so after a crash.
  static constexpr const char* open_suffix = "-open";

  [[noreturn]] void refuse(const std::string& cause) const {
    throw InvalidArgument{"the journal " + path_.string() + ' ' + cause};
  }

  [[noreturn]] void refuse_as_open() const {
    refuse("is already open, in this process or another");
  }

  template <class Work>
  std::invoke_result_t<Work> guarded(Work work) const try {
    return work();
  } catch (const sqlite::Failure& failure) {
    refuse(std::string{"is damaged: "} + failure.what());
  } catch (const DiskFailure& failure) {
    refuse(std::string{"cannot be opened: "} + failure.what());
  } catch (const std::filesystem::filesystem_error& failure) {
    refuse("cannot be opened: " + failure.code().message());
  }

  /// A missing journal is a new one, unless a side file shows that there was one.
  void require_no_loss() const {
    if (std::filesystem::exists(path_) && std::filesystem::file_size(path_) > 0) return;
    for (const char* suffix : {open_suffix, Format1::log_suffix, Format1::intake_suffix}) {
      if (!std::filesystem::exists(beside(path_, suffix))) continue;
      refuse("is damaged: the file is missing or empty, but was in use. Put it back, or remove " +
             beside(path_, suffix).string() + " to start anew");
    }
  }

  void mark_as_open() const try {
    DiskFile::sync_name(path_);
    const DiskFile mark{beside(path_, open_suffix), O_RDONLY | O_CREAT};
  } catch (const DiskFailure& failure) {
    if (!failure.is_full) throw;
  }

  [[nodiscard]] std::shared_ptr<const DiskFile> lock(int flags) const {
    auto file = std::make_shared<const DiskFile>(path_, O_RDWR | flags);
    if (!file->try_lock() || file->is_replaced()) refuse_as_open();
    return file;
  }

  static Header new_header(const std::string& id = random_token()) {
    Header header;
    id.copy(header.id.data(), header.id.size());
    return header;
  }

  static std::string first_sector(const DiskFile& file) {
    std::string sector;
    file.read(0, first_frame, sector);
    return sector;
  }

  static bool is_format_1(const DiskFile& file) {
    return first_sector(file).starts_with(Format1::sqlite_magic);
  }

  /// A kill leaves either the old files as they were, or the new one whole.
  Contents migrate(Opening& from, const DiskFile& file, const OnDamage& on_damage) const {
    const Format1 old{from.path_, on_damage};
    if (!old.is_journal()) from.refuse("is not a cachewright journal");
    Draft draft{path_, file, new_header(old.id())};
    old.copy_to(draft);
    if (old.has_crashed()) {
      from.warning = "the journal " + from.path_.string() +
                     " crashed in format 1, where damage to the last write looks like a torn one";
    }
    return draft.install();
  }

  Scan scan(const std::shared_ptr<const DiskFile>& file, const OnDamage& on_damage) {
    const std::string sector = first_sector(*file);
    const std::optional<Header> header = Header::decode(sector);
    if (header && header->version != format_version)
      refuse("has format " + std::to_string(header->version) + ", which this build cannot read");
    if (!header) {
      if (!sector.contains(magic) && !magic.starts_with(sector) &&
          !std::filesystem::exists(beside(path_, open_suffix))) {
        refuse("is not a cachewright journal");
      }
      on_damage("its header cannot be read, so changes that were flushed may be taken for pending");
    }
    Scan found{file, header.value_or(new_header()), on_damage};
    if (found.warning) warning = "the journal " + path_.string() + ' ' + *found.warning;
    return found;
  }

  OpenPaths& open_paths_ = per_process<OpenPaths>();
  const std::filesystem::path path_;
};

}  // namespace cachewright::detail::journal
