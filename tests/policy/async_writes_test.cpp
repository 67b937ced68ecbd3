#include "cachewright/journal.hpp"
#include "cachewright/testing.hpp"
#include "support/replying_store.hpp"

namespace support::async_writes_test {

void append(std::string& value) {
  value += '+';
}

class AsyncWrites : public testing::Test {
 protected:
  AsyncWrites() {
    store.set(1, "old");
    replying.rows.set(1, "old");
  }

  template <class Cache>
  static void write_in_every_way(Cache& cache) {
    const auto row = [&](int key) { return copy_of(cache.get(key)); };
    EXPECT_EQ(row(1), "old");
    result_of(cache.put_async(1, "put"));
    EXPECT_EQ(copy_of(result_of(cache.update_async(1, append))), "put+");
    EXPECT_FALSE(result_of(cache.update_async(2, append)));
    result_of(cache.put_many_async({{2, "two"}, {3, "three"}}));
    result_of(cache.erase_async(3));
    EXPECT_EQ((std::vector{row(1), row(2), row(3)}), (std::vector<Row>{"put+", "two", {}}));
    cache.put(3, "blocking");
    EXPECT_EQ(copy_of(cache.update(3, append)), "blocking+");
  }

  [[nodiscard]] Options shared() {
    return {.remote = tier, .max_staleness = 1min, .clock = &clock};
  }

