// Looks for stale reads: several processes read and write a few keys on throwaway servers while
// faults are injected. The textbook recipes run too, which shows that the check can fail.

#include <csignal>
#include <list>
#include <print>

#include "common/program.hpp"
#include "consistency/subjects.hpp"
#include "support/redis_groups.hpp"

using namespace bench;
using namespace std::chrono_literals;
using support::Process;
using support::Proxy;

namespace {

constexpr std::size_t hot_keys = 8;
constexpr std::size_t workers = 3;

/// The ledger, and the conductor's orders to the workers.
struct TrialLedger : Ledger {
  std::atomic<std::size_t> first_hot_key;
  std::atomic<bool> writers_stop, readers_stop;
  std::atomic<int> writers_stopped;
};

void read_once(const Subject& subject, Ledger& ledger, const Ledger::Versions& own, std::size_t key,
               bool is_fresh) {
  const Ledger::Start start{own[key], ledger.acknowledged[key]};
  ledger.judge(key, start, subject.read(key, is_fresh), subject.has_local_tier && !is_fresh);
}

/// Two readers and a writer, until told to stop; then compares its cache with the database.
int work(const std::string& name, const Addresses& addresses, TrialLedger& ledger, unsigned seed) {
  std::this_thread::sleep_for(seed % 250 * 1ms);  // Or all would have their heartbeats together.
  Subject subject;
  while (!subject.read) {
    try {
      subject = make_subject(name, addresses, ledger);
    } catch (const cw::Unavailable&) {
      std::this_thread::sleep_for(10ms);
    }
  }
  Ledger::Versions own{};
  on_threads(3, [&](unsigned thread) {
    std::mt19937 random{seed * 3 + thread};
    const bool is_writer = thread == 0;
    while (!(is_writer ? ledger.writers_stop : ledger.readers_stop)) {
      const bool is_hot = is_writer || random() % 8 != 0;
      const std::size_t key =
          (ledger.first_hot_key + random() % (is_hot ? hot_keys : key_count)) % key_count;
      try {
        is_writer ? ledger.acknowledge(key, subject.write(key, nullptr), own)
                  : read_once(subject, ledger, own, key, random() % 2 == 0);
      } catch (const cw::Error&) {
        ++ledger.errors;
      }
      if (is_writer) std::this_thread::sleep_for(random() % 20 * 1ms);
    }
    if (is_writer) ++ledger.writers_stopped;
  });
  const Records truth{cw::MySql{addresses.primary}, "records"};
  for (std::size_t key = 0; key < key_count; ++key) {
    const std::int64_t version = truth.load(key).value().version;
    if (subject.read(key, false) != version || subject.read(key, true) != version)
      ++ledger.unequal_at_rest;
  }
  return 0;
}

/// The servers. The first worker reaches them through proxies, so that it can be cut off.
struct Stage {
  explicit Stage(std::string its_topology) : topology{std::move(its_topology)} {
    if (topology.starts_with("cluster")) group = std::make_unique<support::RedisCluster>();
    if (topology.starts_with("sentinel")) group = std::make_unique<support::RedisSentinel>();
    create_records(database, "records");
  }

  void reset() const {
    database.execute("DELETE FROM records");
    fill({database, "records"}, key_count);
    redis.command({"FLUSHALL"});
    redis.command({"SAVE"});
    if (group)
      cw::CacheAside<std::uint64_t, Record>{{.remote = cw::Redis{group->url()}.tier("records")}}
          .clear();
    const auto is_current = [&] {
      const auto found = follower.query<int>(
          "SELECT COUNT(*) FROM information_schema.tables WHERE table_name = 'records'");
      return found.at(0) == 1 &&
             follower.query<std::size_t>("SELECT COUNT(*) FROM records WHERE version = 0").at(0) ==
                 key_count;
    };
    if (!support::eventually(is_current)) throw std::runtime_error{"the replica does not follow"};
  }

  [[nodiscard]] Addresses addresses(bool is_proxied) const {
    if (group) return {group->url(), primary.url(), replica.url()};
    if (is_proxied)
      return {redis.url_at(redis_proxy.port()), primary.url_at(mysql_proxy.port()), replica.url()};
    return {redis.url(), primary.url(), replica.url()};
  }

  /// Passes the time with the replica falling up to 40 ms behind, again and again.
  void lag_for(Clock::duration span) const {
    for (const auto end = Clock::now() + span; Clock::now() < end;
         std::this_thread::sleep_for(40ms)) {
      follower.execute("STOP REPLICA SQL_THREAD");
      std::this_thread::sleep_for(40ms);
      follower.execute("START REPLICA SQL_THREAD");
    }
  }

  [[nodiscard]] bool deposes() const { return topology.ends_with("deposed"); }

  std::string topology;
  std::unique_ptr<support::RedisGroup> group;  // In place of `redis`.
  support::RedisServer redis;
  support::MySqlServer primary;
  support::MySqlServer replica{&primary};
  Proxy redis_proxy{redis.port()};
  Proxy mysql_proxy{primary.port()};
  cw::MySql database{primary.url(), {.timeout = 1min}};
  cw::MySql follower{replica.url(), {.timeout = 1min}};
};

class Trial {
 public:
  Trial(Stage& stage, std::string name, unsigned seed)
      : stage_{stage}, name_{std::move(name)}, random_{seed} {
    stage_.reset();
    for (std::size_t index = 0; index < workers; ++index) start(index);
  }

