#pragma once

#include <cstdint>

#include "cachewright/core/time.hpp"
#include "cachewright/monitor/prometheus.hpp"

namespace cachewright {

/// Counts since the consumer was made.
struct CdcStats {
  std::uint64_t rows = 0;        ///< Changed rows of the tables that rules depend on.
  std::uint64_t no_changes = 0;  ///< Tombstones, heartbeats and the like.
  std::uint64_t keys = 0;        ///< Keys invalidated.
  std::uint64_t tags = 0;
  std::uint64_t clears = 0;
  std::uint64_t repeats = 0;  ///< Batches invalidated again, because a commit was not yet visible.
  std::uint64_t errors = 0;   ///< Failures of a server or a queue; each is retried.
  /// From the latest change that was read until now, by the server's clock and this machine's. Zero
  /// when all is applied and the source is idle.
  Duration lag{0};
};

inline void write_metrics(PrometheusText& page, std::string_view name, const CdcStats& stats) {
  const auto count = [&](const char* family, const char* help, std::uint64_t value) {
    page.sample({family, "counter", help}, {{"consumer", name}}, value);
  };
  count("cdc_rows_total", "Changed rows of mapped tables.", stats.rows);
  count("cdc_no_changes_total", "Messages that change nothing.", stats.no_changes);
  count("cdc_keys_total", "Keys invalidated.", stats.keys);
  count("cdc_tags_total", "Tags invalidated.", stats.tags);
  count("cdc_clears_total", "Caches cleared.", stats.clears);
  count("cdc_repeats_total", "Batches that came before their commit.", stats.repeats);
  count("cdc_errors_total", "Failures that were retried.", stats.errors);
  page.sample({"cdc_lag_seconds", "gauge", "How far the consumer is behind."}, {{"consumer", name}},
              std::chrono::duration<double>{stats.lag}.count());
}

}  // namespace cachewright
