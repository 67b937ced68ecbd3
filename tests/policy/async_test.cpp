#include <future>

#include "support/fixtures.hpp"

namespace support::async_test {

class Async : public testing::Test {
 protected:
  Async() { store.set(1, "old"); }

  static std::future<Row> ask(Reading& reading, int key) {
    const auto promise = std::make_shared<std::promise<Row>>();
    reading.get_async(
        key, [promise](const cw::Ref<std::string>& value, const std::exception_ptr& error) {
          if (!error) return promise->set_value(copy_of(value));
          try {
            std::rethrow_exception(error);
          } catch (const std::exception& failure) {
            promise->set_value(std::string{"error: "} + failure.what());
          }
        });
    return promise->get_future();
  }

  MemoryStore store;
  Reading cache{std::ref(store)};
};

TEST_F(Async, TryGetTellsAMissFromAnAbsenceAndNeverLoads) {
  EXPECT_FALSE(cache.try_get(1));
  {
    const HeldRead held{cache, store, 1};
    EXPECT_FALSE(cache.try_get(1));
  }
  static_cast<void>(cache.get(2));
  EXPECT_EQ(copy_of(cache.try_get(1).value()), "old");
  EXPECT_FALSE(cache.try_get(2).value());
  EXPECT_EQ(store.loads, 2);
}

TEST_F(Async, TryGetAndThenGetAsyncCountOneMiss) {
  EXPECT_FALSE(cache.try_get(1));
  EXPECT_EQ(ask(cache, 1).get(), "old");
  EXPECT_EQ(cache.stats().local_misses, 1U);
}

TEST_F(Async, AHitIsAnsweredAtOnceAndAMissSharesABlockingLoad) {
  std::vector<std::future<Row>> answers;
  {
    const HeldRead held{cache, store, 1};
    while (answers.size() < 100) answers.push_back(ask(cache, 1));
    EXPECT_EQ(ask(cache, 2).get(), std::nullopt) << "another key does not wait";
  }
  for (auto& answer : answers) EXPECT_EQ(answer.get(), "old");
  EXPECT_EQ(store.loads, 2);
  EXPECT_EQ(ask(cache, 1).wait_for(0s), std::future_status::ready);
}

TEST_F(Async, ARequestAfterAWriteDoesNotJoinAnEarlierLoad) {
  Gate gate;
  store.after_load = [&](int) { gate.pass(); };
  auto early = ask(cache, 1);
  gate.await_arrival();
  cache.write(1, [&] { store.set(1, "new"); });
  auto late = ask(cache, 1);
  gate.open();
  EXPECT_EQ(early.get(), "old");
  EXPECT_EQ(late.get(), "new");
}

TEST_F(Async, ALoadersErrorReachesTheCallback) {
  store.after_load = [](int) { throw std::domain_error{"broken"}; };
  EXPECT_EQ(ask(cache, 1).get(), "error: broken");
  Aside aside;
  std::promise<Row> answer;
  aside.get_async(
      1, [own = std::make_unique<std::string>("own")](int) { return *own; },
      [&](const auto& value, const auto&) { answer.set_value(copy_of(value)); });
  EXPECT_EQ(answer.get_future().get(), "own");
}

TEST_F(Async, ACallbackMayWaitForAnotherRead) {
  std::promise<Row> answer;
  cache.get_async(2, [&](auto&&...) { answer.set_value(ask(cache, 1).get()); });
  EXPECT_EQ(answer.get_future().get(), "old");
}

TEST_F(Async, ARequestBehindAStuckLoadTimesOut) {
  Gate gate;
  store.after_load = [&](int) { gate.pass(); };
  Reading impatient{std::ref(store), {.timeout = 200ms}};
  auto stuck = ask(impatient, 1);
  gate.await_arrival();
  EXPECT_THAT(ask(impatient, 1).get().value(), HasSubstr("timed out"));
  gate.open();
  EXPECT_EQ(stuck.get(), "old");
}

TEST_F(Async, NothingOfACacheOutlivesItButItsCallbacks) {
  const auto token = std::make_shared<int>();
  const auto gate = std::make_shared<Gate>();
  std::optional<Reading> brief{std::in_place, [token](int) { return "row"; }};
  const auto sample = brief->sample_requests();
  brief->get_async(1, [gate](auto&&...) { gate->pass(); });
  gate->await_arrival();
  brief.reset();
  EXPECT_EQ(token.use_count(), 1);
  gate->open();
}

TEST_F(Async, TheQueueIsBounded) {
  const HeldRead held{cache, store, 1};
  int accepted = 0;
  const auto count = std::make_shared<int>();
  EXPECT_THROW(for (; accepted < 200'000; ++accepted) cache.get_async(1, [count](auto&&...) {}),
               cw::Overloaded);
  EXPECT_GE(accepted, 65'536);
}

TEST_F(Async, ACallbackMayHoldTheLastReferenceToItsCache) {
  Gate gate;
  store.after_load = [&](int) { gate.pass(); };
  auto owned = std::make_shared<Reading>(std::ref(store));
  const std::weak_ptr<Reading> watched = owned;
  owned->get_async(1, [owned](auto&&...) {});
  gate.await_arrival();
  auto waiting = ask(*owned, 1);
  owned.reset();
  gate.open();
  EXPECT_THAT(waiting.get(), testing::AnyOf("old", "error: the cache was destroyed"));
  EXPECT_TRUE(eventually([&] { return watched.expired(); }));
}

}  // namespace support::async_test
