// Looks for stale reads and wrong rows while an operator is at work: readers, writers and a CDC
// consumer run on throwaway servers through migrations, switchovers and changes to the cluster.
//
// operations/history.hpp says which reads are allowed, and operations/writer.hpp which rows.

#include <csignal>
#include <map>
#include <print>

#include "common/program.hpp"
#include "operations/migrations.hpp"
#include "operations/mysql_operations.hpp"
#include "operations/redis_operations.hpp"

using namespace bench::operations;

namespace {

struct Operation {
  std::function<void(Conductor&, Migrations&)> run;
  std::size_t times_a_round;
};

Operation once(void (*run)(Conductor&)) {
  return {[run](Conductor& conductor, Migrations&) { run(conductor); }, 1};
}

Operation migration(void (Migrations::*run)(), std::size_t times_a_round) {
  return {[run](Conductor&, Migrations& migrations) { (migrations.*run)(); }, times_a_round};
}

/// A toggle comes twice in a round, to be done and undone.
std::map<std::string, Operation> all_operations() {
  return {{"none", once([](Conductor& conductor) { conductor.perform("no operation", [] {}); })},
          {"column", migration(&Migrations::toggle_column, 2)},
          {"column-order", migration(&Migrations::toggle_column_order, 2)},
          {"index", migration(&Migrations::toggle_index, 2)},
          {"unique-index", migration(&Migrations::toggle_unique_index, 2)},
          {"trigger", migration(&Migrations::toggle_trigger, 2)},
          {"table-swap", migration(&Migrations::swap_table, 1)},
          {"switchover", once(switch_over)},
          {"failover", once(fail_over)},
          {"kill-sessions", once(kill_sessions)},
          {"redis-replica", once(remove_and_add_replica)},
          {"redis-primary", once(add_and_remove_primary)},
          {"idle-timeout", once(time_out_idle_clients)},
          {"client-kill", once(kill_clients)},
          {"script-flush", once(flush_scripts)}};
}

/// Goes through the operations, in a seeded order, until enough reads have been checked.
void run_rounds(Conductor& conductor, const std::vector<std::string>& names, std::uint64_t reads,
                unsigned seed) {
  const std::map<std::string, Operation> operations = all_operations();
  std::vector<std::string> round;
  for (const std::string& name : names)
    round.insert(round.end(), operations.at(name).times_a_round, name);
  Migrations migrations{conductor};
  std::mt19937 random{seed};
  conductor.perform("the start", [] {});
  do {
    std::ranges::shuffle(round, random);
    for (const std::string& name : round) {
      try {
        operations.at(name).run(conductor, migrations);
      } catch (const std::exception& error) {
        throw std::runtime_error{"operation " + name + ", " + error.what()};
      }
    }
  } while (conductor.board.reads < reads);
}

void print_table(const Board& board, std::size_t steps) {
  const bench::Ledger& strict = board.history.through_cache;
  const bench::Ledger& loose = board.history.any_way;
  std::string row = "|";
  for (const std::uint64_t count : std::initializer_list<std::uint64_t>{
           steps, board.reads, board.loads, board.writes, board.refusals, board.failed_calls,
           strict.stale, strict.too_old + loose.too_old, board.wrong_answers, board.wrong_rows,
           board.wrong_at_rest}) {
    row += ' ' + std::to_string(count) + " |";
  }
  const auto longest_lag = [](const bench::Ledger& ledger) {
    return bench::Seconds{bench::Clock::duration{ledger.longest_lag}}.count() * 1000;
  };
  std::println(
      "| Steps passed | Reads | Loads | Writes | Refused | Failed calls | Stale reads | Over the "
      "bound | Wrong answers | Wrong rows | Wrong at rest | Longest lag | Longest lag by CDC "
      "|\n|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|\n{} {:.0f} ms | {:.0f} ms |",
      row, longest_lag(strict), longest_lag(loose));
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Counts stale reads and wrong rows through what operators do"};
  std::vector<std::string> names;
  for (const auto& [name, operation] : all_operations()) names.push_back(name);
  std::uint64_t reads = 1'000'000;
  unsigned seed = 1;
  bool is_verbose = false;
  app.add_option("--only", names, "The operations to run")
      ->check(CLI::IsMember(std::vector{names}));
  app.add_option("--reads", reads, "The least to check; 1 gives one round of the operations");
  app.add_option("--seed", seed);
  app.add_flag("--verbose", is_verbose, "Show each step, why calls failed, and the consumer's log");
  return bench::run_program(app, argc, argv, [&] {
    std::signal(SIGPIPE, SIG_IGN);  // The checker's own sessions meet a killed server too.
    Deployment deployment;
    const bench::Shared<Board> board;
    Conductor conductor{deployment, *board, seed, is_verbose};
    try {
      run_rounds(conductor, names, reads, seed);
    } catch (const std::exception&) {
      print_table(*board, conductor.steps());
      throw;
    }
    print_table(*board, conductor.steps());
    if (board->complaints > 0) throw std::runtime_error{"a promise was broken at the very end"};
    if (board->loads > board->reads / 2)
      throw std::runtime_error{"most reads went to the database, so little was checked"};
  });
}
