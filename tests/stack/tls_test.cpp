#include "cachewright/tls.hpp"

#include "support/mysql_fixture.hpp"
#include "support/redis_fixture.hpp"
#include "support/redis_groups.hpp"

namespace support::tls_test {

class Tls : public WithRedis {
 protected:
  void expect_sharing(const std::string& url) {
    Through writer{std::ref(store), via(url)};
    Reading reader{std::ref(store), via(url)};
    for (const std::string& value : {std::string{"short"}, std::string(3 << 20, 'v')}) {
      writer.put(1, value);
      EXPECT_TRUE(comes_to(reader, 1, value));
    }
    EXPECT_EQ(store.loads, 0);
  }

  /// For the name localhost alone, so that servers which are found by address need the URL's name.
  const Certificates ours;
  const Certificates others;
};

TEST_F(Tls, RedisIsVerifiedByAuthorityAndName) {
  const RedisServer secure{{.tls = &ours}};
  const std::string url = secure.url();
  expect_sharing(url);
  const std::map<std::string, std::string> causes{
      {with(url, ours.authority, others.authority), "not trusted"},
      {with(url, "?ca=" + ours.authority, ""), "not trusted"},
      {with(url, "localhost", "127.0.0.1"), "not for the host 127.0.0.1"},
      {url + ".missing", "TLS cannot use"},
      {with(url, "rediss", "redis"), "need a scheme with TLS"}};
  for (const auto& each : causes)
    EXPECT_THAT([&] { cw::Redis{each.first}; }, fails_with<cw::InvalidArgument>(each.second));

  secure.command({"CONFIG", "SET", "tls-auth-clients", "yes"});
  EXPECT_THROW(cw::Redis{url}, cw::Unavailable);
  EXPECT_NO_THROW(cw::Redis{url + "&cert=" + ours.certificate + "&key=" + ours.key});
}

TEST_F(Tls, WorksOnACluster) {
  expect_sharing(RedisCluster{&ours}.url());
}

TEST_F(Tls, WorksThroughSentinel) {
  expect_sharing(RedisSentinel{&ours}.url());
}

TEST_F(Tls, MySqlIsVerifiedByAuthorityAndName) {
  const MySqlServer secure{
      nullptr,
      {"--ssl-ca=" + ours.authority, "--ssl-cert=" + ours.certificate, "--ssl-key=" + ours.key}};
  const auto url_of = [&](const MySqlServer& mysql) {
    return with(with(mysql.url(), "mysql:", "mysqls:"), "127.0.0.1", "localhost") +
           "?ca=" + ours.authority;
  };
  const std::string url = url_of(secure);
  using Status = std::pair<std::string, std::string>;
  EXPECT_THAT(cw::MySql{url}.query<Status>("SHOW STATUS LIKE 'Ssl_version'").at(0).second,
              HasSubstr("TLS"));
  const MySqlServer plain;
  for (const std::string& wrong :
       {with(url, ours.authority, others.authority), with(url, "?ca=" + ours.authority, ""),
        with(url, "localhost", "127.0.0.1"), url_of(plain)}) {
    EXPECT_THAT([&] { cw::MySql{wrong}; }, fails_with<cw::Error>("SSL")) << wrong;
  }
}

}  // namespace support::tls_test
