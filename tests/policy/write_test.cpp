#include "support/fixtures.hpp"

namespace support::write_test {

std::vector<cw::Tag> by_tens(int key) {
  return {{std::to_string(key / 10)}};
}

class Write : public testing::Test {
 protected:
  Write() { store.set(1, "old"); }

  cw::ManualClock clock;
  MemoryStore store;
  Through cache{std::ref(store), {.clock = &clock}};
};

TEST_F(Write, EveryKindOfWriteBeatsALoadInFlight) {
  Through tagged{std::ref(store), {.tags_for = by_tens, .timeout = 1h}};
  const std::vector<std::function<void()>> writes{[&] { tagged.invalidate(1); },
                                                  [&] { tagged.invalidate_many({2, 1}); },
                                                  [&] { tagged.invalidate(cw::Tag{"0"}); },
                                                  [&] { tagged.clear(); },
                                                  [&] { tagged.write(1, [] {}); },
                                                  [&] { tagged.put(1, "new"); }};
  for (const bool reads_meanwhile : {false, true}) {
    for (const auto& write : writes) {
      tagged.put(1, "old");
      {
        const HeldRead held{tagged, store, 1};
        store.set(1, "new");
        write();
        if (reads_meanwhile) {
          EXPECT_EQ(copy_of(tagged.get(1)), "new");
        }
      }
      EXPECT_EQ(copy_of(tagged.get(1)), "new") << &write - writes.data();
    }
  }
}

TEST_F(Write, CachesNothingWhileItRuns) {
  EXPECT_EQ(7, cache.write(1, [&] {
    std::jthread{[&] { EXPECT_EQ(copy_of(cache.get(1)), "old"); }}.join();
    store.set(1, "new");
    std::jthread{[&] { EXPECT_EQ(copy_of(cache.get(1)), "new"); }}.join();
    return 7;
  }));
  EXPECT_EQ(cache.size(), 0U);
}

TEST_F(Write, InvalidatesWhenItsCallbackThrows) {
  static_cast<void>(cache.get(1));
  const auto failing = [&] {
    store.set(1, "new");
    throw std::domain_error{"late"};
  };
  EXPECT_THROW(cache.write({1, 2}, failing), std::domain_error);
  EXPECT_EQ(copy_of(cache.get(1)), "new");
  EXPECT_EQ(cache.size(), 1U);
}

TEST_F(Write, LetsTheCallbackNameTheKey) {
  EXPECT_FALSE(cache.get(5));
  cache.write([&](const auto& name) {
    store.set(5, "chosen");
    name(5);
  });
  EXPECT_EQ(copy_of(cache.get(5)), "chosen");
}

TEST_F(Write, PutCachesTheValue) {
  cache.put(1, "new");
  EXPECT_EQ(copy_of(cache.get(1)), "new");
  EXPECT_EQ(store.loads, 0);
  cache.put_many({{1, "a"}, {2, "b"}});
  EXPECT_EQ(copy_of(cache.get(1)), "a");
  cache.erase(1);
  EXPECT_FALSE(cache.get(1));
}

TEST_F(Write, OverlappingPutsLeaveTheCacheEqualToTheStore) {
  Gate gate;
  store.after_save = [&](int) { gate.pass(); };
  std::jthread slow{[&] { cache.put(1, "first"); }};
  gate.await_arrival();
  cache.put(1, "second");
  gate.open();
  slow.join();
  EXPECT_EQ(copy_of(cache.get(1)), "second");
}

TEST_F(Write, AnInvalidationDuringAPutKeepsItsValueOut) {
  for (const bool clears : {false, true}) {
    store.after_save = [&](int) {
      store.set(1, "behind its back");
      std::jthread{[&] { clears ? cache.clear() : cache.invalidate(1); }}.join();
    };
    cache.put(1, "put");
    EXPECT_EQ(copy_of(cache.get(1)), "behind its back");
  }
}

TEST_F(Write, UpdatesLoseNothingOverAPlainStore) {
  in_parallel(4, [&](int) {
    for (int round = 0; round < 100; ++round)
      cache.update(1, [](std::string& value) { value += '+'; });
  });
  EXPECT_EQ(cache.get(1)->size(), 403U);
  EXPECT_FALSE(cache.update(2, [](std::string&) { FAIL(); }));
}

TEST_F(Write, AnUnknownOutcomeKeepsTheKeyUncachedWhileItCouldStillLand) {
  store.before_save = [](int, const std::string&) {
    throw cw::WriteError{cw::Outcome::unknown, "lost"};
  };
  EXPECT_THAT([&] { cache.put(1, "late"); }, fails_as(cw::Outcome::unknown));
  EXPECT_EQ(copy_of(cache.get(1)), "old");
  store.set(1, "late");
  EXPECT_EQ(copy_of(cache.get(1)), "late");
  clock.advance(10s);
  static_cast<void>(cache.get(1));
  EXPECT_EQ(cache.size(), 1U);
}

TEST_F(Write, DoubleDeleteKeepsALaggingReadOut) {
  Reading delayed{std::ref(store), {.double_delete_delay = 50ms, .clock = &clock}};
  delayed.write(1, [] {});
  clock.advance(49ms);
  EXPECT_EQ(copy_of(delayed.get(1)), "old");
  {
    const HeldRead held{delayed, store, 1};
    store.set(1, "caught up");
    clock.advance(1ms);
  }
  EXPECT_EQ(copy_of(delayed.get(1)), "caught up");
  EXPECT_EQ(delayed.size(), 1U);
}

TEST_F(Write, ALongBacklogOfSecondDeletesBecomesOneClear) {
  Reading delayed{std::ref(store), {.double_delete_delay = 1s, .clock = &clock}};
  delayed.invalidate_many(std::views::iota(10, 200'020));
  static_cast<void>(delayed.get(1));
  EXPECT_EQ(delayed.size(), 0U);
  clock.advance(1s);
  static_cast<void>(delayed.get_many({1, 10}));
  static_cast<void>(delayed.get_many({1, 10}));
  EXPECT_EQ(store.loads, 3);
}

TEST_F(Write, ATagEndsOnlyItsOwnEntries) {
  Reading tagged{std::ref(store), {.tags_for = by_tens}};
  static_cast<void>(tagged.get_many({1, 2, 11}));
  tagged.invalidate(cw::Tag{"0"});
  static_cast<void>(tagged.get_many({1, 2, 11}));
  EXPECT_EQ(store.loads, 5);
}

TEST_F(Write, ANewRowInvalidatesTheListsOfAnotherCache) {
  Reading lists{[&](int) { return store.peek(5).value_or("empty"); }, {.tags_for = by_tens}};
  EXPECT_EQ(*lists.get(1), "empty");
  cw::transaction([&] {
    lists.invalidate(cw::Tag{"0"});
    std::jthread{[&] { EXPECT_EQ(*lists.get(1), "empty"); }}.join();
    cache.put(5, "row");
  });
  EXPECT_EQ(*lists.get(1), "row");
}

TEST_F(Write, ARollbackPublishesNothing) {
  cw::transaction([&] {
    cache.put(1, "uncommitted");
    EXPECT_EQ(copy_of(cache.get(1)), "uncommitted");
    store.set(1, "old");
  });
  EXPECT_EQ(copy_of(cache.get(1)), "old");
}

TEST_F(Write, AReadInATransactionIsNeitherCachedNorShared) {
  Aside aside{{.timeout = 1h}};
  const auto current = [](int) { return Row{"current"}; };
  const auto snapshot = [&](int) {
    std::jthread{[&] { EXPECT_EQ(*aside.get(1, current), "current"); }}.join();
    return Row{"snapshot"};
  };
  cw::transaction([&] { EXPECT_EQ(*aside.get(1, snapshot), "snapshot"); });
  EXPECT_EQ(*aside.get(1, current), "current");
}

TEST(Clear, LeavesALargeCachesEntriesToTheBackground) {
  cw::ManualClock clock;
  Reading cache{[](int) { return "row"; }, {.clock = &clock}};
  cache.warm(std::views::iota(0, 5000));
  cache.clear();
  EXPECT_EQ(cache.size(), 0U);
  EXPECT_EQ(cache.stats().removals.cleared, 0U);
  clock.advance(0s);
  EXPECT_EQ(cache.stats().removals.cleared, 5000U);
}

}  // namespace support::write_test
