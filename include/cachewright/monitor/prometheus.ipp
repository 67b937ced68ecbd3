#pragma once

#include <algorithm>
#include <array>
#include <charconv>

#include "cachewright/core/platform.hpp"
#include "cachewright/monitor/prometheus.hpp"

namespace cachewright {
namespace detail {

inline void append_label(std::string& lines, std::string_view label, std::string_view text) {
  if (lines.back() != '{') lines += ',';
  lines.append(label).append("=\"");
  for (const char each : text) {
    if (each == '\\' || each == '"' || each == '\n') lines += '\\';
    lines += each == '\n' ? 'n' : each;
  }
  lines += '"';
}

}  // namespace detail

CACHEWRIGHT_INLINE std::string PrometheusText::text() const {
  std::string page;
  for (const std::string& lines : families_) page += lines;
  return page;
}

CACHEWRIGHT_INLINE std::string PrometheusText::number(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
}

CACHEWRIGHT_INLINE void PrometheusText::add_line(const Family& family, Labels labels, double value,
                                                 std::string_view suffix) {
  const std::string name = std::string{"cachewright_"}.append(family.name);
  const std::string start = "# HELP " + name + ' ';
  auto lines = std::lower_bound(families_.begin(), families_.end(), start);
  if (lines == families_.end() || !lines->starts_with(start)) {
    lines = families_.insert(lines, start);
    lines->append(family.help).append("\n# TYPE " + name + ' ').append(family.type) += '\n';
  }
  lines->append(name).append(suffix) += '{';
  for (const auto& [label, text] : labels) {
    if (!label.empty()) detail::append_label(*lines, label, text);
  }
  lines->append("} ").append(number(value)) += '\n';
}

}  // namespace cachewright
