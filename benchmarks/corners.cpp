// The in-process tier's possible slow corners: patterned keys, batches, mass expiry, clearing, and
// a huge capacity.

#include <list>
#include <print>

#include "common/contenders.hpp"
#include "common/measure.hpp"
#include "common/program.hpp"

namespace cw = cachewright;
using namespace bench;
using namespace std::chrono_literals;
using Key = std::uint64_t;
using Cache = cw::LocalCache<Key, Payload>;

namespace {

void fill(Cache& cache, std::span<const Key> keys) {
  for (const Key key : keys) cache.put(key, payload);
}

std::vector<Key> shuffled_keys(std::size_t count, const std::function<Key(Key)>& key_at) {
  std::vector<Key> keys(count);
  for (Key at = 0; at < count; ++at) keys[at] = key_at(at);
  std::ranges::shuffle(keys, std::mt19937{1});
  return keys;
}

/// The median nanoseconds a key of each step, which take turns.
std::vector<double> time_each(std::size_t keys, const std::vector<std::function<void()>>& steps) {
  std::vector<std::vector<double>> rounds(steps.size());
  for (int round = 0; round < 15; ++round) {
    for (std::size_t at = 0; at < steps.size(); ++at) {
      const auto start = Clock::now();
      steps[at]();
      rounds[at].push_back(seconds_since(start) * 1e9 / static_cast<double>(keys));
    }
  }
  std::vector<double> medians(steps.size());
  std::ranges::transform(rounds, medians.begin(),
                         [](const auto& each) { return percentile(each, 0.5); });
  return medians;
}

void read_all(Cache& cache, std::span<const Key> keys) {
  for (const Key key : keys) {
    if (!cache.get(key)) throw std::runtime_error{"a key is missing"};
  }
}

void patterns() {
  constexpr std::size_t count = 100'000;
  std::vector<std::function<void()>> steps;
  const auto add = [&](const std::function<Key(Key)>& key_at) {
    const auto cache = std::make_shared<Cache>(cw::LocalOptions<Key, Payload>{.capacity = count});
    std::vector<Key> keys = shuffled_keys(count, key_at);
    fill(*cache, keys);
    std::ranges::shuffle(keys, std::mt19937{2});
    steps.emplace_back([cache, keys] { read_all(*cache, keys); });
  };
  add([random = std::mt19937_64{1}](Key) mutable { return random(); });
  for (const Key stride :
       {Key{1}, Key{1000}, Key{1} << 12, Key{1} << 32, Key{1} << 46, Key{832'040}}) {
    add([=](Key at) { return at * stride; });
  }
  const std::vector<double> times = time_each(count, steps);
  const auto [least, most] = std::ranges::minmax(std::span{times}.subspan(1));
  std::println("Sequential and strided keys take {:.2f} to {:.2f} of the time of random ones.",
               least / times[0], most / times[0]);
}

void batches_and_clear() {
  constexpr std::size_t count = 4'000'000;
  Cache cache{{.capacity = count}};
  std::vector<Key> keys = shuffled_keys(count, std::identity{});
  fill(cache, keys);
  std::ranges::shuffle(keys, std::mt19937{2});
  const auto wanted = std::span{keys}.first(1 << 20);
  const auto in_batches = [&] {
    for (std::size_t at = 0; at < wanted.size(); at += 64)
      static_cast<void>(cache.get_many(wanted.subspan(at, 64)));
  };
  const auto times = time_each(wanted.size(), {[&] { read_all(cache, wanted); }, in_batches});
  std::println(
      "Among 4 million entries, get takes {:.0f} ns a key, and get_many of 64 takes {:.0f}.",
      times[0], times[1]);
  const auto start = Clock::now();
  cache.clear();
  std::println("Clearing them takes {:.0f} µs.", seconds_since(start) * 1e6);
}

void expiry() {
  constexpr Key count = 2'000'000;
  cw::ManualClock clock;
  Cache cache{{.capacity = 2 * count, .clock = &clock}};
  for (Key key = 0; key < count; ++key) cache.put(key, payload, key % 1000 == 0 ? 2s : 3s);
  const auto sweep = [&] {
    const auto start = Clock::now();
    clock.advance(1s);
    return seconds_since(start) * 1e3;
  };
  const double none = sweep();
  const double few = sweep();
  double all = 0;
  std::vector<double> puts;
  std::atomic<bool> is_over{false};
  on_threads(2, [&](unsigned thread) {
    if (thread == 0) {
      all = sweep();
      is_over = true;
    }
    for (Key key = 0; !is_over; ++key) {
      const auto start = Clock::now();
      cache.put(count + key % 10'000, payload);
      puts.push_back(seconds_since(start) * 1e6);
    }
  });
  std::println(
      "Sweeping 2 million entries takes {:.2f} ms if none has expired, {:.1f} ms for 2,000, and "
      "{:.0f} ms for all; a put meanwhile takes {:.0f} µs at p99.99.",
      none, few, all, percentile(puts, 0.9999));
}

void empty_size() {
  const double before = memory_bytes();
  std::list<Cache> caches;
  while (caches.size() < 100)
    caches.emplace_back(cw::LocalOptions<Key, Payload>{.capacity = Key{1} << 40});
  std::println("An empty cache with a capacity of 2^40 takes {:.0f} KiB.",
               (memory_bytes() - before) / 100 / 1024);
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Possible slow corners of the in-process tier"};
  return run_program(app, argc, argv, [] {
    empty_size();
    patterns();
    batches_and_clear();
    expiry();
  });
}
