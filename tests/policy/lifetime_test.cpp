// A cache may be destroyed while other threads are in its store. AddressSanitizer judges these too.

#include "cachewright/journal.hpp"
#include "support/fixtures.hpp"

namespace support::lifetime_test {

class Lifetime : public testing::Test {
 protected:
  Lifetime() {
    store.set(1, "old");
    store.after_load = [this](int) { gate.pass(); };
  }

  /// Destroys the cache while `call` is held at the gate.
  template <class Cache, class Call>
  void destroy_during(std::unique_ptr<Cache> cache, Call call) {
    const std::jthread caller{[&call, &target = *cache] { call(target); }};
    gate.await_arrival();
    cache.reset();
    gate.open();
  }

  static void edit(std::string& value) { value = "new"; }

  MemoryStore store;
  Gate gate;
};

TEST_F(Lifetime, WarmingStopsWithItsCache) {
  destroy_during(std::make_unique<Reading>(std::ref(store)), [](Reading& cache) {
    EXPECT_EQ(cache.warm(std::vector{1, 2, 3}, {.batch_size = 1}), 1U);
  });
  EXPECT_EQ(store.loads, 1);
}

TEST_F(Lifetime, AFilterBuildOutlivesItsCache) {
  const auto scan = [&] { return store.load(1) ? std::vector{1} : std::vector<int>{}; };
  destroy_during(std::make_unique<Aside>(),
                 [&](Aside& cache) { EXPECT_TRUE(cache.build_filter(scan, {})); });
}

TEST_F(Lifetime, AnInsertNamesItsKeyAfterItsCacheIsGone) {
  std::atomic<std::size_t> written{0};
  const auto count = [&](const cw::Event& event) { written += event.keys; };
  destroy_during(std::make_unique<Aside>(Options{.on_event = count}), [&](Aside& cache) {
    cache.write([&](const auto& wrote) { wrote(store.load(1) ? 2 : 1); });
  });
  EXPECT_EQ(written, 1U);
}

TEST_F(Lifetime, AnUpdateIsWrittenThroughAfterItsCacheIsGone) {
  destroy_during(std::make_unique<Through>(std::ref(store)),
                 [](Through& cache) { EXPECT_EQ(copy_of(cache.update(1, edit)), "new"); });
  EXPECT_EQ(store.peek(1), "new");
}

TEST_F(Lifetime, AnUpdateIsWrittenBehindAfterItsCacheIsGone) {
  const TempDir directory;
  destroy_during(std::make_unique<Behind>(std::ref(store), cw::Journal{directory / "journal"}),
                 [](Behind& cache) { EXPECT_EQ(copy_of(cache.update(1, edit)), "new"); });
  EXPECT_EQ(store.peek(1), "new");
}

}  // namespace support::lifetime_test
