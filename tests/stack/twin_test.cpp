// Random calls are written through to one database, and behind to its twin, by builds with
// different fields that are killed at random points. The two must end equal.

#include <csignal>
#include <random>

#include "cachewright/journal.hpp"
#include "support/mysql_fixture.hpp"

namespace support::twin_test {

using Id = std::uint64_t;

struct Older {
  Id id = 0;
  std::optional<Id> parent;
  std::optional<std::string> email;
  std::int64_t n = 0;
};
CACHEWRIGHT_FIELDS(Older, id, parent, email, n)

struct Newer {
  Id id = 0;
  std::optional<Id> parent;
  std::optional<std::string> email;
  std::int64_t n = 0;
  std::int64_t extra = 0;
};
CACHEWRIGHT_FIELDS(Newer, id, parent, email, n, extra)

struct Call {
  enum class Kind : std::uint8_t { put, erase, update, flush };

  template <class Value>
  [[nodiscard]] Value value() const {
    if constexpr (std::same_as<Value, Newer>) return row;
    if constexpr (std::same_as<Value, Older>) return {row.id, row.parent, row.email, row.n};
  }

  template <class Value, class Cache>
  void make(Cache& cache) const {
    if (kind == Kind::put) cache.put(row.id, value<Value>());
    if (kind == Kind::erase) cache.erase(row.id);
    if (kind != Kind::update) return;
    cache.update(row.id, [](Value& edited) {
      ++edited.n;
      if constexpr (std::same_as<Value, Newer>) edited.extra += edited.n;
    });
  }

  Kind kind;
  Newer row;
};

/// Kills its process before or after a commit.
template <class Table>
struct Doomed : Table {
  void transaction(const std::function<void()>& work) const {
    Table::transaction([&] { work(), step(); });
    step();
  }

  void step() const {
    if (--*steps_left == 0) raise(SIGKILL);
  }

  std::atomic<int>* steps_left;
};

struct Schema {
  std::string name;
  std::vector<std::string> statements;
};

class Twin : public WithMySql, public testing::WithParamInterface<Schema> {
 protected:
  void SetUp() override {
    for (const char* name : {"through", "behind"}) {
      db.execute(std::string{"DROP DATABASE IF EXISTS "} + name);
      db.execute(std::string{"CREATE DATABASE "} + name);
      const cw::MySql twin = connect(name);
      twin.execute(
          "CREATE TABLE nodes (id BIGINT UNSIGNED PRIMARY KEY, parent BIGINT UNSIGNED,"
          " email VARCHAR(9), n BIGINT NOT NULL, extra BIGINT NOT NULL DEFAULT 7, unmapped INT)");
      twin.execute("CREATE TABLE log (id INT PRIMARY KEY, entries MEDIUMTEXT)");
      twin.execute("INSERT INTO log VALUES (1, '')");
      twin.execute("INSERT INTO nodes (id, n, unmapped) VALUES (1, 0, 1), (2, 0, 1), (3, 0, 1)");
      for (const std::string& sql : GetParam().statements) twin.execute(sql);
    }
  }

  [[nodiscard]] static cw::MySql connect(const std::string& database) {
    std::string url = mysql().url();
    return cw::MySql{url.replace(url.rfind("shop"), 4, database), {.timeout = 20s}};
  }

  [[nodiscard]] static std::vector<std::string> contents_of(const std::string& database) {
    return connect(database).query<std::string>(
        "SELECT CONCAT_WS(' ', id, IFNULL(parent, '-'), IFNULL(email, '-'), n, extra, unmapped)"
        " FROM nodes UNION ALL SELECT CONCAT('log', id, entries) FROM log ORDER BY 1");
  }

  Call random_call() {
    const auto below = [&](unsigned bound) { return static_cast<unsigned>(random() % bound); };
    constexpr std::array kinds{Call::Kind::put,   Call::Kind::put,    Call::Kind::put,
                               Call::Kind::put,   Call::Kind::update, Call::Kind::update,
                               Call::Kind::erase, Call::Kind::erase};
    Call call{below(25) == 0 ? Call::Kind::flush : kinds.at(below(kinds.size())), {}};
    call.row.id = 1 + below(7);
    if (below(2) == 0) call.row.parent = 1 + below(7);
    if (below(2) == 0) call.row.email = std::to_string(below(5));
    call.row.n = below(200);
    call.row.extra = below(100);
    return call;
  }

