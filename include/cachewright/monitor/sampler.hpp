#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "cachewright/monitor/request_sample.hpp"
#include "cachewright/runtime/random.hpp"

namespace cachewright::detail {

/// Notes the keys that one cache is asked for, while a sample is being taken. Thread-safe.
class Sampler : public std::enable_shared_from_this<Sampler> {
 public:
  /// `on_switch` hears whether it wants to see the reads.
  Sampler(const KeyType& type, std::function<void(bool)> on_switch)
      : type_{type}, on_switch_{std::move(on_switch)} {}

  /// The cache is being destroyed.
  void stop() noexcept {
    const std::scoped_lock lock{mutex_};
    on_switch_ = nullptr;
  }

  [[nodiscard]] std::unique_ptr<AnySample> begin(const SampleOptions& options) {
    require(options.trace_share > 0 && options.trace_share <= 1,
            "trace_share must be above 0, and at most 1");
    const std::scoped_lock lock{mutex_};
    require(share_ == 0, "the cache is already being sampled");
    auto sample = std::make_unique<Sample>(shared_from_this());
    limit_ = options.trace_limit;
    share_ = options.trace_share;
    if (on_switch_) on_switch_(true);
    return sample;
  }

  void on_read(const AnyKey& key) {
    const std::uint64_t name = mix(key.hash ^ salt_);
    const bool is_traced =
        falls_within(name, share_.load(std::memory_order_relaxed)) && limit_.load() > 0;
    const bool is_counted = random_word() % 16 == 0;
    if (!is_traced && !is_counted) return;
    const std::scoped_lock lock{mutex_};
    if (share_ == 0) return;
    if (is_traced && limit_ > 0) {
      trace_.push_back(name);
      --limit_;
    }
    if (is_counted) count(key);
  }

 private:
  static constexpr std::size_t most_counts = 4096;

  struct Count {
    std::shared_ptr<const OwnedKey> key;
    std::uint64_t reads;
  };

  class Sample final : public AnySample {
   public:
    explicit Sample(std::shared_ptr<Sampler> sampler) : sampler_{std::move(sampler)} {}
    ~Sample() override { sampler_->end(); }

    void visit_hottest(std::size_t most, FunctionRef<void(const AnyKey&, double)> visit) override {
      sampler_->visit_hottest(most, visit);
    }

    std::string trace() override { return sampler_->trace(); }

   private:
    const std::shared_ptr<Sampler> sampler_;
  };

  void end() noexcept {
    const std::scoped_lock lock{mutex_};
    if (on_switch_) on_switch_(false);
    share_ = 0;
    trace_.clear();
    counts_.clear();
    counted_ = 0;
  }

  void visit_hottest(std::size_t most, FunctionRef<void(const AnyKey&, double)> visit) {
    std::vector<Count> all;
    std::unique_lock lock{mutex_};
    all.reserve(counts_.size());
    for (const auto& each : counts_) all.push_back(each.second);
    const auto counted = static_cast<double>(counted_);
    lock.unlock();
    std::sort(all.begin(), all.end(),
              [](const Count& one, const Count& other) { return one.reads > other.reads; });
    for (std::size_t at = 0; at < std::min(most, all.size()); ++at)
      visit(all[at].key->get(), static_cast<double>(all[at].reads) / counted);
  }

  std::string trace() {
    std::string text{trace_header};
    const auto add_line = [&](auto number) {
      std::array<char, 32> digits{};
      text.append(digits.data(),
                  std::to_chars(digits.data(), digits.data() + digits.size(), number).ptr) += '\n';
    };
    add_line(share_.load());
    std::unique_lock lock{mutex_};
    for (std::size_t at = 0, size = trace_.size(); at < size; lock.lock()) {
      std::vector<std::uint64_t> some;  // A few at a time, so that reads are not held up.
      while (at < size && some.size() < 1024) some.push_back(trace_[at++]);
      lock.unlock();
      for (const std::uint64_t name : some) add_line(name);
    }
    return text;
  }

  /// Misra and Gries's summary: a share comes out low by at most one in `most_counts`.
  void count(const AnyKey& key) {
    ++counted_;
    for (auto [each, end] = counts_.equal_range(key.hash); each != end; ++each) {
      if (!type_.are_equal(each->second.key->get(), key)) continue;
      ++each->second.reads;
      return;
    }
    counts_.emplace(key.hash, Count{std::make_shared<OwnedKey>(type_.copy(key)), 1});
    if (counts_.size() <= most_counts) return;
    for (auto each = counts_.begin(); each != counts_.end();) {
      each = --each->second.reads == 0 ? counts_.erase(each) : std::next(each);
    }
  }

  const KeyType& type_;
  const std::uint64_t salt_ = random_word();
  std::mutex mutex_;  // Guards all below, though the atomics are also read without it.
  std::function<void(bool)> on_switch_;
  std::atomic<double> share_{0};
  std::atomic<std::size_t> limit_{0};
  std::deque<std::uint64_t> trace_;
  std::unordered_multimap<std::uint64_t, Count> counts_;
  std::uint64_t counted_ = 0;
};

}  // namespace cachewright::detail
