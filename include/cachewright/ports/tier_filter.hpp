#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "cachewright/core/time.hpp"

namespace cachewright {

/// A Bloom filter's size, and how many of its bits stand for a key.
struct FilterShape {
  std::uint32_t bits;
  std::uint32_t probes;
};

/// The part of a shared tier that holds a Bloom filter of the keys that have rows.
class SharedFilter {
 public:
  /// Starts a new filter, to which `fence` and `settle` add their keys from now on, as they do to
  /// the one in use. Returns how long the fences set so far may last.
  [[nodiscard]] virtual Duration begin_filter(FilterShape shape, const std::string& token) = 0;

  /// Adds keys to the new filter, and if `is_complete` puts it in use. Returns false if it is gone.
  /// A filter must end with whatever could lose its bits, and with `everything`.
  [[nodiscard]] virtual bool fill_filter(std::span<const std::string> keys,
                                         const std::string& token, bool is_complete) = 0;

 protected:
  ~SharedFilter() = default;
};

}  // namespace cachewright
