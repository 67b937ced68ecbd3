// What the library costs a file to compile, in units of a file with a hand-written LRU cache.

#include <sys/resource.h>

#include <array>
#include <fstream>
#include <print>
#include <string>
#include <vector>

#include "common/measure.hpp"
#include "common/program.hpp"
#include "support/process.hpp"

namespace {

constexpr const char* hand_written = R"(
#include <algorithm>
#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>
struct Row { std::uint64_t id; std::string name; };
template <class Key, class Value>
class Lru {
 public:
  using Load = std::function<std::optional<Value>(const Key&)>;
  explicit Lru(Load load) : load_{std::move(load)} {}
  std::shared_ptr<const Value> get(const Key& key) {
    const std::scoped_lock lock{mutex_};
    const auto now = std::chrono::steady_clock::now();
    if (const auto found = index_.find(key); found != index_.end() && now < found->second->expiry) {
      order_.splice(order_.begin(), order_, found->second);
      return found->second->value;
    }
    remove(key);
    std::optional<Value> value = load_(key);
    if (!value) return nullptr;
    order_.push_front({key, std::make_shared<const Value>(std::move(*value)), now + std::chrono::minutes{5}});
    index_[key] = order_.begin();
    if (order_.size() > 10'000) remove(order_.back().key);
    return order_.front().value;
  }
  void erase(const Key& key) {
    const std::scoped_lock lock{mutex_};
    remove(key);
  }
 private:
  struct Entry { Key key; std::shared_ptr<const Value> value; std::chrono::steady_clock::time_point expiry; };
  void remove(Key key) {
    if (const auto node = index_.extract(key)) order_.erase(node.mapped());
  }
  Load load_;
  std::mutex mutex_;
  std::list<Entry> order_;
  std::unordered_map<Key, typename std::list<Entry>::iterator> index_;
};
std::size_t use(std::uint64_t id) {
  Lru<std::uint64_t, Row> cache{[](std::uint64_t key) { return std::optional<Row>{{key, "name"}}; }};
  cache.erase(id);
  return cache.get(id)->name.size();
}
)";

constexpr const char* head = R"(
#include <cachewright/cachewright.hpp>
#define KIND(Row, Key)                                                                          \
  struct Row { Key id; std::string name; };                                                     \
  CACHEWRIGHT_FIELDS(Row, id, name)                                                             \
  std::size_t use(Key id, Row*) {                                                               \
    cachewright::ReadThrough<Key, Row> cache{[](const Key& key) { return std::optional<Row>{{key, "name"}}; }}; \
    cache.write(id, [] {});                                                                     \
    return cache.get(id)->name.size();                                                          \
  }
)";

constexpr const char* one_kind = "KIND(A, std::uint64_t)\n";
constexpr const char* four_more =
    "KIND(B, int) KIND(C, std::string) KIND(D, short) KIND(E, unsigned)\n";

double processor_seconds_of_children() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  const auto seconds = [](timeval time) {
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
  };
  return seconds(usage.ru_utime) + seconds(usage.ru_stime);
}

struct Compiler {
  /// In processor seconds.
  [[nodiscard]] double time(const std::string& source, const std::string& flag = "-c") const {
    const support::TempDir directory;
    std::ofstream{directory / "file.cpp"} << source;
    const double before = processor_seconds_of_children();
    const support::Ran ran = support::run({program, "-std=c++23", "-O2", "-c", flag, "-I", include,
                                           directory / "file.cpp", "-o", directory / "file.o"});
    if (ran.status != 0) throw std::runtime_error{ran.output};
    return processor_seconds_of_children() - before;
  }

  std::string program = "c++";
  std::filesystem::path include = INCLUDE_DIR;
  int rounds = 5;
};

/// The files take turns, since the speed of a shared machine drifts, and the median round counts.
void measure(const Compiler& compiler) {
  const std::array names{"A hand-written LRU cache", "One `ReadThrough`",
                         "Each further kind of key and value",
                         "One `ReadThrough`, with `CACHEWRIGHT_COMPILED`"};
  const std::string first = std::string{head} + one_kind;
  std::array<std::vector<double>, names.size()> seconds;
  std::array<std::vector<double>, names.size()> units;
  for (int round = 0; round < compiler.rounds; ++round) {
    const double compiled = compiler.time(first, "-DCACHEWRIGHT_COMPILED");
    const double unit = compiler.time(hand_written);
    const double alone = compiler.time(first);
    const std::array times{unit, alone, (compiler.time(first + four_more) - alone) / 4, compiled};
    for (std::size_t at = 0; at < names.size(); ++at) {
      seconds[at].push_back(times[at]);
      units[at].push_back(times[at] / unit);
    }
  }
  std::println("| A file with | Seconds | Units |\n|---|--:|--:|");
  for (std::size_t at = 0; at < names.size(); ++at) {
    std::println("| {} | {:.2f} | {:.1f} |", names[at], bench::percentile(seconds[at], 0.5),
                 bench::percentile(units[at], 0.5));
  }
}

}  // namespace

int main(int argc, char** argv) {
  CLI::App app{"What the library costs a file to compile"};
  Compiler compiler;
  app.add_option("--compiler", compiler.program)->envname("CXX");
  app.add_option("--include", compiler.include, "Another version's include directory");
  app.add_option("--rounds", compiler.rounds)->check(CLI::PositiveNumber);
  return bench::run_program(app, argc, argv, [&] { measure(compiler); });
}
