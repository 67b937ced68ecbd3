#include "redis/listening_socket.hpp"
#include "support/redis_fixture.hpp"
#include "support/redis_groups.hpp"

namespace support::host_names_test {

/// Each test runs again in a process with an /etc/hosts of its own. There `localhost` has three
/// addresses: the first refuses, the second is silent, and the third is the server's.
class HostNames : public WithRedis {
 protected:
  void SetUp() override {
    if (is_inside()) return;
    const TempDir directory;
    std::ofstream{directory / "hosts"}
        << "127.0.0.2 localhost\n127.0.0.3 localhost\n127.0.0.200 localhost\n";
    const auto* test = testing::UnitTest::GetInstance()->current_test_info();
    std::vector<std::string> command{"env", "HAS_OWN_HOSTS=1", "RESOLV_MULTI=on", "unshare"};
    if (geteuid() != 0) command.emplace_back("--map-root-user");
    command.insert(command.end(),
                   {"--mount", "sh", "-c", R"(mount --bind "$0" /etc/hosts && exec "$@")",
                    directory / "hosts", std::filesystem::read_symlink("/proc/self/exe"),
                    std::string{"--gtest_filter=HostNames."} + test->name()});
    const Ran ran = run(command);
    EXPECT_EQ(ran.status, 0) << ran.output;
    EXPECT_THAT(ran.output, HasSubstr("1 test from"));
  }

  [[nodiscard]] static bool is_inside() { return std::getenv("HAS_OWN_HOSTS") != nullptr; }

  void expect_sharing(const std::string& url, const RedisServer& named) {
    const ListeningSocket silent{"127.0.0.3", named.port()};
    Through cache{std::ref(store), via(url, {}, 1s)};
    cache.put(1, "new");
    EXPECT_TRUE(comes_to_hit(cache, 1));
    EXPECT_EQ(copy_of(cache.get(1, cw::fresh)), "new");
    EXPECT_GT(cache.stats().remote_hits, 0U);
  }

  const std::string bind = "bind 127.0.0.1 127.0.0.200\n";
};

TEST_F(HostNames, EveryAddressOfAServerIsTried) {
  if (!is_inside()) return;
  const RedisServer plain{{bind}};
  expect_sharing(with(plain.url(), "127.0.0.1", "localhost"), plain);
  EXPECT_THAT([&] { cw::Redis{"redis://:wrong@localhost:" + std::to_string(plain.port())}; },
              fails_with<cw::InvalidArgument>("wrong user name or password"));
  const Certificates certificates;
  const RedisServer secure{{bind, "", &certificates}};
  expect_sharing(secure.url(), secure);
}

TEST_F(HostNames, EveryAddressOfASentinelOrAClusterIsTried) {
  if (!is_inside()) return;
  const auto node = HandMadeCluster::start_node(bind);
  const RedisServer sentinel{
      {bind + "sentinel monitor main 127.0.0.1 " + std::to_string(server.port()) + " 1", "watch",
       nullptr, true}};
  expect_sharing("redis+sentinel://:" + server.password + "@localhost:" +
                     std::to_string(sentinel.port()) + "/main?sentinel_password=watch",
                 sentinel);
  const HandMadeCluster cluster{{node.get()}};
  expect_sharing(with(HandMadeCluster::url_of({node.get()}), "127.0.0.1", "localhost"), *node);
}

}  // namespace support::host_names_test
