// A slow or failing loader, hook or key delays only the calls that need it.

#include <future>
#include <list>

#include "cachewright/journal.hpp"
#include "cachewright/testing.hpp"
#include "support/fixtures.hpp"

namespace support::isolation_test {

using cw::testing::Call;

class Isolation : public testing::Test {
 protected:
  Isolation() {
    for (int key = 0; key < 100; ++key) store.set(key, "old");
  }

  /// Whether `get_async` calls back with a value.
  static bool is_answered(Reading& cache, int key) {
    const auto answer = std::make_shared<std::promise<bool>>();
    cache.get_async(key, [answer](const auto& value, const auto&) { answer->set_value(!!value); });
    auto future = answer->get_future();
    return future.wait_for(5s) == std::future_status::ready && future.get();
  }

  [[nodiscard]] auto one_key_loader() {
    return [this](int key) { return store.load(key); };
  }

  MemoryStore store;
  Gate gate;
  cw::ManualClock clock;
  const std::shared_ptr<cw::testing::MemoryTier> tier = std::make_shared<cw::testing::MemoryTier>();
};

TEST_F(Isolation, NoKeyOfABatchWaitsForAnother) {
  for (const bool is_shared : {false, true}) {
    Gate held;
    store.after_load = [&](int key) { key == 2 ? held.pass() : void(); };
    const Options options{.remote = is_shared ? tier : nullptr, .timeout = 200ms};
    Reading cache{one_key_loader(), options};
    Reading other{one_key_loader(), options};
    store.loads = 0;
    const std::jthread batch{[&] { EXPECT_EQ(cache.get_many({1, 2, 3, 4}).size(), 4U); }};
    held.await_arrival();
    EXPECT_NO_THROW(
        EXPECT_TRUE(cache.get(1) && cache.get(3) && (is_shared ? other : cache).get(4)));
    EXPECT_EQ(store.loads, 4);
    held.open();
  }
}

TEST_F(Isolation, AHungRefreshHoldsUpNeitherReadsNorRefreshes) {
  const Options options{
      .ttl = 10s, .ttl_jitter = 0, .timeout = 200ms, .refresh_ahead = 2s, .clock = &clock};
  for (const bool can_batch : {false, true}) {
    Gate held;
    Reading cache =
        can_batch ? Reading{std::ref(store), options} : Reading{one_key_loader(), options};
    store.after_load = nullptr;
    static_cast<void>(cache.get_many({1, 2, 3, 4}));
    clock.advance(9s);
    static_cast<void>(cache.get_many({1, 2, 3}));
    store.after_load = [&](int key) { key == 2 ? held.pass() : void(); };
    const std::jthread refreshing{[&] { clock.advance(0s); }};
    held.await_arrival();
    static_cast<void>(cache.get(4));
    clock.advance(500ms);
    EXPECT_GT(cache.explain(4).local.ttl, 5s);
    clock.advance(500ms);
    EXPECT_NO_THROW(EXPECT_TRUE(cache.get(1) && cache.get(3)));
    held.open();
  }
}

TEST_F(Isolation, SlowLoadersTakeOnlyTheirOwnCachesThreads) {
  Latch released{1};
  std::atomic<int> stuck{0};
  std::list<Reading> slow;
  const auto load = [&](int) { return ++stuck, released.wait(), "late"; };
  for (int count = 0; count < 3; ++count) {
    Reading& cache = slow.emplace_back(load, Options{.remote = tier});
    for (int key = 0; key < 40; ++key) cache.get_async(1000 + 100 * count + key, [](auto&&...) {});
  }
  EXPECT_TRUE(eventually([&] { return stuck == 3 * 32; }, 5s));
  Reading quick{std::ref(store), {.remote = tier}};
  EXPECT_TRUE(is_answered(quick, 1));
  EXPECT_TRUE(is_answered(slow.front(), 1)) << "the shared tier has it, so it needs no loader";
  released.count_down();
}

TEST_F(Isolation, CallbacksThatWaitForOtherReadsLeaveThoseAThread) {
  constexpr int count = 100;
  Reading cache{one_key_loader(), {.remote = tier, .timeout = 3s}};
  Latch released{1};
  std::atomic<int> waiting{0};
  std::atomic<int> answered{0};
  for (int key = 0; key < count; ++key)
    cache.get_async(key, [&](auto&&...) { ++waiting, released.wait(), ++answered; });
  ASSERT_TRUE(eventually([&] { return waiting == 64; }));
  tier->faults.after(Call::read, [&] { gate.pass(); });
  cache.get_async(count, [&](auto&&...) { ++answered; });
  EXPECT_TRUE(eventually([&] { return cache.explain(count).local.is_loading; }, 5s));
  gate.open();
  EXPECT_NO_THROW(static_cast<void>(cache.get(count)));
  released.count_down();
  EXPECT_TRUE(eventually([&] { return answered == count + 1; }));
}

TEST_F(Isolation, ALoadIsPublishedBeforeTheHookHearsOfIt) {
  Reading cache{std::ref(store), {.timeout = 200ms, .on_event = [&](auto&&) { gate.pass(); }}};
  const std::jthread loading{[&] { static_cast<void>(cache.get(1)); }};
  gate.await_arrival();
  EXPECT_NO_THROW(EXPECT_TRUE(cache.get(1)));
  gate.open();
}

TEST_F(Isolation, ASlowRemovalListenerHoldsUpNoWriteElsewhere) {
  Reading listening{std::ref(store),
                    {.remote = tier, .on_removal = [&](auto&&...) { gate.pass(); }}};
  Reading writer{std::ref(store), {.remote = tier}};
  static_cast<void>(listening.get(1));
  auto written = std::async(std::launch::async, [&] { writer.invalidate(1); });
  gate.await_arrival();
  EXPECT_EQ(written.wait_for(5s), std::future_status::ready);
  gate.open();
}

TEST_F(Isolation, ARemovalListenerMayReadAKeyOfTheBatchThatCausedIt) {
  std::optional<Reading> cache;
  int reads = 0;
  const auto read = [&](auto&&...) {
    if (reads++ == 0) static_cast<void>(cache->get(3));
  };
  cache.emplace(std::ref(store), Options{.capacity = 1, .timeout = 200ms, .on_removal = read});
  static_cast<void>(cache->get_many({1, 2, 3}));
  EXPECT_GT(reads, 0);
  EXPECT_EQ(cache->stats().last_problem, "");
}

TEST_F(Isolation, ARemovalListenerMayReadItsCacheWhileThatIsDestroyed) {
  Reading* own = nullptr;
  Row read;
  const auto listen = [&](auto&&...) {
    gate.pass();
    read = copy_of(own->get(2));
  };
  auto cache = std::make_unique<Reading>(std::ref(store),
                                         Options{.ttl = 1s, .on_removal = listen, .clock = &clock});
  own = cache.get();
  static_cast<void>(cache->get(1));
  const std::jthread sweeping{[&] { clock.advance(2s); }};
  gate.await_arrival();
  auto destroyed = std::async(std::launch::async, [&] { cache.reset(); });
  EXPECT_EQ(destroyed.wait_for(50ms), std::future_status::timeout);
  gate.open();
  destroyed.get();
  EXPECT_EQ(read, "old");
}

TEST_F(Isolation, AHookMayEndTheProgram) {
  if (cw::detail::thread_sanitizer) GTEST_SKIP() << "it allows no thread in a forked child";
  const TempDir directory;
  Process child{[&] {
    store.before_save = [](int, const std::string&) { throw cw::Rejected{"never"}; };
    static Behind cache{std::ref(store),
                        cw::Journal{directory / "journal"},
                        {},
                        {.shutdown_timeout = 1h, .on_dead_letter = [](auto&&) { std::exit(7); }}};
    cache.put(1, "new");
    Latch{1}.wait();
    return 1;
  }};
  ASSERT_TRUE(eventually([&] { return child.has_ended(); }, 20s));
  EXPECT_EQ(child.wait(), 7);
}

TEST_F(Isolation, ARowThatCannotBeSharedIsReturnedAndKeptInProcess) {
  struct Day {
    std::chrono::year_month_day operator()(int key) const {
      return std::chrono::year{2020} / 1 / key;  // There is no day 0.
    }
  };
  cw::ReadThrough<int, std::chrono::year_month_day> days{Day{}, {.remote = tier}};
  EXPECT_NO_THROW(EXPECT_THAT(days.get_many({1, 0, 2}), testing::Each(testing::IsTrue())));
  EXPECT_THAT(days.stats().last_problem, HasSubstr("key 0 is not kept in the shared tier"));
  EXPECT_THAT(days.explain(0).text(), HasSubstr("shared tier: nothing\n"));
  EXPECT_TRUE(days.try_get(0));
  EXPECT_THAT(days.explain(2).text(), HasSubstr("shared tier: a value"));
}

TEST_F(Isolation, AFailingKeyIsLoadedOnceASecondWhileItIsServedStale) {
  Reading cache{std::ref(store), {.ttl = 10s, .stale_if_error = 1min, .clock = &clock}};
  static_cast<void>(cache.get_many({1, 2}));
  clock.advance(10s);
  store.loads = 0;
  store.after_load = [](int key) { key == 1 ? throw std::domain_error{"down"} : void(); };
  for (int read = 0; read < 1000; ++read) ASSERT_TRUE(cache.get(1).is_stale());
  EXPECT_EQ(store.loads, 1);
  EXPECT_FALSE(cache.get(2).is_stale());
  store.after_load = nullptr;
  clock.advance(1s);
  EXPECT_FALSE(cache.get(1).is_stale());
}

TEST_F(Isolation, InvalidatingOtherTagsSendsNoHitToTheStore) {
  const auto own_tag = [](int) { return std::vector<cw::Tag>{{"own"}}; };
  Reading cache{std::ref(store), {.capacity = 0, .remote = tier, .tags_for = own_tag}};
  static_cast<void>(cache.get(1));
  std::vector<cw::Tag> others;
  while (others.size() < 5000) others.push_back({std::to_string(others.size())});
  tier->faults.after(Call::read, [&] { cache.invalidate_many(others); });
  EXPECT_TRUE(cache.get(1));
  EXPECT_EQ(store.loads, 1);
}

}  // namespace support::isolation_test
