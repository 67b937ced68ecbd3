#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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

  [[nodiscard]] std::string text() const;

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
    add_line(family, labels, static_cast<double>(value), suffix);
  }

  /// The shortest text that reads back as `value`, whatever the locale.
  [[nodiscard]] static std::string number(double value);

 private:
  void add_line(const Family& family, Labels labels, double value, std::string_view suffix);

  std::vector<std::string> families_;  // The lines of each, in the order of their names.
};

}  // namespace cachewright
