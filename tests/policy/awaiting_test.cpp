// Reads that are awaited, and their timeouts and stop tokens.

#include "cachewright/testing.hpp"
#include "support/replying_store.hpp"

namespace support::awaiting_test {

class Awaiting : public testing::Test {
 protected:
  Awaiting() { store.set(1, "old"); }

  void hold_next_load() {
    store.after_load = [this](int) { gate.pass(); };
  }

  Gate gate;
  cw::ManualClock clock;
  MemoryStore store;
  Reading cache{std::ref(store), {.ttl = 10s, .stale_if_error = 1min, .clock = &clock}};
};

TEST_F(Awaiting, AMissSuspendsAndAHitDoesNot) {
  hold_next_load();
  Row seen;
  const auto read = [&]() -> Task { seen = copy_of(co_await cache.get_async(1)); };
  Task miss = read().start();
  gate.await_arrival();
  EXPECT_FALSE(miss.has_ended());
  gate.open();
  miss.join();
  EXPECT_EQ(std::exchange(seen, {}), "old");
  EXPECT_TRUE(read().start().has_ended());
  EXPECT_EQ(seen, "old");
}

TEST_F(Awaiting, ManyKeysComeInOrderFromBothTiersAndTheStore) {
  store.set(3, "three");
  cache.get(1);
  const auto rows = result_of(cache.get_many_async({3, 1, 2, 3}));
  ASSERT_EQ(rows.size(), 4U);
  EXPECT_EQ((std::vector{copy_of(rows[0]), copy_of(rows[1]), copy_of(rows[2]), copy_of(rows[3])}),
            (std::vector<Row>{"three", "old", {}, "three"}));
  EXPECT_TRUE(cache.get_many_async({1, 2, 3}).await_ready());
  EXPECT_TRUE(result_of(cache.get_many_async(std::vector<int>{})).empty());
  EXPECT_EQ(store.loads, 3);
}

TEST_F(Awaiting, TheLoadersErrorIsThrownUnchanged) {
  store.after_load = [](int) { throw std::domain_error{"broken"}; };
  EXPECT_THROW(result_of(cache.get_async(1)), std::domain_error);
  EXPECT_THROW(result_of(cache.get_many_async({1, 2})), std::domain_error);
  EXPECT_THROW(static_cast<void>(cache.get(1, {.timeout = 1min})), std::domain_error);
}

TEST_F(Awaiting, ACoroutineMayBeDestroyedWhileItWaits) {
  hold_next_load();
  bool has_resumed = false;
  const auto read = [&]() -> Task {
    co_await cache.get_async(1);
    has_resumed = true;
  };
  const Task task = read().start();
  gate.await_arrival();
  task.destroy();
  gate.open();
  EXPECT_EQ(copy_of(result_of(cache.get_async(1))), "old");
  cache = Reading{std::ref(store)};  // Waits for the first read's end.
  EXPECT_FALSE(has_resumed);
  EXPECT_EQ(store.loads, 1);
}

TEST_F(Awaiting, ATimeoutEndsTheWaitAndTheLoadGoesOn) {
  hold_next_load();
  EXPECT_THROW(static_cast<void>(cache.get(1, {.timeout = 5ms})), cw::Timeout);
  gate.await_arrival();
  EXPECT_THROW(result_of(cache.get_async(1, {.timeout = 5ms})), cw::Timeout);
  EXPECT_THROW(static_cast<void>(cache.get_many({2, 1}, {.timeout = 0ms})), cw::Timeout);
  EXPECT_THROW(result_of(cache.get_many_async({1}, {.timeout = -1ms})), cw::Timeout);
  gate.open();
  EXPECT_EQ(copy_of(cache.get(1, {.timeout = 1min})), "old");
  EXPECT_EQ(copy_of(cache.get(1, {.timeout = 0ms})), "old") << "a hit needs no time";
  EXPECT_LE(store.loads, 2);
}

TEST_F(Awaiting, ReadsThatHaveGivenUpOnAHungKeyDoNotPileUp) {
  const auto token = std::make_shared<int>();
  Aside aside{{.timeout = 1h}};
  auto hung = aside.get_async(1, [&](int) { return gate.pass(), "row"; });
  gate.await_arrival();
  const auto unused = [&] { return [token](int) { return "unused"; }; };
  EXPECT_THROW(static_cast<void>(aside.get(1, unused(), {.timeout = 1ms})), cw::Timeout);
  std::stop_source stopping;
  auto cancelled = aside.get_async(1, unused(), {.stop = stopping.get_token()});
  stopping.request_stop();
  EXPECT_THROW(result_of(std::move(cancelled)), cw::Cancelled);
  EXPECT_TRUE(eventually([&] { return token.use_count() == 1; }));
  gate.open();
  EXPECT_EQ(copy_of(result_of(std::move(hung))), "row");
}

TEST_F(Awaiting, ATimeoutGetsAValueThatHasMerelyExpired) {
  cache.get(1);
  clock.advance(11s);
  hold_next_load();
  EXPECT_TRUE(cache.get(1, {.timeout = 5ms}).is_stale());
  EXPECT_TRUE(result_of(cache.get_async(1, {.timeout = 5ms})).is_stale());
  EXPECT_THROW(static_cast<void>(cache.get(1, {.timeout = 5ms, .fresh = true})), cw::Timeout);
  cache.invalidate(1);
  gate.open();
  EXPECT_FALSE(cache.get(1, {.timeout = 1min}).is_stale());
}

TEST_F(Awaiting, AStopTokenEndsOnlyItsOwnWait) {
  hold_next_load();
  std::stop_source stopping;
  auto cancelled = cache.get_async(1, {.stop = stopping.get_token()});
  auto blocking = std::async([&] { return cache.get(1, {.stop = stopping.get_token()}); });
  auto patient = cache.get_async(1);
  gate.await_arrival();
  stopping.request_stop();
  EXPECT_THROW(result_of(std::move(cancelled)), cw::Cancelled);
  EXPECT_THROW(blocking.get(), cw::Cancelled);
  gate.open();
  EXPECT_EQ(copy_of(result_of(std::move(patient))), "old");
  EXPECT_THROW(result_of(cache.get_async(2, {.stop = stopping.get_token()})), cw::Cancelled);
  EXPECT_EQ(store.loads, 1);
}

TEST_F(Awaiting, InATransactionAReadWithATimeoutStaysOnItsThread) {
  std::thread::id loaded_on;
  store.after_load = [&](int) { loaded_on = std::this_thread::get_id(); };
  cw::transaction([&] { EXPECT_EQ(copy_of(cache.get(1, {.timeout = 1min})), "old"); });
  EXPECT_EQ(loaded_on, std::this_thread::get_id());
  EXPECT_EQ(cache.size(), 0U);
}

TEST_F(Awaiting, AFreshReadSkipsTheInProcessTier) {
  const auto tier = std::make_shared<cw::testing::MemoryTier>();
  Reading shared{std::ref(store), {.remote = tier, .max_staleness = 1min}};
  shared.get(1);
  result_of(shared.get_async(1, cw::fresh));
  result_of(shared.get_many_async({1}, {.timeout = 1min, .fresh = true}));
  static_cast<void>(shared.get_many({1}, cw::fresh));
  EXPECT_EQ(std::pair(shared.stats().local_hits, shared.stats().remote_hits), std::pair(0UL, 3UL));
}

TEST_F(Awaiting, CacheAsideKeepsItsLoaderPastATimeout) {
  cw::CacheAside<std::string, std::string> aside;
  auto slow = [this, own = std::make_unique<std::string>("own")](const std::string&) {
    gate.pass();
    return *own;
  };
  const auto never_called = [](const std::string&) -> Row { throw std::logic_error{"again"}; };
  EXPECT_THROW(static_cast<void>(aside.get("key", std::move(slow), {.timeout = 5ms})), cw::Timeout);
  gate.await_arrival();
  auto one = aside.get_async("key", never_called);
  auto many = aside.get_many_async({"key"}, never_called, {.timeout = 1min});
  gate.open();
  EXPECT_EQ(copy_of(result_of(std::move(one))), "own");
  EXPECT_EQ(copy_of(result_of(std::move(many)).at(0)), "own");
}

}  // namespace support::awaiting_test
