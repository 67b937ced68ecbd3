// The in-process tier beside its peers. Contenders take turns in short rounds, since the speed of
// a shared machine drifts, and each one's median round counts.

#include <numeric>
#include <optional>
#include <print>

#include "cachewright/runtime/random.hpp"
#include "common/contenders.hpp"
#include "common/measure.hpp"
#include "common/program.hpp"
#include "support/process.hpp"

namespace cw = cachewright;
using namespace bench;

namespace {

struct Settings {
  std::vector<std::string> only;
  std::vector<unsigned> threads{1, 2, 16};
  std::string contender;
  int rounds = 7;
  double seconds = 0.1;
};

struct Workload {
  std::string name;
  std::size_t keys;
  std::size_t
      capacity;  // Twice the keys where all must hit, since the peers' shards fill unevenly.
  bool overwrites = false;
};

constexpr std::size_t stream_size = std::size_t{1} << 23;
constexpr std::size_t stride = 1024;

std::uint64_t scattered(std::uint64_t rank) {
  return cw::detail::fold(rank + 1, 0xd6e8feb86659fd93);
}

template <class Key>
class Keys {
 public:
  explicit Keys(const Workload& workload) : ranks{zipf_ranks(workload.keys, stream_size)} {
    for (std::size_t rank = 0; !std::is_integral_v<Key> && rank < workload.keys; ++rank) {
      texts_.push_back(
          ("user:" + std::to_string(scattered(rank) | std::uint64_t{1} << 63)).substr(0, 24));
    }
  }

  decltype(auto) operator[](std::size_t rank) const {
    if constexpr (std::is_integral_v<Key>) {
      return scattered(rank);
    } else {
      return texts_[rank];
    }
  }

  std::vector<std::uint32_t> ranks;

 private:
  std::vector<std::string> texts_;
};

struct Contender {
  std::string name;
  bool is_peer;
  std::function<std::uint64_t(std::size_t from, std::size_t count)> run;
  std::vector<double> rates{};
};

/// Calls `visit(std::type_identity<Cache>, name, is_peer)` for each contender.
template <class Key, class Visit>
void for_each_cache(Visit visit) {
  visit(std::type_identity<Local<Key, cw::Adaptive>>{}, "LocalCache", false);
  visit(std::type_identity<Reading<Key>>{}, "ReadThrough", false);
  visit(std::type_identity<Local<Key, cw::Lru>>{}, "Lru", false);
  visit(std::type_identity<Local<Key, cw::Lfu>>{}, "Lfu", false);
  visit(std::type_identity<StripedLru<Key>>{}, "striped LRU", true);
#ifdef WITH_ROCKSDB
  visit(std::type_identity<Rocks<Key, true, -1>>{}, "HyperClockCache", true);
  visit(std::type_identity<Rocks<Key, true, 6>>{}, "HyperClockCache, 64 shards", true);
  visit(std::type_identity<Rocks<Key, false, 8>>{}, "RocksDB LRUCache", true);
#endif
#ifdef WITH_TBB
  visit(std::type_identity<TbbLru<Key>>{}, "oneTBB LRU", true);
#endif
}

template <class Cache, class Key>
Contender enter(const char* name, bool is_peer, const Workload& workload, const Keys<Key>& keys) {
  const auto cache = std::make_shared<Cache>(workload.capacity);
  std::vector<std::uint32_t> order(std::min(workload.keys, 4 * workload.capacity));
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order,
                       std::mt19937{1});  // Or the hot entries would be neighbours in memory.
  for (const std::uint32_t rank : order) cache->read(keys[rank]);
  const auto run = [cache, &keys, overwrites = workload.overwrites](std::size_t from,
                                                                    std::size_t count) {
    Cache& its = *cache;
    std::uint64_t sum = 0;
    for (std::size_t at = from; at < from + count; ++at) {
      if (!overwrites || at % 4 != 0) {
        sum += its.read(keys[keys.ranks[at]]);
      } else if constexpr (requires { its.write(keys[0]); }) {
        its.write(keys[keys.ranks[at]]);
      }
    }
    return sum;
  };
  run(0, stream_size / 8);
  return {name, is_peer, run};
}

/// Each thread walks its own part of the stream, and carries on in the next round.
class Cursors {
 public:
  std::size_t advance(unsigned thread, std::size_t count) {
    return std::exchange(positions_[thread].at, (positions_[thread].at + count) % stream_size);
  }

 private:
  struct alignas(64) Position {
    std::size_t at = cw::detail::random_word() % stream_size / stride * stride;
  };
  std::array<Position, 256> positions_;
};

