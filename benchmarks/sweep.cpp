// Times every operation of every policy, with both kinds of key and sizes of value, as the cache
// grows. The store computes its rows, so what is timed is the cache.

#include <map>
#include <print>

#include "cachewright/journal.hpp"
#include "cachewright/runtime/random.hpp"
#include "common/measure.hpp"
#include "common/program.hpp"
#include "support/process.hpp"

namespace cw = cachewright;
using namespace bench;
using namespace std::chrono_literals;

namespace {

/// The least and the most nanoseconds, and the case that took the most.
struct Spread {
  double least = 1e300;
  double most = 0;
  std::string worst;
};
using Row = std::pair<std::string, std::map<std::size_t, Spread>>;  // By the number of entries.
using Table = std::vector<Row>;

template <class Key>
Key key_for(std::uint64_t number) {
  number *= 0x2545'f491'4f6c'dd1d;
  if constexpr (std::same_as<Key, std::string>)
    return "tenant/7/user:" + std::to_string(number);
  else
    return number;
}

template <class Key>
struct Store {
  [[nodiscard]] std::optional<std::string> load(const Key&) const { return row; }
  [[nodiscard]] std::optional<std::string> operator()(const Key&) const { return row; }
  void save(const Key&, const std::string&) const {}
  void erase(const Key&) const {}

  std::string row;
};

template <class Key>
class Sweep {
 public:
  Sweep(Table& table, std::size_t entries, std::size_t size)
      : table_{table}, entries_{entries}, store_{std::string(size, 'v')} {}

  void run() {
    const cw::Options<Key, std::string> options{.capacity = entries_, .ttl = 1h};
    each_operation("CacheAside", cw::CacheAside<Key, std::string>{options}, store_);
    each_operation("ReadThrough", cw::ReadThrough<Key, std::string>{store_, options});
    each_operation("WriteThrough", cw::WriteThrough<Key, std::string>{store_, options});
    const support::TempDir directory;
    each_operation(
        "WriteBehind",
        cw::WriteBehind<Key, std::string>{
            store_, cw::Journal{directory / "journal", {cw::Durability::process_crash}}, options});
  }

 private:
  using Keys = std::vector<Key>;

  void note(const std::string& operation, double seconds, std::size_t count) {
    auto row = std::ranges::find(table_, operation, &Row::first);
    if (row == table_.end()) row = table_.insert(row, {operation, {}});
    Spread& spread = row->second[entries_];
    const double time = seconds / static_cast<double>(count) * 1e9;
    spread.least = std::min(spread.least, time);
    if (time <= spread.most) return;
    spread.most = time;
    spread.worst = policy_ + (std::same_as<Key, std::string> ? ", string, " : ", integer, ") +
                   std::to_string(store_.row.size()) + " B";
  }

  void time_once(const std::string& operation, std::size_t count,
                 const std::function<void()>& work) {
    const auto start = Clock::now();
    work();
    note(operation, seconds_since(start), count);
  }

  /// Gives `work` batches of keys that are cached, or else new, for at most 20 ms.
  void time_batches(const std::string& operation, bool is_cached,
                    const std::function<void(const Keys&)>& work) {
    double seconds = 0;
    std::size_t count = 0;
    for (Keys keys(64); seconds < 0.02 && count < 5000; count += keys.size()) {
      for (Key& key : keys)
        key = key_for<Key>(is_cached ? cw::detail::random_word() % entries_ : entries_ + ++fresh_);
      const auto start = Clock::now();
      work(keys);
      seconds += seconds_since(start);
    }
    note(operation, seconds, count);
  }

  void time(const std::string& operation, bool is_cached,
            const std::function<void(const Key&)>& work) {
    time_batches(operation, is_cached,
                 [&](const Keys& keys) { std::ranges::for_each(keys, work); });
  }

