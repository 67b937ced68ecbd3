// Keys that come back on a running server bring no old value with them.

#include "support/redis_fixture.hpp"

namespace support::rollback_test {

class Rollback : public WithRedis {
 protected:
  void swap() const { server.command({"SWAPDB", "0", "1"}); }

  [[nodiscard]] Row read_by_newcomer() {
    return copy_of(Reading{std::ref(store), shared()}.get(1));
  }

  const Options tagged{.tags_for = [](int) { return std::vector<cw::Tag>{{"x"}}; }};
};

TEST_F(Rollback, ASwapOutAndBackRevivesNothingAtAnyMoment) {
  Through writer{std::ref(store), shared()};
  Reading reader{std::ref(store), shared(tagged)};
  for (const auto& write : std::vector<std::function<void(const std::string&)>>{
           [&](const std::string& value) { writer.put(1, value); },
           [&](const std::string& value) { store.set(1, value), writer.invalidate(1); },
           [&](const std::string& value) { store.set(1, value), writer.invalidate(cw::Tag{"x"}); },
           [&](const std::string& value) { store.set(1, value), writer.clear(); }}) {
    const std::string value = *store.peek(1) + '+';
    server.command({"DEL", "cw:t:1"});
    static_cast<void>(reader.get(1, cw::fresh));
    swap();
    write(value);
    swap();
    EXPECT_EQ(copy_of(reader.get(1, cw::fresh)), value);
    EXPECT_TRUE(comes_to(reader, 1, value));
    EXPECT_EQ(read_by_newcomer(), value);
  }
}

TEST_F(Rollback, ASwapAroundAnotherLanguagesInvalidationRevivesNothing) {
  Reading reader{std::ref(store), shared()};
  ASSERT_TRUE(comes_to_hit(reader, 1));
  swap();
  store.set(1, "new");
  server.command({"DEL", "cw:t:1"});
  swap();
  EXPECT_EQ(read_by_newcomer(), "new");
  EXPECT_TRUE(comes_to(reader, 1, "new"));
}

TEST_F(Rollback, AnotherDatabasesEntriesAreNotServedAndOtherwiseLeftAlone) {
  MemoryStore theirs;
  theirs.set(1, "theirs");
  Reading neighbour{std::ref(theirs), via(server.url() + "/1", {.capacity = 0})};
  Reading reader{std::ref(store), shared({.capacity = 0})};
  static_cast<void>(neighbour.get(1));
  reader.clear();
  static_cast<void>(reader.get(1));
  static_cast<void>(neighbour.get(1));
  EXPECT_EQ(theirs.loads, 1);
  swap();
  EXPECT_EQ(copy_of(reader.get(1)), "old");
  EXPECT_EQ(copy_of(neighbour.get(1)), "theirs");
}

TEST_F(Rollback, ReloadingAnOldSnapshotRevivesNothing) {
  const bool is_redis_6 = info_of(server, "redis_version") == 6;
  const RedisServer debuggable{{is_redis_6 ? "" : "enable-debug-command yes"}};
  Through cache{std::ref(store), via(debuggable.url())};
  static_cast<void>(cache.get(1));
  debuggable.command({"SAVE"});
  cache.put(1, "new");
  debuggable.command({"DEBUG", "RELOAD", "NOSAVE"});
  EXPECT_EQ(copy_of(Reading{std::ref(store), via(debuggable.url())}.get(1)), "new");
  EXPECT_TRUE(eventually([&] { return copy_of(cache.get(1, cw::fresh)) == "new"; }));
}

}  // namespace support::rollback_test
