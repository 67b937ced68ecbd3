// The standalone consumer, killed and restarted under random SQL.

#include "cachewright/cdc/kafka.hpp"
#include "cachewright/redis.hpp"
#include "cdc/brokers.hpp"
#include "cdc/recorder.hpp"
#include "cdc/wide_table.hpp"

namespace support::consumer_test {

using Publish = std::function<void(std::vector<std::string>)>;

class Consumer : public WithMySql {
 protected:
  void configure(const std::string& source) const {
    std::ofstream{directory / "cdc.toml"}
        << "mysql = '" << mysql().url() << "'\nredis = '" << redis.url()
        << "'\nmetrics_file = 'shop.prom'\n[source]\n"
        << source << "\n[[rule]]\ntable = 'wide'\ntier = 'wide'\nkey = ['a', 'b', 'c', 'd']\n";
  }

  void start() {
    std::filesystem::remove(directory / "shop.prom");
    process.emplace(std::vector<std::string>{TOOL, "cdc", "--config", directory / "cdc.toml"},
                    directory / "log");
    ASSERT_TRUE(eventually([&] { return std::filesystem::exists(directory / "shop.prom"); }))
        << log();
  }

  /// Every key is cached for an hour, so one that is missed stays wrong.
  void check_random_changes(const Publish& publish) {
    cw::ReadThrough<WideTable::Key, int> cache{
        std::ref(table),
        {.ttl = 1h, .remote = cw::Redis{redis.url()}.tier("wide"), .absent_ttl = 1h}};
    const auto is_right = [&] {
      return std::ranges::all_of(
          table.keys, [&](const auto& key) { return copy_of(cache.get(key)) == table.load(key); });
    };
    const std::size_t logged = log().size();
    std::mt19937 random{1};
    for (int round = 0; round < 12; ++round) {
      std::jthread reader{[&](const std::stop_token& stop) {
        while (!stop.stop_requested()) static_cast<void>(cache.get_many(table.keys));
      }};
      for (int step = 0; step < 12; ++step) {
        if (round % 6 == 3 && step == 4) process->kill();
        table.change_at_random(random);
        publish(table.take_messages());
      }
      if (process->has_ended()) start();
      reader = {};
      ASSERT_TRUE(eventually(is_right, 60s)) << log();
    }
    EXPECT_EQ(process->terminate(), 0);
    EXPECT_THAT(log().substr(logged), testing::Not(HasSubstr("clearing the cache")));
    EXPECT_THAT(read_file(directory / "shop.prom"),
                HasSubstr("cachewright_cdc_clears_total{consumer=\"shop\"} 0\n"));
  }

  [[nodiscard]] std::string log() const { return read_file(directory / "log"); }

  TempDir directory;
  RedisServer redis;
  WideTable table{db};
  std::optional<Process> process;
};

TEST_F(Consumer, LeavesNothingStaleFromTheBinlog) {
  configure("type = 'binlog'\ncheckpoint = 'checkpoint'");
  start();
  ASSERT_TRUE(eventually([&] { return std::filesystem::exists(directory / "checkpoint"); }));
  check_random_changes([](const auto&) {});
}

TEST_F(Consumer, LeavesNothingStaleThroughKafka) {
  if (cw::detail::thread_sanitizer) GTEST_SKIP() << "it crashes on librdkafka's C11 threads";
  MockKafka kafka{3};
  configure("type = 'kafka'\nformat = 'maxwell'\ntopics = ['changes']\nbrokers = '" +
            kafka.brokers() +
            "'\n[source.properties]\nsession.timeout.ms = '3000'\n'heartbeat.interval.ms' = '300'");
  start();
  check_random_changes([&](const auto& messages) { kafka.publish(messages); });
}

TEST_F(Consumer, LeavesNothingStaleThroughRabbitMq) {
  const RabbitMqServer& broker = shared_broker();
  broker.publish("changes", {});
  Proxy proxy{broker.port()};
  configure("type = 'rabbitmq'\nformat = 'maxwell'\nqueue = 'changes'\nurl = '" +
            broker.url_at(proxy.port()) + '\'');
  start();
  ASSERT_TRUE(eventually([&] { return broker.consumers_of("changes") == 1; }));
  check_random_changes([&, calls = 0](const auto& messages) mutable {
    broker.publish("changes", messages);
    if (++calls == 70) proxy.cut();
  });
  start();
  ASSERT_TRUE(eventually([&] { return broker.consumers_of("changes") == 1; }));
  broker.delete_queue("changes");
  broker.publish("changes", {});
  EXPECT_TRUE(eventually([&] {
    return log().find("may have dropped") != log().rfind("may have dropped");
  })) << log();
  EXPECT_THAT(log(), HasSubstr("changes was gone"));

  const auto open = [](const std::string& url, const char* queue) {
    return [=] { const cw::RabbitMqSource source{url, queue, cw::MessageFormat::canal}; };
  };
  EXPECT_THAT(open(broker.url(), "nope"), fails_with<cw::InvalidArgument>("no queue 'nope'"));
  EXPECT_THAT(open("amqp://guest:wrong@127.0.0.1:" + std::to_string(broker.port()), "changes"),
              fails_with<cw::InvalidArgument>("ACCESS_REFUSED"));
}

TEST_F(Consumer, ClearsIfKafkaDeletedMessagesUnread) {
  if (cw::detail::thread_sanitizer) GTEST_SKIP() << "it crashes on librdkafka's C11 threads";
  MockKafka kafka{1};
  const std::string message =
      R"({"type":"heartbeat","filler":")" + std::string(500'000, 'x') + "\"}";
  for (int count = 0; count < 14; ++count) kafka.publish({message});  // The mock keeps about 5 MB.
  const auto tier = std::make_shared<Recorder>();
  cw::Cdc consumer{db};
  consumer.follow(tier, {"users", {"id"}});
  cw::KafkaSource source{{kafka.brokers(), {"changes"}}, cw::MessageFormat::maxwell};
  const std::jthread thread{[&](const std::stop_token& stop) { consumer.run(source, stop); }};
  EXPECT_TRUE(eventually([&] { return tier->has("*"); }));
}

