// Which consumer gets which of Kafka's messages.

#include "cachewright/cdc/kafka.hpp"

#include "cdc/brokers.hpp"
#include "cdc/follower.hpp"

namespace support::kafka_test {

class Kafka : public WithMySql {
 protected:
  void SetUp() override {
    if (cw::detail::thread_sanitizer) GTEST_SKIP() << "it crashes on librdkafka's C11 threads";
    kafka.emplace(4);
  }

  cw::KafkaSource open(const std::string& topic = "changes", const std::string& group = "") {
    cw::KafkaOptions options{kafka->brokers(), {topic}};
    if (!group.empty()) options.group = group;
    return {options, cw::MessageFormat::maxwell};
  }

  std::optional<MockKafka> kafka;
};

TEST_F(Kafka, EachProcessWithoutASharedTierGetsEveryMessageFromThePresentOn) {
  LoneProcess one{db};
  LoneProcess two{db};
  const auto all_are = [&](int version) {
    bool holds = true;
    for (int id = 0; id < 20; ++id) {
      holds &= copy_of(one.cache.get(id)) == version;
      holds &= copy_of(two.cache.get(id)) == version;
    }
    return holds;
  };
  const auto change_all = [&](int version) {
    one.version = two.version = version;
    for (int id = 0; id < 20; ++id) kafka->publish({change_of_user(id)});
  };
  ASSERT_TRUE(all_are(0));
  change_all(1);
  cw::KafkaSource first = open();
  cw::KafkaSource second = open("^chan.*");
  const std::jthread first_thread = running(one.consumer, first);
  const std::jthread second_thread = running(two.consumer, second);
  ASSERT_TRUE(eventually([&] { return all_are(1); }));
  change_all(2);
  ASSERT_TRUE(eventually([&] { return all_are(2); }));
  for (const LoneProcess* each : {&one, &two}) {
    EXPECT_TRUE(eventually([&] { return each->consumer.stats().rows == 20; }));
    EXPECT_EQ(each->consumer.stats().clears, 1U);
  }
}

TEST_F(Kafka, ASharedTierBesideAPrivateCacheResumesAndIsNotCleared) {
  for (const int id : {1, 2}) {
    kafka->publish({change_of_user(id)});
    const auto tier = std::make_shared<Recorder>();
    LoneProcess process{db};
    process.consumer.follow(tier, {"users", {"id"}});
    cw::KafkaSource source = open();
    const std::jthread thread = running(process.consumer, source);
    EXPECT_TRUE(eventually([&] { return tier->has(std::to_string(id)); }));
    EXPECT_EQ(tier->take(), Seen{std::to_string(id)});
  }
}

TEST_F(Kafka, AGroupThatIsNamedIsKept) {
  kafka->publish({change_of_user(1)});
  LoneProcess process{db};
  cw::KafkaSource source = open("changes", "host-1");
  const std::jthread thread = running(process.consumer, source);
  EXPECT_TRUE(eventually([&] { return process.consumer.stats().keys == 1; }));
  EXPECT_EQ(process.consumer.stats().clears, 0U);
}

}  // namespace support::kafka_test
