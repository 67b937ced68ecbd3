#include "journal/fixture.hpp"

namespace support::write_behind_test {

using WriteBehind = WithJournal;

TEST_F(WriteBehind, FlushesOnlyTheLastChangeByAgeOrBySize) {
  Behind cache = open({.batch_size = 3, .max_delay = 100ms});
  cache.put(1, "a");
  cache.erase(1);
  cache.put(1, "b");
  clock.advance(99ms);
  EXPECT_EQ(store.saves, 0);
  clock.advance(1ms);
  EXPECT_EQ(store.peek(1), "b");
  EXPECT_EQ(store.saves, 1);
  cache.put_many({{2, "c"}, {3, "d"}, {4, "e"}});
  clock.advance(0ms);
  EXPECT_EQ(store.saves, 4);
}

TEST_F(WriteBehind, APendingChangeIsAlwaysWhatGetReturns) {
  store.set(2, "old");
  Behind cache = open({.max_delay = cw::never});
  cache.put(1, "pending");
  cache.erase(2);
  for (const auto& disturb :
       std::vector<std::function<void()>>{[&] { cache.invalidate_many({1, 2}); },
                                          [&] { cache.clear(); }, [&] { clock.advance(1h); },
                                          [&] {
                                            for (int key = 10; key < 99; ++key)
                                              cache.put(key, "evicts");
                                          }}) {
    disturb();
    EXPECT_EQ(copy_of(cache.get(1)), "pending");
    EXPECT_FALSE(cache.get_many({2, 1}).at(0));
  }
  EXPECT_EQ(store.loads, 0);
}

TEST_F(WriteBehind, APutBeatsALoadInFlight) {
  Behind cache = open();
  {
    const HeldRead held{cache, store, 1};
    cache.put(1, "new");
  }
  EXPECT_EQ(copy_of(cache.get(1)), "new");
}

TEST_F(WriteBehind, AChangeMadeDuringItsKeysFlushIsKept) {
  Behind cache = open();
  cache.put(1, "first");
  store.after_save = [&](int key) {
    if (key == 1) std::jthread{[&] { cache.erase(1); }}.join();
  };
  clock.advance(100ms);
  EXPECT_EQ(store.peek(1), "first");
  EXPECT_FALSE(cache.get(1));
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(store.peek(1), std::nullopt);
}

TEST_F(WriteBehind, FlushEndsThoughAKeyKeepsChanging) {
  Behind cache = open({.shutdown_timeout = 0s});
  store.after_save = [&](int) { std::jthread{[&] { cache.put(1, "again"); }}.join(); };
  cache.put(1, "first");
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(cache.backlog().pending, 1U);
}

TEST_F(WriteBehind, BacksOffInAnOutageAndResumesAfterARestart) {
  take_store_down();
  {
    Behind cache = open({.shutdown_timeout = 1ms});
    cache.put(1, "kept");
    for (int step = 0; step < 100; ++step) clock.advance(100ms);
    EXPECT_THAT(attempts, testing::AllOf(testing::Gt(3), testing::Lt(10)));
    EXPECT_FALSE(cache.flush(1ms));
    EXPECT_EQ(cache.backlog().dead_letters, 0U);
  }
  store.before_save = nullptr;
  EXPECT_EQ(copy_of(open().get(1)), "kept");
  EXPECT_EQ(store.peek(1), "kept") << "the destructor flushes";
}

TEST_F(WriteBehind, AFullBacklogFailsThePutUntilItDrains) {
  Behind cache = open({}, {.max_bytes = 64 << 10}, 20ms);
  int accepted = 0;
  const auto fill = [&] {
    for (; accepted < 1000; ++accepted) cache.put(accepted, std::string(500, 'v'));
  };
  EXPECT_THAT(fill, fails_as(cw::Outcome::not_applied));
  EXPECT_FALSE(cache.get(accepted));
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(store.saves, accepted);
  cache.put(accepted, "fits again");
}

TEST_F(WriteBehind, APutWaitsForRoom) {
  Behind cache{std::ref(store),
               cw::Journal{path, {cw::Durability::process_crash, 64 << 10}},
               {.timeout = 1min},
               {.max_delay = 1h}};
  for (int key = 0; key < 500; ++key) cache.put(key, std::string(500, 'v'));
  EXPECT_GT(store.saves, 300);
}

TEST_F(WriteBehind, UpdatesLoseNothing) {
  store.set(1, "");
  Behind cache{
      std::ref(store), cw::Journal{path, {cw::Durability::process_crash}}, {}, {.max_delay = 1ms}};
  in_parallel(4, [&](int) {
    for (int round = 0; round < 100; ++round)
      cache.update(1, [](std::string& value) { value += '+'; });
  });
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(store.peek(1).value().size(), 400U);
}

TEST_F(WriteBehind, RetriesInAnOutageDoNotGrowTheJournalPastItsLimit) {
  take_store_down();
  Behind cache = open({.shutdown_timeout = 0s}, {.max_bytes = 64 << 10}, 1ms);
  for (int key = 0; key < 100; ++key) {
    static_cast<void>(testing::Value([&] { cache.put(key, std::string(3000, 'v')); },
                                     testing::Throws<cw::WriteError>()));
    clock.advance(1min);
  }
  EXPECT_LT(cache.backlog().pending, 25U);
  store.before_save = nullptr;
  EXPECT_TRUE(cache.flush(1min));
}

TEST_F(WriteBehind, NothingFollowsABatchThatCouldStillLand) {
  Behind cache = open();
  store.before_save = [](int, const std::string&) {
    throw cw::WriteError{cw::Outcome::unknown, "lost"};
  };
  cache.put(1, "first");
  clock.advance(100ms);
  store.before_save = nullptr;
  cache.put(1, "second");
  EXPECT_FALSE(cache.flush(1ms));
  clock.advance(10s);
  EXPECT_EQ(store.peek(1), "second");
}

TEST_F(WriteBehind, HotKeysKeepTheJournalSmallEvenWhileTheStoreHangs) {
  Gate gate;
  store.before_save = [&](int, const std::string&) { gate.pass(); };
  Behind cache{std::ref(store), cw::Journal{path, {cw::Durability::process_crash, 64 << 10}}};
  cache.put(0, "first");
  gate.await_arrival();
  for (int round = 0; round < 5000; ++round) cache.put(round % 5, std::to_string(round));
  EXPECT_EQ(cache.backlog().pending, 5U);
  EXPECT_LE(std::filesystem::file_size(path), 64U << 10);
  gate.open();
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(store.peek(4), "4999");
  EXPECT_LT(store.saves, 20);
}

TEST_F(WriteBehind, ALongBacklogIsServedAndFlushedWhole) {
  Behind cache = open_idle({cw::Durability::process_crash});
  std::vector<std::pair<int, std::string>> rows(70'000);
  for (int at = 0; auto& row : rows) row = {at % 50'000, std::to_string(at)}, ++at;
  cache.put_many(rows);
  for (int key = 0; key < 50'000; key += 499)
    ASSERT_EQ(copy_of(cache.get(key)), std::to_string(key < 20'000 ? key + 50'000 : key));
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(store.peek(19'999), "69999");
  EXPECT_EQ(cache.backlog().pending, 0U);
}

TEST_F(WriteBehind, TheDestructorStopsBetweenTwoCallsOfTheStore) {
  {
    Behind cache = open({.max_delay = cw::never, .shutdown_timeout = 100ms});
    for (int key = 0; key < 10; ++key) cache.put(key, "value");
    store.after_save = [](int) { std::this_thread::sleep_for(100ms); };
  }
  EXPECT_LE(store.saves, 1);
  EXPECT_EQ(cw::Journal{path}.pending(), static_cast<std::uint64_t>(10 - store.saves));
}

TEST_F(WriteBehind, CannotJoinATransaction) {
  Behind cache = open();
  EXPECT_THROW(cw::transaction([&] { cache.put(1, "a"); }), cw::InvalidArgument);
}

}  // namespace support::write_behind_test
