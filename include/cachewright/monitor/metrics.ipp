#pragma once

#include "cachewright/monitor/metrics.hpp"

namespace cachewright {
namespace detail {

struct CacheMetrics {
  using Label = std::pair<std::string_view, std::string_view>;

  void count(std::string_view family, std::string_view help, std::uint64_t value,
             Label label = {}) const {
    page.sample({family, "counter", help}, {{"cache", cache}, label}, value);
  }

  template <class Number>
  void gauge(std::string_view family, std::string_view help, Number value, Label label = {}) const {
    page.sample({family, "gauge", help}, {{"cache", cache}, label}, value);
  }

  void tier(std::string_view name, std::uint64_t hits, std::uint64_t misses) const {
    count("hits_total", "Reads that a tier answered.", hits, {"tier", name});
    count("misses_total", "Reads that a tier passed on.", misses, {"tier", name});
  }

  void errors(std::string_view kind, std::uint64_t value) const {
    count("errors_total", "Failures.", value, {"kind", kind});
  }

  void removals(const RemovalCounts& removals) const {
    for (const auto& [cause, value] : {std::pair{"evicted", removals.evicted},
                                       {"expired", removals.expired},
                                       {"replaced", removals.replaced},
                                       {"erased", removals.erased},
                                       {"cleared", removals.cleared}}) {
      count("removals_total", "Values that left the in-process tier.", value, {"cause", cause});
    }
  }

  void latency(std::string_view call, const Histogram& histogram) const {
    const PrometheusText::Family family{"duration_seconds", "histogram", "How long calls took."};
    std::uint64_t total = 0;
    for (std::size_t at = 0; at < histogram.counts.size(); ++at) {
      const std::string bound =
          at < Histogram::bounds.size() ? PrometheusText::number(Histogram::bounds[at]) : "+Inf";
      page.sample(family, {{"cache", cache}, {"call", call}, {"le", bound}},
                  total += histogram.counts[at], "_bucket");
    }
    page.sample(family, {{"cache", cache}, {"call", call}}, histogram.seconds, "_sum");
    page.sample(family, {{"cache", cache}, {"call", call}}, total, "_count");
  }

  PrometheusText& page;
  std::string_view cache;
};

}  // namespace detail

CACHEWRIGHT_INLINE void write_metrics(PrometheusText& page, std::string_view name,
                                      const LocalStats& stats) {
  const detail::CacheMetrics out{page, name};
  out.tier("local", stats.hits, stats.misses);
  out.removals(stats.removals);
  out.errors("background", stats.background_errors);
}

CACHEWRIGHT_INLINE void write_metrics(PrometheusText& page, std::string_view name,
                                      const Stats& stats) {
  write_metrics(
      page, name,
      LocalStats{stats.local_hits, stats.local_misses, stats.removals, stats.background_errors});
  const detail::CacheMetrics out{page, name};
  out.tier("remote", stats.remote_hits, stats.remote_misses);
  out.count("loads_total", "Keys asked of the store.", stats.loads);
  out.count("queries_total", "Calls of the loader.", stats.queries);
  out.count("shared_loads_total", "Misses answered by another caller's load.", stats.shared_loads);
  out.count("filtered_total", "Misses answered by the Bloom filter.", stats.filtered);
  out.count("audited_total", "Entries compared with the store.", stats.audited);
  out.count("stale_total", "Audited entries that differed from the store.", stats.stale);
  out.errors("load", stats.load_errors);
  out.errors("remote", stats.remote_errors);
  out.count("warnings_total", "Warnings given to the event hook.", stats.warnings);
  out.gauge("weight", "The part of the in-process capacity in use.", stats.weight);
  out.gauge("capacity", "The in-process capacity.", stats.capacity);
  out.gauge("loads_running", "Loads that hold a permit.", stats.loads_running);
  out.gauge("loads_waiting", "Loads that wait for a permit.", stats.loads_waiting);
  out.count("loads_refused_total", "Loads that the limit turned away.", stats.loads_refused);
  for (const auto& [server, is_open] : {std::pair{"store", stats.is_store_breaker_open},
                                        {"remote", stats.is_remote_breaker_open}}) {
    out.gauge("breaker_open", "1 while calls to a server are stopped.", is_open,
              {"server", server});
  }
  out.gauge("local_bypassed", "1 while invalidations cannot be heard.", stats.is_local_bypassed);
  out.gauge("remote_full", "1 while the shared tier has no room.", stats.is_remote_full);
  out.latency("load", stats.load_latency);
  out.latency("remote", stats.remote_latency);
  out.latency("write", stats.write_latency);
}

CACHEWRIGHT_INLINE void write_metrics(PrometheusText& page, std::string_view name,
                                      const BacklogStats& stats) {
  const detail::CacheMetrics out{page, name};
  out.gauge("backlog", "Changes that have yet to reach the store.", stats.pending);
  out.gauge("backlog_age_seconds", "The age of the oldest of them.",
            std::chrono::duration<double>{stats.age}.count());
  out.gauge("dead_letters", "Rejected rows that the journal keeps.", stats.dead_letters);
}

}  // namespace cachewright