/// The keys in what `mysqlbinlog --verbose` prints, where a column is `###   @N=value`.
Seen keys_in_listing(const std::string& listing) {
  const std::size_t first = WideTable::types.size() + 2;
  std::array<std::string, 4> parts;
  Seen keys;
  std::istringstream lines{listing};
  for (std::string line; std::getline(lines, line);) {
    if (!line.starts_with("###   @") || std::stoul(line.substr(7)) < first) continue;
    const std::size_t part = std::stoul(line.substr(7)) - first;
    std::string value = line.substr(line.find('=') + 1);
    if (part == 0) value = std::to_string(std::stoi(value));
    if (part == 1) value = std::to_string(std::stoull(value));  // Wraps, if it is shown as signed.
    if (part == 2) value = value.contains("x:{") ? "x:{" : "€ß";
    if (part == 3) value = value.contains("ab") ? "ab\n" : std::string{"\xff%\0", 3};
    parts.at(part) = value;
    if (part == 3) keys.insert(cw::key_text(parts));
  }
  return keys;
}

TEST_F(Consumer, AgreesWithTheServersOwnBinlogTool) {
  if (!cw::detail::mysql::database_of(db).is_mariadb()) table.replace_geometry();
  const auto tier = std::make_shared<Recorder>();
  cw::Cdc consumer{db};
  consumer.follow(tier, {"wide", {"a", "b", "c", "d"}});
  cw::BinlogSource source{db};
  const std::jthread thread{[&](const std::stop_token& stop) { consumer.run(source, stop); }};
  ASSERT_TRUE(eventually([&] { return tier->has("*"); }));
  tier->take();
  std::mt19937 random{2};
  for (int round = 0; round < 8; ++round) {
    const auto from = cw::detail::cdc::binlog_end(cw::detail::mysql::database_of(db)).value();
    for (int step = 0; step < 10; ++step) table.change_at_random(random);
    const Seen expected = keys_in_listing(
        run({find_program({"mariadb-binlog", "mysqlbinlog"}), "--no-defaults", "--verbose",
             "--base64-output=DECODE-ROWS", "--start-position=" + std::to_string(from.position),
             mysql().file("data") / from.file})
            .output);
    ASSERT_FALSE(expected.empty());
    db.execute("REPLACE wide SET a = 0, b = 0, c = '', d = 'end'");
    ASSERT_TRUE(eventually([&] { return tier->has("0:0::end"); }));
    Seen decoded = tier->take();
    std::erase_if(decoded, [](const std::string& key) {
      return key == "0:0::end" || key.contains(":X%3A") ||
             key.contains(":€SS:");  // The mark, and the upper-case forms.
    });
    EXPECT_EQ(decoded, expected);
  }
}

}  // namespace support::consumer_test
