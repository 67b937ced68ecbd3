#pragma once

#include <string_view>

#include "cachewright/monitor/prometheus.hpp"
#include "cachewright/monitor/stats.hpp"

namespace cachewright {

/// The caches' figures as Prometheus metrics, for `PrometheusText::add`.
void write_metrics(PrometheusText& page, std::string_view name, const LocalStats& stats);
void write_metrics(PrometheusText& page, std::string_view name, const Stats& stats);
void write_metrics(PrometheusText& page, std::string_view name, const BacklogStats& stats);

}  // namespace cachewright
