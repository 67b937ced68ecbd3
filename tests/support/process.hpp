#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace support {

/// A directory that is removed with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  [[nodiscard]] std::filesystem::path operator/(const std::string& name) const {
    return path_ / name;
  }

 private:
  std::filesystem::path path_;
};

/// A child process. It is killed when this is destroyed, or when the thread that made it ends.
class Process {
 public:
  /// Runs a program from the PATH, with its output appended to `log` unless that is empty.
  explicit Process(const std::vector<std::string>& command, const std::filesystem::path& log = {});

  /// Runs `work` in a fork of this process.
  explicit Process(const std::function<int()>& work);

  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { kill(); }

  /// Both return once the signal has taken effect.
  void kill();
  void freeze();

  void thaw() const;
  /// Sends SIGTERM, and returns as `wait` does.
  int terminate();

  [[nodiscard]] bool has_ended();

  /// The exit code, or 128 plus the signal that ended it.
  int wait();

 private:
  void reap(int options);

  pid_t id_;
  int result_ = -1;
};

/// The first of `names` in the PATH or an sbin directory. Throws if there is none.
std::string find_program(const std::vector<std::string>& names);

std::string read_file(const std::filesystem::path& path);

struct Ran {
  int status;
  std::string output;  ///< Standard output and error together.
};

Ran run(const std::vector<std::string>& command);

/// Polls for something that another process does, where there is no latch to wait on.
[[nodiscard]] bool eventually(const std::function<bool()>& holds,
                              std::chrono::seconds timeout = std::chrono::seconds{30});

}  // namespace support
