#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <print>
#include <thread>

#include "cachewright/runtime/random.hpp"
#include "chart.hpp"
#include "commands.hpp"
#include "trace.hpp"

namespace tool {
namespace {

const std::vector<std::string> strategy_names{"Adaptive", "Lru", "Lfu"};
constexpr std::array replays{misses_in<cachewright::Adaptive>, misses_in<cachewright::Lru>,
                             misses_in<cachewright::Lfu>};

struct CurvePoint {
  double capacity;                 // Of the real cache, which sees all keys.
  std::array<double, 3> ratios{};  // In percent, by strategy.

  [[nodiscard]] double best() const { return std::ranges::max(ratios); }
};

/// 1, 2 and 5 times the powers of ten, up to the first that holds every key.
std::vector<CurvePoint> capacities_for(const Trace& trace) {
  const double keys = static_cast<double>(trace.distinct) / trace.share;
  std::vector<CurvePoint> points;
  for (int step = 0; points.empty() || points.back().capacity < keys; ++step) {
    const double capacity = std::array{1, 2, 5}.at(static_cast<std::size_t>(step % 3)) *
                            std::pow(10, std::floor(step / 3.0));
    if (capacity >= std::min(keys / 10, 100 / trace.share) && capacity * trace.share >= 1)
      points.push_back({capacity});
  }
  return points;
}

/// A long trace goes through a large cache in miniature: a share of the keys, and of the capacity.
void replay(const Trace& trace, CurvePoint& point) {
  const auto requests = static_cast<double>(trace.requests.size());
  const double capacity = point.capacity * trace.share;
  const double share = std::min(std::max(1e6 / requests, 2000 / capacity), 1.0);
  std::vector<std::uint64_t> some;
  for (const std::uint64_t key :
       share < 1 ? std::span{trace.requests} : std::span<const std::uint64_t>{}) {
    if (cachewright::detail::falls_within(cachewright::detail::mix(~key), share))
      some.push_back(key);
  }
  for (std::size_t at = 0; at < replays.size(); ++at) {
    const std::uint64_t misses =
        replays.at(at)(share < 1 ? some : trace.requests,
                       static_cast<std::size_t>(std::llround(capacity * share)));
    // Misses scale with the share. Hits do not, since one hot key may be in it or not.
    const double scaled = std::clamp(static_cast<double>(misses) / share,
                                     static_cast<double>(trace.distinct), requests);
    point.ratios.at(at) = 100 * (1 - (capacity >= static_cast<double>(trace.distinct)
                                          ? static_cast<double>(trace.distinct)
                                          : scaled) /
                                         requests);
  }
}

void replay_all(const Trace& trace, std::vector<CurvePoint>& points) {
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  std::atomic<std::size_t> next{0};
  std::atomic<std::size_t> done{0};
  std::vector<std::jthread> threads(std::clamp(std::thread::hardware_concurrency(), 1U, 8U));
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&] {
      for (std::size_t at = 0; (at = next++) < points.size();) {
        replay(trace, points[at]);
        if (!is_terminal && trace.requests.size() < 1'000'000) continue;
        std::print(stderr, "replayed {} of {} capacities{}", ++done, points.size(),
                   is_terminal ? '\r' : '\n');
      }
    }};
  }
  threads.clear();
  if (is_terminal) std::fputs("\x1b[K", stderr);
}

void recommend(const std::vector<CurvePoint>& points) {
  const double ceiling = points.back().best();
  if (ceiling < 5) {
    std::println("\nRecommendation: do not cache these keys. No capacity hits more than {:.1f}%.",
                 ceiling);
    return;
  }
  const CurvePoint& enough = *std::ranges::find_if(
      points, [&](const CurvePoint& each) { return each.best() >= 0.95 * ceiling; });
  // The default keeps its place unless another is clearly better.
  const auto strategy = static_cast<std::size_t>(enough.best() - enough.ratios[0] < 0.5
                                                     ? 0
                                                     : std::ranges::max_element(enough.ratios) -
                                                           enough.ratios.begin());
  std::println(
      "\nRecommendation: cw::{} with a capacity of {:.0f}, which hits {:.1f}%. No capacity hits "
      "more than {:.1f}%.",
      strategy_names[strategy], enough.capacity, enough.ratios.at(strategy), ceiling);
}

void advise(const std::string& path, const std::string& svg) {
  const Trace trace = read_trace(path);
  std::vector<CurvePoint> points = capacities_for(trace);
  replay_all(trace, points);
  std::print("{} requests for {} keys", trace.requests.size(), trace.distinct);
  if (trace.share < 1)
    std::print(", which are {:g}% of all keys; capacities are for all", trace.share * 100);
  std::println("\n\n{:>10} {:>9} {:>9} {:>9}", "Capacity", "Adaptive", "Lru", "Lfu");
  Panel panel{path == "-" ? "standard input" : std::filesystem::path{path}.filename().string(),
              std::vector<Points>(replays.size()), "", true};
  for (const auto& [capacity, ratios] : points) {
    std::println("{:10.0f} {:8.2f}% {:8.2f}% {:8.2f}%", capacity, ratios[0], ratios[1], ratios[2]);
    for (std::size_t at = 0; at < ratios.size(); ++at)
      panel.series[at].emplace_back(capacity, ratios.at(at));
  }
  recommend(points);
  if (!svg.empty()) Chart{"Hit ratio in percent, by capacity", strategy_names, {panel}}.save(svg);
}

}  // namespace

void add_advise_command(CLI::App& app) {
  const auto paths = std::make_shared<std::pair<std::string, std::string>>();
  CLI::App* command =
      app.add_subcommand("advise", "Replays a trace, and recommends a capacity and a strategy");
  command->add_option("trace", paths->first, "One key a line, or - for standard input")->required();
  command->add_option("--svg", paths->second, "Draws the curves in this file");
  command->callback([paths] { advise(paths->first, paths->second); });
}

}  // namespace tool
