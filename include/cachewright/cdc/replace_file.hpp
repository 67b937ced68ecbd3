#pragma once

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "cachewright/core/error.hpp"
#include "cachewright/runtime/random.hpp"

namespace cachewright::detail::cdc {

/// Leaves the old content or the new, even in a power cut or against another writer. Throws
/// `Unavailable`.
inline void replace_file(const std::filesystem::path& path, std::string_view content) {
  const std::string draft = path.string() + '.' + random_token();
  const auto close = [](std::FILE* opened) { std::fclose(opened); };
  const std::unique_ptr<std::FILE, decltype(close)> file{std::fopen(draft.c_str(), "we")};
  if (!file || std::fwrite(content.data(), 1, content.size(), file.get()) != content.size() ||
      std::fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0 ||
      std::rename(draft.c_str(), path.c_str()) != 0) {
    const std::string cause = std::generic_category().message(errno);
    std::remove(draft.c_str());
    throw Unavailable{"cannot write " + path.string() + ": " + cause};
  }
}

}  // namespace cachewright::detail::cdc
