#include <numeric>

#include "cachewright/journal.hpp"
#include "cachewright/testing.hpp"
#include "support/fixtures.hpp"

namespace support::monitoring_test {

using cw::testing::Call;
using Content = cw::TierStatus::Content;

class Monitoring : public testing::Test {
 protected:
  Monitoring() { store.set(1, "old"); }

  [[nodiscard]] Options options(bool is_shared = true) {
    return {.ttl = 100s,
            .remote = is_shared ? tier : nullptr,
            .ttl_jitter = 0,
            .max_staleness = 1min,
            .clock = &clock};
  }

  cw::ManualClock clock;
  const std::shared_ptr<cw::testing::MemoryTier> tier =
      std::make_shared<cw::testing::MemoryTier>(&clock);
  cw::testing::MemoryStore<int, std::string> store;
};

TEST_F(Monitoring, CountsEachTierAndTracesLoadsAndWrites) {
  std::vector<std::pair<cw::Event::Kind, std::size_t>> events;
  Options traced = options();
  traced.on_event = [&](const cw::Event& event) { events.emplace_back(event.kind, event.keys); };
  Through cache{std::ref(store), traced};
  Reading{std::ref(store), options()}.get(1);
  static_cast<void>(cache.get_many({1, 2, 3}));
  cache.get(1);
  cache.put(1, "new");
  const cw::Stats stats = cache.stats();
  EXPECT_EQ(std::tie(stats.local_hits, stats.local_misses, stats.remote_hits, stats.remote_misses),
            std::tuple(1U, 3U, 1U, 2U));
  EXPECT_EQ(std::tie(stats.loads, stats.queries, stats.removals.erased, stats.weight),
            std::tuple(2U, 1U, 1U, 1U));
  EXPECT_EQ(std::reduce(stats.load_latency.counts.begin(), stats.load_latency.counts.end()), 1U);
  EXPECT_THAT(events, testing::ElementsAre(std::pair{cw::Event::Kind::load, 2},
                                           std::pair{cw::Event::Kind::write, 1}));
}

TEST_F(Monitoring, ABackgroundErrorLeavesATraceWithoutAHook) {
  Reading cache{std::ref(store), options()};
  tier->faults.fail_next(Call::read, cw::Timeout{"too slow"});
  EXPECT_EQ(copy_of(cache.get(1)), "old");
  const cw::Stats stats = cache.stats();
  EXPECT_EQ(std::tie(stats.background_errors, stats.remote_errors, stats.last_problem),
            std::tuple(1U, 1U, "too slow"));
}

TEST_F(Monitoring, ExplainGivesEachTiersAgeAndTtl) {
  Reading first{std::ref(store), options()};
  Reading second{std::ref(store), options()};
  store.faults.before(Call::load, [&] {
    EXPECT_EQ(first.explain(1).text(),
              "in-process: nothing; being loaded\nshared tier: nothing; being loaded\n");
  });
  first.get(1);
  store.faults.before(Call::load, nullptr);
  clock.advance(30s);
  second.get(1);
  clock.advance(1500ms);
  EXPECT_EQ(second.explain(1).text(),
            "in-process: a value, 31.5 s old, 68.5 s left\nshared tier: a value, 31.5 s old, 68.5 "
            "s left\n");
  EXPECT_EQ(second.stats().local_hits, 0U);
  second.get(2);
  EXPECT_EQ(second.explain(2).local.content, Content::absence);
  first.write(1, [&] {
    EXPECT_TRUE(first.explain(1).local.is_writing && second.explain(1).remote->is_writing);
  });
}

TEST_F(Monitoring, TheBacklogsAgeIsThatOfItsOldestChange) {
  const TempDir directory;
  Behind cache{
      std::ref(store), cw::Journal{directory / "journal"}, options(false), {.batch_size = 1}};
  store.faults.set_down(true);
  for (const int key : {1, 2, 3}) {
    cache.put(key, "new");
    clock.advance(20s);
  }
  EXPECT_TRUE(cache.explain(1).is_pending);
  store.faults.set_down(false);
  std::vector<cw::Duration> ages;
  store.faults.before(Call::save, [&] { ages.push_back(cache.backlog().age); });
  ASSERT_TRUE(cache.flush(20s));
  EXPECT_THAT(ages, testing::ElementsAre(60s, 40s, 20s));
  EXPECT_EQ(cache.backlog().age, 0s);
}

TEST_F(Monitoring, AReadCountsOnceAndARefreshNever) {
  Options guarded = options(false);
  guarded.refresh_ahead = 10s;
  guarded.stale_if_error = 1h;
  Reading cache{std::ref(store), guarded};
  static_cast<void>(cache.get_many({2, 2, 1}));
  clock.advance(95s);
  cache.get(1);
  cache.invalidate(1);
  cache.get(1);
  clock.advance(200s);  // The refresh finds the new value, which then expires.
  clock.advance(200s);
  store.faults.before(Call::load, [] { throw std::domain_error{"down"}; });
  EXPECT_TRUE(cache.get(1).is_stale());
  EXPECT_EQ(cache.stats().local_hits + cache.stats().local_misses, 6U);
}

TEST_F(Monitoring, TheAuditPassesOverAPendingWrite) {
  const TempDir directory;
  Options uncached = options();
  uncached.capacity = 0;
  Behind cache{std::ref(store), cw::Journal{directory / "journal"}, uncached, {.max_delay = 1h}};
  cache.get(1);
  cache.audit(1);
  cache.put(1, "new");
  cache.get(1);
  clock.advance(1s);
  EXPECT_EQ(std::pair(cache.stats().audited, cache.stats().stale), std::pair(1UL, 0UL));
}

TEST_F(Monitoring, TheAuditFindsAWriteThatBypassedTheCacheAndNoOther) {
  Through cache{std::ref(store), options()};
  static_cast<void>(cache.get_many({1, 2, 3}));
  cache.audit(1);
  store.set(2, "inserted");
  static_cast<void>(cache.get_many({1, 2, 3}));
  cache.put(3, "new");
  clock.advance(1s);
  EXPECT_EQ(std::pair(cache.stats().audited, cache.stats().stale), std::pair(3UL, 1UL));
  EXPECT_THAT(cache.stats().last_problem, HasSubstr("key 2 differs"));

  EXPECT_EQ(cache.stats().local_hits, 3U);

  // There and back, around the audit's own load.
  store.faults.before(Call::load, [&] { cache.put(1, "raced"); });
  store.faults.after(Call::load, [&] { cache.put(1, "old"); });
  cache.get(1);
  clock.advance(1s);
  cache.audit(0);
  cache.get(2);
  clock.advance(1s);
  EXPECT_EQ(std::pair(cache.stats().audited, cache.stats().stale), std::pair(4UL, 1UL));
}

TEST_F(Monitoring, ASampleFindsTheHottestKeysAndFeedsTheAdvisor) {
  Reading cache{[](int) { return "row"; }};
  const auto sample = cache.sample_requests({.trace_share = 0.5});
  EXPECT_THROW(static_cast<void>(cache.sample_requests()), cw::InvalidArgument);
  for (int step = 0; step < 100'000; ++step)
    cache.get(step % 2 == 0 ? -1 : step % 5 == 0 ? -2 : step % 3600);
  const auto hottest = sample.hottest(2);
  ASSERT_EQ(hottest.size(), 2U);
  EXPECT_EQ(std::pair(hottest[0].key, hottest[1].key), std::pair(-1, -2));
  EXPECT_NEAR(hottest[0].share, 0.5, 0.1);
  EXPECT_EQ(cache.stats().local_hits + cache.stats().loads, 100'000U);

  const TempDir directory;
  std::ofstream{directory / "trace"} << sample.trace();
  EXPECT_THAT(run({TOOL, "advise", directory / "trace"}).output,
              HasSubstr("with a capacity of 2000,"));
}

}  // namespace support::monitoring_test
