#include <fstream>

#include "support/fixtures.hpp"

namespace support::advise_test {

class Advise : public testing::Test {
 protected:
  /// Ten passes over 150 keys.
  static std::string loop(const std::string& before, const std::string& after) {
    std::string text;
    for (int step = 0; step < 1500; ++step)
      text.append(before).append(std::to_string(step % 150)).append(after);
    return text;
  }

  Ran advise(const std::string& content) {
    std::ofstream{directory / "a<b&c", std::ios::binary} << content;
    return run({TOOL, "advise", directory / "a<b&c", "--svg", directory / "svg"});
  }

  TempDir directory;
};

TEST_F(Advise, RecommendsTheLeastCapacityThatHoldsALoop) {
  const Ran ran = advise(loop("", "\n"));
  EXPECT_THAT(ran.output, testing::StartsWith("1500 requests for 150 keys\n"));
  EXPECT_THAT(ran.output, testing::ContainsRegex("\n +100 +[1-9][0-9.]+% +0\\.00%"));
  EXPECT_THAT(ran.output, HasSubstr("cw::Adaptive with a capacity of 200, which hits 90.0%"));
  EXPECT_THAT(read_file(directory / "svg"),
              testing::AllOf(HasSubstr("a&#60;b&#38;c"), HasSubstr("<polyline")));
  EXPECT_THAT(advise("a\nb\nc").output, HasSubstr("do not cache"));
}

TEST_F(Advise, GivesOneAnswerHoweverTheTraceWasSaved) {
  std::string wide = "\xFF\xFE";
  for (const char each : loop("", "\r\n")) wide += {each, '\0'};
  const std::string expected = advise(loop("", "\n")).output;
  for (const std::string& content : {"\xEF\xBB\xBF" + loop("", "\r\n\r\n"), loop(" ", "\t\r"),
                                     "Key\n" + loop("\"", "\"\n"), loop("user é ", "\n"), wide}) {
    EXPECT_EQ(advise(content).output, expected);
  }
}

TEST_F(Advise, NamesWhatIsNotATrace) {
  EXPECT_THAT(advise("\n \n").output, HasSubstr("holds no keys"));
  EXPECT_THAT(advise(std::string{"\x1f\x8b\0", 3}).output, HasSubstr("decompress"));
  const Ran missing = run({TOOL, "advise", directory / "missing"});
  EXPECT_THAT(missing.output, HasSubstr("cannot read"));
  EXPECT_EQ(missing.status, 1);
}

}  // namespace support::advise_test
