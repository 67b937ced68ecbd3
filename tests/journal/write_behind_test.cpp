#include "cachewright/journal.hpp"
#include "support/fixtures.hpp"

namespace support::write_behind_test {

class WriteBehind : public testing::Test {
 protected:
  [[nodiscard]] Behind open(cw::FlushOptions flushing = {}, const cw::JournalOptions& journal = {},
                            cw::Duration timeout = 1min) {
    return {std::ref(store),
            cw::Journal{path, journal},
            {.capacity = 4, .timeout = timeout, .clock = &clock},
            std::move(flushing)};
  }

  void take_store_down() {
    store.before_save = [this](int, const std::string&) {
      ++attempts;
      throw std::runtime_error{"down"};
    };
  }

  void reject(const std::string& bad) {
    store.before_save = [bad](int, const std::string& value) {
      if (value == bad) throw cw::Rejected{"no\ngood"};
    };
  }

  std::string tool(const std::string& action, const std::string& option = "") {
    std::vector<std::string> command{TOOL, "journal", action, path};
    if (!option.empty()) command.push_back(option);
    std::filesystem::remove(directory / "output");
    Process{command, directory / "output"}.wait();
    return read_file(directory / "output");
  }

  TempDir directory;
  std::filesystem::path path = directory / "journal";
  cw::ManualClock clock;
  MemoryStore store;
  int attempts = 0;
};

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
    // A value too large for the intake takes the erase with it into the row that is being flushed.
    if (key == 1)
      std::jthread{[&] { cache.erase(1), cache.put(2, std::string(99'000, 'v')); }}.join();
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

TEST_F(WriteBehind, ARejectedRowBecomesADeadLetterAndTheRestFlowOn) {
  store.set(5, "old");
  reject("bad");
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
    EXPECT_THAT(tool("list"), HasSubstr("already open"));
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

TEST_F(WriteBehind, RowsOfAnotherBuildThatDoNotFitAreKeptAsDeadLetters) {
  std::filesystem::copy(TESTS_DIR "/journal/format-1", directory / "");
  Behind cache = open();
  EXPECT_FALSE(cache.get(42));
  EXPECT_FALSE(cache.flush(1min));
  EXPECT_EQ(cache.backlog().dead_letters, 2U);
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

TEST_F(WriteBehind, AWriteAroundItComesAfterWhatIsPending) {
  Behind cache = open();
  cache.put(1, "pending");
  cache.write(1, [&] { store.set(1, "direct"); });
  EXPECT_EQ(copy_of(cache.get(1)), "direct");
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(store.peek(1), "direct");
}

TEST_F(WriteBehind, AWriteAroundItSupersedesADeadLetter) {
  reject("bad");
  {
    Behind cache = open();
    cache.put(1, "bad");
    cache.write(1, [&] { store.set(1, "repaired"); });
  }
  EXPECT_EQ(cw::Journal{path}.retry_dead(), 0U);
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

TEST_F(WriteBehind, CannotJoinATransaction) {
  Behind cache = open();
  EXPECT_THROW(cw::transaction([&] { cache.put(1, "a"); }), cw::InvalidArgument);
}

}  // namespace support::write_behind_test
