// Applications normalise text before they make keys and tags of it.

#include "cdc/follower.hpp"

namespace support::text_forms_test {

class TextForms : public WithMySql {
 protected:
  TextForms() {
    db.execute("CREATE TABLE t (email VARCHAR(20), team VARCHAR(20), n INT, b VARBINARY(9))");
  }

  void insert(const std::string& columns) {
    consumer.consume(cw::MessageFormat::maxwell,
                     R"({"table":"t","type":"insert","data":{)" + columns + "}}");
  }

  const std::shared_ptr<Recorder> tier = std::make_shared<Recorder>();
  cw::Cdc consumer{db};
};

TEST_F(TextForms, ANormalisedKeyIsInvalidatedAndJoinsTheFilter) {
  cw::ReadThrough<std::string, int> cache{
      [&](const std::string& email) {
        const auto rows = db.query<int>("SELECT n FROM t WHERE TRIM(email) = ?", email);
        return rows.empty() ? std::nullopt : std::optional{rows.front()};
      },
      {.ttl = 1h, .absent_ttl = 1h}};
  Follower follower{db};
  follower.consumer.follow(cache, {"t", {"email"}});
  follower.start();
  ASSERT_TRUE(cache.build_filter([] { return std::vector<std::string>{"eve"}; }, {}));
  EXPECT_FALSE(cache.get("ada@x.com"));
  follower.after({"INSERT INTO t (email, n) VALUES (' Ada@X.com', 1)"});
  EXPECT_EQ(copy_of(cache.get("ada@x.com")), 1);
  follower.after({"UPDATE t SET n = 2"});
  EXPECT_EQ(copy_of(cache.get("ada@x.com")), 2);
}

TEST_F(TextForms, EachTextPartOfAKeyOrATagVariesByItself) {
  consumer.follow(tier, {.table = "t", .key = {"email", "n", "b", "team"}, .tags = {"Of:{email}"}});
  insert(R"("email":"a ","team":"B","n":1,"b":"eFk=")");
  EXPECT_EQ(tier->take(),
            (Seen{"a :1:xY:B", "A :1:xY:B", "a:1:xY:B", "A:1:xY:B", "a :1:xY:b", "A :1:xY:b",
                  "a:1:xY:b", "A:1:xY:b", "#Of:a ", "#Of:A ", "#Of:a", "#Of:A"}));
  insert(R"("email":"1","team":"-","n":1,"b":"eFk=")");
  EXPECT_EQ(tier->take(), (Seen{"1:1:xY:-", "#Of:1"}));
}

TEST_F(TextForms, LettersBeyondAsciiChangeCaseOrStay) {
  consumer.follow(tier, {"t", {"email"}});
  insert(R"("email":"ÉaBß")");
  EXPECT_EQ(tier->take(), (Seen{"ÉaBß", "Éabß", "éabß", "ÉABß", "ÉABSS"}));
  insert(R"("email":"ΟΣ𐐀")");
  EXPECT_EQ(tier->take(), (Seen{"ΟΣ𐐀", "οσ𐐨"}));
  insert(R"("email":"ΟΣ")");
  EXPECT_EQ(tier->take(), (Seen{"ΟΣ", "οσ", "ος"}));
  insert(R"("email":"\u30001\u00a0 ")");
  EXPECT_EQ(tier->take(), (Seen{"\u30001\u00a0 ", "\u30001\u00a0", "\u30001", "1"}));
}

TEST_F(TextForms, OnlyTheRowsOwnKeyIsReloaded) {
  Seen loaded;
  cw::ReadThrough<std::string, int> cache{[&](const std::string& email) {
    loaded.insert(email);
    return std::optional{1};
  }};
  consumer.follow(cache, {.table = "t", .key = {"email"}, .reload = true});
  insert(R"("email":"Ada")");
  EXPECT_EQ(loaded, Seen{"Ada"});
}

TEST_F(TextForms, AFormThatTheColumnCannotHoldIsLeftOut) {
  db.execute(
      "CREATE TABLE people (id BIGINT UNSIGNED, name VARCHAR(20) CHARSET latin1 PRIMARY KEY, "
      "balance BIGINT)");
  cw::ReadThrough<std::string, User> cache{cw::MySqlTable<&User::name>{db, "people"},
                                           {.absent_ttl = 1h}};
  cw::Cdc own{db};
  own.follow(cache, {"people", {"name"}});
  EXPECT_FALSE(cache.get("µa"));
  db.execute("INSERT INTO people VALUES (1, 'µa', 0)");
  own.consume(cw::MessageFormat::maxwell,
              R"({"table":"people","type":"insert","data":{"name":"µa"}})");
  EXPECT_TRUE(cache.get("µa"));
  EXPECT_EQ(own.stats().clears, 0U);
}

}  // namespace support::text_forms_test
