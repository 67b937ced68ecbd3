#include "cachewright/cdc/stats.hpp"
#include "cachewright/journal.hpp"
#include "cachewright/testing.hpp"
#include "support/mysql_fixture.hpp"
#include "support/redis_fixture.hpp"

namespace support::operations_test {

using Operations = WithRedis;
using StoreContract = WithMySql;

TEST_F(Operations, RedisKeepsTheSharedTierContract) {
  EXPECT_NO_THROW(cw::testing::check_shared_tier_contract(*shared().remote, *shared().remote));
}

TEST_F(StoreContract, ATableKeepsIt) {
  const auto row = [](std::uint64_t id, int n) { return User{id, "Ada", n}; };
  EXPECT_NO_THROW(
      cw::testing::check_store_contract(users, std::uint64_t{1}, std::uint64_t{2}, row));
}

TEST_F(Operations, InspectShowsValuesLeasesAndFences) {
  Reading cache{
      std::ref(store),
      shared({.ttl = cw::never, .tags_for = [](int) { return std::vector<cw::Tag>{{"x"}}; }})};
  const auto inspect = [&](const char* key) {
    return run({"env", "CACHEWRIGHT_REDIS_URL=" + server.url(), TOOL, "inspect", "t", key}).output;
  };
  EXPECT_EQ(inspect("1"), "1: nothing\n");
  {
    const HeldRead held{cache, store, 1};
    EXPECT_EQ(inspect("1"), "1: nothing; being loaded\n");
  }
  EXPECT_THAT(inspect("1"),
              testing::MatchesRegex("1: a value, [0-9]+\\.[0-9] s old, no expiry; tag x\n"));
  cache.write(1, [&] { EXPECT_EQ(inspect("1"), "1: nothing; being written\n"); });
  static_cast<void>(cache.get(2));
  EXPECT_THAT(inspect("2"), HasSubstr("no such row"));
}

TEST_F(Operations, PromtoolAcceptsTheMetricsAndTheAlerts) {
  const TempDir directory;
  Behind cache{std::ref(store), cw::Journal{directory / "journal"}, shared()};
  cache.put(1, "new");
  static_cast<void>(cache.get(2));
  cw::PrometheusText page;
  page.add("a \"b\"\\\n", cache.stats()).add("c", cache.stats()).add("c", cache.backlog());
  page.add("local", cw::LocalCache<int, int>{}.stats()).add("cdc", cw::CdcStats{});
  std::ofstream{directory / "page"} << page.text();
  const Ran metrics = run({"sh", "-c", "promtool check metrics < \"$0\"", directory / "page"});
  EXPECT_EQ(metrics.status, 0) << metrics.output;
  EXPECT_THAT(
      page.text(),
      HasSubstr("cachewright_misses_total{cache=\"a \\\"b\\\"\\\\\\n\",tier=\"remote\"} 1\n"));

  const std::string alerts = TESTS_DIR "/../examples/alerts.yml";
  EXPECT_EQ(run({"promtool", "check", "rules", alerts}).status, 0);
  const std::string rules = read_file(alerts);
  for (std::size_t at = 0; (at = rules.find("cachewright_", at + 1)) != std::string::npos;) {
    const std::size_t end = rules.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at);
    EXPECT_THAT(page.text(), HasSubstr('\n' + rules.substr(at, end - at) + '{'));
  }
}

}  // namespace support::operations_test
