#include "cachewright/journal.hpp"
#include "cachewright/redis.hpp"
#include "support/mysql_fixture.hpp"

namespace support::stack_write_behind_test {

class SharedWriteBehind : public WithMySql {
 protected:
  using Cache = cw::WriteBehind<std::uint64_t, User>;

  [[nodiscard]] Cache open(const std::string& name, const cw::JournalOptions& options = {}) const {
    return {users,
            cw::Journal{directory / name, options},
            {.remote = cw::Redis{server.url()}.tier("users")},
            {.max_delay = 1h, .shutdown_timeout = 0s}};
  }

  RedisServer server;
  TempDir directory;
};

TEST_F(SharedWriteBehind, OthersSeeAValueOnceItIsFlushed) {
  Cache writer = open("a");
  UserCache reader{users, {.remote = cw::Redis{server.url()}.tier("users")}};
  writer.put(42, ada);
  writer.invalidate(42);
  EXPECT_EQ(copy_of(writer.get(42)), ada);
  EXPECT_FALSE(reader.get(42));
  EXPECT_EQ(copy_of(writer.get(42, cw::fresh)), ada);
  ASSERT_TRUE(writer.flush(1min));
  EXPECT_EQ(copy_of(reader.get(42, cw::fresh)), ada);
}

TEST_F(SharedWriteBehind, ASecondJournalIsRefusedUntilTheFirstIsDrained) {
  open("first").put(42, ada);
  EXPECT_THAT([&] { return open("second"); }, fails_with<cw::InvalidArgument>(directory / "first"));
  EXPECT_TRUE(open("first").flush(1min));
  EXPECT_EQ(copy_of(open("second").get(42)), ada);
}

TEST_F(SharedWriteBehind, StartsAndFlushesWhileRedisIsFull) {
  server.command({"CONFIG", "SET", "maxmemory", "1"});
  Cache cache = open("first");
  cache.put(42, ada);
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_THROW(static_cast<void>(open("second")), cw::InvalidArgument);
}

TEST_F(SharedWriteBehind, TakingOverStopsTheOldOwner) {
  Cache old = open("first");
  old.put(42, ada);
  static_cast<void>(open("second", {.take_over = true}));
  EXPECT_FALSE(old.flush(300ms));
  EXPECT_TRUE(eventually([&] {
    return testing::Value([&] { old.erase(1); }, fails_with<cw::WriteError>("taken over"));
  }));
  EXPECT_FALSE(users.load(42));
}

TEST_F(SharedWriteBehind, PartitionsSplitTheKeys) {
  std::array<Cache, 2> parts{open("0", {.partition = {0, 2}}), open("1", {.partition = {1, 2}})};
  EXPECT_THROW(static_cast<void>(open("2", {.partition = {2, 3}})), cw::InvalidArgument);
  for (std::uint64_t id = 0; id < 20; ++id) {
    const std::uint32_t owner = parts[0].partition_of(id);
    parts.at(owner).put(id, {id, "x", 0});
    EXPECT_THAT([&] { parts.at(1 - owner).erase(id); },
                fails_with<cw::InvalidArgument>("partition"));
  }
  EXPECT_GT(parts[0].backlog().pending * parts[1].backlog().pending, 0U);
  EXPECT_TRUE(parts[0].flush(1min) && parts[1].flush(1min));
  EXPECT_EQ(db.query<int>("SELECT COUNT(*) FROM users").at(0), 20);
}

TEST_F(SharedWriteBehind, ABadRowIsSplitOutButAnOutageIsWaitedOut) {
  Cache cache = open("a");
  EXPECT_THROW(cache.put(1, ada), cw::Rejected);
  for (std::uint64_t id = 0; id < 20; ++id)
    cache.put(id, {id, std::string(id == 13 ? 99 : 1, 'x'), 0});
  db.execute("RENAME TABLE users TO away");
  EXPECT_FALSE(cache.flush(300ms));
  mysql().kill();
  EXPECT_FALSE(cache.flush(300ms));
  EXPECT_EQ(cache.backlog().dead_letters, 0U);
  mysql().start();
  db.execute("RENAME TABLE away TO users");
  EXPECT_FALSE(cache.flush(1min));
  EXPECT_EQ(cache.backlog().pending, 0U);
  EXPECT_EQ(cache.backlog().dead_letters, 1U);
  EXPECT_EQ(db.query<int>("SELECT COUNT(*) FROM users").at(0), 19);
}

}  // namespace support::stack_write_behind_test
