#pragma once

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "cachewright/cdc/messages/decoder.hpp"
#include "cachewright/cdc/messages/splitter.hpp"

namespace cachewright {

/// Messages from a UTF-8 file, a pipe, or standard input for "-", one a line or pretty-printed. It
/// ends where they do, and keeps no checkpoint: to read a message twice is harmless.
class FileSource final : public detail::cdc::ChangeSource {
 public:
  /// Throws `InvalidArgument` if the file cannot be opened.
  FileSource(const std::filesystem::path& path, MessageFormat format)
      : name_{path == "-" ? "standard input" : path.string()},
        decoder_{format},
        file_{path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                          : open(path.c_str(), O_RDONLY | O_CLOEXEC)} {
    if (file_ < 0) throw InvalidArgument{complaint()};
  }

  FileSource(const FileSource&) = delete;
  FileSource& operator=(const FileSource&) = delete;
  ~FileSource() override { close(file_); }

  Flow poll(detail::cdc::ChangeSink& sink, Duration wait) override {
    pollfd polled{file_, POLLIN, 0};
    if (::poll(&polled, 1, static_cast<int>(wait.count())) <= 0) return Flow::idle;
    const ssize_t size = read(file_, buffer_.data(), buffer_.size());
    if (size < 0 && (errno == EINTR || errno == EAGAIN)) return Flow::idle;
    const std::string_view chunk{buffer_.data(),
                                 static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
    const bool is_wide = std::exchange(is_first_, false) && detail::starts_as_utf16(chunk);
    if (size < 0 || is_wide) {
      sink.on_doubt(nullptr, is_wide ? name_ + " is UTF-16: save it as UTF-8" : complaint());
      return Flow::ended;
    }
    const auto take = [&](std::string_view message, std::uint64_t line) {
      line_ = line;
      decoder_.decode({message}, sink, [&] { return where(); });
    };
    if (size > 0) {
      splitter_.feed(chunk, take);
    } else {
      splitter_.finish(take);
    }
    return size > 0 ? Flow::delivered : Flow::ended;
  }

  void acknowledge(bool /*is_last*/) override {}
  [[nodiscard]] bool may_omit_statements() const override { return true; }

  /// The file, and the line on which the latest message began.
  [[nodiscard]] std::string where() const { return name_ + ", line " + std::to_string(line_); }

 private:
  [[nodiscard]] std::string complaint() const {
    return "cannot read " + name_ + ": " + std::generic_category().message(errno);
  }

  std::string name_;
  detail::cdc::MessageDecoder decoder_;
  detail::cdc::MessageSplitter splitter_;
  std::vector<char> buffer_ = std::vector<char>(std::size_t{1} << 18);
  std::uint64_t line_ = 0;
  bool is_first_ = true;
  int file_;
};

}  // namespace cachewright
