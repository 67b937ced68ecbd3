#include "fuzz/targets.hpp"
#include "support/fixtures.hpp"

namespace support::fuzzed_test {

namespace cdc = cw::detail::cdc;

TEST(Fuzzed, EveryKeptInputPasses) {
  for (const auto& [name, target] : {std::pair{"binlog", &fuzz::binlog},
                                     {"messages", &fuzz::messages},
                                     {"value", &fuzz::value}}) {
    int inputs = 0;
    for (const auto& file :
         std::filesystem::directory_iterator{std::string{TESTS_DIR "/fuzz/"} + name}) {
      target(read_file(file));
      ++inputs;
    }
    EXPECT_GT(inputs, 0);
  }
}

TEST(Position, KeepsItsStoredForms) {
  const std::string uuid = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
  const std::string by_set = "mysql-gtid " + uuid + ":1-5:7-7," + uuid + ":tag:1-2";
  for (const std::string& text : std::vector<std::string>{
           "file 1 4 a b.000001", "mariadb-gtid 0-1-5,7-2-9", "mariadb-gtid ", by_set}) {
    EXPECT_EQ(cdc::Position{text}.text(), text);
  }
  cdc::GtidSet set{uuid + ":1-5:7:t:3,\n" + uuid + ":9"};
  for (const std::uint64_t number : {6U, 3U, 11U}) set.add({set.bytes().substr(8, 16), ""}, number);
  EXPECT_EQ(set.text(), uuid + ":1-7:9-9:11-11," + uuid + ":t:3-3");
}

}  // namespace support::fuzzed_test
