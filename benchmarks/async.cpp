// Calls that do not block: their speed, their threads, their batches, and an event loop in an
// outage.

#include <deque>
#include <filesystem>
#include <print>
#include <ranges>

#include "async/frozen_loop.hpp"
#include "common/measure.hpp"
#include "common/program.hpp"
#include "miss_path/baseline.hpp"

using namespace bench;
using namespace std::chrono_literals;

namespace {

using Cache = cw::ReadThrough<std::uint64_t, Record>;
using Task = cw::detail::Detached;

constexpr int rounds = 7;

/// The two take turns. Prints their medians, and the median of the rounds' ratios.
void compare(const std::string& work, const std::function<double()>& theirs,
             const std::function<double()>& ours) {
  std::array<std::vector<double>, 3> figures;
  for (int round = 0; round < rounds; ++round) {
    figures[0].push_back(theirs());
    figures[1].push_back(ours());
    figures[2].push_back(figures[1].back() / figures[0].back());
  }
  std::println("| {} | {:.1f} against {:.1f} ({:.2f}×) |", work, percentile(figures[1], 0.5),
               percentile(figures[0], 0.5), percentile(figures[2], 0.5));
}

/// With many keys, Redis waits for its own memory most of the time.
void redis_hits(Servers& servers, std::uint64_t keys) {
  constexpr std::size_t text_size = 300 - 35;  // The rest is the other fields and their names.
  constexpr Seconds span{0.5};
  const Scratch scratch{servers};
  scratch.database.execute("ALTER TABLE " + scratch.name + " MODIFY text TEXT NOT NULL");
  fill(scratch.table, keys, text_size);
  std::deque<Baseline> baselines;
  while (baselines.size() < 64) baselines.emplace_back(servers, scratch.name, text_size);
  for (std::uint64_t key = 0; key < keys; ++key) baselines[0].get(key);
  Cache cache{scratch.table,
              {.capacity = 0, .ttl = 1h, .remote = scratch.redis.tier(scratch.name)}};
  cache.warm(std::views::iota(std::uint64_t{0}, keys), {.ttl_spread = 0});
  const std::uint64_t loads = cache.stats().loads;

  std::atomic<bool> is_over;
  std::atomic<std::size_t> reads;
  const auto reader = [&](std::latch& ended) -> Task {
    const cw::detail::OnExit ending{[&] { ended.count_down(); }};
    std::size_t done = 0;
    while (!is_over.load(std::memory_order_relaxed)) {
      const std::uint64_t key = cw::detail::random_word() % keys;
      if ((co_await cache.get_async(key))->id != key) std::abort();
      ++done;
    }
    reads += done;
  };
  compare(
      std::format("Thousands of Redis hits a second on {} keys, against hiredis", keys),
      [&] {
        return throughput(
                   64, span,
                   [&](unsigned thread) {
                     return baselines[thread].get(cw::detail::random_word() % keys).text.size() /
                            text_size;
                   }) /
               1000;
      },
      [&] {
        is_over = false;
        reads = 0;
        std::latch ended{1024};
        const auto start = Clock::now();
        for (int count = 0; count < 1024; ++count) reader(ended).start();
        std::this_thread::sleep_for(span);
        is_over = true;
        ended.wait();
        return static_cast<double>(reads) / seconds_since(start) / 1000;
      });
  if (cache.stats().loads != loads) throw std::runtime_error{"a read missed Redis"};
}

void local_hits() {
  const std::vector<std::uint32_t> ranks = zipf_ranks(65'536, 1 << 22);
  Cache cache{[](std::uint64_t id) { return Record::of(id); }, {.capacity = 100'000}};
  cache.warm(std::views::iota(std::uint64_t{0}, std::uint64_t{65'536}));
  std::uint64_t sum = 0;
  const auto nanoseconds = [&](const auto& read_all) {
    const auto start = Clock::now();
    read_all();
    return seconds_since(start) * 1e9 / static_cast<double>(ranks.size());
  };
  const auto blocking = [&] {
    for (const std::uint64_t key : ranks) sum += cache.get(key)->id;
  };
  const auto awaiting = [&]() -> Task {
    for (const std::uint64_t key : ranks) sum -= (co_await cache.get_async(key))->id;
  };
  const auto blocking_in_coroutine = [&]() -> Task {
    for (const std::uint64_t key : ranks) {
      const cw::Ref<Record> row = cache.get(key);
      sum += row->id;
      if (row->version != 0) co_await std::suspend_always{};  // Never, but it could.
    }
  };
  compare(
      "Nanoseconds of an awaited in-process hit, against a `get` in a coroutine",
      [&] { return nanoseconds([&] { blocking_in_coroutine().start(); }); },
      [&] { return nanoseconds([&] { awaiting().start(); }); });
  compare(
      "The same, against a `get` in a plain function", [&] { return nanoseconds(blocking); },
      [&] { return nanoseconds([&] { awaiting().start(); }); });
  if (sum != 0) throw std::runtime_error{"a wrong value"};
}

/// Reads the keys below `count`, one call each, and returns once all are answered.
void read_all(Cache& cache, std::uint64_t count, const std::function<void()>& meanwhile) {
  std::atomic<std::uint64_t> left{count};
  for (std::uint64_t key = 0; key < count; ++key) {
    cache.get_async(key, [&, key](const cw::Ref<Record>& row, const std::exception_ptr&) {
      if (!row || row->id != key) std::abort();
      --left;
    });
  }
  for (; left > 0; std::this_thread::sleep_for(1ms)) meanwhile();
}

void slow_loads() {
  constexpr std::uint64_t count = 10'000;
  asio::thread_pool timers{1};
  const auto load = [&](std::uint64_t id, const cw::Reply<Record>& reply) {
    const auto timer = std::make_shared<asio::steady_timer>(timers, 200ms);
    timer->async_wait([=](auto) { static_cast<void>(timer), reply(Record::of(id)); });
  };
  const auto limit = std::make_shared<cw::LoadLimit>(cw::LoadLimitOptions{.concurrent = count});
  Cache cache{load, {.load_limit = limit}};
  std::ptrdiff_t threads = 0;
  const auto start = Clock::now();
  read_all(cache, count, [&] {
    const std::filesystem::directory_iterator tasks{"/proc/self/task"};
    threads = std::max(threads, std::ranges::distance(tasks));
  });
  std::println(
      "| 10,000 loads of 200 ms through an asynchronous loader | {:.2f} s, on {} threads |",
      seconds_since(start), threads);
}

void batches(Servers& servers) {
  const Scratch scratch{servers};
  fill(scratch.table, 5000);
  const auto queries = [&](const std::shared_ptr<cw::SharedTier>& tier) {
    Cache cache{scratch.table, {.remote = tier}};
    read_all(cache, 5000, [] {});
    return cache.stats().queries;
  };
  std::println("| Queries for 5,000 single reads of a table, without and with Redis | {}, {} |",
               queries(nullptr), queries(scratch.redis.tier(scratch.name)));
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Calls that do not block"};
  Servers servers{app};
  std::string only;
  app.add_option("--only", only)
      ->check(CLI::IsMember({"loads", "hits", "redis", "batches", "loop"}));
  return run_program(app, argc, argv, [&] {
    const auto wants = [&](const char* part) { return only.empty() || only == part; };
    std::println("| | |\n|---|--:|");
    if (wants("loads")) slow_loads();  // First, since it counts the process's threads.
    if (wants("hits")) local_hits();
    for (const std::uint64_t keys : {1000U, 10'000U, 100'000U}) {
      if (wants("redis")) redis_hits(servers, keys);
    }
    if (wants("batches")) batches(servers);
    if (wants("loop")) FrozenLoop{}.run();
  });
}
