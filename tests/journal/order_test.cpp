// The order in which a store of the user's own gets its changes, and the turns that writes take.

#include <future>

#include "journal/fixture.hpp"

namespace support::order_test {

/// Notes its calls. No two rows may have one value.
struct UniqueStore {
  [[nodiscard]] Row load(int key) const { return rows.contains(key) ? Row{rows.at(key)} : Row{}; }

  void save(int key, const std::string& value) {
    for (const auto& [other, its] : rows) {
      if (other != key && its == value) throw cw::Rejected{value + " is taken"};
    }
    rows[key] = value;
    calls += std::to_string(key) + value + ' ';
  }

  void erase(int key) {
    rows.erase(key);
    calls += std::to_string(key) + "- ";
  }

  std::map<int, std::string> rows;
  std::string calls;
};

using Order = WithJournal;

TEST_F(Order, AnEraseNeverChangesPlacesWithAnotherKeysChange) {
  UniqueStore unique;
  Behind cache{std::ref(unique), cw::Journal{path}, {}, idle};
  cache.put_many({{3, "a"}, {4, "b"}, {3, "c"}});
  cache.erase(1);
  cache.put(3, "d");
  cache.put(5, "e");
  cache.erase(3);
  for (int round = 0; round < 3; ++round) cache.put(6, "f"), cache.erase(6);
  cache.put(6, "g");
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(unique.calls, "3c 4b 1- 3d 5e 3- 6- 6g ");
}

TEST_F(Order, RowsMayPassAUniqueValueOnOrSwapIt) {
  UniqueStore unique{{{1, "a"}, {2, "b"}, {3, "c"}, {4, "d"}}, {}};
  Behind cache{std::ref(unique), cw::Journal{path}, {}, idle};
  cache.put_many({{2, "b"}, {1, "x"}, {2, "a"}, {3, "y"}, {4, "c"}, {3, "d"}});
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(unique.rows, (std::map<int, std::string>{{1, "x"}, {2, "a"}, {3, "d"}, {4, "c"}}));
}

TEST_F(Order, WhatARefusalHeldBackStillComesBeforeTheNextErase) {
  UniqueStore unique{{{1, "a"}, {2, "b"}}, {}};
  Behind cache{std::ref(unique), cw::Journal{path}, {}, idle};
  cache.put_many({{2, "b"}, {1, "x"}, {2, "a"}});
  cache.erase(9);
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_THAT(unique.calls, testing::EndsWith("2a 9- "));
}

TEST_F(Order, AnOlderPutNeverLandsOnANewerOne) {
  for (int failures = 1; failures < 16; ++failures) {
    store.before_save = [left = failures](int, const std::string&) mutable {
      if (left-- > 0) throw cw::Rejected{"read only"};
    };
    store.set(1, std::nullopt);
    Behind cache = open_idle();
    cache.put_many({{1, "1"}, {1, "2"}, {4, "3"}});
    cache.erase(9);
    cache.put_many({{1, "5"}, {1, "6"}});
    if (!cache.flush(1min)) continue;
    EXPECT_EQ(store.peek(1), "6") << failures;
  }
}

TEST_F(Order, NoOutageReordersAStoreWithTransactions) {
  struct Store : UniqueStore {
    void transaction(const std::function<void()>& work) {
      if (failures-- > 0) throw std::runtime_error{"down"};
      const Store before = *this;
      try {
        work();
      } catch (...) {
        *this = before;
        throw;
      }
    }
    int failures = 0;
  };
  for (int failures = 1; failures < 30; ++failures) {
    Store flaky{{}, failures};
    Behind cache{std::ref(flaky), cw::Journal{path}, {.clock = &clock}};
    cache.put(1, "a");
    cache.erase(2);
    for (int step = 0; step < 30; ++step) clock.advance(5s);
    EXPECT_EQ(flaky.calls, "1a 2- ") << failures;
  }
}

TEST_F(Order, AShortOutageReordersNothing) {
  for (int failures = 1; failures <= 10; ++failures) {
    store.set(2, "old");
    store.before_save = [&, left = failures](int, const std::string&) mutable {
      EXPECT_EQ(store.peek(2), "old");
      if (left-- > 0) throw std::runtime_error{"down"};
    };
    Behind cache = open();
    cache.put(1, "moved away from 2");
    cache.erase(2);
    for (int step = 0; step < 10; ++step) clock.advance(1s);
    EXPECT_EQ(cache.backlog().pending, 0U);
  }
}

class Turns : public WithJournal {
 protected:
  /// The write comes between the update's read and its change, unless it has to wait.
  template <class Cache>
  void expect_write_to_wait_for_update(Cache& cache) {
    store.set(1, "old");
    Reading& base = cache;
    const auto write = [&] { base.write(1, [&] { store.set(1, "written"); }); };
    cache.update(1, [&](std::string& value) {
      std::async(std::launch::async, [&] {
        EXPECT_THAT(write, fails_as(cw::Outcome::not_applied));
      }).get();
      value += '+';
    });
    base.write(1, [&] {
      EXPECT_EQ(store.peek(1), "old+");
      std::async(std::launch::async, [&] {
        EXPECT_THAT([&] { cache.put(1, "overlaps"); }, fails_as(cw::Outcome::not_applied));
      }).get();
      cache.put(1, "from within");
    });
    EXPECT_EQ(copy_of(cache.get(1)), "from within");
  }
};

TEST_F(Turns, AWriteTakesOneInWriteBehind) {
  Behind cache = open_idle({}, 50ms);
  expect_write_to_wait_for_update(cache);
}

TEST_F(Turns, AWriteTakesOneInWriteThroughOverAStoreWithoutUpdate) {
  Through cache{std::ref(store), {.timeout = 50ms}};
  expect_write_to_wait_for_update(cache);
}

TEST_F(Turns, AnEditCannotWriteItsOwnKey) {
  Through cache{std::ref(store)};
  store.set(1, "old");
  EXPECT_THAT([&] { cache.update(1, [&](std::string&) { cache.put(1, "overwritten"); }); },
              fails_with<cw::InvalidArgument>("own key"));
  Behind behind = open_idle({}, 50ms);
  EXPECT_THAT([&] { behind.update(1, [&](std::string&) { behind.erase(1); }); },
              fails_with<cw::InvalidArgument>("own key"));
}

TEST_F(Turns, AreOverBeforeTheHookHearsOfTheWrite) {
  store.set(1, "old");
  std::function<void()> next_write;
  const auto hook = [&](const cw::Event& event) {
    if (event.kind != cw::Event::Kind::write || !next_write) return;
    EXPECT_NO_THROW(std::async(std::launch::async, std::exchange(next_write, {})).get());
  };
  Through through{std::ref(store), {.timeout = 50ms, .on_event = hook}};
  Behind behind{std::ref(store), cw::Journal{path}, {.timeout = 50ms, .on_event = hook}, idle};
  next_write = [&] { through.put(1, "next"); };
  through.update(1, [](std::string&) {});
  next_write = [&] { behind.put(1, "last"); };
  behind.update(1, [](std::string&) {});
  EXPECT_EQ(copy_of(behind.get(1)), "last");
}

TEST_F(Turns, OneThatIsTakenInATransactionLastsToItsEnd) {
  Behind cache = open_idle({}, 50ms);
  cw::transaction([&] {
    cache.write([&](const auto& name) { name(1); });
    std::async(std::launch::async, [&] {
      EXPECT_THAT([&] { cache.erase(1); }, fails_as(cw::Outcome::not_applied));
    }).get();
  });
  cache.erase(1);
}

TEST_F(Turns, OnlyAWriteThatSucceedsSupersedesADeadLetter) {
  fail_on("bad");
  {
    Behind cache = open();
    cache.put_many({{1, "bad"}, {2, "bad"}, {3, "bad"}});
    cache.write(1, [&] { store.set(1, "repaired"); });
    EXPECT_THROW(cache.write(2, [] { throw std::domain_error{""}; }), std::domain_error);
    const auto roll_back = [&] { cache.write(3, [] {}), throw std::domain_error{""}; };
    EXPECT_THROW(cw::transaction(roll_back), std::domain_error);
  }
  EXPECT_EQ(cw::Journal{path}.retry_dead(), 2U);
}

}  // namespace support::order_test
