// What a server lacks is named at the start, and what the manual grants is enough.

#include <sstream>

#include "cachewright/testing.hpp"
#include "redis/listening_socket.hpp"
#include "support/redis_fixture.hpp"
#include "support/redis_groups.hpp"

namespace support::requirements_test {

namespace redis = cw::detail::redis;

class Requirements : public WithRedis {
 protected:
  enum AclLine : std::uint8_t { for_servers, for_clusters, for_sentinels };

  /// Runs one of the manual's ACL lines.
  static void grant(const RedisServer& target, AclLine which) {
    std::istringstream manual{read_file(TESTS_DIR "/../docs/redis.md")};
    std::vector<std::string> lines;
    for (std::string line; std::getline(manual, line);) {
      if (line.starts_with("ACL SETUSER ")) lines.push_back(line);
    }
    ASSERT_EQ(lines.size(), 3U);
    redis::Connection connection{redis::Address{target.url()}, 20s};
    connection.request(lines[which] + "\r\n", 1);
    EXPECT_EQ(redis::text_of(*connection.await_reply()), "OK");
  }

  [[nodiscard]] static std::string as_app(const std::string& url, const RedisServer& target) {
    return with(url, ':' + target.password + '@', "app:secret@");
  }

  void expect_everything_to_work(const std::string& url, const RedisServer& target) {
    const auto open = [&] { return cw::Redis{url, {.timeout = 20s}}.tier("contract"); };
    EXPECT_NO_THROW(cw::testing::check_shared_tier_contract(*open(), *open()));
    Through cache{std::ref(store), via(url)};
    cache.put(1, std::string(5000, 'v'));
    EXPECT_EQ(cache.get(1, cw::fresh)->size(), 5000U);
    EXPECT_EQ(cache.stats().remote_hits, 1U);
    EXPECT_EQ(target.command({"ACL", "LOG"}), "");
  }

  /// Every command that a client of one server may come to send, or a script of its to run.
  [[nodiscard]] static std::set<std::string> commands() {
    std::set<std::string> names{"CLIENT", "EVALSHA",   "HDEL",     "INFO",
                                "MGET",   "PING",      "PTTL",     "SCRIPT",
                                "UNLINK", "SUBSCRIBE", "BITFIELD", "BITFIELD_RO"};
    std::string lua{redis::script_prelude};
    for (const std::string_view body : redis::script_bodies) lua += body;
    for (std::size_t at = 0; (at = lua.find("call('", at)) != std::string::npos;) {
      at += 6;
      names.insert(lua.substr(at, lua.find('\'', at) - at));
    }
    names.erase("SELECT");  // Only a URL with a database needs it.
    return names;
  }

  /// What the start throws, in lower case.
  [[nodiscard]] static std::string complaint_of(const std::string& url) {
    try {
      const Aside cache{via(url)};
      return "nothing";
    } catch (const cw::InvalidArgument& error) {
      return cw::detail::lowercase(error.what());
    }
  }

