// Kills a write-behind process again and again, also during replay and while MySQL restarts, and
// checks that no acknowledged put is lost and no erased row comes back.

#include <print>

#include "cachewright/journal.hpp"
#include "common/measure.hpp"
#include "common/program.hpp"
#include "common/scratch.hpp"
#include "common/shared_memory.hpp"

using namespace bench;
using namespace std::chrono_literals;
using Cache = cw::WriteBehind<std::uint64_t, Record>;

namespace {

constexpr std::uint64_t keys = 256;
constexpr unsigned writers = 4;

/// A key's state is the version last put, or zero if it was erased.
struct Ledger {
  struct Key {
    std::atomic<std::int64_t> acknowledged;
    std::atomic<std::int64_t> attempted;
  };

  /// A write that was cut short may have taken effect or not, but must then stay that way.
  void check(std::uint64_t key, const Record* row) {
    const std::int64_t found = row != nullptr ? row->version : 0;
    if (found != states[key].acknowledged && found != states[key].attempted) ++wrong;
    states[key].acknowledged = states[key].attempted = found;
    ++checks;
  }

  std::array<Key, keys> states;
  std::atomic<std::int64_t> versions;
  std::atomic<std::uint64_t> writes, checks, wrong;
  std::atomic<bool> is_opening;
};

Records open_table(const support::MySqlServer& server) {
  return {cw::MySql{server.url(), {.timeout = 1min}}, "records"};
}

int write_until_killed(const Records& table, const std::filesystem::path& path, Ledger& ledger,
                       unsigned seed) {
  ledger.is_opening = true;
  const auto durability = seed % 2 == 0 ? cw::Durability::power_cut : cw::Durability::process_crash;
  Cache cache{table,
              cw::Journal{path, {durability}},
              {.capacity = 32},
              {.batch_size = 16, .max_delay = 5ms}};
  on_threads(writers, [&](unsigned thread) {
    for (std::mt19937 random{seed * writers + thread};;) {
      const std::uint64_t key = random() % (keys / writers) * writers + thread;
      Ledger::Key& state = ledger.states[key];
      try {
        if (state.attempted != state.acknowledged || random() % 2 == 0)
          ledger.check(key, cache.get(key).get());
      } catch (const cw::Unavailable&) {
        continue;
      }
      state.attempted = random() % 4 == 0 ? 0 : ++ledger.versions;
      state.attempted == 0 ? cache.erase(key) : cache.put(key, Record::of(key, state.attempted));
      state.acknowledged = state.attempted.load();
      ++ledger.writes;
    }
  });
  return 1;
}

void check_database(const Records& table, const std::filesystem::path& path, Ledger& ledger) {
  if (!Cache{table, cw::Journal{path}}.flush(1min))
    throw std::runtime_error{"the journal does not drain"};
  for (std::uint64_t key = 0; key < keys; ++key) {
    const std::optional<Record> row = table.load(key);
    ledger.check(key, row ? &*row : nullptr);
  }
}

void run(unsigned rounds, unsigned seed) {
  support::MySqlServer server;
  const support::TempDir directory;
  const auto path = directory / "journal";
  create_records(cw::MySql{server.url()}, "records");
  const Shared<Ledger> ledger;
  std::mt19937 random{seed};
  unsigned restarts = 0;
  for (unsigned round = 1; round <= rounds; ++round) {
    ledger->is_opening = false;
    support::Process writer{[&, its_seed = static_cast<unsigned>(random())] {
      return write_until_killed(open_table(server), path, *ledger, its_seed);
    }};
    if (!support::eventually([&] { return ledger->is_opening.load(); }))
      throw std::runtime_error{"the writer did not start"};
    // One in three is killed in its first moments, while it recovers and replays.
    std::this_thread::sleep_for(random() % (round % 3 == 0 ? 3000 : 40'000) * 1us);
    const bool restarts_mysql = round % 25 == 0;
    if (restarts_mysql) {
      server.kill();
      ++restarts;
      std::this_thread::sleep_for(50ms);
    }
    if (writer.has_ended()) throw std::runtime_error{"the writer ended by itself"};
    if (round % 50 == 0) writer.kill();
    if (restarts_mysql) server.start();
    writer.kill();
    if (round % 10 == 0 || round == rounds) check_database(open_table(server), path, *ledger);
  }
  std::println("{} kills, {} MySQL restarts, {} acknowledged writes, {} checks, {} wrong", rounds,
               restarts, std::to_string(ledger->writes), std::to_string(ledger->checks),
               std::to_string(ledger->wrong));
  if (ledger->wrong > 0 || ledger->writes == 0)
    throw std::runtime_error{"a write was lost, or none was made"};
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Kills a write-behind process, and checks what it had acknowledged"};
  unsigned rounds = 1000;
  unsigned seed = 1;
  app.add_option("--rounds", rounds)->check(CLI::PositiveNumber);
  app.add_option("--seed", seed);
  return run_program(app, argc, argv, [&] { run(rounds, seed); });
}
