#pragma once

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "cachewright/core/error.hpp"

namespace cachewright::detail::cdc {

/// Leaves the old content or the new, even in a power cut. Throws `Unavailable`.
inline void replace_file(const std::filesystem::path& path, std::string_view content) {
  const std::string draft = path.string() + ".new";
  const auto close = [](std::FILE* opened) { std::fclose(opened); };
  const std::unique_ptr<std::FILE, decltype(close)> file{std::fopen(draft.c_str(), "we")};
  if (!file || std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() ||
      std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0 ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    throw Unavailable{"cannot write " + path.string() + ": " +
                      std::generic_category().message(errno)};
  }
}

}  // namespace cachewright::detail::cdc
