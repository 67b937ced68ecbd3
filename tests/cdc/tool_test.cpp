#include "cachewright/redis.hpp"
#include "support/mysql_fixture.hpp"

namespace support::cdc_tool_test {

Ran with_file(const std::string& content, std::vector<std::string> arguments) {
  const TempDir directory;
  std::ofstream{directory / "file", std::ios::binary} << content;
  arguments.insert(arguments.begin(), TOOL);
  arguments.push_back(directory / "file");
  return run(arguments);
}

Ran decode(const std::string& format, const std::string& key, const std::string& content) {
  return with_file(content, {"decode", "--format", format, "--key", key});
}

const std::string update =
    R"({"table":"t","type":"update","data":{"ID":2,"name":"a\t}\""},"old":{"id":1}})";
const std::string printed = "t\t1\ta\\t}\"\nt\t2\ta\\t}\"\n";

TEST(Decode, ReadsMessagesHoweverTheyWereSaved) {
  const std::string pretty =
      "{\r\n\"table\": \"t\", \"type\": \"update\",\r\n\"old\": {\"id\": 1},\r\n\"data\":\r\n{\r\n"
      "\"id\": 2, \"name\": \"a\\t}\\\"\"\r\n}\r\n}";
  const std::vector<std::string> contents{
      update + '\n' + update, "\xEF\xBB\xBF\r\n" + update + "\r\n\r\n" + update + "\r\n",
      update + '\r' + update, "/* { */\n" + pretty + pretty, "[" + update + ",\n" + pretty + "]"};
  for (const std::string& content : contents) {
    const Ran ran = decode("maxwell", "id,Name", content);
    EXPECT_EQ(ran.output, printed + printed) << content;
    EXPECT_EQ(ran.status, 0);
  }
}

TEST(Decode, NamesTheLineOfABrokenMessageAndGoesOn) {
  for (const std::string broken :
       {R"({"table":"t)", R"({"table":"t","data":{"a":1,)", R"({"data":[)", "Title",
        R"({"a":1 "b":2})", R"({"table":"t","type":"insert","data":{}})"}) {
    const Ran ran = decode("maxwell", "id,name", "\n" + (broken + '\n') += update);
    EXPECT_THAT(ran.output, testing::AllOf(HasSubstr("file, line 2: "), HasSubstr(printed)))
        << broken;
    EXPECT_EQ(ran.status, 1);
  }
  EXPECT_THAT(decode("canal", "id", std::string{"\xFF\xFE{\0", 4}).output, HasSubstr("UTF-16"));
}

TEST(Decode, UsesADebeziumMessagesOwnSchema) {
  EXPECT_EQ(decode("debezium", "n,b,z",
                   R"({"schema":{"fields":[{"field":"after","fields":[{"field":"b","type":"bytes"},
                   {"field":"n","type":"bytes","name":"Decimal","parameters":{"scale":"0"}}]}]},
                   "payload":{"op":"u","before":null,"source":{"table":"t"},"after":{"n":"AQA=","b":"YQA=","z":null}}})")
                .output,
            "t\t256\ta\\x00\t\\N\n");
}

using Configuration = WithMySql;

TEST_F(Configuration, EachMistakeIsNamedWithItsLine) {
  const RedisServer redis;
  redis.command({"ACL", "SETUSER", "cdc", "on", ">hunter2/?%", "~*", "&*", "+@all"});
  redis.command({"ACL", "SETUSER", "mute", "on", ">x", "~*", "&*", "+@all", "-publish"});
  const TempDir directory;
  const std::vector<std::string> good{
      "\xEF\xBB\xBFmysql = '" + mysql().url() + '\'',
      "redis = 'redis://cdc:${SECRET}@127.0.0.1:" + std::to_string(redis.port()) + '\'',
      "",
      "[source]",
      "type = 'binlog'",
      "checkpoint = 'checkpoint'",
      "[[rule]]",
      "table = 'users'",
      "tier = 'users'",
      "key = 'ID'"};
  const auto check = [&](std::size_t line, const std::string& text) {
    std::ofstream file{directory / "cdc.toml", std::ios::binary};
    for (std::size_t at = 0; at < good.size(); ++at)
      file << (at + 1 == line ? text : good[at]) << "\r\n";
    file.close();
    return run(
        {"env", "SECRET=hunter2/?%", TOOL, "cdc", "--check", "--config", directory / "cdc.toml"});
  };
  EXPECT_EQ(check(0, "").status, 0) << check(0, "").output;
  EXPECT_FALSE(std::filesystem::exists(directory / "checkpoint"));
  const std::vector<std::tuple<std::size_t, std::string, std::string>> mistakes{
      {1, "mysql = 'mysql://app:${SECRET}@host:x/shop'", ":1: malformed MySQL URL"},
      {2, "redis = '${UNSET}'", ":2: the environment has no UNSET"},
      {2, "redis = hunter2", ":2: "},
      {2, "redis = 'redis://mute:x@127.0.0.1:" + std::to_string(redis.port()) + '\'', ":7: "},
      {5, "type = 'rocketmq'", ":5: type must be"},
      {6, "checkpoint = 'missing/checkpoint'", ":4: the checkpoint"},
      {9, "teir = 'users'", ":9: there is no setting teir"},
      {9, "", ":7: tier is missing"},
      {10, "key = [1]", ":10: key must be text"},
      {10, "key = ['uid']", ":7: table `users`: there is no column `uid`"}};
  for (const auto& [line, text, complaint] : mistakes) {
    const Ran ran = check(line, text);
    EXPECT_THAT(ran.output, testing::AllOf(HasSubstr("cdc.toml" + complaint),
                                           testing::Not(HasSubstr("hunter2"))));
    EXPECT_EQ(ran.status, 1);
  }
}

}  // namespace support::cdc_tool_test
