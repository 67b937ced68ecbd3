#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace cachewright {
namespace detail {
class Permits;
}

struct LoadLimitOptions {
  /// The most loads at once. A batch is one load, and a nested load runs on its caller's permit.
  std::size_t concurrent = 32;
  /// The most loads started in a second, evenly spaced after a burst of a tenth; 0 for no limit.
  double per_second = 0;
  /// The most callers that may wait for a permit. Any more get `Overloaded` at once.
  std::size_t queue = 1024;
};

/// Bounds the load on a database. Give the same one to every cache over that database.
class LoadLimit {
 public:
  /// Throws `InvalidArgument` if `concurrent` is 0 or `per_second` is negative.
  explicit LoadLimit(LoadLimitOptions options = {});

  [[nodiscard]] std::size_t running() const noexcept;
  [[nodiscard]] std::size_t waiting() const noexcept;
  [[nodiscard]] std::uint64_t refused() const noexcept;

  [[nodiscard]] detail::Permits& permits() const noexcept { return *permits_; }

 private:
  std::shared_ptr<detail::Permits> permits_;
};

}  // namespace cachewright
