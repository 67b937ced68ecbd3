#include <rapidcheck.h>

#include "support/fixtures.hpp"

namespace support::key_text_test {

enum class Shelf : std::uint8_t { top = 7 };

struct Place {
  std::string city;
  Shelf shelf{};
  std::int8_t floor = 0;
};
CACHEWRIGHT_FIELDS(Place, city, shelf, floor)

TEST(KeyText, IsStable) {
  EXPECT_EQ(cw::key_text(42), "42");
  EXPECT_EQ(cw::key_text(~std::uint64_t{0}), "18446744073709551615");
  EXPECT_EQ(cw::key_text(std::string{"a b:{c}%\n\0é", 12}), "a b%3A%7Bc%7D%25%0A%00é");
  EXPECT_EQ(cw::key_text(std::tuple{-1, std::string{}, true}), "-1::1");
  EXPECT_EQ(cw::key_text(Place{"Oslo", Shelf::top, -2}), "Oslo:7:-2");
}

TEST(KeyText, NamesExactlyOneKey) {
  using Key = std::tuple<std::string, std::int64_t, std::string>;
  EXPECT_TRUE(rc::check(
      [](const Key& key) { RC_ASSERT(cw::detail::parse_key<Key>(cw::key_text(key)) == key); }));
  EXPECT_NE(cw::key_text(Key{"a:1", 2, "b"}), cw::key_text(Key{"a", 1, "2:b"}));
}

TEST(KeyText, OfAnotherTypeDoesNotParse) {
  for (const char* text : {"", "x", "1:2", "256", "-1", "1 "}) {
    EXPECT_FALSE(cw::detail::parse_key<std::uint8_t>(text)) << text;
  }
  EXPECT_FALSE(cw::detail::parse_key<std::string>("%4"));
}

TEST(KeyText, HasALimit) {
  EXPECT_EQ(cw::key_text(std::string(cw::max_key_bytes, 'k')).size(), cw::max_key_bytes);
  EXPECT_THAT([] { return cw::key_text(std::string(cw::max_key_bytes + 1, 'k')); },
              fails_with<cw::InvalidArgument>("the limit is 16384"));
}

}  // namespace support::key_text_test
