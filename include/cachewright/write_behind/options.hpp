#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "cachewright/core/error.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright {

/// A change that the store will not take. It stays in the journal.
struct DeadLetter {
  std::string key;  ///< The key's text.
  std::string reason;
};

struct FlushOptions {
  /// The most rows in one transaction. A full batch is flushed at once.
  std::size_t batch_size = 4096;
  /// The longest that a change waits for its batch to fill.
  Duration max_delay{100};
  /// How long the destructor keeps flushing, give or take one call of the store. What is left stays
  /// in the journal.
  Duration shutdown_timeout{5000};
  /// Runs on a background thread.
  std::function<void(const DeadLetter&)> on_dead_letter{};
};

namespace detail {

[[nodiscard]] inline FlushOptions validated(FlushOptions options) {
  require(options.batch_size > 0, "batch_size must be positive");
  require(options.max_delay >= Duration{0}, "max_delay must not be negative");
  require(options.shutdown_timeout >= Duration{0}, "shutdown_timeout must not be negative");
  return options;
}

}  // namespace detail
}  // namespace cachewright
