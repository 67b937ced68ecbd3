// Each policy's reads from each tier, and its writes. Takes Google Benchmark's flags too.

#include <benchmark/benchmark.h>

#include <ranges>

#include "cachewright/journal.hpp"
#include "common/program.hpp"
#include "common/scratch.hpp"

using namespace bench;

namespace {

using Key = std::uint64_t;
using Options = cw::Options<Key, Record>;

constexpr Key keys = 1024;
constexpr Key batch = 64;

/// `make(options)` returns a cache, and `write(cache, key)` changes a row through it. CacheAside
/// passes its `loader`s, for one key and for many.
template <class Make, class Write, class... Loaders>
void add_policy(const std::string& policy, const Scratch& scratch, Make make, Write write,
                Loaders... loader) {
  const std::vector<std::pair<std::string, Options>> tiers{
      {"in_process", {}},
      {"redis", {.capacity = 0, .remote = scratch.redis.tier(scratch.name)}},
      {"mysql", {.capacity = 0}}};
  const auto add = [&](const std::string& name, const Options& options, Key items, auto step) {
    benchmark::RegisterBenchmark((policy + '/' + name).c_str(), [=](benchmark::State& state) {
      auto cache = make(options);
      benchmark::DoNotOptimize(cache.get_many(std::views::iota(Key{0}, keys), loader.second...));
      Key key = 0;
      for ([[maybe_unused]] auto round : state) step(cache, key = (key + items) % keys);
      state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(items));
    })->UseRealTime();
  };
  for (const auto& [tier, options] : tiers) {
    add("get/" + tier, options, 1, [=](auto& cache, Key key) {
      benchmark::DoNotOptimize(cache.get(key, loader.first...)->id);
    });
    add("get_many/" + tier, options, batch, [=](auto& cache, Key key) {
      benchmark::DoNotOptimize(
          cache.get_many(std::views::iota(key, key + batch), loader.second...));
    });
  }
  add("write/mysql", {}, 1, write);
  add("write/redis_and_mysql", {.remote = tiers[1].second.remote}, 1, write);
}

void run(Servers& servers) {
  const Scratch scratch{servers};
  const support::TempDir directory;
  const Records& table = scratch.table;
  fill(table, keys);
  std::int64_t version = 0;
  const auto write_around = [&](auto& cache, Key key) {
    cache.write(key, [&] { table.save(key, Record::of(key, ++version)); });
  };
  const auto put = [&](auto& cache, Key key) { cache.put(key, Record::of(key, ++version)); };
  const std::pair loaders{[&](Key key) { return table.load(key); },
                          [&](const std::vector<Key>& some) { return table.load_many(some); }};

  add_policy(
      "CacheAside", scratch,
      [](const Options& options) { return cw::CacheAside<Key, Record>{options}; }, write_around,
      loaders);
  add_policy(
      "ReadThrough", scratch,
      [&](const Options& options) { return cw::ReadThrough<Key, Record>{table, options}; },
      write_around);
  add_policy(
      "WriteThrough", scratch,
      [&](const Options& options) { return cw::WriteThrough<Key, Record>{table, options}; }, put);
  add_policy(
      "WriteBehind", scratch,
      [&](const Options& options) {
        return cw::WriteBehind<Key, Record>{table, cw::Journal{directory / "journal"}, options};
      },
      put);
  benchmark::RunSpecifiedBenchmarks();
  benchmark::ClearRegisteredBenchmarks();
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  CLI::App app{"Each policy on each tier"};
  Servers servers{app};
  return run_program(app, argc, argv, [&] { run(servers); });
}
