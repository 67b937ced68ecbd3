#pragma once

#include <span>
#include <string>

#include "cachewright/core/any_key.hpp"

namespace cachewright::detail {

/// What a write affects in one cache.
struct Targets {
  AnyKeys keys{};
  std::span<const std::string> tags{};
  bool everything = false;
};

}  // namespace cachewright::detail
