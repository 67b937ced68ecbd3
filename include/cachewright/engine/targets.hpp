#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cachewright/core/any_key.hpp"

namespace cachewright::detail {

/// What a write affects in one cache.
struct Targets {
  AnyKeys keys{};
  std::span<const std::string> tags{};
  bool everything = false;
};

/// At what point of a write a target is named.
enum class When : std::uint8_t {
  before_change,  // So the write can still be refused.
  after_change,   // The write goes on for a while.
  at_end,         // The same, but it is finished at once, so the shared tier needs no fence.
};

/// A copy, for a write that outlasts its caller's arguments.
class OwnedTargets {
 public:
  OwnedTargets(const KeyType& type, const Targets& targets)
      : tags_(targets.tags.begin(), targets.tags.end()), everything_{targets.everything} {
    for (const AnyKey& key : targets.keys)
      keys_.push_back(owned_.emplace_back(type.copy(key)).get());
  }

  [[nodiscard]] Targets get() const noexcept { return {keys_, tags_, everything_}; }

 private:
  std::vector<OwnedKey> owned_;
  std::vector<AnyKey> keys_;
  std::vector<std::string> tags_;
  bool everything_;
};

}  // namespace cachewright::detail
