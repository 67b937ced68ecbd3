// Pending rows that another build wrote, over a store of the user's own.

#include "journal/fixture.hpp"

namespace support::deploy_test {

struct Wider {
  std::uint64_t id = 0;
  std::string name;
  std::int64_t balance = 0;
  std::optional<std::string> plan = "free";
  bool operator==(const Wider&) const = default;
};
CACHEWRIGHT_FIELDS(Wider, id, name, balance, plan)

struct Retyped {
  std::string balance;
};
CACHEWRIGHT_FIELDS(Retyped, balance)

/// Its codec fails as often as it is told to.
struct Moody {
  static inline int failures = 0;
};

}  // namespace support::deploy_test

template <>
struct cachewright::Codec<support::deploy_test::Moody> {
  using Moody = support::deploy_test::Moody;
  static std::string encode(const Moody& /*moody*/) { return {}; }
  static std::optional<Moody> decode(std::string_view /*bytes*/) {
    if (Moody::failures-- > 0) throw std::runtime_error{"no key yet"};
    return Moody{};
  }
};

namespace support::deploy_test {

class Deploy : public WithJournal {
 protected:
  template <class Value>
  using Store = cw::testing::MemoryStore<int, Value>;

  template <class Value>
  cw::WriteBehind<int, Value> build_over(Store<Value>& rows) {
    return {std::ref(rows), cw::Journal{path}, {.timeout = 20ms, .clock = &clock}, idle};
  }

  Store<User> narrow;
  Store<Wider> wide;
};

TEST_F(Deploy, FieldsThatARowLacksKeepTheirStoredValuesOrGetTheirDefaults) {
  for (const int key : {1, 3, 4}) wide.set(key, Wider{0, "old", 100, "gold"});
  build_over(wide).put(4, {4, "", 0, "pending"});
  {
    auto old = build_over(narrow);
    old.erase(3);
    old.put_many({{1, {1, "a", 500}}, {2, {2, "b", 0}}, {3, {3, "c", 0}}, {4, {4, "d", 0}}});
  }
  auto cache = build_over(wide);
  cache.update(1, [](Wider& row) { ++row.balance; });
  const std::map<int, Wider> wanted{{1, {1, "a", 501, "gold"}},
                                    {2, {2, "b", 0, "free"}},
                                    {3, {3, "c", 0, "free"}},
                                    {4, {4, "d", 0, "pending"}}};
  for (const auto& [key, row] : wanted) EXPECT_EQ(copy_of(cache.get(key)), row);
  EXPECT_TRUE(cache.flush(1min));
  for (const auto& [key, row] : wanted) EXPECT_EQ(wide.peek(key), row);
}

TEST_F(Deploy, ARollbackKeepsTheFieldsThatItKnows) {
  build_over(wide).put(1, {1, "a", 500, "gold"});
  auto cache = build_over(narrow);
  cache.update(1, [](User& row) { ++row.balance; });
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_EQ(narrow.peek(1), (User{1, "a", 501}));
}

TEST_F(Deploy, NoUpdateSkipsARowThatCannotBeDecoded) {
  build_over(narrow).put(1, {1, "a", 500});
  Store<Retyped> retyped;
  retyped.set(1, Retyped{"100"});
  {
    auto cache = build_over(retyped);
    EXPECT_THAT([&] { cache.update(1, [](Retyped&) {}); },
                fails_with<cw::InvalidArgument>("key 1"));
    EXPECT_EQ(cache.backlog().dead_letters, 1U);
  }
  EXPECT_EQ(cw::Journal{path}.retry_dead(), 1U);
  EXPECT_EQ(build_over(narrow).get(1)->balance, 500);
}

TEST_F(Deploy, ACodecThatFailsForAWhileKillsNoRow) {
  Store<Moody> rows;
  auto cache = build_over(rows);
  cache.put(1, {});
  Moody::failures = 1000;
  cache.clear();
  EXPECT_THROW(static_cast<void>(cache.get(1)), cw::InvalidArgument);
  Moody::failures = 1;
  EXPECT_TRUE(cache.flush(1min));
  EXPECT_TRUE(rows.peek(1));
}

}  // namespace support::deploy_test
