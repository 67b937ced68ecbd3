#pragma once

#include <sqlite3.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <string>

namespace support {

/// Stands between SQLite and the files that it opens meanwhile, and remembers what was synced.
class Disk {
 public:
  Disk() {
    instance_ = this;
    shim_.zName = "disk";
    shim_.xOpen = open;
    sqlite3_vfs_register(&shim_, 1);
  }
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk() {
    sqlite3_vfs_unregister(&shim_);
    sqlite3_vfs_register(real_, 1);
    instance_ = nullptr;
  }

  /// Writes to `copy` what a power cut at this moment would leave of a database.
  void cut_power(const std::string& path, const std::string& copy) {
    const std::lock_guard lock{mutex_};
    for (const char* suffix : {"", "-wal", "-intake"})
      std::ofstream{copy + suffix, std::ios::binary} << synced_[path + suffix];
  }

  std::atomic<int> syncs{0};
  std::atomic<bool> is_full{false};
  /// The next sync takes effect, but reports an error.
  std::atomic<bool> fails_next_sync{false};

 private:
  struct File {
    std::string name;
    const sqlite3_io_methods* real;
    sqlite3_io_methods methods;
  };

  static int open(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags,
                  int* granted) {
    const int result = instance_->real_->xOpen(instance_->real_, name, file, flags, granted);
    if (result != SQLITE_OK || name == nullptr) return result;
    const std::lock_guard lock{instance_->mutex_};
    File& known = instance_->files_[file] = {name, file->pMethods, *file->pMethods};
    known.methods.xSync = sync;
    known.methods.xWrite = write;
    file->pMethods = &known.methods;
    return result;
  }

  static int write(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
    const std::lock_guard lock{instance_->mutex_};
    return instance_->is_full ? SQLITE_FULL
                              : instance_->files_.at(file).real->xWrite(file, bytes, size, offset);
  }

  static int sync(sqlite3_file* file, int flags) {
    const std::lock_guard lock{instance_->mutex_};
    const File& known = instance_->files_.at(file);
    sqlite3_int64 size = 0;
    known.real->xFileSize(file, &size);
    std::string& image = instance_->synced_[known.name];
    image.resize(static_cast<std::size_t>(size));
    known.real->xRead(file, image.data(), static_cast<int>(size), 0);
    ++instance_->syncs;
    return instance_->fails_next_sync.exchange(false) ? SQLITE_IOERR_FSYNC
                                                      : known.real->xSync(file, flags);
  }

  static inline Disk* instance_ = nullptr;

  sqlite3_vfs* real_ = sqlite3_vfs_find(nullptr);
  sqlite3_vfs shim_ = *real_;
  std::mutex mutex_;
  std::map<sqlite3_file*, File> files_;
  std::map<std::string, std::string> synced_;
};

}  // namespace support
