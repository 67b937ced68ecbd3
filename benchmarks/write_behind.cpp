// WriteBehind beside WriteThrough on one MySQL, a long backlog, and bad rows.

#include <print>

#include "cachewright/journal.hpp"
#include "cachewright/runtime/random.hpp"
#include "common/measure.hpp"
#include "common/program.hpp"
#include "common/scratch.hpp"
#include "support/proxy.hpp"

using namespace bench;
using namespace std::chrono_literals;
using Key = std::uint64_t;
using Behind = cw::WriteBehind<Key, Record>;

namespace {

constexpr Key keys = 100'000;

template <class Cache>
double puts_a_second(Cache& cache, unsigned threads) {
  return throughput(threads, 1s, [&](unsigned) {
    const std::uint64_t dice = cw::detail::random_word();
    cache.put(dice % keys, Record::of(dice % keys, static_cast<std::int64_t>(dice >> 32)));
    return 1;
  });
}

/// The flusher runs meanwhile, on the same cores.
void compare_puts(Servers& servers) {
  const Scratch scratch{servers};
  const support::TempDir directory;
  fill(scratch.table, keys);
  cw::WriteThrough<Key, Record> through{scratch.table};
  const auto behind = [&](cw::Durability durability, unsigned threads) {
    Behind cache{scratch.table,
                 cw::Journal{directory / "journal", {durability}},
                 {},
                 {.shutdown_timeout = 1min}};
    return puts_a_second(cache, threads);
  };
  std::println(
      "\n| Threads | WriteThrough puts/s | power_cut | process_crash |\n|--:|--:|--:|--:|");
  for (const unsigned threads : {1U, 16U}) {
    std::array<std::vector<double>, 3> rounds;
    for (int round = 0; round < 3; ++round) {
      rounds[0].push_back(puts_a_second(through, threads));
      rounds[1].push_back(behind(cw::Durability::power_cut, threads));
      rounds[2].push_back(behind(cw::Durability::process_crash, threads));
    }
    const double base = percentile(rounds[0], 0.5);
    const double safe = percentile(rounds[1], 0.5);
    const double fast = percentile(rounds[2], 0.5);
    std::println("| {} | {:.0f} | {:.0f} ({:.1f}×) | {:.0f} ({:.1f}×) |", threads, base, safe,
                 safe / base, fast, fast / base);
  }
}

double single_commits_a_second(Servers& servers) {
  const Scratch scratch{servers};
  Key next = 0;
  return throughput(1, 3s, [&](unsigned) {
    ++next;
    scratch.table.save_many({{next, Record::of(next)}});
    return 1;
  });
}

/// The table, but down until told otherwise.
struct Outage : Records {
  void transaction(const std::function<void()>& work) const {
    if (!*is_over) throw cw::Unavailable{"down"};
    Records::transaction(work);
  }

  const std::atomic<bool>* is_over;
};

/// In a child, so that its peak memory is its own.
int drain_backlog(const Records& table, Key rows, double single_rate) {
  const support::TempDir directory;
  std::atomic<bool> is_over{false};
  Behind cache{Outage{table, &is_over}, cw::Journal{directory / "journal"}};
  std::vector<std::pair<Key, Record>> batch;
  auto start = Clock::now();
  for (Key key = 0; key < rows; ++key) {
    batch.emplace_back(key, Record::of(key));
    if (batch.size() == 1000 || key + 1 == rows) cache.put_many(std::exchange(batch, {}));
  }
  std::println("A backlog of {} rows was built in {:.1f} s, and takes {:.0f} MiB on disk.",
               std::to_string(cache.backlog().pending), seconds_since(start),
               static_cast<double>(std::filesystem::file_size(directory / "journal")) / (1 << 20));
  is_over = true;
  start = Clock::now();
  if (!cache.flush(1h)) return 1;
  const double rate = static_cast<double>(rows) / seconds_since(start);
  std::println(
      "It drained at {:.0f} rows/s: {:.1f}× one commit a row ({:.0f} rows/s). Peak memory: {:.0f} "
      "MiB.",
      rate, rate / single_rate, single_rate, memory_bytes("VmHWM") / (1 << 20));
  return 0;
}

/// Every `bad_every`th row breaks a constraint; none if that is zero.
double seconds_to_flush(const std::string& url, Key rows, Key bad_every) {
  const cw::MySql database{url};
  database.execute("DROP TABLE IF EXISTS checked");
  create_records(database, "checked");
  database.execute("ALTER TABLE checked ADD CHECK (version >= 0)");
  const support::TempDir directory;
  Behind cache{Records{database, "checked"},
               cw::Journal{directory / "journal"},
               {},
               {.max_delay = cw::never}};
  std::vector<std::pair<Key, Record>> batch;
  Key bad = 0;
  for (Key key = 0; key < rows; ++key) {
    const bool is_bad = bad_every > 0 && cw::detail::mix(key) % bad_every == 0;
    batch.emplace_back(key, Record::of(key, is_bad ? -1 : 0));
    bad += is_bad ? 1 : 0;
  }
  cache.put_many(batch);
  const auto start = Clock::now();
  cache.flush(10min);
  const double seconds = seconds_since(start);
  if (cache.backlog().dead_letters != bad ||
      database.query<Key>("SELECT COUNT(*) FROM checked").at(0) != rows - bad) {
    throw std::runtime_error{"the bad rows were not told from the good ones"};
  }
  return seconds;
}

/// On a throwaway server, since the way to it is slowed.
void compare_bad_rows() {
  const support::MySqlServer server;
  support::Proxy far{server.port()};
  far.delay_replies(5ms);
  std::println("\n| Round trip | 20,000 good rows | A tenth of them bad |\n|---|--:|--:|");
  for (const auto& [name, url] :
       {std::pair{"loopback", server.url()}, std::pair{"5 ms more", server.url_at(far.port())}}) {
    std::array<std::vector<double>, 2> rounds;
    for (int round = 0; round < 5; ++round) {
      rounds[0].push_back(seconds_to_flush(url, 20'000, 0));
      rounds[1].push_back(seconds_to_flush(url, 20'000, 10));
    }
    const double good = percentile(rounds[0], 0.5);
    const double bad = percentile(rounds[1], 0.5);
    std::println("| {} | {:.2f} s | {:.2f} s ({:.1f}×) |", name, good, bad, bad / good);
  }
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"WriteBehind beside WriteThrough"};
  Servers servers{app};
  Key rows = 5'000'000;
  app.add_option("--backlog", rows, "Rows")->check(CLI::PositiveNumber);
  return run_program(app, argc, argv, [&] {
    const double single_rate = single_commits_a_second(servers);
    const Scratch scratch{servers};
    support::Process child{[&] {
      return drain_backlog({cw::MySql{servers.mysql_url()}, scratch.name}, rows, single_rate);
    }};
    if (child.wait() != 0 ||
        scratch.database.query<Key>("SELECT COUNT(*) FROM " + scratch.name).at(0) != rows) {
      throw std::runtime_error{"the backlog did not reach the table whole"};
    }
    compare_puts(servers);
    compare_bad_rows();
  });
}
