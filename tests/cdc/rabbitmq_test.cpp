// What RabbitMQ drops, who shares a queue, and TLS.

#include "cdc/brokers.hpp"
#include "cdc/follower.hpp"

namespace support::rabbitmq_test {

/// A consumer of a queue for a shared tier, as the service is.
class Service {
 public:
  Service(const cw::MySql& database, std::string queue,
          const std::string& url = shared_broker().url())
      : queue_{std::move(queue)},
        consumer_{database},
        source_{url, queue_, cw::MessageFormat::maxwell} {
    consumer_.follow(tier, {"users", {"id"}});
    thread_ = running(consumer_, source_);
  }

  /// Whether it has cleared, by the time that it has applied a new message.
  bool has_cleared() {
    bool is_cleared = false;
    EXPECT_TRUE(eventually([&] {
      if (shared_broker().consumers_of(queue_) == 0) return false;
      const int id = ++last_id_;
      shared_broker().publish(queue_, {change_of_user(id)});
      const bool is_applied = eventually([&] { return tier->has(std::to_string(id)); }, 1s);
      is_cleared = tier->take().contains("*") || is_cleared;
      return is_applied;
    }));
    return is_cleared;
  }

  const std::shared_ptr<Recorder> tier = std::make_shared<Recorder>();

 private:
  static inline int last_id_ = 100'000;
  std::string queue_;
  cw::Cdc consumer_;
  cw::RabbitMqSource source_;
  std::jthread thread_;
};

class RabbitMq : public WithMySql {
 protected:
  /// Leaves a queue that a consumer has been at.
  std::string used_queue(const std::string& name) {
    broker.publish(name, {});
    Service{db, name}.has_cleared();
    return name;
  }

  RabbitMqServer& broker = shared_broker();
};

TEST_F(RabbitMq, ARestartOfTheBrokerClearsWhetherTheConsumerIsUpOrDown) {
  used_queue("down");
  Service up{db, used_queue("up")};
  up.has_cleared();
  broker.publish("down", {change_of_user(1)});
  broker.kill();
  broker.start();
  EXPECT_TRUE(up.has_cleared());
  EXPECT_TRUE(Service(db, "down").has_cleared());
}

TEST_F(RabbitMq, AQueueThatWasPurgedOrMadeAnewWhileTheConsumerWasDownClears) {
  broker.publish(used_queue("purged"), {change_of_user(1)});
  broker.purge("purged");
  EXPECT_TRUE(Service(db, "purged").has_cleared());
  broker.delete_queue(used_queue("remade"));
  broker.publish("remade", {change_of_user(1)});
  EXPECT_TRUE(Service(db, "remade").has_cleared());
}

TEST_F(RabbitMq, ARestartOfTheConsumerOrALostConnectionClearsNothing) {
  broker.publish(used_queue("intact"), {change_of_user(1)});
  Proxy proxy{broker.port()};
  Service service{db, "intact", broker.url_at(proxy.port())};
  EXPECT_TRUE(eventually([&] { return service.tier->has("1"); }));
  EXPECT_FALSE(service.has_cleared());
  proxy.cut();
  EXPECT_FALSE(service.has_cleared());
}

TEST_F(RabbitMq, ABacklogThatVanishesClears) {
  broker.publish(used_queue("backlog"), std::vector<std::string>(9000, change_of_user(1)));
  Gate gate;
  const auto hold = [&](const cw::Event&) { gate.pass(); };
  const auto tier = std::make_shared<Recorder>();
  cw::Cdc consumer{db, hold};
  consumer.follow(tier, {"users", {"id"}});
  cw::RabbitMqSource source{broker.url(), "backlog", cw::MessageFormat::maxwell};
  tier->is_down = true;
  const std::jthread thread = running(consumer, source);
  gate.await_arrival();  // It has been sent as many as it may leave unacknowledged.
  broker.purge("backlog");
  tier->is_down = false;
  gate.open();
  EXPECT_TRUE(eventually([&] { return tier->has("*"); }));
}

TEST_F(RabbitMq, TwoProcessesWithoutASharedTierDoNotSplitAQueue) {
  broker.publish("lone", {});
  LoneProcess one{db};
  cw::RabbitMqSource first{broker.url(), "lone", cw::MessageFormat::maxwell};
  const std::jthread first_thread = running(one.consumer, first);
  ASSERT_TRUE(eventually([&] { return broker.consumers_of("lone") == 1; }));
  LoneProcess two{db};
  cw::RabbitMqSource second{broker.url(), "lone", cw::MessageFormat::maxwell};
  const std::jthread second_thread = running(two.consumer, second);
  for (const int version : {1, 2}) {
    one.cache.get(1);
    two.cache.get(1);
    one.version = two.version = version;
    broker.publish("lone", {change_of_user(1)});
    ASSERT_TRUE(
        eventually([&] { return *one.cache.get(1) == version && *two.cache.get(1) == version; }));
  }
  EXPECT_THAT(two.log.text(), HasSubstr("a queue of its own"));
}

TEST_F(RabbitMq, TlsVerifiesTheCertificateAndTheHost) {
  const auto url = [&](const std::string& host, const std::string& authority) {
    return "amqps://guest:guest@" + host + ':' + std::to_string(broker.tls_port) +
           "?cert=" + broker.tls.certificate + "&key=" + broker.tls.key +
           (authority.empty() ? "" : "&ca=" + authority);
  };
  EXPECT_FALSE(
      Service(db, used_queue("tls"), url("localhost", broker.tls.authority)).has_cleared());
  const auto open = [](const std::string& address) {
    return [=] { const cw::RabbitMqSource source{address, "tls", cw::MessageFormat::maxwell}; };
  };
  const Certificates other;
  for (const std::string& address : {url("127.0.0.1", broker.tls.authority),
                                     url("localhost", other.authority), url("localhost", "")}) {
    EXPECT_THAT(open(address), fails_with<cw::InvalidArgument>("certificate is not trusted"));
  }
  EXPECT_THAT(open(url("localhost", "/missing")), fails_with<cw::InvalidArgument>("/missing"));
  EXPECT_THAT(open(broker.url() + "?ca=x"), fails_with<cw::InvalidArgument>("scheme with TLS"));

  const RedisServer redis;
  const TempDir directory;
  std::ofstream{directory / "cdc.toml"}
      << "mysql = '" << mysql().url() << "'\nredis = '" << redis.url()
      << "'\n[source]\ntype = 'rabbitmq'\nformat = 'maxwell'\nqueue = 'tls'\nurl = '"
      << url("localhost", broker.tls.authority) << "'\n[[rule]]\ntable = 'users'\ntier = 'users'\n";
  const Ran ran = run({TOOL, "cdc", "--check", "--config", directory / "cdc.toml"});
  EXPECT_EQ(ran.status, 0) << ran.output;
}

}  // namespace support::rabbitmq_test
