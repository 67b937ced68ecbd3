#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <fstream>
#include <functional>
#include <latch>
#include <random>
#include <thread>
#include <vector>

namespace bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

inline double seconds_since(Clock::time_point start) {
  return Seconds{Clock::now() - start}.count();
}

/// `share` is from 0 to 1; 0.5 gives the median.
inline double percentile(std::vector<double> values, double share) {
  if (values.empty()) return std::nan("");
  const auto at = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::nth_element(values.begin(), at, values.end());
  return *at;
}

/// Runs `work(thread)` on threads that start together, and returns the seconds until all end.
inline double on_threads(unsigned count, const std::function<void(unsigned)>& work) {
  std::latch ready{count + 1};
  std::latch go{1};
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned thread = 0; thread < count; ++thread) {
    threads.emplace_back([&, thread] {
      ready.count_down();
      go.wait();
      work(thread);
    });
  }
  ready.arrive_and_wait();
  const auto start = Clock::now();
  go.count_down();
  threads.clear();
  return seconds_since(start);
}

/// Operations a second, when each thread repeats `step(thread)`, which returns how many it did.
inline double throughput(unsigned threads, Seconds duration,
                         const std::function<std::size_t(unsigned)>& step) {
  std::atomic<std::size_t> total{0};
  const auto end = Clock::now() + duration;
  const double seconds = on_threads(threads, [&](unsigned thread) {
    std::size_t done = 0;
    while (Clock::now() < end) done += step(thread);
    total += done;
  });
  return static_cast<double>(total) / seconds;
}

/// `count` ranks below `keys`, in a Zipf distribution with exponent 0.99.
inline std::vector<std::uint32_t> zipf_ranks(std::size_t keys, std::size_t count) {
  std::vector<double> weights(keys);
  for (std::size_t rank = 0; rank < keys; ++rank)
    weights[rank] = std::pow(static_cast<double>(rank + 1), -0.99);
  std::discrete_distribution<std::uint32_t> distribution{weights.begin(), weights.end()};
  std::mt19937_64 random{1};
  std::vector<std::uint32_t> ranks(count);
  for (std::uint32_t& rank : ranks) rank = keys == 1 ? 0 : distribution(random);
  return ranks;
}

/// A line of /proc/self/status, such as VmRSS or VmHWM, in bytes.
inline double memory_bytes(const std::string& name = "VmRSS") {
  std::ifstream status{"/proc/self/status"};
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(name + ':')) return std::stod(line.substr(name.size() + 1)) * 1024;
  }
  return std::nan("");
}

}  // namespace bench
