// Asynchronous loaders, and misses that arrive together.

#include "cachewright/testing.hpp"
#include "support/replying_store.hpp"

namespace support::replies_test {

using Reply = cw::Reply<std::string>;

class Replies : public testing::Test {
 protected:
  struct Batch {
    std::vector<int> keys;
    cw::BatchReply<std::string> reply;

    void answer() const {
      std::vector<Row> rows;
      rows.reserve(keys.size());
      for (const int key : keys) rows.emplace_back(std::to_string(key));
      reply(std::move(rows));
    }
  };

  auto loader() {
    return [this](int, Reply reply) { replies.add(std::move(reply)); };
  }

  auto batch_loader() {
    return [this](const std::vector<int>& keys, cw::BatchReply<std::string> reply) {
      batches.add({keys, std::move(reply)});
    };
  }

  static std::vector<cw::Async<cw::Ref<std::string>>> ask(Reading& cache, int first, int count) {
    std::vector<cw::Async<cw::Ref<std::string>>> reads;
    for (int key = first; key < first + count; ++key) reads.push_back(cache.get_async(key));
    return reads;
  }

  Inbox<Reply> replies;
  Inbox<Batch> batches;
};

TEST_F(Replies, AnswerBlockingAndAsynchronousReadsWithOneLoad) {
  Reading cache{loader()};
  auto awaited = cache.get_async(1);
  const Reply reply = replies.take();
  auto blocking = std::async([&] { return cache.get(1); });
  EXPECT_EQ(cache.stats().loads_running, 1U);
  reply("first");
  reply("second");
  EXPECT_EQ(copy_of(result_of(std::move(awaited))), "first");
  EXPECT_EQ(copy_of(blocking.get()), "first");
  EXPECT_EQ(std::pair(cache.stats().loads, cache.stats().loads_running), std::pair(1UL, 0UL));
}

TEST_F(Replies, HoldAPermitAndNoThread) {
  const auto limit = std::make_shared<cw::LoadLimit>(cw::LoadLimitOptions{.concurrent = 500});
  Reading cache{loader(),
                {.remote = std::make_shared<cw::testing::MemoryTier>(), .load_limit = limit}};
  auto reads = ask(cache, 0, 501);
  std::vector<Reply> held;
  while (held.size() < 500) held.push_back(replies.take());
  EXPECT_TRUE(eventually([&] { return limit->waiting() == 1; }));
  EXPECT_TRUE(replies.empty());
  for (const Reply& reply : held) reply("row");
  replies.take()("row");
  for (auto& read : reads) EXPECT_EQ(copy_of(result_of(std::move(read))), "row");
}

TEST_F(Replies, FailTheLoadIfDroppedOrFailedOrLate) {
  Reading cache{loader(), {.timeout = 100ms}};
  auto read = cache.get_async(1);
  replies.take();
  EXPECT_THAT([&] { result_of(std::move(read)); }, fails_with<cw::Error>("without being called"));
  read = cache.get_async(1);
  replies.take().fail(std::make_exception_ptr(std::domain_error{"broken"}));
  EXPECT_THROW(result_of(std::move(read)), std::domain_error);
  EXPECT_THROW(cache.get(1), cw::Timeout);
  const Reply late = replies.take();
  EXPECT_TRUE(late.stop_token().stop_requested());
  late("late");
  EXPECT_FALSE(cache.try_get(1));
}

TEST_F(Replies, AreToldToStopByADestructorThatDoesNotWait) {
  std::optional<Reading> cache{std::in_place, loader(), Options{.timeout = cw::never}};
  auto read = cache->get_async(1);
  Reply reply = replies.take();
  const Reply moved = std::move(reply);
  cache.reset();
  EXPECT_TRUE(reply.stop_token().stop_requested());  // NOLINT(bugprone-use-after-move)
  EXPECT_THAT([&] { result_of(std::move(read)); }, fails_with<cw::Error>("destroyed"));
  moved("too late");
}

TEST_F(Replies, LoseToAWrite) {
  Reading cache{loader()};
  auto early = cache.get_async(1);
  const Reply old = replies.take();
  cache.invalidate(1);
  auto late = cache.get_async(1);
  replies.take()("new");
  old("old");
  EXPECT_EQ(copy_of(result_of(std::move(early))), "old");
  EXPECT_EQ(copy_of(result_of(std::move(late))), "new");
  EXPECT_EQ(copy_of(cache.get(1)), "new");
}

TEST_F(Replies, OfOneKeyEachAreAskedForTogetherByGetMany) {
  Reading cache{loader()};
  auto read = cache.get_many_async({1, 2, 3});
  for (const Reply& reply : {replies.take(), replies.take(), replies.take()}) reply("row");
  EXPECT_EQ(result_of(std::move(read)).size(), 3U);
}

TEST_F(Replies, MissesThatArriveTogetherShareALookUpAndALoad) {
  using cw::testing::Call;
  const auto tier = std::make_shared<cw::testing::MemoryTier>();
  Reading cache{batch_loader(), {.remote = tier}};
  // A callback holds the cache's thread, as any other work might while the reads arrive.
  std::promise<std::vector<cw::Async<cw::Ref<std::string>>>> asked;
  cache.get_async(-1, [&](auto&&...) { asked.set_value(ask(cache, 0, 1000)); });
  const Batch lone = batches.take();
  EXPECT_EQ(lone.keys, std::vector{-1});
  lone.answer();
  auto reads = asked.get_future().get();
  for (std::size_t keys = 0; keys < 1000;) {
    const Batch batch = batches.take();
    keys += batch.keys.size();
    batch.answer();
  }
  for (int key = 0; auto& read : reads)
    EXPECT_EQ(copy_of(result_of(std::move(read))), std::to_string(key++));
  EXPECT_LE(cache.stats().queries, 100U);
  EXPECT_LE(tier->faults.count(Call::read), 100U);
}

TEST_F(Replies, ASlowBatchHoldsUpNoLaterOneAndAKeyThatFollowsHoldsUpNoBatch) {
  Reading cache{batch_loader()};
  auto slow = cache.get_async(1);
  const Batch held = batches.take();
  auto follower = cache.get_async(1);
  auto other = cache.get_async(2);
  const Batch next = batches.take();
  EXPECT_EQ(next.keys, std::vector{2});
  next.answer();
  EXPECT_EQ(copy_of(result_of(std::move(other))), "2");
  held.answer();
  EXPECT_EQ(copy_of(result_of(std::move(follower))), "1");
  EXPECT_EQ(cache.stats().queries, 2U);
}

TEST_F(Replies, ABadKeyFailsNoOtherCallersRead) {
  Reading cache{[](const std::vector<int>& keys) {
    if (std::ranges::contains(keys, 13)) throw std::domain_error{"unlucky"};
    return std::vector<Row>(keys.size(), "row");
  }};
  for (int key = 0; auto& read : ask(cache, 0, 200)) {
    if (key++ == 13) {
      EXPECT_THROW(result_of(std::move(read)), std::domain_error);
    } else {
      EXPECT_EQ(copy_of(result_of(std::move(read))), "row");
    }
  }
  EXPECT_EQ(cache.stats().local_misses, 200U);
}

TEST_F(Replies, ABatchOfTheWrongSizeIsNamed) {
  Reading cache{
      [](const std::vector<int>&, const cw::BatchReply<std::string>& reply) { reply({}); }};
  EXPECT_THAT([&] { cache.get(1); }, fails_with<cw::InvalidArgument>("0 results for 1 keys"));
}

}  // namespace support::replies_test
