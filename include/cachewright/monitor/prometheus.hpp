#pragma once

#include <array>
#include <charconv>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace cachewright {

/// A page in Prometheus's text format, to serve as `text/plain; version=0.0.4`.
class PrometheusText {
 public:
  /// Adds the result of a `stats()` or `backlog()` call, with `name` as its label.
  template <class Figures>
    requires requires(PrometheusText& page, const Figures& figures) {
      write_metrics(page, std::string_view{}, figures);
    }
  PrometheusText& add(std::string_view name, const Figures& figures) {
    write_metrics(*this, name, figures);
    return *this;
  }

  [[nodiscard]] std::string text() const {
    std::string page;
    for (const auto& [name, lines] : families_) page += lines;
    return page;
  }

  struct Family {
    std::string_view name;  ///< Without the prefix `cachewright_`.
    std::string_view type;
    std::string_view help;
  };
  /// A label whose name is empty is left out.
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  /// Adds one line. `suffix` is for the parts of a histogram.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  void sample(const Family& family, Labels labels, Number value, std::string_view suffix = {}) {
    std::string& lines = lines_of(family);
    lines.append(prefix).append(family.name).append(suffix) += '{';
    for (const auto& [label, text] : labels) {
      if (!label.empty()) append_label(lines, label, text);
    }
    lines.append("} ").append(number(static_cast<double>(value))) += '\n';
  }

  /// The shortest text that reads back as `value`, whatever the locale.
  [[nodiscard]] static std::string number(double value) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr};
  }

 private:
  static constexpr std::string_view prefix = "cachewright_";

  std::string& lines_of(const Family& family) {
    std::string& lines = families_[std::string{family.name}];
    if (!lines.empty()) return lines;
    for (const auto& [word, text] : {std::pair{"# HELP ", family.help}, {"# TYPE ", family.type}}) {
      lines.append(word).append(prefix).append(family.name).append(" ").append(text) += '\n';
    }
    return lines;
  }

  static void append_label(std::string& lines, std::string_view label, std::string_view text) {
    if (lines.back() != '{') lines += ',';
    lines.append(label).append("=\"");
    for (const char each : text) {
      if (each == '\\' || each == '"' || each == '\n') lines += '\\';
      lines += each == '\n' ? 'n' : each;
    }
    lines += '"';
  }

  std::map<std::string, std::string> families_;
};

}  // namespace cachewright
