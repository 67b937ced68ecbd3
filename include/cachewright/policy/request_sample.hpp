#pragma once

#include <algorithm>
#include <charconv>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/core/random.hpp"
#include "cachewright/policy/extensions.hpp"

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

template <class Key>
class Sampler {
 public:
  explicit Sampler(std::function<void(int)> watch) : watch_{std::move(watch)} {}

  /// The cache is going.
  void detach() {
    const std::lock_guard lock{mutex_};
    watch_ = [](int) {};
  }

  void begin(const SampleOptions& options) {
    require(options.trace_share > 0 && options.trace_share <= 1,
            "trace_share must be above 0, and at most 1");
    const std::lock_guard lock{mutex_};
    require(share_ == 0, "the cache is already being sampled");
    limit_ = options.trace_limit;
    share_ = options.trace_share;
    watch_(+1);
  }

  void end() {
    State ended;
    const std::lock_guard lock{mutex_};
    watch_(-1);
    share_ = 0;
    std::swap(ended, state_);
  }

  void on_request(KeyView<Key> key, std::uint64_t hash) {
    const std::uint64_t name = mix(hash ^ salt_);
    const bool is_traced =
        falls_within(name, share_.load(std::memory_order_relaxed)) && limit_.load() > 0;
    const bool is_counted = random_word() % 16 == 0;
    if (!is_traced && !is_counted) return;
    const std::lock_guard lock{mutex_};
    if (share_ == 0) return;
    if (is_traced && limit_ > 0) {
      state_.trace.push_back(name);
      --limit_;
    }
    if (is_counted) count(owned_key<Key>(key));
  }

  [[nodiscard]] std::vector<HotKey<Key>> hottest(std::size_t most) {
    std::vector<HotKey<Key>> keys;
    {
      const std::lock_guard lock{mutex_};
      for (const auto& [key, count] : state_.counts) {
        keys.push_back({key, static_cast<double>(count) / static_cast<double>(state_.counted)});
      }
    }
    std::sort(keys.begin(), keys.end(),
              [](const auto& one, const auto& other) { return one.share > other.share; });
    keys.erase(keys.begin() + static_cast<std::ptrdiff_t>(std::min(most, keys.size())), keys.end());
    return keys;
  }

  [[nodiscard]] std::string trace() {
    std::string text{trace_header};
    const auto add_line = [&](auto number) {
      std::array<char, 32> digits{};
      text.append(digits.data(),
                  std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr) += '\n';
    };
    add_line(share_.load());
    std::unique_lock lock{mutex_};
    for (std::size_t at = 0, size = state_.trace.size(); at < size; lock.lock()) {
      std::vector<std::uint64_t> some;  // A few at a time, so that reads are not held up.
      while (at < size && some.size() < 1024) some.push_back(state_.trace[at++]);
      lock.unlock();
      for (const std::uint64_t name : some) add_line(name);
    }
    return text;
  }

 private:
  static constexpr std::size_t most_counts = 4096;

  struct State {
    std::deque<std::uint64_t> trace;
    std::unordered_map<Key, std::uint64_t, KeyHash, KeyEqual> counts;
    std::uint64_t counted = 0;
  };

  /// Misra and Gries's summary: a share comes out low by at most one in `most_counts`.
  void count(const Key& key) {
    ++state_.counted;
    ++state_.counts[key];
    if (state_.counts.size() <= most_counts) return;
    for (auto each = state_.counts.begin(); each != state_.counts.end();) {
      each = --each->second == 0 ? state_.counts.erase(each) : std::next(each);
    }
  }

  const std::uint64_t salt_ = random_word();
  std::mutex mutex_;  // Guards all below, though the atomics are also read without it.
  std::function<void(int)> watch_;
  std::atomic<double> share_{0};
  std::atomic<std::size_t> limit_{0};
  State state_;
};

template <class Key>
struct Sampling final : Extension<Key> {
  static constexpr std::size_t place = 2;

  template <class Engine>
  explicit Sampling(const std::shared_ptr<Engine>& engine)
      : sampler{std::make_shared<Sampler<Key>>(
            [&local = engine->local](int change) { local.watch(change); })} {}

  void on_request(KeyView<Key> key, std::uint64_t hash) override { sampler->on_request(key, hash); }
  void stop() noexcept override { sampler->detach(); }

  const std::shared_ptr<Sampler<Key>> sampler;
};

}  // namespace detail

/// Watches a cache's reads for as long as it lives. Thread-safe, and may outlive the cache.
template <class Key>
class RequestSample {
 public:
  RequestSample(std::shared_ptr<detail::Sampler<Key>> sampler, const SampleOptions& options)
      : sampler_{std::move(sampler)} {
    sampler_->begin(options);
  }
  RequestSample(RequestSample&&) noexcept = default;
  RequestSample& operator=(RequestSample&&) = delete;
  ~RequestSample() {
    if (sampler_) sampler_->end();
  }

  /// The keys that were read most, from one read in 16, hottest first.
  [[nodiscard]] std::vector<HotKey<Key>> hottest(std::size_t count = 10) const {
    return sampler_->hottest(count);
  }

  /// The text of a file for `cachewright advise`. It holds salted hashes, not keys.
  [[nodiscard]] std::string trace() const { return sampler_->trace(); }

 private:
  std::shared_ptr<detail::Sampler<Key>> sampler_;
};

}  // namespace cachewright
