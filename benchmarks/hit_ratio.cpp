// Replays traces through LocalCache and prints each strategy's hit ratio.

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <numeric>
#include <print>

#include "cachewright/cachewright.hpp"
#include "common/program.hpp"
#include "trace.hpp"

namespace cw = cachewright;

namespace {

/// A row of a reference file, by column name.
using Row = std::map<std::string, std::string>;

template <class Eviction>
double hit_ratio(const tool::Trace& trace, std::size_t capacity) {
  const auto misses = static_cast<double>(tool::misses_in<Eviction>(trace.requests, capacity));
  return 100 * (1 - misses / static_cast<double>(trace.requests.size()));
}

std::vector<Row> read_reference(const std::string& path) {
  std::vector<std::string> columns;
  std::vector<Row> rows;
  tool::for_each_line(tool::read_text(path), [&](std::string_view line) {
    std::vector<std::string> cells = CLI::detail::split(std::string{line}, ',');
    if (columns.empty()) {
      columns = cells;
      return;
    }
    Row& row = rows.emplace_back();
    for (std::size_t at = 0; at < std::min(cells.size(), columns.size()); ++at)
      row[columns[at]] = cells[at];
    for (const char* needed : {"trace", "capacity", "lru", "lfu", "caffeine"}) {
      if (!row.contains(needed)) throw std::runtime_error{path + ": a row has no " + needed};
    }
  });
  return rows;
}

struct Gaps {
  void print(const char* name) const {
    if (values.empty()) return;
    const auto [least, most] = std::ranges::minmax(values);
    const double mean =
        std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
    std::println("{}: mean {:+.2f}, from {:+.2f} to {:+.2f}", name, mean, least, most);
  }

  std::vector<double> values;
};

void run(const std::vector<std::string>& paths, const std::vector<Row>& reference) {
  std::array<Gaps, 3> gaps;
  std::println("| Trace | Capacity | Adaptive | Lru | Lfu | Caffeine |\n|---|--:|--:|--:|--:|--:|");
  for (const std::string& path : paths) {
    const tool::Trace trace = tool::read_trace(path);
    const std::string name = std::filesystem::path{path}.stem().string();
    for (const std::size_t percent : {1U, 5U, 20U}) {
      const std::size_t capacity = std::max<std::size_t>(trace.distinct * percent / 100, 100);
      const double adaptive = hit_ratio<cw::Adaptive>(trace, capacity);
      const double lru = hit_ratio<cw::Lru>(trace, capacity);
      const double lfu = hit_ratio<cw::Lfu>(trace, capacity);
      const auto row = std::ranges::find_if(reference, [&](const Row& each) {
        return each.at("trace") == name && each.at("capacity") == std::to_string(capacity);
      });
      std::println("| {} | {} | {:.2f} | {:.2f} | {:.2f} | {} |", name, capacity, adaptive, lru,
                   lfu, row == reference.end() ? "" : row->at("caffeine").c_str());
      if (row == reference.end()) continue;
      gaps[0].values.push_back(adaptive - std::stod(row->at("caffeine")));
      gaps[1].values.push_back(lru - std::stod(row->at("lru")));
      gaps[2].values.push_back(lfu - std::stod(row->at("lfu")));
    }
  }
  gaps[0].print("Adaptive against caffeine");
  gaps[1].print("Lru against lru");
  gaps[2].print("Lfu against lfu");
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Hit ratios at 1%, 5% and 20% of each trace's distinct keys"};
  std::vector<std::string> paths;
  std::string reference;
  app.add_option("traces", paths, "Files with one key a line")->required();
  app.add_option("--reference", reference, "CSV with columns trace, capacity, lru, lfu, caffeine");
  return bench::run_program(app, argc, argv, [&] {
    run(paths, reference.empty() ? std::vector<Row>{} : read_reference(reference));
  });
}
