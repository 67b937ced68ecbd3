// What listening processes cost one Redis. Each is a client of its own, in this process.

#include <sys/resource.h>

#include <deque>
#include <print>

#include "common/measure.hpp"
#include "common/program.hpp"
#include "common/scratch.hpp"

using namespace bench;
using namespace std::chrono_literals;

namespace {

using Cache = cw::ReadThrough<std::uint64_t, Record>;

Cache open(const support::RedisServer& redis) {
  return Cache{[](std::uint64_t id) { return Record::of(id); },
               {.remote = cw::Redis{redis.url(), {.timeout = 20s}}.tier("records")}};
}

struct Usage {
  explicit Usage(const support::RedisServer& redis) : info_{redis.command({"INFO"})} {}

  double operator[](const std::string& field) const {
    return std::stod(info_.substr(info_.find('\n' + field + ':') + field.size() + 2));
  }
  [[nodiscard]] double cpu() const { return (*this)["used_cpu_sys"] + (*this)["used_cpu_user"]; }

 private:
  std::string info_;
};

void measure(std::size_t processes) {
  const support::RedisServer redis{{"maxclients 10000"}};
  const Usage empty{redis};
  const double own_memory = memory_bytes();
  std::deque<Cache> caches;
  while (caches.size() < processes) caches.push_back(open(redis));
  std::this_thread::sleep_for(6s);  // Redis shrinks the buffers of idle clients.
  const Usage joined{redis};
  std::this_thread::sleep_for(4s);
  const Usage idled{redis};
  const double idle = (idled.cpu() - joined.cpu()) / 4;

  const auto start = Clock::now();
  const auto rounds = static_cast<double>(std::max<std::size_t>(100'000 / processes, 500));
  for (std::uint64_t key = 0; static_cast<double>(key) < rounds; ++key)
    caches.front().write(1'000'000 + key, [] {});
  const double seconds = seconds_since(start);
  const Usage written{redis};
  const double bytes =
      written["total_net_output_bytes"] - idled["total_net_output_bytes"] -
      (idled["total_net_output_bytes"] - joined["total_net_output_bytes"]) / 4 * seconds;
  const auto count = static_cast<double>(processes);
  std::println("| {} | {:.0f} | {:.0f} KiB | {:.0f} KiB | {:.1f}% | {:.0f} µs | {:.0f} |",
               processes, idled["connected_clients"] - 1,
               (idled["used_memory"] - empty["used_memory"]) / count / 1024,
               (memory_bytes() - own_memory) / count / 1024, idle * 100,
               (written.cpu() - idled.cpu() - idle * seconds) / rounds * 1e6, bytes / rounds);
}

void measure_entries() {
  const support::RedisServer redis;
  Cache cache = open(redis);
  const Usage before{redis};
  constexpr std::uint64_t entries = 200'000;
  cache.warm(std::views::iota(std::uint64_t{0}, entries));
  std::println("\nAn entry whose value has {} bytes takes {:.0f} in Redis.",
               cw::detail::encode_value(Record::of(entries / 2)).size(),
               (Usage{redis}["used_memory"] - before["used_memory"]) / entries);
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Connections, memory and invalidation traffic by the number of processes"};
  std::vector<std::size_t> processes{10, 100, 1000};
  app.add_option("--processes", processes)->check(CLI::Range(1, 3000));
  return run_program(app, argc, argv, [&] {
    rlimit files{};
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
    std::println(
        "| Processes | Connections | Redis memory for each | Own memory for each | Redis CPU, idle "
        "| Redis CPU a write | Bytes sent a write |\n|--:|--:|--:|--:|--:|--:|--:|");
    for (const std::size_t count : processes) {
      if (support::Process{[&] { return measure(count), 0; }}.wait() != 0)
        throw std::runtime_error{"a run failed"};
    }
    measure_entries();
  });
}
