#pragma once

#include <fstream>
#include <optional>

#include "cachewright/cdc/binlog/position.hpp"
#include "cachewright/cdc/replace_file.hpp"

namespace cachewright::detail::cdc {

/// A file with a line each for `header`, a position's text, and the server's name, which may be
/// missing. With an empty path, nothing is kept.
class Checkpoint {
 public:
  /// Throws `InvalidArgument` for a file that is something else, and leaves it as it is.
  explicit Checkpoint(std::filesystem::path path) : path_{std::move(path)} {
    if (path_.empty()) return;
    const auto directory = std::filesystem::absolute(path_).parent_path();
    if (access(directory.c_str(), W_OK) != 0) refuse("its directory is missing or read-only");
    if (!std::filesystem::exists(path_)) return;
    std::ifstream file{path_};
    std::string line;
    if (!std::getline(file, line) || trimmed(line) != header || !std::getline(file, line)) {
      refuse("it is unreadable, or not a checkpoint of this version");
    }
    try {
      position.emplace(trimmed(line));
    } catch (const InvalidArgument& error) {
      refuse(error.what());
    }
    if (std::getline(file, line)) server = trimmed(line);
  }

  /// At most once a second, unless `is_last`.
  void save(bool is_last) {
    if (path_.empty() || !position || (!is_last && precise_now() < next_save_)) return;
    std::string text = position->text() + '\n' + server;
    if (text == saved_) return;
    next_save_ = after(precise_now(), Duration{1000});
    replace_file(path_, std::string{header} + '\n' + text + '\n');
    saved_ = std::move(text);
  }

  std::optional<Position> position;
  std::string server;  // The one that was last read.

 private:
  static constexpr std::string_view header = "cachewright checkpoint 1";

  [[noreturn]] void refuse(const std::string& cause) const {
    throw InvalidArgument{"the checkpoint " + path_.string() + ": " + cause};
  }

  std::filesystem::path path_;
  std::string saved_;
  Instant next_save_ = 0;
};

}  // namespace cachewright::detail::cdc
