#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/core/any_key.hpp"
#include "cachewright/core/function_ref.hpp"

namespace cachewright {

/// The first line of a recorded trace, before the share of keys that it holds.
inline constexpr std::string_view trace_header = "# cachewright trace of a share of keys: ";

struct SampleOptions {
  /// The share of keys whose every read goes into the trace.
  double trace_share = 0.1;
  /// The trace ends at this many reads, of 8 bytes each. 0 records none.
  std::size_t trace_limit = 10'000'000;
};

template <class Key>
struct HotKey {
  Key key;
  double share;  ///< Of all reads, estimated.
};

namespace detail {

/// A `RequestSample` of any key type. Sampling ends when it is destroyed.
class AnySample {
 public:
  virtual ~AnySample() = default;

  virtual void visit_hottest(std::size_t most, FunctionRef<void(const AnyKey&, double)> visit) = 0;
  [[nodiscard]] virtual std::string trace() = 0;
};

}  // namespace detail

/// Samples a cache's reads for as long as it lives. Thread-safe, and may outlive the cache.
template <class Key>
class RequestSample {
 public:
  explicit RequestSample(std::unique_ptr<detail::AnySample> sample) : sample_{std::move(sample)} {}

  /// The keys that were read most, from one read in 16, hottest first.
  [[nodiscard]] std::vector<HotKey<Key>> hottest(std::size_t count = 10) const {
    std::vector<HotKey<Key>> keys;
    sample_->visit_hottest(count, [&](const detail::AnyKey& key, double share) {
      keys.push_back({detail::key_in<Key>(key), share});
    });
    return keys;
  }

  /// The text of a file for `cachewright advise`. It holds salted hashes, not keys.
  [[nodiscard]] std::string trace() const { return sample_->trace(); }

 private:
  std::unique_ptr<detail::AnySample> sample_;
};

}  // namespace cachewright
