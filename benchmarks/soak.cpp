// Uses every feature in one process while its servers fail, and watches what the process holds.

#include <print>

#include "cachewright/cdc.hpp"
#include "cachewright/journal.hpp"
#include "cachewright/runtime/random.hpp"
#include "common/measure.hpp"
#include "common/program.hpp"
#include "common/scratch.hpp"

using namespace bench;
using namespace std::chrono_literals;
using support::Proxy;

namespace {

constexpr std::uint64_t key_count = 20'000;
using Options = cw::Options<std::uint64_t, Record>;

struct Stage {
  void inject(unsigned fault) {
    Proxy& proxy = fault % 2 == 0 ? redis_proxy : mysql_proxy;
    support::Server& server = fault % 2 == 0 ? static_cast<support::Server&>(redis) : mysql;
    if (fault < 2) return proxy.cut();
    if (fault == 8) return static_cast<void>(redis.command({"FLUSHALL"}));
    fault < 4 ? proxy.set(Proxy::Mode::refuse) : fault < 6 ? server.freeze() : server.kill();
    std::this_thread::sleep_for(1500ms);
    fault < 4 ? proxy.set(Proxy::Mode::relay) : fault < 6 ? server.thaw() : server.start();
  }

  support::TempDir directory;
  support::RedisServer redis;
  support::MySqlServer mysql;
  Proxy redis_proxy{redis.port()};
  Proxy mysql_proxy{mysql.port()};
};

class Service {
 public:
  explicit Service(const Stage& stage)
      : redis_{stage.redis.url_at(stage.redis_proxy.port())},
        database_{stage.mysql.url_at(stage.mysql_proxy.port()), {.timeout = 1s}},
        behind_{create_records(database_, "counters"),
                cw::Journal{stage.directory / "journal"},
                {.capacity = 2000, .remote = redis_.tier("counters")}},
        binlog_{database_, stage.directory / "checkpoint"} {
    fill(table_, key_count);
    through_.audit(0.001);
    consumer_.follow(redis_.tier("records"), {"records", {"id"}});
    consumer_.follow(lists_, {.table = "records", .tags = {"{id}"}});
    follower_ = std::jthread{[this](const std::stop_token& stop) { consumer_.run(binlog_, stop); }};
  }

  void step(std::uint64_t key, std::uint64_t dice) {
    if (dice < 600)
      through_.get(key);
    else if (dice < 700)
      lists_.get(key);
    else if (dice < 800)
      behind_.get(key);
    else if (dice < 850)
      through_.get_async(key, [](auto&&...) {});
    else if (dice < 900)
      static_cast<void>(through_.get_many({key, key + 1, cw::detail::random_word()}));
    else if (dice < 950)
      behind_.put(key, Record::of(key));
    else if (dice < 970)
      through_.update(key, [](Record& row) { ++row.version; });
    else if (dice < 990)
      database_.execute("UPDATE records SET version = version + 1 WHERE id = ?", key);
    else if (dice < 999)
      static_cast<void>(through_.explain(key));
    else
      cw::CacheAside<std::uint64_t, Record>{{.remote = redis_.tier("brief")}}.clear();
  }

  /// Whether each cache has come to equal the database.
  bool is_right() {
    return behind_.flush(1min) && std::ranges::all_of(std::views::iota(std::uint64_t{0}, key_count),
                                                      [&](std::uint64_t key) {
                                                        const Record row = table_.load(key).value();
                                                        return *through_.get(key) == row &&
                                                               *lists_.get(key) == row;
                                                      });
  }

 private:
  const cw::Redis redis_;
  const cw::MySql database_;
  const Records table_ = create_records(database_, "records");
  cw::WriteThrough<std::uint64_t, Record> through_{table_,
                                                   {.capacity = 2000,
                                                    .remote = redis_.tier("records"),
                                                    .refresh_ahead = 30s,
                                                    .stale_if_error = 10s}};
  cw::ReadThrough<std::uint64_t, Record> lists_{
      table_, {.capacity = 2000, .remote = redis_.tier("lists"), .tags_for = [](std::uint64_t key) {
                 return std::vector<cw::Tag>{{std::to_string(key)}};
               }}};
  cw::WriteBehind<std::uint64_t, Record> behind_;
  cw::Cdc consumer_{database_};
  cw::BinlogSource binlog_;
  std::jthread follower_;
};

double entries_in(const char* directory) {
  return static_cast<double>(std::distance(std::filesystem::directory_iterator{directory}, {}));
}

void soak(double minutes) {
  Stage stage;
  Service service{stage};
  const std::vector<std::uint32_t> ranks = zipf_ranks(key_count, 1 << 20);
  std::atomic<std::uint64_t> calls{0};
  std::atomic<std::uint64_t> failures{0};
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread{[&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(500us)) {
        try {
          ++calls;
          service.step(ranks[cw::detail::random_word() % ranks.size()],
                       cw::detail::random_word() % 1000);
        } catch (const cw::Error&) {
          ++failures;
        }
      }
    }};
  }
  std::println(
      "| Minute | Calls | Failed | Faults | Memory, MiB | Descriptors | Threads "
      "|\n|--:|--:|--:|--:|--:|--:|--:|");
  const auto start = Clock::now();
  for (unsigned part = 1, faults = 0; part <= 10; ++part) {
    std::array<std::vector<double>, 3> held;
    do {
      stage.inject(faults++ % 9);
      std::this_thread::sleep_for(3s);
      held[0].push_back(memory_bytes() / (1 << 20));
      held[1].push_back(entries_in("/proc/self/fd"));
      held[2].push_back(entries_in("/proc/self/task"));
    } while (seconds_since(start) < minutes * 6 * part);
    std::println("| {:.0f} | {} | {} | {} | {:.1f} | {:.0f} | {:.0f} |", seconds_since(start) / 60,
                 std::to_string(calls), std::to_string(failures), faults, percentile(held[0], 0.5),
                 percentile(held[1], 0.5), percentile(held[2], 0.5));
  }
  threads.clear();
  if (!support::eventually([&] { return service.is_right(); }, 30s))
    throw std::runtime_error{"a cache is wrong at rest"};
  std::println("\nAt rest, every key equals the database.");
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Memory and descriptors over a long run with faults"};
  double minutes = 20;
  app.add_option("--minutes", minutes)->check(CLI::PositiveNumber);
  return run_program(app, argc, argv, [&] { soak(minutes); });
}
