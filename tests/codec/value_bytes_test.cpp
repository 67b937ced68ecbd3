#include <rapidcheck.h>

#include "support/fixtures.hpp"

namespace support::value_bytes_test {

using cw::detail::decode_value;
using cw::detail::encode_value;

struct Upper {
  explicit Upper(std::string its_text) : text{std::move(its_text)} {}
  std::string text;
};

struct NewerUser {
  std::vector<User> friends;
  std::int64_t balance = 0;
  std::optional<double> score;
  std::string name;
  std::uint64_t id = 0;
};
CACHEWRIGHT_FIELDS(NewerUser, friends, balance, score, name, id)

struct Tree {
  std::vector<Tree> children;
};
CACHEWRIGHT_FIELDS(Tree, children)

}  // namespace support::value_bytes_test

template <>
struct cachewright::Codec<support::value_bytes_test::Upper> {
  using Upper = support::value_bytes_test::Upper;
  static std::string encode(const Upper& value) { return '<' + value.text; }
  static std::optional<Upper> decode(std::string_view bytes) {
    return Upper{std::string{bytes.substr(1)}};
  }
};

namespace support::value_bytes_test {

template <class T>
void expect_round_trip(const T& value) {
  EXPECT_TRUE(decode_value<T>(encode_value(value)) == std::optional<T>(std::in_place, value));
}

TEST(ValueBytes, RoundTrip) {
  using Mixed = std::tuple<std::int64_t, std::uint64_t, bool, float, std::vector<std::string>,
                           std::vector<bool>>;
  EXPECT_TRUE(rc::check(
      [](const Mixed& value) { RC_ASSERT(decode_value<Mixed>(encode_value(value)) == value); }));
  expect_round_trip(User{~std::uint64_t{0}, {"a\0b", 3}, INT64_MIN});
  expect_round_trip(std::optional<int>{});
  expect_round_trip(std::optional<std::optional<int>>{std::in_place});
  expect_round_trip(std::vector{std::byte{0}, std::byte{255}});
  expect_round_trip(std::chrono::system_clock::time_point{-123ns});
  expect_round_trip(std::chrono::year{2024} / 2 / 29);
}

TEST(ValueBytes, AreStable) {
  EXPECT_EQ(encode_value(User{300, "Ada", -1}),
            std::string_view("\7\3\5\2id\2\xac\2\5\4name\5\3Ada\5\7balance\3\0", 31));
}

TEST(ValueBytes, SkipExtraFieldsAndMissWithoutANeededOne) {
  const NewerUser newer{{{1, "Eve", 2}}, 100, 0.5, "Ada", 42};
  EXPECT_EQ(decode_value<User>(encode_value(newer)), (User{42, "Ada", 100}));
  EXPECT_FALSE(decode_value<NewerUser>(encode_value(User{42, "Ada", 100})));
}

TEST(ValueBytes, AreNeverReadAsAnotherType) {
  EXPECT_EQ(decode_value<std::int64_t>(encode_value(std::uint8_t{200})), 200);
  EXPECT_FALSE(decode_value<std::int8_t>(encode_value(200)));
  EXPECT_FALSE(decode_value<std::uint64_t>(encode_value(-1)));
  EXPECT_FALSE(decode_value<bool>(encode_value(1)));
  EXPECT_FALSE(decode_value<float>(encode_value(0.1)));
  EXPECT_FALSE(decode_value<int>(encode_value(std::string{"1"})));
  EXPECT_FALSE(decode_value<std::chrono::seconds>(encode_value(5ms)));
}

TEST(ValueBytes, ThatAreCutOrPaddedAreAMiss) {
  const std::string bytes = encode_value(NewerUser{{{1, "Eve", 2}}, 100, 0.5, "Ada", 42});
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(decode_value<User>(bytes.substr(0, size)));
  EXPECT_FALSE(decode_value<User>(bytes + 'x'));
  EXPECT_FALSE(decode_value<std::vector<User>>("\6\xff\xff\xff\xff\xff\xff\xff\xff\x7f"));
}

TEST(ValueBytes, UseTheUsersCodec) {
  const auto list = decode_value<std::vector<Upper>>(encode_value(std::vector{Upper{"A"}}));
  EXPECT_EQ(list.value().at(0).text, "A");
  EXPECT_FALSE(decode_value<Upper>(encode_value(std::string{}))) << "a codec that throws is a miss";
}

TEST(ValueBytes, HaveLimits) {
  Tree tree;
  for (int depth = 0; depth < 70; ++depth) tree = Tree{{tree}};
  EXPECT_THAT([&] { return encode_value(tree); }, fails_with<cw::InvalidArgument>("nested"));
  EXPECT_THAT([] { return encode_value(std::string(cw::max_value_bytes, 'v')); },
              fails_with<cw::InvalidArgument>("64 MiB"));
}

}  // namespace support::value_bytes_test
