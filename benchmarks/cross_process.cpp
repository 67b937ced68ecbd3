// Between two processes: how fast an invalidation arrives, and whether updates are lost.

#include <print>

#include "common/measure.hpp"
#include "common/program.hpp"
#include "common/scratch.hpp"
#include "common/shared_memory.hpp"

using namespace bench;
using Cache = cw::WriteThrough<std::uint64_t, Record>;
using support::Process;

namespace {

void time_invalidations(Servers& servers, int rounds) {
  struct Signals {
    std::atomic<int> cached;
    std::atomic<Clock::rep> removed_at;
  };
  const Scratch scratch{servers};
  const Shared<Signals> signals;
  const auto load = [](std::uint64_t key) { return Record::of(key); };
  Process listener{[&] {
    const auto note = [&](std::uint64_t, const Record&, cw::RemovalCause) {
      signals->removed_at = Clock::now().time_since_epoch().count();
    };
    cw::ReadThrough<std::uint64_t, Record> cache{
        load, {.remote = cw::Redis{servers.redis_url()}.tier(scratch.name), .on_removal = note}};
    return support::eventually(
               [&] {
                 if (cache.size() == 0 && signals->removed_at == 0 && cache.get(1) &&
                     cache.size() == 1)
                   ++signals->cached;
                 return signals->cached > rounds;
               },
               std::chrono::hours{1})
               ? 0
               : 1;
  }};
  cw::ReadThrough<std::uint64_t, Record> cache{load, {.remote = scratch.redis.tier(scratch.name)}};
  std::vector<double> microseconds;
  for (int round = 1; round <= rounds; ++round) {
    if (!support::eventually([&] { return signals->cached >= round; }))
      throw std::runtime_error{"the listener hangs"};
    const auto start = Clock::now();
    cache.invalidate(1);
    if (!support::eventually([&] { return signals->removed_at != 0; }))
      throw std::runtime_error{"an invalidation was lost"};
    microseconds.push_back(
        Seconds{Clock::duration{signals->removed_at.exchange(0)} - start.time_since_epoch()}
            .count() *
        1e6);
  }
  std::println(
      "From the call of invalidate to the removal in another process: median {:.0f} µs, p99 {:.0f} "
      "µs",
      percentile(microseconds, 0.5), percentile(microseconds, 0.99));
}

void count_increments(Servers& servers, int increments, const std::string& version_column) {
  const Scratch scratch{servers};
  scratch.database.execute("ALTER TABLE " + scratch.name +
                           " ADD revision BIGINT NOT NULL DEFAULT 0");
  fill(scratch.table, 1);
  const Shared<std::atomic<int>> acknowledged;
  const auto work = [&] {
    Cache cache{
        Records{cw::MySql{servers.mysql_url()}, scratch.name, {.version_column = version_column}},
        {.remote = cw::Redis{servers.redis_url()}.tier(scratch.name)}};
    on_threads(4, [&](unsigned) {
      for (int step = 0; step < increments / 8; ++step) {
        try {
          cache.update(0, [](Record& row) { ++row.version; });
          ++*acknowledged;
        } catch (const cw::Conflict&) {  // NOLINT(bugprone-empty-catch): not acknowledged.
        }
      }
    });
    return 0;
  };
  Process first{work};
  Process second{work};
  if (first.wait() != 0 || second.wait() != 0) throw std::runtime_error{"a writer failed"};
  const auto held =
      Cache{scratch.table, {.remote = scratch.redis.tier(scratch.name)}}.get(0)->version;
  std::println("{}: {} of {} increments acknowledged, and the row holds {}",
               version_column.empty() ? "Row lock" : "Version column", acknowledged->load(),
               increments / 8 * 8, std::to_string(held));
  if (held != *acknowledged || scratch.table.load(0).value().version != held)
    throw std::runtime_error{"an update was lost"};
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Invalidation latency and atomic updates between two processes"};
  Servers servers{app};
  int increments = 10'000;
  app.add_option("--increments", increments)->check(CLI::Range(80, 100'000'000));
  return run_program(app, argc, argv, [&] {
    time_invalidations(servers, increments / 10);
    count_increments(servers, increments, "");
    count_increments(servers, increments, "revision");
  });
}
