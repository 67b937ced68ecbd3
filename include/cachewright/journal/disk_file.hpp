#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "cachewright/core/error.hpp"

namespace cachewright::detail::journal {

class DiskFailure : public Error {
 public:
  explicit DiskFailure(int code, bool of_sync = false)
      : Error{std::generic_category().message(code)},
        is_full{!of_sync && (code == ENOSPC || code == EDQUOT || code == EFBIG)},
        is_of_sync{of_sync} {}

  bool is_full;
  bool is_of_sync;  // What was written may or may not be on the disk.
};

/// An open file. Thread-safe; calls throw `DiskFailure`.
class DiskFile {
 public:
  /// `flags` are those of `open`.
  DiskFile(const std::filesystem::path& path, int flags)
      : descriptor_{check(::open(path.c_str(), flags | O_CLOEXEC, 0644))} {}
  DiskFile(const DiskFile&) = delete;
  DiskFile& operator=(const DiskFile&) = delete;
  ~DiskFile() { ::close(descriptor_); }

  /// Returns false if another process has the file. Unlike `flock`, this lock is not kept alive by
  /// a forked child; but it ends when this process closes any descriptor of the file.
  [[nodiscard]] bool try_lock() const {
    struct flock whole{};
    whole.l_type = F_WRLCK;
    const int result = ::fcntl(descriptor_, F_SETLK, &whole);
    return (result == 0 || (errno != EACCES && errno != EAGAIN)) && check(result) == 0;
  }

  [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(status().st_size); }

  /// Whether another file has been renamed over this one.
  [[nodiscard]] bool is_replaced() const { return status().st_nlink == 0; }

  /// Gives this file the permissions of `other`, and its owner where the system allows that.
  void copy_permissions_from(const DiskFile& other) const {
    const struct stat wanted = other.status();
    [[maybe_unused]] const int refused = ::fchown(descriptor_, wanted.st_uid, wanted.st_gid) +
                                         ::fchmod(descriptor_, wanted.st_mode & 0777);
  }

  /// `bytes` ends up shorter if the file does.
  void read(std::uint64_t offset, std::size_t size, std::string& bytes) const {
    bytes.resize(size);
    for (std::size_t done = 0; done < bytes.size();) {
      const auto count = static_cast<std::size_t>(uninterrupted([&] {
        return ::pread(descriptor_, &bytes[done], size - done, static_cast<off_t>(offset + done));
      }));
      if (count == 0) bytes.resize(done);
      done += count;
    }
  }

  void write(std::uint64_t offset, std::string_view bytes) const {
    for (std::size_t done = 0; done < bytes.size();) {
      done += static_cast<std::size_t>(uninterrupted([&] {
        return ::pwrite(descriptor_, &bytes[done], bytes.size() - done,
                        static_cast<off_t>(offset + done));
      }));
    }
  }

  void cut(std::uint64_t size) const {
    uninterrupted([&] { return ::ftruncate(descriptor_, static_cast<off_t>(size)); });
  }

  void sync() const {
    if (::fdatasync(descriptor_) != 0) throw DiskFailure{errno, true};
  }

  /// Syncs the file's directory, so that its creation, renaming or removal is durable.
  static void sync_name(const std::filesystem::path& path) {
    const DiskFile directory{path.parent_path(), O_RDONLY | O_DIRECTORY};
    if (::fsync(directory.descriptor_) != 0 && errno != EINVAL) throw DiskFailure{errno, true};
  }

 private:
  template <class Result>
  static Result check(Result result) {
    if (result < 0) throw DiskFailure{errno};
    return result;
  }

  template <class Call>
  static std::invoke_result_t<Call> uninterrupted(Call call) {
    auto result = call();
    while (result < 0 && errno == EINTR) result = call();
    return check(result);
  }

  [[nodiscard]] struct stat status() const {
    struct stat found{};
    check(::fstat(descriptor_, &found));
    return found;
  }

  int descriptor_;
};

}  // namespace cachewright::detail::journal
