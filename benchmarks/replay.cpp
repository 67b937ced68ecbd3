// Replays a trace through ReadThrough, Redis and MySQL, and checks every value.

#include <print>

#include "common/measure.hpp"
#include "common/program.hpp"
#include "common/scratch.hpp"
#include "trace.hpp"

using namespace bench;

namespace {

void replay(const tool::Trace& trace, Servers& servers, std::size_t capacity, unsigned threads) {
  const Scratch scratch{servers};
  fill(scratch.table, trace.distinct);
  cw::ReadThrough<std::uint64_t, Record> cache{
      scratch.table, {.capacity = capacity, .remote = scratch.redis.tier(scratch.name)}};
  std::vector<double> microseconds(trace.requests.size());
  std::atomic<std::size_t> wrong{0};
  const double seconds = on_threads(threads, [&](unsigned thread) {
    for (std::size_t at = thread; at < trace.requests.size(); at += threads) {
      const auto start = Clock::now();
      const auto record = cache.get(trace.requests[at]);
      microseconds[at] = seconds_since(start) * 1e6;
      if (!record || *record != Record::of(trace.requests[at])) ++wrong;
    }
  });
  const cw::Stats stats = cache.stats();
  const auto requests = static_cast<double>(trace.requests.size());
  const auto share = [&](const char* label, std::uint64_t count) {
    std::println("| {} | {} ({:.2f}%) |", label, static_cast<unsigned long long>(count),
                 100 * static_cast<double>(count) / requests);
  };
  std::println("| Requests | {} |\n|---|--:|\n| Distinct keys | {} |\n| Capacity | {} |",
               trace.requests.size(), trace.distinct, capacity);
  share("In-process hits", stats.local_hits);
  share("Redis hits", stats.remote_hits);
  share("Shared loads", stats.shared_loads);
  share("Database queries", stats.queries);
  share("Wrong values", wrong);
  std::println("| Requests a second | {:.0f} |\n| p50 | {:.2f} µs |\n| p99 | {:.1f} µs |",
               requests / seconds, percentile(microseconds, 0.5), percentile(microseconds, 0.99));
  if (wrong > 0 || stats.remote_errors > 0)
    throw std::runtime_error{"there were wrong values, or Redis failed"};
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Replays a trace through ReadThrough, Redis and MySQL"};
  Servers servers{app};
  std::string path;
  std::optional<std::size_t> capacity;
  unsigned threads = 1;
  app.add_option("trace", path, "A file with one key a line, or - for standard input")->required();
  app.add_option("--capacity", capacity,
                 "Of the in-process tier; by default 5% of the distinct keys");
  app.add_option("--threads", threads)->check(CLI::Range(1, 1024));
  return run_program(app, argc, argv, [&] {
    const tool::Trace trace = tool::read_trace(path);
    replay(trace, servers, capacity.value_or(trace.distinct / 20 + 1), threads);
  });
}
