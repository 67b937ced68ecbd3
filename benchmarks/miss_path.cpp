// The path behind the in-process tier, beside hand-written code. The two take turns.

#include <deque>
#include <numeric>
#include <print>

#include "cachewright/runtime/random.hpp"
#include "common/measure.hpp"
#include "common/program.hpp"
#include "miss_path/baseline.hpp"

using namespace bench;
using namespace std::chrono_literals;

namespace {

using Cache = cw::ReadThrough<std::uint64_t, Record>;
using Keys = std::vector<std::uint64_t>;
using Step = std::function<std::size_t(unsigned thread)>;

struct Settings {
  unsigned rounds = 7;
  double seconds = 0.25;
  std::string only;
};

class Contest {
 public:
  Contest(Servers& servers, std::size_t size, Settings settings)
      : settings_{std::move(settings)},
        size_{size},
        keys_{std::clamp<std::size_t>(200'000'000 / size, 200, 100'000)},
        scratch_{servers} {
    const std::size_t text_size = size - 35;  // The rest is the other fields and their names.
    scratch_.database.execute("ALTER TABLE " + scratch_.name + " MODIFY text MEDIUMTEXT NOT NULL");
    fill(scratch_.table, keys_, text_size);
    while (baselines_.size() < 64) baselines_.emplace_back(servers, scratch_.name, text_size);
    for (std::uint64_t key = 0; key < keys_; ++key) baselines_[0].get(key);
    remote_only_.warm(std::views::iota(std::uint64_t{0}, keys_),
                      {.batch_size = 50, .ttl_spread = 0});
  }

  void run() {
    const Step theirs = [&](unsigned thread) { return seen(baselines_[thread].get(any_key())); };
    const Step ours = [&](unsigned) { return seen(*remote_only_.get(any_key())); };
    compare("Redis hit, 1 thread", 1, theirs, ours);
    compare("Redis hits, 64 threads", 64, theirs, ours);

    const Step our_batch = [&](unsigned) { return remote_only_.get_many(some_keys()).size(); };
    compare(
        "`get_many` of 64 hits, against a loop of `GET`", 1,
        [&](unsigned) { return loop(some_keys()).size(); }, our_batch);
    compare(
        "The same, against `MGET` with decoding", 1,
        [&](unsigned) { return baselines_[0].mget(some_keys()).size(); }, our_batch);

    for (const unsigned writes : {0U, 1U}) compare_mix(writes);
    compare_cold();
  }

 private:
  std::size_t seen(const Record& row) const {
    if (row.text.size() != size_ - 35) throw std::runtime_error{"a wrong value"};
    return 1;
  }

  [[nodiscard]] std::uint64_t any_key() const { return cw::detail::random_word() % keys_; }

  [[nodiscard]] Keys some_keys() const {
    Keys keys(64);
    std::iota(keys.begin(), keys.end(), any_key() % (keys_ - keys.size()));
    return keys;
  }

  std::vector<Record> loop(const Keys& keys) {
    std::vector<Record> rows;
    rows.reserve(keys.size());
    for (const std::uint64_t key : keys) rows.push_back(baselines_[0].get(key));
    return rows;
  }

  void compare_mix(unsigned writes_in_a_hundred) {
    const std::vector<std::uint32_t> ranks = zipf_ranks(keys_, 1 << 20);
    const auto next = [&] {
      return std::pair{std::uint64_t{ranks[cw::detail::random_word() % ranks.size()]},
                       cw::detail::random_word() % 100 < writes_in_a_hundred};
    };
    Cache cache{scratch_.table,
                {.capacity = keys_ / 10, .ttl = 1h, .remote = scratch_.redis.tier(scratch_.name)}};
    for (std::size_t warmed = 0; warmed < keys_ * 2; ++warmed) cache.get(next().first);
    const std::string update =
        "UPDATE " + scratch_.name + " SET version = version + 1 WHERE id = ?";
    compare(
        writes_in_a_hundred > 0 ? "Zipf, 8 threads, 99% reads" : "Zipf, 8 threads, reads only", 8,
        [&](unsigned thread) -> std::size_t {
          const auto [key, is_write] = next();
          if (!is_write) return seen(baselines_[thread].get(key));
          baselines_[thread].write(key);
          return 1;
        },
        [&](unsigned) -> std::size_t {
          const auto [key, is_write] = next();
          if (!is_write) return seen(*cache.get(key));
          cache.write(key, [&, id = key] { scratch_.database.execute(update, id); });
          return 1;
        });
  }

  /// Making the keys cold is not timed.
  void compare_cold() {
    const auto rate = [&](const std::function<void(const Keys&)>& chill,
                          const std::function<void(const Keys&)>& read) {
      double seconds = 0;
      double keys = 0;
      for (; seconds < settings_.seconds; keys += 64) {
        const Keys some = some_keys();
        chill(some);
        const auto start = Clock::now();
        read(some);
        seconds += seconds_since(start);
      }
      return keys / seconds;
    };
    report(
        "`get_many` of 64 cold keys, against a loop",
        [&] {
          return rate([&](const Keys& keys) { baselines_[0].forget(keys); },
                      [&](const Keys& keys) { seen(loop(keys).back()); });
        },
        [&] {
          return rate([&](const Keys& keys) { remote_only_.invalidate_many(keys); },
                      [&](const Keys& keys) { seen(*remote_only_.get_many(keys).back()); });
        });
  }

  void compare(const std::string& work, unsigned threads, const Step& theirs,
               const Step& ours) const {
    const Seconds span{settings_.seconds};
    report(
        work, [&] { return throughput(threads, span, theirs); },
        [&] { return throughput(threads, span, ours); });
  }

  void report(const std::string& work, const std::function<double()>& theirs,
              const std::function<double()>& ours) const {
    if (!work.contains(settings_.only)) return;
    std::array<std::vector<double>, 3> rates;
    for (unsigned round = 0; round < settings_.rounds; ++round) {
      rates[0].push_back(theirs());
      rates[1].push_back(ours());
      rates[2].push_back(rates[1].back() / rates[0].back());
    }
    std::println("| {} | {} | {:.0f} | {:.0f} | {:.2f}× |", work, size_, percentile(rates[0], 0.5),
                 percentile(rates[1], 0.5), percentile(rates[2], 0.5));
    if (remote_only_.stats().remote_errors > 0)
      throw std::runtime_error{"Redis failed: " + remote_only_.stats().last_problem};
  }

  const Settings settings_;
  const std::size_t size_;
  const std::uint64_t keys_;
  const Scratch scratch_;
  std::deque<Baseline> baselines_;
  Cache remote_only_{scratch_.table,
                     {.capacity = 0, .ttl = 1h, .remote = scratch_.redis.tier(scratch_.name)}};
};

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"The miss path against hand-written hiredis code"};
  Servers servers{app};
  Settings settings;
  std::vector<std::size_t> sizes{100, 10'000, 1'000'000};
  app.add_option("--sizes", sizes, "Of a value, in bytes")->check(CLI::Range(50, 4'000'000));
  app.add_option("--rounds", settings.rounds)->check(CLI::PositiveNumber);
  app.add_option("--seconds", settings.seconds, "Of each turn")->check(CLI::PositiveNumber);
  app.add_option("--only", settings.only, "Part of a row's name");
  return run_program(app, argc, argv, [&] {
    std::println(
        "| Work | Bytes | Baseline, keys a second | Ours | Ratio |\n|---|--:|--:|--:|--:|");
    for (const std::size_t size : sizes) Contest{servers, size, settings}.run();
  });
}
