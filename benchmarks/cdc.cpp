// The CDC consumer's delay and catch-up rate, on throwaway servers. Each consumer is a process of
// its own, so that its memory can be told.

#include <print>

#include "cachewright/cdc.hpp"

#include "common/measure.hpp"
#include "common/program.hpp"
#include "common/scratch.hpp"
#include "common/shared_memory.hpp"

using namespace bench;
using namespace std::chrono_literals;

namespace {

using Open = std::function<std::unique_ptr<cw::detail::cdc::ChangeSource>(const cw::MySql&)>;

struct Stage {
  /// Puts every row in Redis, so that each invalidation has something to delete.
  void warm() const {
    cw::ReadThrough<std::uint64_t, Record>{
        table, {.capacity = 0, .remote = cw::Redis{redis.url()}.tier("records")}}
        .warm(table);
  }

  /// Runs a consumer until `is_done`, and returns its seconds and its peak memory.
  std::pair<double, double> consume(const Open& open,
                                    const std::function<bool(const cw::CdcStats&)>& is_done) const {
    const Shared<std::pair<double, double>> result;
    const int status =
        support::Process{[&] {
          std::ofstream{"/proc/self/clear_refs"} << "5";  // Forgets the parent's peak.
          const cw::MySql own{mysql.url()};
          cw::Cdc consumer{own};
          consumer.follow(cw::Redis{redis.url()}.tier("records"), {"records", {"id"}});
          const auto start = Clock::now();
          const auto source = open(own);
          const std::jthread thread{
              [&](const std::stop_token& stop) { consumer.run(*source, stop); }};
          if (!support::eventually([&] { return is_done(consumer.stats()); }, 120s)) return 1;
          *result = {seconds_since(start), memory_bytes("VmHWM")};
          return 0;
        }}.wait();
    if (status != 0) throw std::runtime_error{"the consumer failed"};
    return *result;
  }

  void report(const char* work, std::uint64_t rows, const Open& open) const {
    const auto [seconds, memory] = consume(open, [&](const cw::CdcStats& stats) {
      if (stats.clears > 0)
        throw std::runtime_error{"the consumer cleared, which would be too easy"};
      return stats.keys >= rows && stats.lag == 0ms;
    });
    std::println("| {} | {:.0f} | {:.0f} MiB |", work, static_cast<double>(rows) / seconds,
                 memory / (1 << 20));
  }

  support::TempDir directory;
  support::RedisServer redis;
  support::MySqlServer mysql;
  cw::MySql database{mysql.url(), {.timeout = 5min}};
  Records table = create_records(database, "records");
};

void catch_up_on_binlog(const Stage& stage, std::uint64_t rows) {
  const Open open = [&](const cw::MySql& own) {
    return std::make_unique<cw::BinlogSource>(own, stage.directory / "checkpoint");
  };
  stage.consume(open, [](const cw::CdcStats& stats) { return stats.clears > 0; });
  stage.warm();
  stage.database.execute("UPDATE records SET version = version + 1");
  stage.report("Binlog, one transaction", rows, open);
  stage.warm();
  stage.database.execute("SET GLOBAL innodb_flush_log_at_trx_commit = 0, GLOBAL sync_binlog = 0");
  for (std::uint64_t id = 0; id < rows / 5; ++id)
    stage.database.execute("UPDATE records SET version = version + 1 WHERE id = ?", id);
  stage.report("Binlog, a transaction for each row", rows / 5, open);
}

void catch_up_on_messages(const Stage& stage, std::uint64_t rows) {
  const std::vector<std::tuple<const char*, cw::MessageFormat, std::string>> formats{
      {"Maxwell messages", cw::MessageFormat::maxwell,
       R"({"database":"shop","table":"records","type":"update","ts":1596684906,"xid":7216,"commit":true,"data":{"id":#,"version":1,"text":"@"},"old":{"version":0}})"},
      {"Canal messages", cw::MessageFormat::canal,
       R"json({"data":[{"id":"#","version":"1","text":"@"}],"database":"shop","es":1683008290000,"id":18,"isDdl":false,"mysqlType":{"id":"bigint unsigned","version":"bigint","text":"varchar(200)"},"old":[{"version":"0"}],"pkNames":["id"],"sql":"","sqlType":{"id":-5,"version":-5,"text":12},"table":"records","ts":1683008290626,"type":"UPDATE"})json"},
      {"Debezium messages", cw::MessageFormat::debezium,
       R"({"before":{"id":#,"version":0,"text":"@"},"after":{"id":#,"version":1,"text":"@"},"source":{"version":"2.7.0.Final","connector":"mysql","name":"shop","ts_ms":1596684883000,"snapshot":"false","db":"shop","sequence":null,"table":"records","server_id":1,"gtid":null,"file":"binlog.000003","pos":154,"row":0,"thread":7,"query":null},"op":"u","ts_ms":1596684883000,"transaction":null})"}};
  for (const auto& [name, format, pattern] : formats) {
    std::ofstream file{stage.directory / "messages"};
    for (std::uint64_t id = 0; id < rows; ++id) {
      std::string line;
      for (const char each : pattern) {
        each == '#'   ? line += std::to_string(id)
        : each == '@' ? line += Record::of(id).text
                      : line += each;
      }
      file << line << '\n';
    }
    file.close();
    stage.warm();
    stage.report(name, rows, [&, its = format](const cw::MySql&) {
      return std::make_unique<cw::FileSource>(stage.directory / "messages", its);
    });
  }
}

/// From just before the statement is sent until another client's in-process tier drops the row.
void measure_delay(const Stage& stage, unsigned samples) {
  std::atomic<bool> is_dropped{false};
  Clock::time_point dropped_at;
  const auto note = [&](std::uint64_t, const Record&, cw::RemovalCause) {
    dropped_at = Clock::now();
    is_dropped = true;
  };
  cw::Cdc consumer{stage.database};
  consumer.follow(cw::Redis{stage.redis.url()}.tier("records"), {"records", {"id"}});
  cw::BinlogSource source{stage.database};
  const std::jthread thread{[&](const std::stop_token& stop) { consumer.run(source, stop); }};
  if (!support::eventually([&] { return consumer.stats().clears > 0; }))
    throw std::runtime_error{"the consumer does not start"};
  cw::ReadThrough<std::uint64_t, Record> cache{
      stage.table, {.remote = cw::Redis{stage.redis.url()}.tier("records"), .on_removal = note}};
  std::vector<double> delays;
  for (std::uint64_t id = 0; id < samples; ++id, is_dropped = false) {
    cache.get(id);
    const auto start = Clock::now();
    stage.database.execute("UPDATE records SET version = version + 1 WHERE id = ?", id);
    if (!support::eventually([&] { return is_dropped.load(); }))
      throw std::runtime_error{"a change was missed"};
    delays.push_back(Seconds{dropped_at - start}.count() * 1000);
  }
  std::println(
      "From the statement to the invalidation: {:.2f} ms at the median, {:.2f} ms at p99\n",
      percentile(delays, 0.5), percentile(delays, 0.99));
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Times the CDC consumer"};
  unsigned rows = 1'000'000;
  app.add_option("--rows", rows)->check(CLI::Range(1000U, 100'000'000U));
  return run_program(app, argc, argv, [&] {
    const Stage stage;
    fill(stage.table, rows);
    measure_delay(stage, std::min(rows, 2000U));
    std::println("| Source | Rows a second | Peak memory |\n|---|--:|--:|");
    catch_up_on_binlog(stage, rows);
    catch_up_on_messages(stage, rows);
  });
}