  /// The calls that writing through accepts.
  template <class Value>
  std::vector<Call> write_through() {
    cw::WriteThrough<Id, Value> cache{table<Value>("through")};
    std::vector<Call> calls;
    while (calls.size() < 30) {
      const Call call = random_call();
      if (!testing::Value([&] { call.make<Value>(cache); }, testing::Throws<cw::Rejected>()))
        calls.push_back(call);
    }
    return calls;
  }

  template <class Value>
  static auto table(const std::string& database) {
    return cw::MySqlTable<&Value::id>{connect(database), "nodes"};
  }

  /// Each process is killed once it has made its calls, at some point of the flush that follows.
  template <class Value>
  void run_build() {
    const std::vector<Call> calls = write_through<Value>();
    const int steps = static_cast<int>(random() % 6);
    const std::size_t batch_size = 1 + random() % 20;
    Process process{[&] {
      std::atomic<int> steps_left{-1};
      const auto nodes = table<Value>("behind");
      cw::WriteBehind<Id, Value> cache{Doomed<decltype(table<Value>(""))>{nodes, &steps_left},
                                       cw::Journal{directory / "journal"},
                                       {},
                                       {.batch_size = batch_size, .max_delay = cw::never}};
      for (const Call& call : calls) {
        if (call.kind == Call::Kind::flush && !cache.flush(20s)) return 1;
        call.make<Value>(cache);
      }
      steps_left = steps;
      if (steps > 0 && !cache.flush(20s)) return 1;
      return raise(SIGKILL);
    }};
    ASSERT_EQ(process.wait(), 128 + SIGKILL);
  }

  TempDir directory;
  std::mt19937 random{1};
};

TEST_P(Twin, EndsEqualToTheOneThatWasWrittenThrough) {
  if (cw::detail::thread_sanitizer) GTEST_SKIP() << "it starts no thread in a forked child";
  for (int round = 0; round < 4; ++round) {
    // A row keeps only the fields that the build which flushes it knows.
    run_build<Older>();
    run_build<Older>();
    run_build<Newer>();
    run_build<Newer>();
    cw::WriteBehind<Id, Newer> last{table<Newer>("behind"), cw::Journal{directory / "journal"}};
    ASSERT_TRUE(last.flush(20s));
    ASSERT_EQ(last.backlog().dead_letters, 0U);
    ASSERT_EQ(contents_of("behind"), contents_of("through")) << "in round " << round;
  }
}

std::string logged(const std::string& event, const std::string& row) {
  return "CREATE TRIGGER on_" + event + " AFTER " + event +
         " ON nodes FOR EACH ROW UPDATE log SET entries = CONCAT(entries, ' " + event + "', " +
         row + ".id, ':', " + row + ".n)";
}

const std::string below_parent = "ALTER TABLE nodes ADD FOREIGN KEY (parent) REFERENCES nodes (id)";
const std::string unique = "ALTER TABLE nodes ADD UNIQUE (email)";
const std::string altering =
    "CREATE TRIGGER altering BEFORE UPDATE ON nodes FOR EACH ROW SET NEW.n = (NEW.n + OLD.n) % 100";

INSTANTIATE_TEST_SUITE_P(
    , Twin,
    testing::Values(Schema{"Plain", {}}, Schema{"Unique", {unique}},
                    Schema{"Restrict", {below_parent}},
                    Schema{"Cascade", {below_parent + " ON DELETE CASCADE", unique}},
                    Schema{"SetNull", {below_parent + " ON DELETE SET NULL"}},
                    Schema{"Triggers",
                           {below_parent + " ON DELETE CASCADE", unique, logged("INSERT", "NEW"),
                            logged("UPDATE", "NEW"), logged("DELETE", "OLD"), altering}}),
    [](const auto& each) { return each.param.name; });

}  // namespace support::twin_test
