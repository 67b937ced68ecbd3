// Redraws the charts of the performance page from its own tables.

#include "chart.hpp"
#include "common/program.hpp"
#include "text_file.hpp"

namespace {

using Row = std::vector<std::string>;

/// The rows under the header that starts with `header`. An empty first cell repeats the one above.
std::vector<Row> table_in(const std::string& page, const std::string& header) {
  const std::size_t start = page.find('\n' + header);
  if (start == std::string::npos) throw std::runtime_error{"the page has no table " + header};
  std::vector<Row> rows;
  tool::for_each_line(std::string_view{page}.substr(start, page.find("\n\n", start + 1) - start),
                      [&](std::string_view line) {
                        Row& row = rows.emplace_back();
                        for (line.remove_prefix(1); !line.empty();) {
                          std::string& cell = row.emplace_back(cachewright::detail::trimmed(
                              cachewright::detail::take_until(line, '|')));
                          std::erase(cell, '`');
                        }
                        if (row.at(0).empty()) row[0] = rows.at(rows.size() - 2)[0];
                      });
  return {rows.begin() + 2, rows.end()};
}

/// The first number in a cell.
double number_in(std::string cell) {
  std::erase(cell, ',');
  return std::stod(cell.substr(cell.find_first_of("0123456789")));
}

/// A panel for each name in the first column, with the second across, and `columns` as its lines.
void draw(tool::Chart chart, const std::vector<Row>& rows, const std::vector<std::size_t>& columns,
          const std::string& path) {
  for (const Row& row : rows) {
    auto panel = std::ranges::find(chart.panels, row[0], &tool::Panel::title);
    if (panel == chart.panels.end())
      panel =
          chart.panels.insert(panel, {row[0], std::vector<tool::Points>(columns.size()), "", true});
    for (std::size_t line = 0; line < columns.size(); ++line) {
      panel->series[line].emplace_back(number_in(row.at(1)), number_in(row.at(columns[line])));
    }
  }
  chart.save(path);
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Redraws the charts of docs/performance.md"};
  std::filesystem::path docs = DOCS_DIR;
  app.add_option("--docs", docs, "The page's directory");
  return bench::run_program(app, argc, argv, [&] {
    const std::string page = tool::read_text(docs / "performance.md");
    draw({"Millions of operations a second, by threads", {"LocalCache", "the fastest peer"}},
         table_in(page, "| Workload | Threads"), {3, 2}, docs / "charts/peers.svg");
    draw({"Hit ratio in percent, by capacity", {"Adaptive", "Caffeine", "Lru"}},
         table_in(page, "| Trace | Capacity"), {2, 5, 3}, docs / "charts/hit-ratio.svg");
    draw({"Throughput over the hand-written baseline's, by a value's bytes", {"ratio"}},
         table_in(page, "| Work | Bytes"), {4}, docs / "charts/miss-path.svg");
  });
}
