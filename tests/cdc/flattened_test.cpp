// Debezium's messages after ExtractNewRecordState.

#include "cachewright/cdc/kafka.hpp"
#include "cdc/brokers.hpp"
#include "cdc/follower.hpp"

namespace support::flattened_test {

class Flattened : public WithMySql {
 protected:
  Flattened() {
    db.execute("CREATE TABLE `to$do` (id INT PRIMARY KEY, op TEXT, ddl TEXT, payload TEXT)");
    db.execute("CREATE TABLE orders (id INT PRIMARY KEY, total INT)");
    consumer.follow(by_id, {"users", {"id"}});
    consumer.follow(by_balance, {.table = "users", .tags = {"{balance}"}});
    consumer.follow(tasks, {"to$do", {"id"}});
  }

  /// What the three rules invalidate, each after its own letter.
  Seen after(const std::string& value, const std::string& key = "", const std::string& topic = "") {
    consumer.consume(cw::MessageFormat::debezium, cw::CdcMessage{value, key, topic});
    Seen all;
    for (const std::string& each : by_id->take()) all.insert("i" + each);
    for (const std::string& each : by_balance->take()) all.insert("b" + each);
    for (const std::string& each : tasks->take()) all.insert("t" + each);
    return all;
  }

  static std::string row(const std::string& more = "") {
    return R"({"id":1,"name":"a","balance":5)" + more + '}';
  }

  const std::string users_topic = "db1.shop.users";
  const std::string key_1 = R"({"id":1})";
  const std::shared_ptr<Recorder> by_id = std::make_shared<Recorder>();
  const std::shared_ptr<Recorder> by_balance = std::make_shared<Recorder>();
  const std::shared_ptr<Recorder> tasks = std::make_shared<Recorder>();
  cw::Cdc consumer{db};
};

TEST_F(Flattened, OnlyARuleThatNeedsAnUnknownOldValueClears) {
  EXPECT_EQ(after("", key_1, users_topic), (Seen{"i1", "b*"}));
  EXPECT_EQ(after(row(), key_1, users_topic), (Seen{"i1", "b*"}));
  EXPECT_EQ(after(row(R"(,"__op":"u")"), "", users_topic), (Seen{"i1", "b*"}));
  EXPECT_EQ(after(row(R"(,"__op":"c")"), key_1, users_topic), (Seen{"i1", "b#5"}));
  EXPECT_EQ(after(row(), R"({"balance":5})", users_topic), (Seen{"i*", "b#5"}));
  EXPECT_EQ(after(row(R"(,"__deleted":"true")"), key_1, users_topic), (Seen{"i1", "b#5"}));
  EXPECT_EQ(after("", key_1, users_topic), Seen{});
}

TEST_F(Flattened, TheTableIsFoundWhereverItIsNamed) {
  const Seen user{"i1", "b*"};
  EXPECT_EQ(after(row(R"(,"__table":"users","__db":"shop")"), "", "db1.shop.all"), user);
  EXPECT_EQ(after(R"({"schema":{"name":"db1.shop.users.Value"},"payload":{"id":1}})"), user);
  EXPECT_EQ(after("", R"({"schema":{"name":"db1.shop.users.Key"},"payload":{"id":1}})", "all"),
            user);
  EXPECT_EQ(after(key_1, "", "users"), user);
  EXPECT_EQ(after(row(), "", "changes"), user);
  EXPECT_EQ(after(row(), "", "app.cdc.changes"), user);
  EXPECT_EQ(after("", key_1, "app.cdc.changes"), (Seen{"i1", "b*", "t1"}));
  EXPECT_EQ(after(R"({"id":2,"op":"t","ddl":"x","payload":null})", "", "db1.shop.to_do"),
            Seen{"t2"});
  for (const char* topic : {"db1.shop.orders", "db1.other.users", "orders"}) {
    EXPECT_EQ(after(row(), key_1, topic), Seen{}) << topic;
    EXPECT_EQ(after("", key_1, topic), Seen{}) << topic;
  }
  EXPECT_EQ(after(row(R"(,"__table":"users","__db":"other")")), Seen{});
}

TEST_F(Flattened, ATombstoneThatCannotBeReadClears) {
  EXPECT_EQ(after("", "Struct{id=1}", users_topic), (Seen{"i*", "b*"}));
  EXPECT_EQ(after("default", "", users_topic), (Seen{"i*", "b*"}));
  EXPECT_EQ(after(row()), (Seen{"i1", "b*"}));
  EXPECT_EQ(after(""), (Seen{"i*", "b*", "t*"}));
}

TEST_F(Flattened, ATombstoneAfterAnOrdinaryDeleteAddsNothing) {
  const std::string event =
      R"({"op":"d","source":{"db":"shop","table":"users"},"before":)" + row() + '}';
  EXPECT_EQ(after(event, key_1, users_topic), (Seen{"i1", "b#5"}));
  EXPECT_EQ(after("", key_1, users_topic), Seen{});
  EXPECT_EQ(after(R"({"ts_ms":1})", R"({"serverName":"db1"})", "__debezium-heartbeat.db1"), Seen{});
}

TEST_F(Flattened, ATombstoneCountsUntilADeleteHasComeAsARow) {
  std::string kept = row();
  kept.insert(1, R"("__deleted":"false",)");
  EXPECT_EQ(after(kept, key_1, "cdc.shop.all"), (Seen{"i1", "b*"}));
  EXPECT_EQ(after("", key_1, "cdc.shop.all"), (Seen{"i1", "b*", "t1"}));
}

TEST_F(Flattened, KafkaSuppliesTheKeyAndTheTopic) {
  if (cw::detail::thread_sanitizer) GTEST_SKIP() << "it crashes on librdkafka's C11 threads";
  MockKafka kafka{1, users_topic.c_str()};
  kafka.publish_with_key(R"({"id":7})", "");
  kafka.publish_with_key(key_1, row());
  cw::KafkaSource source{{kafka.brokers(), {users_topic}}, cw::MessageFormat::debezium};
  const std::jthread thread = running(consumer, source);
  EXPECT_TRUE(eventually([&] { return by_id->has("1") || by_id->has("*"); }));
  EXPECT_EQ(by_id->take(), (Seen{"1", "7"}));
  EXPECT_EQ(tasks->take(), Seen{});
}

TEST_F(Flattened, RabbitMqSuppliesTheRoutingKey) {
  shared_broker().publish("flat", {});
  cw::RabbitMqSource source{shared_broker().url(), "flat", cw::MessageFormat::debezium};
  const std::jthread thread = running(consumer, source);
  ASSERT_TRUE(eventually([&] { return shared_broker().consumers_of("flat") == 1; }));
  by_id->take();
  tasks->take();
  shared_broker().publish("flat", {key_1}, "db1.shop.to_do");
  EXPECT_TRUE(eventually([&] { return tasks->has("1") || tasks->has("*"); }));
  EXPECT_EQ(tasks->take(), Seen{"1"});
  EXPECT_EQ(by_id->take(), Seen{});
}

}  // namespace support::flattened_test
