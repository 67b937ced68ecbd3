#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace cachewright {

/// A journal's claim to be the only one that writes partition `index` of `count`.
struct TierClaim {
  std::string journal;      ///< Stays the same across restarts.
  std::string description;  ///< For error messages.
  std::uint32_t index = 0;
  std::uint32_t count = 1;
  bool take_over = false;
};

/// The part of a shared tier that knows which journal writes which keys.
class JournalOwners {
 public:
  /// Records the claim, or says why not: who owns the keys, or that the journal was ousted.
  [[nodiscard]] virtual std::optional<std::string> claim(const TierClaim& claim) = 0;
  virtual void release(const TierClaim& claim) = 0;

 protected:
  ~JournalOwners() = default;
};

}  // namespace cachewright
