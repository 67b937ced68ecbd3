#include "cachewright/runtime/random.hpp"
#include "support/redis_fixture.hpp"

namespace support::sharing_test {

class Sharing : public WithRedis {
 protected:
  Through here{std::ref(store), shared()};
  Through there{std::ref(store), shared()};
};

TEST_F(Sharing, ValuesAndAbsenceAreLoadedOnce) {
  for (Through* cache : {&here, &there, &there}) {
    EXPECT_EQ(copy_of(cache->get(1)), "old");
    EXPECT_FALSE(cache->get(2));
  }
  EXPECT_EQ(store.loads, 2);
  EXPECT_EQ(there.stats().remote_hits, 2U);
  EXPECT_EQ(there.stats().local_hits, 2U);
  EXPECT_LE(std::stol(server.command({"PTTL", "cw:t:1"})), 300'000);
  EXPECT_LE(std::stol(server.command({"PTTL", "cw:t:2"})), 10'000);
}

TEST_F(Sharing, ABatchOfHitsIsOneCommandAndNoScript) {
  static_cast<void>(here.get_many(std::views::iota(0, 64)));
  const auto scripts = server.calls_of("evalsha");
  const auto reads = server.calls_of("mget");
  EXPECT_EQ(*there.get_many(std::views::iota(0, 64)).at(1), "old");
  EXPECT_EQ(server.calls_of("mget") - reads, 1U);
  EXPECT_EQ(server.calls_of("evalsha"), scripts);
  EXPECT_EQ(store.batches, 1);
}

TEST_F(Sharing, AnEntryLivesNoLongerInProcessThanInRedis) {
  cw::ManualClock clock;
  Reading timed{std::ref(store), shared({.clock = &clock})};
  static_cast<void>(here.get(1));
  server.command({"PEXPIRE", "cw:t:1", "60000"});
  static_cast<void>(timed.get(1));
  EXPECT_EQ(timed.size(), 1U);
  clock.advance(60s);
  EXPECT_EQ(timed.size(), 0U);
}

TEST_F(Sharing, AHugeTtlDoesNotOverflow) {
  Reading lasting{
      std::ref(store),
      shared({.ttl = cw::never, .tags_for = [](int) { return std::vector<cw::Tag>{{"x"}}; }})};
  static_cast<void>(lasting.get(1));
  EXPECT_GT(std::stoll(server.command({"TTL", "cw:t:1"})), 2'000'000'000);
}

TEST_F(Sharing, WritesArePushedToOtherProcessesAndSpareTheWritersTier) {
  static_cast<void>(here.get(7));
  for (const auto& write : std::vector<std::function<void(const std::string&)>>{
           [&](const std::string& value) { here.put(1, value); },
           [&](const std::string& value) { here.write(1, [&] { store.set(1, value); }); },
           [&](const std::string& value) { store.set(1, value), here.invalidate(1); }}) {
    ASSERT_TRUE(comes_to_hit(there, 1));
    const std::string value = *there.get(1) + '+';
    write(value);
    EXPECT_EQ(copy_of(there.get(1, cw::fresh)), value);
    ASSERT_TRUE(comes_to_hit(there, 1));
    write(value + '+');
    EXPECT_TRUE(comes_to(there, 1, value + '+'));
  }
  here.put(1, "mine");
  there.put(9, "after");
  static_cast<void>(here.get_many({1, 7}));
  EXPECT_EQ(here.stats().local_hits, 2U);
}

TEST_F(Sharing, CachesOfOneClientHearEachOtherBeforeTheWriteReturns) {
  const cw::Redis redis{server.url()};
  Through writer{std::ref(store), {.remote = redis.tier("t")}};
  Reading reader{std::ref(store), {.remote = redis.tier("t")}};
  for (int round = 0; round < 100; ++round) {
    writer.put(1, std::to_string(round));
    ASSERT_EQ(copy_of(reader.get(1)), std::to_string(round));
  }
}

TEST_F(Sharing, ClearAndFlushAllEmptyEveryTier) {
  for (const bool flushes : {false, true}) {
    ASSERT_TRUE(comes_to_hit(there, 1));
    store.set(1, std::to_string(store.loads));
    flushes ? static_cast<void>(server.command({"FLUSHALL"})) : here.clear();
    EXPECT_TRUE(comes_to(there, 1, store.peek(1)));
  }
}

TEST_F(Sharing, AnotherLanguageCanInvalidate) {
  static_cast<void>(here.get(1));
  store.set(1, "new");
  server.command({"DEL", "cw:t:1"});
  server.command({"PUBLISH", "cw:0:t", "k1"});
  EXPECT_TRUE(comes_to(here, 1, "new"));
}

TEST_F(Sharing, ASlowLoadLosesItsLeaseToAnyInvalidation) {
  const auto tags = [](int) { return std::vector<cw::Tag>{{"a\nb"}}; };
  // Stalled, so that only Redis, and no push, can stop the fill.
  Proxy proxy{server.port()};
  Reading slow{std::ref(store),
               via(server.url_at(proxy.port()), {.capacity = 0, .tags_for = tags})};
  for (const auto& write : std::vector<std::function<void()>>{
           [&] { here.invalidate(1); }, [&] { here.clear(); },
           [&] { here.invalidate(cw::Tag{"a\nb"}); }, [&] { here.write(1, [] {}); }}) {
    store.set(1, "old");
    here.invalidate(1);
    {
      const HeldRead held{slow, store, 1};
      proxy.set(Proxy::Mode::stall);
      store.set(1, "new");
      write();
      proxy.set(Proxy::Mode::relay);
    }
    EXPECT_EQ(copy_of(there.get(1, cw::fresh)), "new");
  }
}

TEST_F(Sharing, AFollowerDoesNotTakeALoadThatWasOutdatedBeforeItCame) {
  std::jthread follower;
  const HeldRead held{there, store, 1};
  store.set(1, "new");
  server.command({"DEL", "cw:t:1"});  // An invalidation whose push has not arrived.
  Latch started{1};
  follower = std::jthread{[&] {
    started.count_down();
    EXPECT_EQ(copy_of(there.get(1, cw::fresh)), "new");
  }};
  started.wait();
  server.command({"PING"});  // Time to join; if it is late, it finds no load and passes anyway.
}

TEST_F(Sharing, ProcessesWaitForOneLoad) {
  std::jthread waiter;
  {
    const HeldRead held{here, store, 1};
    waiter = std::jthread{[&] { EXPECT_EQ(copy_of(there.get(1)), "old"); }};
    EXPECT_TRUE(
        eventually([&] { return server.command({"GETRANGE", "cw:t:1", "0", "0"}) == "l"; }));
  }
  waiter.join();
  EXPECT_EQ(store.loads, 1);
}

TEST_F(Sharing, LeasesAndFencesAreRenewedWhileTheirHolderLives) {
  const auto is_renewed = [&] {
    server.command({"PEXPIRE", "cw:t:1", "2400"});
    return eventually([&] { return std::stol(server.command({"PTTL", "cw:t:1"})) > 2400; });
  };
  here.write(1, [&] { EXPECT_TRUE(is_renewed()); });
  there.clear();
  const HeldRead held{there, store, 1};
  EXPECT_TRUE(is_renewed());
}

TEST_F(Sharing, AFailedLoadReleasesItsLease) {
  store.after_load = [](int) { throw std::domain_error{"down"}; };
  EXPECT_THROW(static_cast<void>(here.get(1)), std::domain_error);
  EXPECT_EQ(server.command({"EXISTS", "cw:t:1"}), "0");
}

TEST_F(Sharing, AnEntryThatIsReadAgainKeepsNothingOfTheValueBefore) {
  Reading tagged{std::ref(store),
                 shared({.tags_for = [](int) { return std::vector<cw::Tag>{{"x"}}; }})};
  const auto tier = shared().remote;
  const std::string token = cw::detail::random_token();
  cw::TierEntry entry{"1"};
  const std::array entries{&entry};
  for (const auto& invalidate : std::vector<std::function<void()>>{
           [&] { tagged.invalidate(cw::Tag{"x"}); }, [&] { tagged.invalidate(1); }}) {
    static_cast<void>(tagged.get(1));
    tier->read(entries, true);
    ASSERT_TRUE(entry.bytes);
    invalidate();
    tier->read(entries, true);
    EXPECT_FALSE(entry.bytes);
    EXPECT_THAT(entry.tags, testing::IsEmpty());
    // As after a load that failed. Bytes that were left over would be sent from freed memory.
    tier->lease(entries, token, 1min, false);
    entry.ttl = 0s;
    tier->fill(entries, token);
    EXPECT_EQ(server.command({"EXISTS", "cw:t:1"}), "0");
  }
}

TEST_F(Sharing, LoadersThatWaitForEachOtherAcrossProcessesAreACycle) {
  std::array<Aside, 2> caches{Aside{shared()}, Aside{shared()}};
  Latch both_loading{2};
  in_parallel(2, [&](int first) {
    Aside& cache = caches.at(static_cast<std::size_t>(first));
    std::function<Row(int)> other = [&](int key) {
      if (key == first) both_loading.arrive_and_wait();
      return copy_of(cache.get(1 - key, other));
    };
    EXPECT_THROW(static_cast<void>(cache.get(first, other)), cw::LoadCycle);
  });
}

TEST_F(Sharing, DamagedOrForeignBytesAreAMissAndAreReplaced) {
  static_cast<void>(here.get_many({1, 2}));
  const std::string good = server.command({"GET", "cw:t:1"});
  std::vector<std::string> bad{"", "W", "junk", good.substr(0, 40),
                               server.command({"GET", "cw:t:2"})};
  for (std::size_t at = 33; at < good.size(); ++at) bad.emplace_back(good)[at] ^= 1;
  for (const std::string& bytes : bad) {
    server.command({"SET", "cw:t:1", bytes});
    EXPECT_EQ(copy_of(there.get(1, cw::fresh)), "old");
    const int loads = store.loads;
    EXPECT_EQ(copy_of(there.get(1, cw::fresh)), "old");
    EXPECT_EQ(store.loads, loads) << "the entry is replaced";
  }
  server.command({"DEL", "cw:t:1"});
  server.command({"LPUSH", "cw:t:1", "a list"});
  EXPECT_EQ(copy_of(there.get(1, cw::fresh)), "old");
  cw::CacheAside<int, User> other_type{{.remote = shared().remote}};
  EXPECT_EQ(other_type.get(1, [](int) { return User{1, "Ada", 0}; })->name, "Ada");
}

TEST_F(Sharing, OverlappingPutsOfTwoProcessesStoreNeither) {
  Gate gate;
  store.after_save = [&](int) { gate.pass(); };
  std::jthread slow{[&] { here.put(1, "first"); }};
  gate.await_arrival();
  there.put(1, "second");
  EXPECT_EQ(server.command({"GETRANGE", "cw:t:1", "0", "0"}), "W") << "the first fence stands";
  gate.open();
  slow.join();
  EXPECT_EQ(copy_of(here.get(1)), "second");
  EXPECT_EQ(copy_of(there.get(1, cw::fresh)), "second");
}

TEST_F(Sharing, AWriteCostsTwoScriptsAndOneNotice) {
  const auto scripts = server.calls_of("evalsha");
  const auto notices = server.calls_of("publish");
  here.write(1, [] {});
  EXPECT_EQ(server.calls_of("evalsha") - scripts, 2U);
  EXPECT_EQ(server.calls_of("publish") - notices, 1U);
}

TEST_F(Sharing, TagsReachEntriesThatAnotherProcessLoaded) {
  Reading tagged{std::ref(store),
                 shared({.tags_for = [](int) { return std::vector<cw::Tag>{{"list"}}; }})};
  static_cast<void>(tagged.get(1));
  ASSERT_TRUE(comes_to_hit(there, 1));
  cw::transaction([&] {
    here.invalidate(cw::Tag{"list"});
    EXPECT_TRUE(eventually([&] {
      std::jthread{[&] { static_cast<void>(tagged.get(1)); }}.join();
      return store.loads > 2;
    })) << "nothing is cached while the tag is fenced";
    store.set(1, "new");
  });
  EXPECT_TRUE(comes_to(tagged, 1, "new"));
  EXPECT_TRUE(comes_to(there, 1, "new"));
}

TEST_F(Sharing, ADoubleDeleteOutlivesItsWriter) {
  Reading{std::ref(store), shared({.double_delete_delay = 1h})}.write(1, [] {});
  EXPECT_EQ(copy_of(there.get(1)), "old");
  store.set(1, "caught up");
  EXPECT_EQ(copy_of(there.get(1)), "caught up");
  EXPECT_GT(std::stol(server.command({"PTTL", "cw:t:1"})), 3'500'000);
}

TEST_F(Sharing, UpdateIsRefusedOverAStoreThatCannotDoItAtomically) {
  EXPECT_THAT([&] { here.update(1, [](std::string&) {}); },
              fails_with<cw::InvalidArgument>("atomic"));
}

}  // namespace support::sharing_test