  TempDir directory;
  cw::ManualClock clock;
  const std::shared_ptr<cw::testing::MemoryTier> tier =
      std::make_shared<cw::testing::MemoryTier>(&clock);
  MemoryStore store;
  ReplyingStore replying;
};

TEST_F(AsyncWrites, ReachBlockingAndAsynchronousStoresThroughBothPolicies) {
  const auto check = [&](auto& from, MemoryStore& rows) {
    Through through{std::ref(from)};
    write_in_every_way(through);
    rows.set(1, "old");
    rows.erase(2);
    Behind behind{std::ref(from), cw::Journal{directory / "journal"}};
    write_in_every_way(behind);
    EXPECT_TRUE(result_of(behind.flush_async(1min)));
    EXPECT_EQ(rows.peek(1), "put+");
    EXPECT_EQ(rows.peek(3), "blocking+");
  };
  check(store, store);
  check(replying, replying.rows);
}

TEST_F(AsyncWrites, EveryKindOfInvalidationReachesAnotherCache) {
  Options tagged = shared();
  tagged.tags_for = [](int) { return std::vector<cw::Tag>{{"all"}}; };
  Reading here{std::ref(store), tagged};
  Reading there{std::ref(store), tagged};
  const std::vector<std::function<cw::Async<void>()>> calls{
      [&] { return here.invalidate_async(1); },
      [&] { return here.invalidate_async(cw::Tag{"all"}); },
      [&] { return here.invalidate_many_async({2, 1}); },
      [&] { return here.invalidate_many_async(std::vector<cw::Tag>{{"all"}}); },
      [&] { return here.clear_async(); },
      [&] { return here.write_async({1, 2}, [] {}); },
      [&] { return here.begin_write(cw::Tag{"all"}).finish_async(); },
      [&] { return result_of(here.begin_write_async({1, 2})).finish_async(); }};
  for (int number = 0; const auto& call : calls) {
    there.get(1);
    store.set(1, std::to_string(++number));
    result_of(call());
    EXPECT_EQ(copy_of(there.get(1)), std::to_string(number));
  }
  EXPECT_EQ(result_of(here.write_async(1, [] { return 7; })), 7);
}

TEST_F(AsyncWrites, ToOneKeyKeepTheirOrderAndHoldUpNoOther) {
  Gate gate;
  std::vector<std::string> saved;
  store.before_save = [&](int key, const std::string& value) {
    if (key == 9) return;
    gate.pass();
    saved.push_back(value);
  };
  Through cache{std::ref(store)};
  std::vector<std::string> asked;
  std::vector<cw::Async<void>> writes;
  writes.reserve(102);
  for (int number = 0; number < 100; ++number)
    writes.push_back(cache.put_async(1, asked.emplace_back(std::to_string(number))));
  writes.push_back(
      cache.put_many_async({{1, asked.emplace_back("one")}, {2, asked.emplace_back("two")}}));
  writes.push_back(cache.put_async(2, asked.emplace_back("last")));
  gate.await_arrival();
  result_of(cache.put_async(9, "free"));
  gate.open();
  for (auto& write : writes) result_of(std::move(write));
  EXPECT_EQ(saved, asked);
}

TEST_F(AsyncWrites, ToAnAsynchronousStoreHoldNoThread) {
  Through cache{std::ref(replying), shared()};
  replying.holds = true;
  std::vector<cw::Async<void>> writes;
  std::vector<ReplyingStore::Call> calls;
  writes.reserve(500);
  for (int key = 0; key < 500; ++key) writes.push_back(cache.put_async(key, "new"));
  while (calls.size() < writes.size()) calls.push_back(replying.held.take());
  for (const auto& call : calls) call.answer();
  for (auto& write : writes) result_of(std::move(write));
  EXPECT_EQ(copy_of(cache.try_get(499).value()), "new");
}

TEST_F(AsyncWrites, ASaveWithNoReplyMayLandLaterSoItsKeyStaysUncached) {
  Through cache{std::ref(replying), {.timeout = 20ms, .clock = &clock}};
  replying.holds = true;
  EXPECT_THAT([&] { result_of(cache.put_async(1, "late")); }, fails_as(cw::Outcome::unknown));
  replying.holds = false;
  EXPECT_EQ(copy_of(cache.get(1)), "old");
  const ReplyingStore::Call save = replying.held.take();
  EXPECT_TRUE(save.stop.stop_requested());
  save.answer();
  EXPECT_EQ(copy_of(cache.get(1)), "late");
}

TEST_F(AsyncWrites, AnAtomicUpdateThatWasGivenUpCannotReachItsCaller) {
  struct Updating : ReplyingStore {
    void update(int key, const std::function<void(std::string&)>& edit,
                const cw::Reply<std::string>& reply) {
      serve(reply, [=, this] {
        std::string row = rows.peek(key).value();
        edit(row);
        rows.set(key, row);
        reply(row);
      });
    }
  } updating;
  updating.rows.set(1, "old");
  Options brief = shared();
  brief.timeout = 50ms;
  Through cache{std::ref(updating), brief};
  EXPECT_EQ(copy_of(cache.update(1, append)), "old+");
  updating.holds = true;
  EXPECT_THAT([&] { cache.update(1, append); }, fails_as(cw::Outcome::unknown));
  updating.held.take().answer();
  EXPECT_EQ(updating.rows.peek(1), "old+");
}

TEST_F(AsyncWrites, TheStoresErrorIsThrownUnchangedAndADeadTierRefusesThem) {
  Through cache{std::ref(store), shared()};
  store.before_save = [](int, const std::string&) { throw std::domain_error{"broken"}; };
  EXPECT_THROW(result_of(cache.put_async(1, "new")), std::domain_error);
  tier->faults.set_down(true);
  EXPECT_THAT([&] { result_of(cache.erase_async(1)); }, fails_as(cw::Outcome::not_applied));
  EXPECT_THAT([&] { result_of(cache.begin_write_async(1)).finish(); },
              fails_as(cw::Outcome::not_applied));
  EXPECT_THAT([&] { result_of(cache.invalidate_async(1)); }, fails_as(cw::Outcome::applied));
  EXPECT_EQ(store.peek(1), "old");
}

TEST_F(AsyncWrites, ADestructorFailsThoseThatWaitAndMakesInvalidations) {
  Reading other{std::ref(store), shared()};
  store.set(2, "old");
  other.get(2);
  store.set(2, "new");
  std::optional<Through> cache{std::in_place, std::ref(replying), shared()};
  replying.holds = true;
  auto under_way = cache->put_async(1, "first");
  const ReplyingStore::Call save = replying.held.take();
  auto waiting = cache->put_async(1, "second");
  auto invalidation = cache->invalidate_async(2);
  cache.reset();
  EXPECT_THAT([&] { result_of(std::move(under_way)); }, fails_as(cw::Outcome::unknown));
  EXPECT_THAT([&] { result_of(std::move(waiting)); }, fails_as(cw::Outcome::not_applied));
  result_of(std::move(invalidation));
  EXPECT_EQ(copy_of(other.get(2)), "new");
}

TEST_F(AsyncWrites, JoinNoTransactionOfTheirThread) {
  Through cache{std::ref(store)};
  cw::transaction([&] {
    result_of(cache.put_async(1, "new"));
    EXPECT_EQ(copy_of(cache.try_get(1).value()), "new");
    result_of(cache.invalidate_async(2));
    result_of(cache.get_async(2));
    store.set(2, "committed");
  });
  EXPECT_EQ(copy_of(cache.get(2)), "committed");
}

TEST_F(AsyncWrites, APendingWriteFencesSeveralCachesAndCrossesThreads) {
  Reading first{std::ref(store), shared()};
  Reading second{std::ref(store)};
  first.get(1);
  second.get(1);
  cw::PendingWrite write = result_of(first.begin_write_async(1));
  write.join(second.begin_write(1));
  EXPECT_EQ(copy_of(first.get(1)), "old");
  EXPECT_EQ(copy_of(second.get(1)), "old");
  store.set(1, "new");
  EXPECT_EQ(copy_of(first.get(1)), "new");
  EXPECT_EQ(copy_of(second.get(1)), "new");
  std::async(std::launch::async, [&] { result_of(write.finish_async()); }).get();
  first.get(1);
  second.get(1);
  EXPECT_EQ(first.size() + second.size(), 2U);
  write.finish();
  result_of(write.finish_async());
}

TEST_F(AsyncWrites, ADroppedPendingWriteMayYetLand) {
  Reading cache{std::ref(store), shared()};
  cache.get(1);
  static_cast<void>(cache.begin_write(1));
  EXPECT_EQ(copy_of(cache.get(1)), "old");
  store.set(1, "new");
  EXPECT_EQ(copy_of(cache.get(1)), "new");
  clock.advance(11s);
  cache.get(1);
  EXPECT_EQ(cache.size(), 1U);
}

TEST_F(AsyncWrites, APendingWriteMayOutliveItsCache) {
  Reading other{std::ref(store), shared()};
  cw::PendingWrite write = Reading{std::ref(store), shared()}.begin_write(1);
  store.set(1, "new");
  result_of(write.finish_async());
  EXPECT_EQ(copy_of(other.get(1)), "new");
  EXPECT_EQ(other.size(), 1U);
}

TEST_F(AsyncWrites, BehindAJournalAPendingWriteFlushesFirstAndKeepsItsTurn) {
  Behind cache{std::ref(store), cw::Journal{directory / "journal"}, {}, {.max_delay = 1h}};
  cache.put(1, "pending");
  cw::PendingWrite write = result_of(cache.begin_write_async(1));
  EXPECT_EQ(store.peek(1), "pending");
  auto update = cache.update_async(1, append);
  store.set(1, "written");
  result_of(write.finish_async());
  EXPECT_EQ(copy_of(result_of(std::move(update))), "written+");
}

TEST_F(AsyncWrites, ThatWaitForATurnHoldNoThread) {
  const auto check = [&](auto& cache) {
    cw::PendingWrite holder;
    std::vector<cw::Async<void>> waiting;
    std::vector<cw::Async<cw::Ref<std::string>>> updates;
    for (int key = 100; key < 220; key += 3) {
      holder.join(cache.begin_write({key, key + 1, key + 2}));
      waiting.push_back(cache.put_async(key, "new"));
      waiting.push_back(cache.write_async(key + 1, [] {}));
      updates.push_back(cache.update_async(key + 2, append));
    }
    result_of(cache.put_async(1, "free"));
    holder.finish();
    for (auto& write : waiting) EXPECT_NO_THROW(result_of(std::move(write)));
    for (auto& update : updates) EXPECT_NO_THROW(result_of(std::move(update)));
  };
  Through through{std::ref(store)};
  check(through);
  Behind behind{std::ref(store), cw::Journal{directory / "journal"}};
  check(behind);
}

TEST_F(AsyncWrites, APendingWritePassesAWriteThatIsWaitingForIt) {
  Through cache{std::ref(store)};
  cw::PendingWrite write = cache.begin_write(1);
  auto both = cache.put_many_async({{1, "one"}, {2, "two"}});
  write.join(result_of(cache.begin_write_async(2)));
  write.finish();
  result_of(std::move(both));
  EXPECT_EQ(store.peek(2), "two");
}

TEST_F(AsyncWrites, AFlushEndsByItsOwnTimeout) {
  Gate gate;
  store.before_save = [&](int, const std::string&) { gate.pass(); };
  Behind cache{std::ref(store), cw::Journal{directory / "journal"}};
  cache.put(1, "new");
  EXPECT_FALSE(result_of(cache.flush_async(10ms)));
  auto flush = cache.flush_async(cw::never);
  gate.open();
  EXPECT_TRUE(result_of(std::move(flush)));
}

}  // namespace support::async_writes_test