double tail_nanoseconds(Contender& contender, unsigned threads, Cursors& cursors) {
  const std::size_t each = 128 / std::min(threads, 128U) * stride;
  std::vector<double> times(each * threads);
  on_threads(threads, [&](unsigned thread) {
    for (std::size_t at = 0; at < each; ++at) {
      const std::size_t from = cursors.advance(thread, 1);
      const auto start = Clock::now();
      contender.run(from, 1);
      times[thread * each + at] = seconds_since(start) * 1e9;
    }
  });
  return percentile(std::move(times), 0.999);
}

template <class Key>
void race(const Workload& workload, const Settings& settings) {
  const Keys<Key> keys{workload};
  std::vector<Contender> contenders;
  for_each_cache<Key>([&]<class Cache>(std::type_identity<Cache>, const char* name, bool is_peer) {
    if (!settings.contender.empty() && settings.contender != name) return;
    if (workload.overwrites && !requires(Cache& cache) { cache.write(keys[0]); }) return;
    contenders.push_back(enter<Cache>(name, is_peer, workload, keys));
  });
  Cursors cursors;
  for (const unsigned threads : settings.threads) {
    double best_peer = 0;
    for (int round = 0; round < settings.rounds; ++round) {
      for (Contender& contender : contenders) {
        contender.rates.push_back(
            throughput(threads, Seconds{settings.seconds}, [&](unsigned thread) {
              contender.run(cursors.advance(thread, stride), stride);
              return stride;
            }));
      }
    }
    for (const Contender& each : contenders) {
      if (each.is_peer) best_peer = std::max(best_peer, percentile(each.rates, 0.5));
    }
    for (Contender& each : contenders) {
      const double rate = percentile(std::exchange(each.rates, {}), 0.5);
      std::println("| {} | {} | {} | {:.1f} | {:.2f} | {:.0f} |", workload.name, threads, each.name,
                   rate / 1e6, rate / best_peer, tail_nanoseconds(each, threads, cursors));
    }
  }
}

/// In a child each, so that none reuses memory that another has freed.
void weigh() {
  static constexpr std::size_t entries = 1'000'000;
  std::println(
      "| Cache | Bytes an entry beyond its key and value, at a million entries |\n|---|--:|");
  for_each_cache<std::uint64_t>([]<class Cache>(std::type_identity<Cache>, const char* name, bool) {
    support::Process{[&] {
      const double before = memory_bytes();
      const auto cache = std::make_unique<Cache>(entries);
      for (std::uint64_t rank = 0; rank < 5 * entries; ++rank) cache->read(scattered(rank));
      std::println("| {} | {:.1f} |", name,
                   (memory_bytes() - before) / entries - 8 - sizeof(Payload));
      return 0;
    }}.wait();
  });
  std::println("");
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<Workload> workloads{
      {"integer", 65'536, 131'072}, {"string", 65'536, 131'072},
      {"hot", 1, 131'072},          {"large", 4'000'000, 8'000'000},
      {"churn", 1'000'000, 64'000}, {"overwrite", 65'536, 131'072, true}};
  CLI::App app{"The in-process tier beside its peers"};
  Settings settings;
  app.add_option("--only", settings.only)
      ->check(CLI::IsMember({"memory", "integer", "string", "hot", "large", "churn", "overwrite"}));
  app.add_option("--threads", settings.threads)->check(CLI::Range(1, 256));
  app.add_option("--contender", settings.contender, "Only this one, for profiling");
  app.add_option("--rounds", settings.rounds)->check(CLI::PositiveNumber);
  app.add_option("--seconds", settings.seconds, "Of one round")->check(CLI::PositiveNumber);
  return run_program(app, argc, argv, [&] {
    const auto is_wanted = [&](const std::string& name) {
      return settings.only.empty() || std::ranges::find(settings.only, name) != settings.only.end();
    };
#if !defined(WITH_ROCKSDB) || !defined(WITH_TBB)
    std::println("RocksDB 7 or oneTBB was not found, so the ratios leave out its caches.\n");
#endif
    if (is_wanted("memory")) weigh();
    std::println(
        "| Workload | Threads | Cache | Million/s | Over fastest peer | p99.9 ns "
        "|\n|---|--:|---|--:|--:|--:|");
    for (const Workload& workload : workloads) {
      if (!is_wanted(workload.name)) continue;
      workload.name == "string" ? race<std::string>(workload, settings)
                                : race<std::uint64_t>(workload, settings);
    }
  });
}
