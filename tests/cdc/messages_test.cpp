#include "cdc/recorder.hpp"

namespace support::messages_test {

using Format = cw::MessageFormat;

class Messages : public WithMySql {
 protected:
  Messages() {
    db.execute(
        "CREATE TABLE t (i INT, u BIGINT UNSIGNED, s VARCHAR(9), b BINARY(3), e ENUM('x','it''s'), "
        "f FLOAT)");
    consumer.follow(tier, {.table = "t", .key = {"I", "u", "s", "b"}, .tags = {"{{{e}}"}});
  }

  Seen after(Format format, std::string_view message) {
    consumer.consume(format, message);
    return tier->take();
  }

  static std::string debezium(const std::string& members) {
    return R"({"source":{"db":"shop","table":"t"},)" + members + '}';
  }

  const std::shared_ptr<Recorder> tier = std::make_shared<Recorder>();
  Log log;
  cw::Cdc consumer{db, log.hook()};
  const std::string key =
      cw::key_text(std::tuple{-7, ~std::uint64_t{0}, std::string{"€:"}, std::string{"\xff{\0", 3}});
  const std::string other = "8" + key.substr(2);
};

TEST_F(Messages, EveryFormatGivesTheApplicationsKeyText) {
  const Seen both{key, other, "#{it's}", "#{IT'S}", "#{x}", "#{X}"};
  EXPECT_EQ(after(Format::canal,
                  R"({"database":"shop","table":"T","type":"UPDATE","isDdl":false,"data":[{"i":"-7",
                  "U":"018446744073709551615","s":"€:","b":"ÿ{","e":"2"}],"old":[{"i":"8","e":"1"}]})"),
            both);
  EXPECT_EQ(
      after(Format::maxwell,
            R"({"database":"shop","table":"t","type":"update","old":{"i":8,"e":"x"},"data":{"i":-7,
                  "u":18446744073709551615,"s":"\u20ac:","b":"/3s=","e":"it's",
                  "wide":123456789012345678901234567890}})"),
      both);
  for (const std::string unsigned_max : {"-1", "\"AP//////////\""}) {
    const std::string rest = R"(,"s":"€:","b":"/3sA","u":)" + unsigned_max + '}';
    std::string event = R"("op":"u","before":{"i":8,"e":"x")" + rest;
    event = debezium(event.append(R"(,"after":{"i":-7,"e":"it's")").append(rest));
    EXPECT_EQ(after(Format::debezium, event), both);
    EXPECT_EQ(after(Format::debezium, R"({"schema":null,"payload":)" + event + '}'), both);
  }
  EXPECT_EQ(consumer.stats().rows, 6U);
  EXPECT_EQ(log.text(), "");
}

TEST_F(Messages, SnapshotsInvalidateAndMarkersDoNot) {
  EXPECT_EQ(after(Format::debezium,
                  debezium(R"("op":"r","after":{"i":1,"u":2,"s":"","b":"YWJj","e":null})")),
            Seen{"1:2::abc"});
  for (const char* marker :
       {"", "null", R"({"schema":null,"payload":null})", R"({"ts_ms":1})",
        R"({"status":"END","id":"x"})", R"({"op":"d","source":{"db":"other","table":"t"}})",
        R"({"ddl":"ALTER TABLE tt ADD x INT"})"}) {
    EXPECT_EQ(after(Format::debezium, marker), Seen{}) << marker;
  }
  EXPECT_EQ(after(Format::canal, R"({"type":"QUERY","data":null,"sql":"update t set i = 1"})"),
            Seen{});
  EXPECT_EQ(consumer.stats().no_changes, 6U);
}

TEST_F(Messages, DoubtClearsAndSaysWhy) {
  const std::vector<std::tuple<Format, std::string, std::string>> cases{
      {Format::debezium, debezium(R"("op":"t")"), "TRUNCATE"},
      {Format::debezium, R"({"ddl":"/* hi */ alter table `t` add x int"})", "DDL"},
      {Format::canal, R"({"isDdl":true,"sql":"DROP DATABASE shop"})", "DDL"},
      {Format::maxwell, R"({"type":"table-drop","sql":"DROP TABLE a, T"})", "DDL"},
      {Format::canal, R"({"type":"UPDATE","data":null,"sql":"UPDATE elsewhere SET a = 1"})",
       "statement"},
      {Format::debezium, debezium(R"("op":"c","after":{"i":1})"), "`u` is not in"},
      {Format::debezium, debezium(R"("op":"c","after":{"i":1.5})"), "another type"},
      {Format::debezium, debezium(R"("op":"c","after":{"i":1,"u":2,"s":"","b":"616263"})"),
       "`b` holds"},
      {Format::debezium, debezium(R"("op":"?")"), "unknown"},
      {Format::canal, debezium(R"("op":"c")"), "not a Canal message"},
      {Format::maxwell, R"({"type":"insert","data":{"a":tru}})", "near byte 30"},
      {Format::maxwell, "```", "not a JSON object"},
      {Format::maxwell, R"({"type":"heartbeat"} {})", "malformed JSON"},
      {Format::maxwell, "{\"a\":" + std::string(200, '[') + std::string(200, ']') + '}',
       "128 deep"},
      {Format::maxwell, std::string(cw::max_message_bytes + 1, '{'), "32 MiB"}};
  for (const auto& [format, message, cause] : cases) {
    const std::size_t logged = log.text().size();
    EXPECT_EQ(after(format, message), Seen{"*"}) << cause;
    EXPECT_THAT(log.text().substr(logged), HasSubstr(cause));
  }
  EXPECT_EQ(consumer.stats().clears, cases.size());
}

TEST_F(Messages, APartialImageClears) {
  db.execute("SET GLOBAL binlog_row_image = MINIMAL");
  EXPECT_EQ(after(Format::debezium, debezium(R"("op":"d","before":{"i":null})")), Seen{"*"});
  EXPECT_THAT(log.text(), HasSubstr("binlog_row_image"));
  db.execute("SET GLOBAL binlog_row_image = FULL");
}

TEST_F(Messages, AChangeIsNotAcknowledgedWhileItsCommitCannotBeConfirmed) {
  Proxy proxy{mysql().port()};
  cw::Cdc cut_off{cw::MySql{mysql().url_at(proxy.port())}};
  cut_off.follow(tier, {"users", {"id"}});
  const auto consume = [&] {
    cut_off.consume(Format::maxwell, R"({"table":"users","type":"delete","data":{"id":1}})");
  };
  consume();
  tier->take();
  proxy.set(Proxy::Mode::refuse);
  proxy.cut();
  EXPECT_THAT(consume, fails_with<cw::Unavailable>("visible"));
  EXPECT_EQ(tier->take(), Seen{"1"});
}

TEST_F(Messages, WhatCouldNotBeAppliedIsKept) {
  tier->is_down = true;
  EXPECT_THROW(consumer.consume(Format::debezium, debezium(R"("op":"t")")), cw::Unavailable);
  tier->is_down = false;
  EXPECT_EQ(after(Format::debezium, ""), Seen{"*"});
}

TEST_F(Messages, ARuleThatDoesNotFitIsRefused) {
  db.execute("CREATE VIEW v AS SELECT * FROM t");
  const std::vector<std::pair<cw::CdcRule, std::string>> cases{
      {{"missing"}, "doesn't exist"},        {{"v"}, "view"},
      {{"t", {"nope"}}, "no column `nope`"}, {{"t", {"f"}}, "`f` (float) cannot be"},
      {{"t", {}, {"a{i"}}, "lacks a }"},     {{"t", {"i"}, {}, true}, "owns its loader"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { consumer.follow(tier, each.first); },
                fails_with<cw::InvalidArgument>(each.second));
  }
  Aside cache;
  EXPECT_THAT(([&] { consumer.follow(cache, {"t", {"i", "u"}}); }),
              fails_with<cw::InvalidArgument>("differ in number"));
}

}  // namespace support::messages_test
