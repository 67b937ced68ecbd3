#include "cachewright/codec/url.hpp"

#include "support/fixtures.hpp"

namespace support::url_test {

using cw::detail::Url;

TEST(Url, SplitsAndDecodesItsParts) {
  Url url{" MySQL://a%40b:p@ss%2Fw:rd@[::1]:33,other/my%20db?socket=%2Ftmp%2Fs\r\n", "test"};
  EXPECT_EQ(url.scheme, "mysql");
  EXPECT_EQ(url.user, "a@b");
  EXPECT_EQ(url.password, "p@ss/w:rd");
  EXPECT_EQ(url.endpoints, (std::vector<cw::detail::Endpoint>{{"::1", 33}, {"other", 0}}));
  EXPECT_EQ(url.path, "my db");
  EXPECT_EQ(url.take("socket"), "/tmp/s");
}

TEST(Url, NamesTheFaultAndNeverThePassword) {
  const std::map<std::string, std::string> causes{
      {"app:hunter2@host", "scheme"},     {"x://app:hunter2", "port"},
      {"x://app:hunter2@host:0", "port"}, {"x://app:hunter2@host:65536", "port"},
      {"x://app:hunter2%zz@host", "%25"}, {"x://app:hunter2%00@host", "NUL"},
      {"x://app:hunter2@[::1", "IPv6"},   {"x://app@host/db?password=a@hunter2", "%40"},
      {"x://host?hunter2", "no value"}};
  for (const auto& each : causes) {
    EXPECT_THAT([&] { return Url(each.first, "test"); },
                testing::ThrowsMessage<cw::InvalidArgument>(
                    testing::AllOf(HasSubstr(each.second), testing::Not(HasSubstr("hunter2")))))
        << each.first;
  }
}

}  // namespace support::url_test
