#pragma once

// Line charts as SVG, for the tool and the benchmarks.

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <sstream>
#include <string>
#include <tuple>
#include <vector>

namespace tool {

using Points = std::vector<std::pair<double, double>>;

struct Panel {
  std::string title;
  std::vector<Points> series;  ///< One for each name in the legend.
  std::string x_unit{};
  bool is_x_logarithmic = false;
};

struct Chart {
  /// Throws if the file cannot be written.
  void save(const std::string& path) const {
    const std::size_t columns = std::min<std::size_t>(panels.size(), 2);
    const double height = columns == 1 ? 300 : 110;
    const double row = height + 65;
    std::ofstream svg{path};
    svg << "<svg xmlns='http://www.w3.org/2000/svg' width='780' height='"
        << 40 + std::ceil(static_cast<double>(panels.size()) / 2) * row
        << "' font-family='sans-serif' font-size='12'><rect width='100%' height='100%' "
           "fill='white'/>\n"
        << "<text x='65' y='20'>" << escaped(title) << ':';
    for (std::size_t line = 0; line < legend.size(); ++line) {
      svg << " <tspan fill='" << colours.at(line) << "'>■ " << escaped(legend[line]) << "</tspan>";
    }
    svg << "</text>\n";
    for (std::size_t at = 0; at < panels.size(); ++at) {
      svg << "<g transform='translate(" << 65 + at % 2 * 385 << ' '
          << 65 + std::floor(static_cast<double>(at) / 2) * row << ")'>";
      draw(svg, panels[at], columns == 1 ? 670 : 300, height);
      svg << "</g>\n";
    }
    if (!(svg << "</svg>\n").flush()) throw std::runtime_error{"cannot write " + path};
  }

  std::string title;
  std::vector<std::string> legend;
  std::vector<Panel> panels{};

 private:
  static constexpr std::array colours{"#1d4ed8", "#c2410c", "#15803d", "#7e22ce", "#525252"};

  static std::string escaped(std::string_view text) {
    std::string out;
    for (const char each : text) {
      const bool is_plain = each >= ' ' && each <= '~' && each != '<' && each != '>' && each != '&';
      out += is_plain                     ? std::string{each}
             : each >= ' ' && each <= '~' ? "&#" + std::to_string(int{each}) + ';'
                                          : "?";
    }
    return out;
  }

  static std::string label(double value) {
    std::ostringstream text;
    const double unit = value >= 1e6 ? 1e6 : value >= 1e3 ? 1e3 : 1;
    text.precision(3);
    text << value / unit << (unit == 1e6 ? "M" : unit == 1e3 ? "k" : "");
    return text.str();
  }

  /// The least of 1, 2 or 5 times a power of ten that divides `peak` in at most five.
  static double step_for(double peak) {
    const double power = std::pow(10, std::floor(std::log10(peak / 5)));
    return power * (peak <= 5 * power ? 1 : peak <= 10 * power ? 2 : peak <= 25 * power ? 5 : 10);
  }

  static void draw(std::ostream& svg, const Panel& panel, double width, double height) {
    double first = panel.is_x_logarithmic ? 1e300 : 0;
    double last = 1e-3;
    double peak = 1;
    for (const Points& points : panel.series) {
      for (const auto& [x, y] : points)
        std::tie(first, last, peak) =
            std::tuple{std::min(first, x), std::max(last, x), std::max(peak, y)};
    }
    peak = std::ceil(peak / step_for(peak)) * step_for(peak);
    const auto across = [&](double x) {
      return std::lround(width * (panel.is_x_logarithmic
                                      ? std::log(x / first) / std::max(std::log(last / first), 1e-9)
                                      : x / last));
    };
    const auto down = [&](double y) { return std::lround(height - y / peak * height); };
    svg << "<text y='-12' font-weight='bold'>" << escaped(panel.title) << "</text>\n";
    for (int tick = 0; tick * step_for(peak) <= peak * 1.001; ++tick) {
      const double y = tick * step_for(peak);
      svg << "<path d='M0 " << down(y) << 'H' << width
          << "' stroke='#ddd'/><text text-anchor='end' x='-5' y='" << down(y) + 4 << "'>"
          << label(y) << "</text>\n";
    }
    for (int tick = 0; tick < 20; ++tick) {
      const double x = panel.is_x_logarithmic ? first * std::pow(last < 100 * first ? 2 : 10, tick)
                                              : tick * step_for(last);
      if (x > last * 1.001) break;
      svg << "<text text-anchor='middle' x='" << across(x) << "' y='" << height + 16 << "'>"
          << label(x) << escaped(panel.x_unit) << "</text>\n";
    }
    for (std::size_t line = 0; line < panel.series.size(); ++line) {
      svg << "<polyline fill='none' stroke-width='1.5' stroke='" << colours.at(line)
          << "' points='";
      for (const auto& [x, y] : panel.series[line]) svg << across(x) << ',' << down(y) << ' ';
      svg << "'/>\n";
    }
  }
};

}  // namespace tool