  /// Goes through every fault, in a seeded order, until enough reads have been checked.
  const Ledger& run(std::uint64_t reads) {
    std::vector<std::function<void()>> faults = stage_.group ? group_faults() : all_faults();
    do {
      std::ranges::shuffle(faults, random_);
      for (const auto& fault : faults) {
        stage_.lag_for(500ms);
        fault();
        ledger_->first_hot_key += 2;  // A dead writer's keys go uncached for a while.
      }
    } while (ledger_->reads < reads);
    come_to_rest();
    return *ledger_;
  }

 private:
  void start(std::size_t index) {
    const auto seed = static_cast<unsigned>(random_());
    workers_.at(index).emplace(
        [&] { return work(name_, stage_.addresses(index == 0), *ledger_, seed); });
  }

  std::string hot_entry() {
    return "cw:records:" +
           std::to_string((ledger_->first_hot_key + random_() % hot_keys) % key_count);
  }

  std::vector<std::function<void()>> group_faults() {
    support::RedisGroup& group = *stage_.group;
    if (stage_.deposes()) {
      return {[&] {
        group.depose_primary_of(hot_entry());
        stage_.lag_for(1s);
        group.await_health();
      }};
    }
    std::vector<std::function<void()>> faults{[this] { start(random_() % workers); },
                                              [&] { group.kill_primary_of(hot_entry()); }};
    if (auto* cluster = dynamic_cast<support::RedisCluster*>(&group)) {
      faults.insert(faults.end(), 4, [=, this] {
        const auto until = Clock::now() + 1s;
        cluster->move_slot_of(hot_entry(),
                              [&] { stage_.lag_for(until - Clock::now() > 0s ? 100ms : 0ms); });
      });
    }
    return faults;
  }

  std::vector<std::function<void()>> all_faults() {
    const auto past_the_bound = [this] { stage_.lag_for(staleness_bound + 300ms); };
    return {[this] { start(random_() % workers); },  // Kills the one that was there.
            [=, this] {
              Process& worker = workers_.at(random_() % workers).value();
              worker.freeze();
              past_the_bound();
              worker.thaw();
            },
            [this] { stage_.redis_proxy.cut(); },
            [this] { stage_.mysql_proxy.cut(); },
            [=, this] {
              stage_.redis_proxy.set(Proxy::Mode::stall);
              past_the_bound();
              stage_.redis_proxy.set(Proxy::Mode::relay);
            },
            [=, this] {
              stage_.redis.freeze();
              past_the_bound();
              stage_.redis.thaw();
            },
            [this] { stage_.redis.command({"FLUSHALL"}); },
            [this] {
              stage_.redis.command({"SAVE"});
              stage_.lag_for(200ms);
              stage_.redis.kill();
              stage_.redis.start();
            }};
  }

  /// The last write to some keys comes from a process that is killed just after its commit.
  void come_to_rest() {
    ledger_->writers_stop = true;
    if (!support::eventually(
            [&] { return std::cmp_equal(ledger_->writers_stopped.load(), workers); }))
      throw std::runtime_error{"a writer hangs"};
    for (std::size_t key = 0; key < key_count; key += 8) {
      Process{[&] {
        make_subject(name_, stage_.addresses(false), *ledger_).write(key, [] {
          std::raise(SIGKILL);
        });
        return 0;
      }}.wait();
    }
    std::this_thread::sleep_for(staleness_bound);
    ledger_->readers_stop = true;
    for (auto& worker : workers_) {
      if (worker.value().wait() != 0) throw std::runtime_error{"a worker failed"};
    }
  }

  Stage& stage_;
  std::string name_;
  std::mt19937 random_;
  Shared<TrialLedger> ledger_;
  std::array<std::optional<Process>, workers> workers_;
};

/// Prints a row of the table, and returns whether the promises held.
bool check(Stage& stage, const std::string& name, std::uint64_t reads, unsigned seed) {
  Trial trial{stage, name, seed};
  const Ledger& ledger = trial.run(reads);
  std::println("| {} | {} | {} | {} | {} | {} | {} | {:.0f} ms | {} |", name,
               std::to_string(ledger.reads), std::to_string(ledger.loads),
               std::to_string(ledger.writes), std::to_string(ledger.errors),
               std::to_string(ledger.stale), std::to_string(ledger.too_old),
               Seconds{Clock::duration{ledger.longest_lag}}.count() * 1000,
               std::to_string(ledger.unequal_at_rest));
  return (stage.deposes() ? 0 : ledger.stale + ledger.too_old) + ledger.unequal_at_rest == 0;
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Counts stale reads under faults"};
  std::vector<std::string> names = our_names;
  names.insert(names.end(), textbook_names.begin(), textbook_names.end());
  std::uint64_t reads = 1'000'000;
  unsigned seed = 1;
  app.add_option("--only", names)->check(CLI::IsMember(std::vector{names}));
  app.add_option("--reads", reads,
                 "The least to check for each policy; a textbook recipe gets one round of faults");
  app.add_option("--seed", seed);
  std::string topology = "single";
  app.add_option(
         "--redis", topology,
         "With -deposed, primaries are replaced while they live, and stale reads are only measured")
      ->check(
          CLI::IsMember({"single", "cluster", "sentinel", "cluster-deposed", "sentinel-deposed"}));
  return run_program(app, argc, argv, [&] {
    Stage stage{topology};
    std::println(
        "| Cache | Reads | Loads | Writes | Failed calls | Stale reads | Over the bound | Longest "
        "lag | Wrong at rest |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    for (const std::string& name : names) {
      const bool is_ours = std::ranges::find(our_names, name) != our_names.end();
      if (stage.group && !is_ours) continue;
      if (check(stage, name, is_ours ? reads : 0, seed) != is_ours) {
        throw std::runtime_error{
            name + (is_ours ? " broke a promise" : " passed, so the check is too weak")};
      }
    }
  });
}
