// What keeps going in the background, however busy the users' code is and however far Redis is.

#include <future>
#include <list>

#include "cachewright/journal.hpp"
#include "support/proxy.hpp"
#include "support/redis_fixture.hpp"

namespace support::upkeep_test {

class Upkeep : public WithRedis {
 protected:
  /// Whether the key's fence comes back soon after it is deleted.
  [[nodiscard]] bool is_renewed(int key) const {
    const std::string name = "cw:t:" + std::to_string(key);
    server.command({"DEL", name});
    return eventually([&] { return server.command({"EXISTS", name}) == "1"; }, 9s);
  }

  [[nodiscard]] std::string through_proxy() const { return server.url_at(proxy.port()); }

  Proxy proxy{server.port()};
};

TEST_F(Upkeep, GoesOnBesideFortyCachesThatAreStuckInTheirStores) {
  const TempDir directory;
  const cw::JournalOptions quick{.durability = cw::Durability::process_crash};
  Latch released{1};
  std::atomic<int> stuck{0};
  MemoryStore hung;
  hung.before_save = [&](int, const std::string&) { ++stuck, released.wait(); };
  std::list<Behind> caches;
  for (int count = 0; count < 40; ++count)
    caches.emplace_back(std::ref(hung), cw::Journal{directory / std::to_string(count), quick})
        .put(count, "stuck");
  EXPECT_TRUE(eventually([&] { return stuck == 40; }, 5s));

  Behind healthy{std::ref(store), cw::Journal{directory / "healthy", quick},
                 shared({.ttl = 100ms})};
  healthy.put(2, "new");
  EXPECT_TRUE(healthy.flush(5s));
  static_cast<void>(healthy.get(1));
  EXPECT_TRUE(eventually([&] { return healthy.stats().removals.expired > 0; }, 5s));
  Reading cache{std::ref(store), shared()};
  cache.write(3, [&] { EXPECT_TRUE(is_renewed(3)); });
  store.after_load = [&](int) {
    server.command({"PEXPIRE", "cw:t:4", "60000"});
    EXPECT_TRUE(
        eventually([&] { return std::stoi(server.command({"PTTL", "cw:t:4"})) <= 3000; }, 5s));
  };
  static_cast<void>(cache.get(4));
  released.count_down();
}

TEST_F(Upkeep, ALargeTransactionsFencesAreRenewedTogether) {
  constexpr int count = 2000;
  Reading cache{std::ref(store), via(through_proxy())};
  cw::transaction([&] {
    for (int key = 0; key < count; ++key) cache.write(key, [] {});
    proxy.delay_replies(20ms);
    EXPECT_TRUE(is_renewed(count - 1) && is_renewed(count - 1));
    proxy.delay_replies(0ms);
  });
}

TEST_F(Upkeep, InvalidationsThatPiledUpAreReplayedTogether) {
  constexpr int count = 2000;
  Reading cache{std::ref(store), via(through_proxy(), {.write_without_remote = true})};
  Reading other{std::ref(store), shared()};
  store.set(count, "old");
  static_cast<void>(other.get(count));
  proxy.set(Proxy::Mode::refuse);
  proxy.cut();
  store.set(count, "new");
  for (int key = 1; key <= count; ++key) cache.invalidate(key);
  proxy.delay_replies(20ms);
  proxy.set(Proxy::Mode::relay);
  EXPECT_TRUE(eventually([&] { return copy_of(other.get(count)) == "new"; }, 15s));
  proxy.delay_replies(0ms);
}

TEST_F(Upkeep, AWriteThatMissedRedisIsSeenByTheClientsOtherCaches) {
  cw::ManualClock clock;  // Holds the replay back.
  const cw::Redis redis{through_proxy(), {.timeout = 300ms}};
  Reading writer{std::ref(store),
                 {.remote = redis.tier("t"),
                  .max_staleness = 1min,
                  .write_without_remote = true,
                  .clock = &clock}};
  Reading reader{std::ref(store), {.remote = redis.tier("t"), .max_staleness = 1min}};
  ASSERT_TRUE(comes_to_hit(reader, 1));
  proxy.set(Proxy::Mode::stall);
  writer.invalidate(2);
  ASSERT_TRUE(writer.stats().is_remote_breaker_open);
  writer.write(1, [&] { store.set(1, "new"); });
  EXPECT_EQ(copy_of(reader.get(1)), "new");
  proxy.set(Proxy::Mode::relay);
  ASSERT_TRUE(comes_to_hit(reader, 3));
  Reading newcomer{std::ref(store), {.remote = redis.tier("t")}};
  EXPECT_EQ(copy_of(reader.get(1)), "new") << "Redis still has the old value";
  EXPECT_EQ(copy_of(newcomer.get(1)), "new");
}

TEST_F(Upkeep, ARefreshThatThrowsIsMadeAgain) {
  Reading other{std::ref(store), shared({.ttl = 100s, .ttl_jitter = 0, .refresh_ahead = 90s})};
  static_cast<void>(Reading{std::ref(store), shared({.ttl = 60s})}.get(1));
  store.after_load = [&](int) { store.loads == 2 ? throw std::domain_error{"once"} : void(); };
  EXPECT_TRUE(eventually([&] { return other.get(1) && other.stats().background_errors > 0; }));
  Reading third{std::ref(store), shared({.ttl = 100s, .ttl_jitter = 0, .refresh_ahead = 90s})};
  EXPECT_TRUE(eventually([&] { return third.get(1) && store.loads == 3; }, 5s));
}

TEST_F(Upkeep, AValueThatIsReadUpToItsExpiryIsKeptForStaleIfError) {
  Reading cache{std::ref(store), shared({.ttl = 300ms, .stale_if_error = 1min})};
  static_cast<void>(cache.get(1));
  store.after_load = [](int) { throw std::domain_error{"down"}; };
  EXPECT_NO_THROW(while (!cache.get(1).is_stale()){});
}

TEST_F(Upkeep, ATagLastsAsLongAsItsEntry) {
  const auto a_day = [](int, const std::string&) { return 24h; };
  const auto one_tag = [](int) { return std::vector<cw::Tag>{{"tag"}}; };
  Reading cache{std::ref(store), shared({.ttl = 1s, .ttl_for = a_day, .tags_for = one_tag})};
  static_cast<void>(cache.get(1));
  EXPECT_GE(std::stol(server.command({"PTTL", "cw-tag:t:tag"})),
            std::stol(server.command({"PTTL", "cw:t:1"})));
}

TEST_F(Upkeep, AFullRedisLeavesTheInProcessTierWorking) {
  const auto one_tag = [](int) { return std::vector<cw::Tag>{{"tag"}}; };
  for (const bool has_tags : {false, true}) {
    Options options = shared();
    if (has_tags) options.tags_for = one_tag;
    Reading cache{std::ref(store), options};
    Through writer{std::ref(store), shared()};
    // Only now, since a full Redis 8.8 refuses a new subscription.
    server.command({"CONFIG", "SET", "maxmemory", "1"});
    store.loads = 0;
    for (int read = 0; read < 10; ++read) static_cast<void>(cache.get(1));
    EXPECT_EQ(store.loads, 1);
    EXPECT_THAT(cw::PrometheusText{}.add("c", cache.stats()).text(),
                HasSubstr("remote_full{cache=\"c\"} 1"));
    writer.put(1, has_tags ? "newer" : "new");
    EXPECT_TRUE(comes_to(cache, 1, store.peek(1)));
    server.command({"CONFIG", "SET", "maxmemory", "0"});
    static_cast<void>(cache.get(2));
    EXPECT_THAT(cw::PrometheusText{}.add("c", cache.stats()).text(),
                HasSubstr("remote_full{cache=\"c\"} 0"));
    server.command({"FLUSHALL"});
  }
}

TEST_F(Upkeep, AProcessThatWasStoppedDoesNotBlameRedis) {
  if (cw::detail::thread_sanitizer) GTEST_SKIP() << "it allows no thread in a forked child";
  Process child{[&] {
    Reading cache{std::ref(store), via(through_proxy(), {}, 500ms)};
    try {
      for (int key = 0; key < 20; ++key) cache.write(key, [] {});
    } catch (const cw::Error&) {
      return 1;
    }
    return 0;
  }};
  proxy.delay_replies(30ms);
  ASSERT_TRUE(eventually([&] { return server.command({"EXISTS", "cw:t:2"}) == "1"; }));
  child.freeze();
  server.command({"SET", "timer", "1", "PX", "1000"});
  ASSERT_TRUE(eventually([&] { return server.command({"EXISTS", "timer"}) == "0"; }));
  child.thaw();
  EXPECT_EQ(child.wait(), 0);
}

TEST_F(Upkeep, AsynchronousReadsShareRoundTrips) {
  constexpr int count = 3000;
  static_cast<void>(
      Reading{std::ref(store), shared({.absent_ttl = 5min})}.get_many(std::views::iota(0, count)));
  Reading cache{std::ref(store), via(through_proxy(), {.capacity = 0, .timeout = 1min})};
  proxy.delay_replies(300ms);
  std::atomic<int> answered{0};
  for (int key = 0; key < count; ++key)
    cache.get_async(key, [&](const auto&, const auto& error) { answered += error ? 0 : 1; });
  EXPECT_TRUE(eventually([&] { return answered == count; }, 20s));
  EXPECT_EQ(store.loads, count);
  proxy.delay_replies(0ms);
}

}  // namespace support::upkeep_test
