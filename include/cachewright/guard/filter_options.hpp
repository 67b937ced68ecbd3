#pragma once

#include <cstddef>

namespace cachewright {

struct FilterOptions {
  /// How many rows the table will have before the filter is next built.
  std::size_t expected_keys = 1'000'000;
  /// The share of missing keys that still reach the store, at `expected_keys`.
  double false_positive_rate = 0.01;
};

}  // namespace cachewright
