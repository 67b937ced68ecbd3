#include "cachewright/journal.hpp"
#include "cachewright/redis.hpp"
#include "support/mysql_fixture.hpp"

namespace support::fork_test {

using Fork = WithMySql;

TEST_F(Fork, AChildGetsAnErrorFromItsParentsObjectsAndCanMakeItsOwn) {
  const RedisServer server;
  const TempDir directory;
  auto inherited = std::make_unique<cw::WriteBehind<std::uint64_t, User>>(
      users, cw::Journal{directory / "journal"},
      cw::Options<std::uint64_t, User>{.remote = cw::Redis{server.url()}.tier("users")});
  users.save(42, ada);
  ASSERT_TRUE(inherited->get(42));
  Process child{[&] {
    const auto refused = fails_with<cw::Error>("fork()");
    EXPECT_THAT([&] { return inherited->get(42); }, refused)
        << "even a hit, since no notice reaches it";
    EXPECT_THAT([&] { inherited->put(42, ada); }, refused);
    EXPECT_THAT([&] { inherited->invalidate(42); }, refused);
    EXPECT_THAT([&] { return users.load(42); }, refused);
    inherited.reset();
    // The sanitizers cannot follow a thread that the child of a threaded process starts.
    if (!cw::detail::thread_sanitizer && !cw::detail::address_sanitizer) {
      cw::WriteBehind<std::uint64_t, User> own{Users{cw::MySql{mysql().url()}, "users"},
                                               cw::Journal{directory / "own"},
                                               {.remote = cw::Redis{server.url()}.tier("own")}};
      own.put(7, {7, "Child", 0});
      EXPECT_TRUE(own.flush(1min));
    }
    return HasFailure() ? 1 : 0;
  }};
  EXPECT_EQ(child.wait(), 0);
  inherited->erase(42);
  EXPECT_TRUE(inherited->flush(1min)) << "the parent's connections are unharmed";
}

}  // namespace support::fork_test
