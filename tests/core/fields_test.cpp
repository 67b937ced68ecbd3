// Field lists that must compile. Those that must not are in tests/mistakes.

#include <any>

#include "support/fixtures.hpp"

namespace support::fields_test {

struct Marker {};

struct Named : Marker {
  std::optional<std::string> name;
};

struct Profile : Named {
  std::any scratch;
  int digest[2]{};
  unsigned is_seen : 1 = 0;
  std::pair<int, User> owner;
};
CACHEWRIGHT_LEFT_OUT(Profile, scratch, digest, is_seen)
CACHEWRIGHT_FIELDS(Profile, name, owner)

TEST(Fields, AMemberThatIsLeftOutComesBackWithItsDefault) {
  const Profile profile{{{}, "Ada"}, 42, {1, 2}, 1, {7, {1, "Eve", 2}}};
  const auto decoded = cw::detail::decode_value<Profile>(cw::detail::encode_value(profile)).value();
  EXPECT_EQ(decoded.name, "Ada");
  EXPECT_EQ(decoded.owner, profile.owner);
  EXPECT_FALSE(decoded.scratch.has_value());
  EXPECT_EQ(decoded.digest[1], 0);
}

}  // namespace support::fields_test