  [[nodiscard]] static auto names(const std::string& command) {
    return testing::ContainsRegex("refuses a command that the cache needs: .*[ '`]" +
                                  cw::detail::lowercase(command));
  }
};

TEST_F(Requirements, TheManualsUserWorksOnAServer) {
  grant(server, for_servers);
  expect_everything_to_work(as_app(server.url(), server) + "/3", server);
}

TEST_F(Requirements, TheManualsUserWorksOnACluster) {
  const auto node = HandMadeCluster::start_node();
  const HandMadeCluster cluster{{node.get()}};
  grant(*node, for_servers);
  grant(*node, for_clusters);
  expect_everything_to_work(as_app(HandMadeCluster::url_of({node.get()}), *node), *node);
  redis::Connection app{redis::Address{as_app(node->url(), *node)}, 20s};
  EXPECT_NO_THROW(app.run({"CLUSTER", "SLOTS"})) << "for nodes that announce host names";
}

TEST_F(Requirements, TheManualsUsersWorkThroughASentinel) {
  const RedisServer sentinel{{"sentinel monitor main 127.0.0.1 " + std::to_string(server.port()) +
                                  " 1\nsentinel auth-pass main " + server.password,
                              "", nullptr, true}};
  grant(server, for_servers);
  grant(sentinel, for_sentinels);
  const std::string url =
      "redis+sentinel://app:secret@127.0.0.1:" + std::to_string(sentinel.port()) +
      "/main?sentinel_user=watcher&sentinel_password=secret";
  expect_everything_to_work(url, server);
  sentinel.command({"ACL", "SETUSER", "watcher", "-@all", "+sentinel|get-master-addr-by-name"});
  EXPECT_THAT(complaint_of(url), names("sentinel"));
}

TEST_F(Requirements, AnyForbiddenCommandIsNamed) {
  for (const std::string& command : commands()) {
    server.command({"ACL", "SETUSER", "app", "on", ">secret", "allkeys", "allchannels", "+@all",
                    '-' + command});
    EXPECT_THAT(complaint_of(as_app(server.url(), server)), names(command));
  }
}

TEST_F(Requirements, AnyForbiddenKeyIsNamed) {
  const std::array<std::string, 4> prefixes{"cw:", "cw-tag:", "cw-gen:", "cw-owners:"};
  for (const std::string& forbidden : prefixes) {
    server.command({"ACL", "SETUSER", "app", "on", ">secret", "resetkeys", "allchannels", "+@all"});
    for (const std::string& prefix : prefixes) {
      if (prefix != forbidden) server.command({"ACL", "SETUSER", "app", '~' + prefix + '*'});
    }
    EXPECT_THAT(complaint_of(as_app(server.url(), server)), names(forbidden));
  }
}

TEST_F(Requirements, AnyRenamedCommandIsNamed) {
  for (const std::string& command : commands()) {
    if (command == "PING") continue;  // The server would never be seen to start.
    const RedisServer lacking{{"rename-command " + command + " hidden"}};
    EXPECT_THAT(complaint_of(lacking.url()), names(command));
  }
}

TEST_F(Requirements, EveryPrimaryIsChecked) {
  const auto first = HandMadeCluster::start_node();
  const auto second = HandMadeCluster::start_node();
  const HandMadeCluster cluster{{first.get(), second.get()}};
  const std::string url = as_app(HandMadeCluster::url_of({first.get()}), *first);
  for (const RedisServer* lacking : {first.get(), second.get()}) {
    for (const std::string command : {"rename", "asking", "cluster", "subscribe"}) {
      for (const RedisServer* node : {first.get(), second.get()})
        node->command(
            {"ACL", "SETUSER", "app", "on", ">secret", "allkeys", "allchannels", "+@all"});
      lacking->command({"ACL", "SETUSER", "app", '-' + command});
      EXPECT_THAT(complaint_of(url),
                  testing::AllOf(names(command), HasSubstr(std::to_string(lacking->port()))));
    }
  }
}

TEST_F(Requirements, AServerThatIsTooOldIsNamed) {
  const std::uint16_t port = free_port();
  const ListeningSocket listening{"127.0.0.1", port};
  const std::jthread old_server{[&] {
    const std::string info = "# Server\r\nredis_version:6.0.16\r\nredis_mode:standalone\r\n";
    const std::string reply = '$' + std::to_string(info.size()) + "\r\n" + info + "\r\n";
    const int client = accept(listening.descriptor, nullptr, nullptr);
    for (std::array<char, 256> request{}; recv(client, request.data(), request.size(), 0) > 0;)
      send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
    close(client);
  }};
  EXPECT_THAT(complaint_of("redis://127.0.0.1:" + std::to_string(port)),
              HasSubstr("6.0.16, and redis 6.2 or later"));
}

}  // namespace support::requirements_test
