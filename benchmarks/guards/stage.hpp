#pragma once

#include <thread>

#include "chart.hpp"
#include "common/measure.hpp"
#include "common/scratch.hpp"

namespace bench {

/// Seconds, and rows asked of the database a second.
using Series = tool::Points;

/// Throwaway servers with a table of `rows` rows.
struct Stage {
  static constexpr std::uint64_t rows = 100'000;

  Stage() { fill(create_records(database, "records"), rows); }

  /// These two make connections of their own, so a forked child may call them.
  [[nodiscard]] Records table() const {
    return {cw::MySql{mysql.url(), {.connections = 64}}, "records"};
  }
  [[nodiscard]] std::shared_ptr<cw::SharedTier> tier() const {
    return cw::Redis{redis.url()}.tier("records");
  }

  /// The server's own count of lookups by key.
  [[nodiscard]] double lookups() const {
    using Row = std::pair<std::string, double>;
    return database.query<Row>("SHOW GLOBAL STATUS LIKE 'Handler_read_key'").at(0).second;
  }

  support::RedisServer redis;
  support::MySqlServer mysql;
  cw::MySql database{mysql.url(), {.timeout = std::chrono::minutes{1}}};
};

/// Runs `work` while sampling the database into `series`, and returns the lookups that it caused.
inline double sample_lookups(const Stage& stage, Series& series,
                             const std::function<void()>& work) {
  const double first = stage.lookups();
  {
    const std::jthread sampler{[&, start = Clock::now()](const std::stop_token& stop) {
      series.assign(1, {0, 0});
      for (double before = first; !stop.stop_requested();) {
        std::this_thread::sleep_for(std::chrono::milliseconds{100});
        const double lookups = stage.lookups();
        const double seconds = seconds_since(start);
        series.emplace_back(
            seconds, (lookups - std::exchange(before, lookups)) / (seconds - series.back().first));
      }
    }};
    work();
  }
  return stage.lookups() - first;
}

}  // namespace bench
