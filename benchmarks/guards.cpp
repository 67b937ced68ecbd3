// What reaches the database in a stampede, a flood of missing keys, a mass expiry and an outage of
// Redis: with guards off, and on. "Off" is plain cache-aside, or the library without the option.

#include <fstream>
#include <list>
#include <print>
#include <ranges>

#include "cachewright/runtime/random.hpp"
#include "common/plain_redis.hpp"
#include "common/program.hpp"
#include "common/shared_memory.hpp"
#include "guards/stage.hpp"

using namespace bench;
using namespace std::chrono_literals;
using Key = std::uint64_t;
using Cache = cw::ReadThrough<Key, Record>;
using support::Process;

namespace {

const char* label(bool is_on) {
  return is_on ? "on" : "off";
}

auto slow_loader(const Records& table, std::chrono::milliseconds delay) {
  return [=](Key key) {
    std::this_thread::sleep_for(delay);
    return table.load(key);
  };
}

void stampede(Stage& stage, bool is_on, Series& series) {
  constexpr int processes = 4;
  constexpr unsigned threads = 64;
  for (const Key key : {Stage::rows + 1, Key{1}}) {
    const Shared<std::atomic<int>> ready;
    const Shared<std::atomic<bool>> go;
    std::list<Process> children;
    while (children.size() < processes) {
      children.emplace_back([&] {
        const auto load = slow_loader(stage.table(), 200ms);
        Cache cache{load, {.remote = stage.tier()}};
        PlainRedis plain{stage.redis.url()};
        on_threads(threads, [&](unsigned) {
          for (++*ready; !*go;) std::this_thread::sleep_for(5ms);
          is_on ? static_cast<void>(cache.get(key)) : static_cast<void>(plain.get(key, load));
        });
        return 0;
      });
    }
    while (*ready < processes * static_cast<int>(threads)) std::this_thread::sleep_for(5ms);
    const double queries = sample_lookups(stage, series, [&] {
      *go = true;
      for (Process& child : children) {
        if (child.wait() != 0) throw std::runtime_error{"a child failed"};
      }
      std::this_thread::sleep_for(300ms);
    });
    std::println("stampede, {}: 256 threads miss {} key: {:.0f} queries", label(is_on),
                 key == 1 ? "one" : "one absent", queries);
  }
}

/// Reads real keys in batches, each followed by `between()`, and returns their in-process hit
/// ratio.
double hit_ratio_of_real_keys(Cache& cache, std::span<const std::uint32_t> ranks,
                              const std::function<void()>& between) {
  double hits = 0;
  for (std::size_t at = 0; at < ranks.size(); at += 100) {
    const auto before = cache.stats().local_hits;
    static_cast<void>(cache.get_many(ranks.subspan(at, 100)));
    hits += static_cast<double>(cache.stats().local_hits - before);
    between();
  }
  return 100 * hits / static_cast<double>(ranks.size());
}

void penetration(Stage& stage, bool is_on, Series& series) {
  constexpr Key flood = 1'000'000;
  constexpr Key first_missing = 1'000'000'000;
  const Records table = stage.table();
  const auto ranks = zipf_ranks(Stage::rows, 3 * flood);
  Cache cache{table, {.capacity = 20'000, .remote = stage.tier()}};
  if (is_on && !cache.build_filter(table, {.expected_keys = Stage::rows + 5000}))
    throw std::runtime_error{"no filter"};
  cache.warm(table);
  hit_ratio_of_real_keys(cache, std::span{ranks}.last(flood), [] {});
  const double calm = hit_ratio_of_real_keys(cache, std::span{ranks}.subspan(flood, flood), [] {});

  const Key first_new = Stage::rows + (is_on ? 1'000'000 : 2'000'000);
  const Shared<std::atomic<Key>> inserted;
  Process inserter{[&] {
    cw::WriteThrough<Key, Record> writer{stage.table(), {.remote = stage.tier()}};
    for (; *inserted < 5000; ++*inserted, std::this_thread::sleep_for(10ms))
      writer.put(first_new + *inserted, Record::of(first_new + *inserted));
    return 0;
  }};
  Key next = first_missing;
  Key checked = 0;
  int false_absences = 0;
  double flooded = 0;
  const double lookups = sample_lookups(stage, series, [&] {
    flooded = hit_ratio_of_real_keys(cache, std::span{ranks}.first(flood), [&] {
      static_cast<void>(cache.get_many(std::views::iota(next, next + 100)));
      next += 100;
      for (; checked < *inserted; ++checked) {
        stage.redis.command(
            {"DEL",
             "cw:records:" + std::to_string(first_new + checked)});  // So that the filter is asked.
        false_absences += cache.get(first_new + checked) ? 0 : 1;
      }
    });
  });
  std::println(
      "penetration, {}: 1,000,000 missing keys: {:.0f} lookups in all ({:.2f}%); hit ratio of real "
      "keys {:.2f}% before, {:.2f}% during; {} of {} new rows called absent",
      label(is_on), lookups, 100 * lookups / flood, calm, flooded, false_absences,
      std::to_string(checked));
}

void hot_key(Stage& stage, bool is_on, Series& series) {
  constexpr std::uint64_t expiries = 100;
  static thread_local bool is_reader = false;
  std::atomic<std::uint64_t> own_loads{0};
  const auto load = [&, slow = slow_loader(stage.table(), 5ms)](Key key) {
    own_loads += is_reader ? 1 : 0;
    return slow(key);
  };
  Cache cache{load, {.ttl = 200ms, .remote = stage.tier(), .refresh_ahead = is_on ? 80ms : 0ms}};
  static_cast<void>(cache.get(1));
  sample_lookups(stage, series, [&] {
    on_threads(8, [&](unsigned) {
      for (is_reader = true; cache.stats().loads <= expiries; std::this_thread::sleep_for(1ms))
        static_cast<void>(cache.get(1));
    });
  });
  std::println("hot key, {}: {} reads waited for a load in 100 expiries", label(is_on),
               std::to_string(own_loads + cache.stats().shared_loads));
}

/// At the default TTL, on a manual clock that keeps pace with the real one during the warm-up.
void mass_expiry(Stage& stage, bool is_on, Series& series) {
  cw::ManualClock clock;
  const Records table = stage.table();
  Cache cache{table, {.capacity = Stage::rows, .ttl_jitter = is_on ? 0.1 : 0, .clock = &clock}};
  const auto keep_pace = [&, start = Clock::now()](std::size_t) {
    clock.advance(cw::Duration{std::lround(seconds_since(start) * 1000) - clock.now()});
  };
  cache.warm(table, {.ttl_spread = is_on ? 0.5 : 0, .on_progress = keep_pace});
  const auto keys = std::views::iota(Key{0}, Stage::rows);
  double peak = 0;
  for (int second = 1; second <= 320; ++second) {
    clock.advance(1s);
    const double before = stage.lookups();
    static_cast<void>(cache.get_many(keys));
    peak = std::max(peak, series.emplace_back(second, stage.lookups() - before).second);
  }
  std::println("mass expiry, {}: 100,000 warmed entries are reloaded at up to {:.0f} a second",
               label(is_on), peak);
}

/// Redis is away from the second second to the fifth, under 64 threads.
void outage(Stage& stage, bool is_on, Series& series, bool freezes) {
  const Records table = stage.table();
  std::atomic<int> running{0};
  std::atomic<int> most_running{0};
  const auto load = [&](Key key) {
    raise_to(most_running, ++running);
    auto row = table.load(key);
    --running;
    return row;
  };
  Cache cache{load, {.remote = stage.tier()}};
  PlainRedis plain{stage.redis.url()};
  const auto read_plain = [&](Key key) {
    try {
      plain.get(key, load);
    } catch (const cw::Unavailable&) {
      load(key);
    }
  };
  const auto ranks = zipf_ranks(10'000, 1 << 16);
  std::atomic<Clock::rep> longest{0};
  std::array<double, 2> memory{};
  double recovery = 0;
  sample_lookups(stage, series, [&] {
    const std::jthread readers{[&] {
      throughput(64, 8s, [&](unsigned) {
        const auto start = Clock::now();
        const Key key = ranks[cw::detail::random_word() % ranks.size()];
        is_on ? static_cast<void>(cache.get(key)) : read_plain(key);
        raise_to(longest, (Clock::now() - start).count());
        std::this_thread::yield();
        return 1;
      });
    }};
    std::this_thread::sleep_for(2s);
    memory[0] = memory_bytes();
    freezes ? stage.redis.freeze() : stage.redis.kill();
    std::this_thread::sleep_for(3s);
    memory[1] = memory_bytes();
    const auto hits = cache.stats().local_hits;
    const auto back = Clock::now();
    freezes ? stage.redis.thaw() : stage.redis.start();
    if (is_on && !support::eventually([&] { return cache.stats().local_hits > hits; }))
      throw std::runtime_error{"no recovery"};
    recovery = seconds_since(back);
  });
  std::print("Redis {}, {}: at most {} queries at once; longest call {:.2f} s; memory {:+.1f} MiB",
             freezes ? "frozen" : "killed", label(is_on), most_running.load(),
             Seconds{Clock::duration{longest}}.count(), (memory[1] - memory[0]) / (1 << 20));
  is_on ? std::println("; hits back after {:.2f} s", recovery) : std::println();
}

}  // namespace

int main(int argc, char** argv) {
  using Scenario = std::function<void(Stage&, bool, Series&)>;
  const std::vector<std::pair<const char*, Scenario>> scenarios{
      {"Stampede", stampede},
      {"Missing keys", penetration},
      {"Hot key", hot_key},
      {"Mass expiry", mass_expiry},
      {"Redis killed",
       [](Stage& stage, bool is_on, Series& series) { outage(stage, is_on, series, false); }},
      {"Redis frozen",
       [](Stage& stage, bool is_on, Series& series) { outage(stage, is_on, series, true); }}};
  CLI::App app{"Database load with guards off and on"};
  std::string chart = "guards.svg";
  app.add_option("--svg", chart, "Where to draw the load over time")->capture_default_str();
  return run_program(app, argc, argv, [&] {
    Stage stage;
    tool::Chart drawing{"Rows asked of the database, a second", {"guards on", "guards off"}};
    for (const auto& [title, scenario] : scenarios) {
      tool::Panel& panel = drawing.panels.emplace_back(tool::Panel{title, {{}, {}}, " s"});
      for (const bool is_on : {false, true}) {
        stage.redis.command({"FLUSHALL"});
        scenario(stage, is_on, panel.series.at(is_on ? 0 : 1));
      }
    }
    drawing.save(chart);
  });
}