  template <class Cache, class... Loader>
  void each_operation(const char* policy, Cache cache, const Loader&... loader) {
    policy_ = policy;
    const auto all =
        std::views::iota(std::uint64_t{0}, entries_) | std::views::transform(key_for<Key>);
    time_once("Filling, by `warm` or `get`, a key", entries_, [&] {
      if constexpr (sizeof...(Loader) == 0)
        cache.warm(all);
      else
        for (const Key& key : all) static_cast<void>(cache.get(key, loader...));
    });
    const auto get = [&](const Key& key) { static_cast<void>(cache.get(key, loader...)); };
    const auto get_many = [&](const Keys& keys) {
      static_cast<void>(cache.get_many(keys, loader...));
    };
    const auto get_async = [&](const Keys& keys) {
      const auto answered = std::make_shared<std::latch>(std::ssize(keys));
      for (const Key& key : keys)
        cache.get_async(key, loader..., [answered](auto&&...) { answered->count_down(); });
      answered->wait();
    };
    time("`get`, a hit", true, get);
    time("`try_get`, a hit", true, [&](const Key& key) { static_cast<void>(cache.try_get(key)); });
    time_batches("`get_many`, a hit", true, get_many);
    time_batches("`get_async`, a hit", true, get_async);
    {
      const auto sample = cache.sample_requests();
      time("`get`, a hit while sampling", true, get);
    }
    time("`explain`", true, [&](const Key& key) { static_cast<void>(cache.explain(key)); });
    time("`size`", true, [&](const Key&) { static_cast<void>(cache.size()); });
    time("`stats`", true, [&](const Key&) { static_cast<void>(cache.stats()); });
    time("`try_get`, a miss", false,
         [&](const Key& key) { static_cast<void>(cache.try_get(key)); });
    time("`get`, a miss that evicts", false, get);
    time_batches("`get_many`, a miss", false, get_many);
    time_batches("`get_async`, a miss", false, get_async);
    each_write(cache);
    time_once("`build_filter`, a key", entries_,
              [&] { cache.build_filter([&] { return all; }, {.expected_keys = entries_}); });
    time_once("`clear`", 1, [&] { cache.clear(); });
  }

  template <class Cache>
  void each_write(Cache& cache) {
    time("`write`", true, [&](const Key& key) { cache.write(key, [] {}); });
    time("`invalidate`", true, [&](const Key& key) { cache.invalidate(key); });
    time_batches("`invalidate_many`, a key", true,
                 [&](const Keys& keys) { cache.invalidate_many(keys); });
    time("`invalidate`, a tag", true, [&](const Key&) { cache.invalidate(cw::Tag{"tag"}); });
    if constexpr (requires(Key key) { cache.erase(key); }) {
      const std::string kind = requires { cache.backlog(); } ? ", behind" : ", through";
      time("`put`" + kind, true, [&](const Key& key) { cache.put(key, store_.row); });
      time("`update`" + kind, true,
           [&](const Key& key) { cache.update(key, [](std::string& row) { ++row[0]; }); });
      time("`erase`" + kind, true, [&](const Key& key) { cache.erase(key); });
      time_batches("`put_many`, a row" + kind, true, [&](const Keys& keys) {
        std::vector<std::pair<Key, std::string>> rows;
        for (const Key& key : keys) rows.emplace_back(key, store_.row);
        cache.put_many(rows);
      });
      if constexpr (requires { cache.backlog(); }) cache.flush(1min);
    }
  }

  Table& table_;
  const std::size_t entries_;
  const Store<Key> store_;
  std::string policy_;
  std::uint64_t fresh_ = 0;
};

void print(const Table& table, const std::vector<std::size_t>& sizes) {
  std::print("| Operation, in ns |");
  for (const std::size_t entries : sizes) std::print(" {} |", entries);
  std::print(" Slowest |\n|---|");
  for (std::size_t column = 0; column < sizes.size(); ++column) std::print("--:|");
  std::println("---|");
  for (const auto& [operation, spreads] : table) {
    std::print("| {} |", operation);
    for (const auto& [entries, spread] : spreads)
      std::print(" {:.0f}–{:.0f} |", spread.least, spread.most);
    std::println(" {} |", std::ranges::max(spreads | std::views::values, {}, &Spread::most).worst);
  }
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"Every operation, as the cache grows"};
  std::vector<std::size_t> sizes{10'000, 1'000'000, 10'000'000};
  app.add_option("--entries", sizes)->check(CLI::PositiveNumber);
  return run_program(app, argc, argv, [&] {
    Table table;
    std::ranges::sort(sizes);
    for (const std::size_t entries : sizes) {
      for (const std::size_t size :
           {std::size_t{12}, std::min<std::size_t>(4000, 4'000'000'000 / entries)}) {
        Sweep<std::uint64_t>{table, entries, size}.run();
        Sweep<std::string>{table, entries, size}.run();
      }
    }
    print(table, sizes);
  });
}
