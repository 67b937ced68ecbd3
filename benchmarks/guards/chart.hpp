#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <ostream>
#include <string>
#include <utility>
#include <vector>

namespace bench {

/// Points of seconds and rows asked of the database a second.
using Series = std::vector<std::pair<double, double>>;

struct Panel {
  const char* title;             ///< Plain words: it is not escaped.
  std::array<Series, 2> series;  ///< Guards off, and on.
};

inline void draw_panel(std::ostream& svg, const Panel& panel) {
  constexpr double width = 300;
  constexpr double height = 110;
  constexpr std::array colours{"#c2410c", "#1d4ed8"};
  double last = 0.001;
  double peak = 1;
  for (const Series& series : panel.series) {
    for (const auto& [seconds, rate] : series) {
      last = std::max(last, seconds);
      peak = std::max(peak, rate);
    }
  }
  svg << "<text y='-12' font-weight='bold'>" << panel.title << "</text>"
      << "<path d='M0 0V110H300' fill='none' stroke='#999'/>"
      << "<g text-anchor='end'><text x='-5' y='9'>" << std::lround(peak)
      << "</text><text x='-5' y='112'>0</text>"
      << "<text x='300' y='126'>" << std::round(last * 10) / 10 << " s</text></g>\n";
  for (std::size_t line = 0; line < colours.size(); ++line) {
    svg << "<polyline fill='none' stroke-width='1.5' stroke='" << colours.at(line) << "' points='";
    for (const auto& [seconds, rate] : panel.series.at(line)) {
      svg << std::lround(seconds / last * width) << ','
          << std::lround(height - rate / peak * height) << ' ';
    }
    svg << "'/>\n";
  }
}

inline void draw(std::ostream& svg, const std::vector<Panel>& panels) {
  svg << "<svg xmlns='http://www.w3.org/2000/svg' width='780' height='"
      << 40 + (panels.size() + 1) / 2 * 170
      << "' font-family='sans-serif' font-size='12'><rect width='100%' height='100%' "
         "fill='white'/>\n"
      << "<text x='65' y='20'>Rows asked of the database, a second: <tspan fill='#c2410c'>guards "
         "off</tspan>,"
      << " <tspan fill='#1d4ed8'>guards on</tspan></text>\n";
  for (std::size_t at = 0; at < panels.size(); ++at) {
    svg << "<g transform='translate(" << 65 + at % 2 * 385 << ' ' << 65 + at / 2 * 170 << ")'>";
    draw_panel(svg, panels[at]);
    svg << "</g>\n";
  }
  svg << "</svg>\n";
}

}  // namespace bench
