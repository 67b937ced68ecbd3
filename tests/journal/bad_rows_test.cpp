// Rows that a store of the user's own will not take.

#include "journal/fixture.hpp"

namespace support::bad_rows_test {

class BadRows : public WithJournal {
 protected:
  void pass(cw::Duration span) {
    for (; span > 0s; span -= 500ms) clock.advance(500ms);
  }
};

TEST_F(BadRows, ARejectedRowBecomesADeadLetterAndTheRestFlowOn) {
  store.set(5, "old");
  fail_on("bad");
  std::vector<std::string> dead;
  {
    Behind cache =
        open({.on_dead_letter = [&](const cw::DeadLetter& letter) { dead.push_back(letter.key); }});
    for (int key = 0; key < 10; ++key) cache.put(key, key >= 5 && key <= 7 ? "bad" : "good");
    EXPECT_EQ(copy_of(cache.get(5)), "bad");
    EXPECT_FALSE(cache.flush(1min));
    EXPECT_EQ(dead, (std::vector<std::string>{"5", "6", "7"}));
    EXPECT_EQ(copy_of(cache.get(5)), "old");
    EXPECT_EQ(store.peek(9), "good");
    cache.put(6, "better");
    EXPECT_TRUE(cache.flush(1min));
  }
  EXPECT_THAT(tool("list"),
              HasSubstr("dead\tput\t5\t5\twrite not applied: no\\ngood\nsuperseded\tput\t6"));
  EXPECT_EQ(tool("drop", "--key=7"), "1 dropped, 2 still dead\n");
  EXPECT_EQ(tool("retry"), "1 made pending, 1 still dead\n");
  EXPECT_THAT(tool("list"), HasSubstr("pending\tput\t5\t5\n"));
  store.before_save = nullptr;
  EXPECT_TRUE(open().flush(1min));
  EXPECT_EQ(store.peek(5), "bad");
  EXPECT_EQ(store.peek(6), "better") << "a retry must not undo a later write";
}

TEST_F(BadRows, ARejectedPutLeavesTheOneBeforeIt) {
  fail_on("bad");
  Behind cache = open();
  cache.put_many({{1, "first"}, {1, "good"}, {1, "bad"}, {1, "bad"}});
  EXPECT_FALSE(cache.flush(1min));
  EXPECT_EQ(store.peek(1), "good");
}

TEST_F(BadRows, ThePutBeforeARejectedOneSurvivesAnOutage) {
  store.before_save = [&](int, const std::string& value) {
    if (value == "bad") throw cw::Rejected{"no"};
    if (++attempts < 4) throw cw::Unavailable{"down"};
  };
  Behind cache = open();
  cache.put_many({{1, "good"}, {1, "bad"}});
  EXPECT_FALSE(cache.flush(1min));
  EXPECT_EQ(store.peek(1), "good");
}

TEST_F(BadRows, ManyAtTheFrontHoldUpNoOther) {
  fail_on("bad", std::runtime_error{"odd"});
  Behind cache = open({.shutdown_timeout = 0s});
  for (int key = 0; key < 200; ++key) cache.put(key, key < 150 ? "bad" : "good");
  clock.advance(100ms);
  EXPECT_EQ(store.saves, 50);
}

TEST_F(BadRows, OneThatFailsInAnyOtherWayWaitsAndHoldsUpNoOther) {
  const std::vector<std::function<void()>> failures{
      [&] { fail_on("bad", std::runtime_error{"odd"}); }, [&] { fail_on("bad", 42); },
      [&] { fail_on("bad", cw::Unavailable{"its shard is down"}); },
      [&] { fail_on("bad", cw::WriteError{cw::Outcome::unknown, "hung up"}); }};
  for (int base = 0; const auto& start_failing : failures) {
    start_failing();
    {
      Behind cache = open({.batch_size = 1, .shutdown_timeout = 0s});
      store.set(base + 2, "old");
      cache.put(base + 1, "bad");
      cache.erase(base + 2);
      cache.put(base + 3, "good");
      pass(2min);
      EXPECT_EQ(store.peek(base + 2), std::nullopt);
      EXPECT_EQ(store.peek(base + 3), "good");
      EXPECT_THAT(take_log(), HasSubstr("key " + std::to_string(base + 1) + " is set aside"));
      EXPECT_FALSE(cache.flush(1ms));
    }
    Behind cache = open();
    EXPECT_EQ(copy_of(cache.get(base + 1)), "bad");
    store.before_save = nullptr;
    EXPECT_TRUE(cache.flush(1min));
    EXPECT_EQ(store.peek(base + 1), "bad");
    base += 10;
  }
}

TEST_F(BadRows, ALaterChangeEndsOneThatWaits) {
  fail_on("bad", std::runtime_error{"odd"});
  Behind cache = open();
  cache.put_many({{1, "bad"}, {2, "good"}});
  pass(1s);
  cache.put(1, "mended");
  EXPECT_TRUE(cache.flush(1min));
  store.before_save = nullptr;
  pass(10s);
  EXPECT_EQ(store.peek(1), "mended");
}

TEST_F(BadRows, AnErrorThatEveryRowGetsIsAnOutage) {
  const std::vector<std::function<void()>> failures{[&] { fail_on("v"); },
                                                    [&] { take_store_down(); }};
  for (const auto& start_failing : failures) {
    start_failing();
    Behind cache = open();
    for (int key = 0; key < 100; ++key) cache.put(key, "v");
    pass(2min);
    EXPECT_EQ(cache.backlog().pending, 100U);
    EXPECT_THAT(take_log(), testing::Not(HasSubstr("the change to key")));
    store.before_save = nullptr;
    EXPECT_TRUE(cache.flush(1min));
  }
  EXPECT_LT(attempts, 200) << "an outage is not searched row by row";
}

TEST_F(BadRows, AMissingParentIsWaitedForAMinute) {
  fail_on("orphan", cw::Rejected{"no parent", 1452, "23000"});
  Behind cache = open();
  cache.put_many({{1, "orphan"}, {2, "good"}});
  pass(55s);
  EXPECT_EQ(store.peek(2), "good");
  EXPECT_EQ(cache.backlog().pending, 1U);
  pass(15s);
  EXPECT_EQ(cache.backlog().dead_letters, 1U);
}

TEST_F(BadRows, AMissingParentIsWaitedForWhileAnotherCacheIsBehind) {
  fail_on("orphan", cw::Rejected{"no parent", 1452, "23000"});
  Behind children = open({.shutdown_timeout = 0s});
  children.put(1, "orphan");
  pass(1s);
  cw::testing::MemoryStore<int, std::string> down;
  down.faults.set_down(true);
  Behind parents{std::ref(down), cw::Journal{directory / "parents"}, {.clock = &clock}, idle};
  parents.put(1, "parent");
  pass(5min);
  EXPECT_EQ(children.backlog().dead_letters, 0U);
}

TEST_F(BadRows, ATenthOfThemCostsFewCallsInTransactions) {
  struct Store : MemoryStore {
    void transaction(const std::function<void()>& work) {
      ++calls;
      work();
    }
    int calls = 0;
  } counted;
  counted.before_save = [&](int key, const std::string&) {
    ++counted.calls;
    if (key % 10 == 7) throw cw::Rejected{"no"};
  };
  Behind cache{std::ref(counted), cw::Journal{path, {cw::Durability::process_crash}}, {}, idle};
  for (int key = 0; key < 1000; ++key) cache.put(key, "value");
  EXPECT_FALSE(cache.flush(1min));
  EXPECT_EQ(cache.backlog().dead_letters, 100U);
  EXPECT_LT(counted.calls, 2500);
}

TEST_F(BadRows, TheToolShowsAndDropsAPendingOne) {
  std::filesystem::copy(TESTS_DIR "/journal/format-1", directory / "");
  EXPECT_THAT(tool("show", "--key=42"),
              HasSubstr("pending\tput\t42\t{\"id\": 42, \"name\": \"Ada\", \"balance\": 100}\n"));
  EXPECT_EQ(tool("drop", "--key=42"), "1 pending dropped, 1 still pending\n");
  EXPECT_THAT(tool("list"), testing::Not(HasSubstr("42")));
}

}  // namespace support::bad_rows_test
