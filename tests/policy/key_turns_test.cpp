#include "cachewright/engine/key_turns.hpp"

#include "support/fixtures.hpp"

namespace support::key_turns_test {

using Turn = cw::detail::KeyTurns::Turn;

class KeyTurns : public testing::Test {
 protected:
  std::unique_ptr<Turn> ask_for(const std::vector<int>& keys, bool is_alone = true,
                                const void* owner = nullptr, bool holds_others = false) {
    auto turn = std::make_unique<Turn>(turns_, owner, holds_others);
    turn->ask_for(cw::detail::any_keys<int>(keys), is_alone);
    return turn;
  }

  static bool has_begun(const std::unique_ptr<Turn>& turn) try {
    cw::detail::Call impatient{0ms};
    turn->wait(impatient).check();
    return true;
  } catch (const cw::WriteError&) {
    return false;
  }

 private:
  cw::detail::KeyTurns turns_;
};

TEST_F(KeyTurns, AWriterThatComesBackGoesBehindThoseThatWaited) {
  auto first = ask_for({1});
  auto second = ask_for({1});
  const auto third = ask_for({1});
  first.reset();
  first = ask_for({1});
  EXPECT_TRUE(has_begun(second));
  second.reset();
  EXPECT_TRUE(has_begun(third));
  EXPECT_FALSE(has_begun(first));
}

TEST_F(KeyTurns, ASlowKeyHoldsUpNoOtherAndAWriteOfSeveralDoesNotStarve) {
  auto slow = ask_for({1});
  const auto both = ask_for({1, 2});
  auto passing = ask_for({2});
  EXPECT_TRUE(has_begun(passing));
  slow.reset();
  const auto late = ask_for({1});
  EXPECT_FALSE(has_begun(late));
  passing.reset();
  EXPECT_TRUE(has_begun(both));
}

TEST_F(KeyTurns, OverlappingPlainWritesDoNotStarveAnUpdate) {
  auto first = ask_for({1}, false);
  const auto update = ask_for({1});
  auto second = ask_for({1}, false);
  EXPECT_TRUE(has_begun(second));
  first.reset();
  first = ask_for({1}, false);
  EXPECT_FALSE(has_begun(first));
  second.reset();
  EXPECT_TRUE(has_begun(update));
}

TEST_F(KeyTurns, ATransactionPassesAWriteThatIsWaitingForIt) {
  auto earlier = ask_for({1});
  const auto waiting = ask_for({1, 2, 3});
  const auto held = ask_for({2}, true, this);
  earlier.reset();
  EXPECT_TRUE(has_begun(ask_for({2, 3}, true, this, true)));
  EXPECT_FALSE(has_begun(waiting));
}

}  // namespace support::key_turns_test
