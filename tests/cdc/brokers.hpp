#pragma once

// The queues, from the producer's side.

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "cachewright/cdc/rabbitmq.hpp"
#include "support/fixtures.hpp"
#include "support/servers.hpp"

namespace support {

/// librdkafka's mock cluster, with one topic.
class MockKafka {
 public:
  explicit MockKafka(int partitions, const char* topic = "changes") {
    rd_kafka_conf_t* settings = rd_kafka_conf_new();
    rd_kafka_conf_set(settings, "test.mock.num.brokers", "1", nullptr, 0);
    rd_kafka_conf_set_log_cb(settings, nullptr);
    producer_.reset(rd_kafka_new(RD_KAFKA_PRODUCER, settings, nullptr, 0));
    rd_kafka_mock_topic_create(cluster(), topic, partitions, 1);
    topic_.reset(rd_kafka_topic_new(producer_.get(), topic, nullptr));
  }

  [[nodiscard]] std::string brokers() const { return rd_kafka_mock_cluster_bootstraps(cluster()); }

  void publish(std::vector<std::string> messages) {
    for (std::string& message : messages) {
      rd_kafka_produce(topic_.get(), RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY, message.data(),
                       message.size(), message.data(), std::min<std::size_t>(message.size(), 200),
                       nullptr);
    }
    ASSERT_EQ(rd_kafka_flush(producer_.get(), 30'000), RD_KAFKA_RESP_ERR_NO_ERROR);
  }

  /// An empty value makes a tombstone.
  void publish_with_key(const std::string& key, std::string value) {
    rd_kafka_produce(topic_.get(), RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY,
                     value.empty() ? nullptr : value.data(), value.size(), key.data(), key.size(),
                     nullptr);
    publish({});
  }

 private:
  [[nodiscard]] rd_kafka_mock_cluster_t* cluster() const {
    return rd_kafka_handle_mock_cluster(producer_.get());
  }

  std::unique_ptr<rd_kafka_t, void (*)(rd_kafka_t*)> producer_{nullptr, rd_kafka_destroy};
  std::unique_ptr<rd_kafka_topic_t, void (*)(rd_kafka_topic_t*)> topic_{nullptr,
                                                                        rd_kafka_topic_destroy};
};

/// A real broker, also with TLS, for which it wants a certificate. Start it only under
/// `support/isolated`.
class RabbitMqServer final : public Server {
 public:
  RabbitMqServer() {
    if (!read_file("/proc/1/cmdline").contains("ip link set lo up")) {
      throw std::runtime_error{"run this test through tests/support/isolated"};
    }
    std::ofstream{directory_ / "rabbitmq.conf"}
        << "listeners.tcp.1 = 127.0.0.1:" << port_ << "\nlisteners.ssl.1 = 127.0.0.1:" << tls_port
        << "\nssl_options.cacertfile = " << tls.authority
        << "\nssl_options.certfile = " << tls.certificate << "\nssl_options.keyfile = " << tls.key
        << "\nssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true\n";
    const std::string home = directory_ / "";
    command_ = {"env",
                "HOME=" + home,
                "RABBITMQ_NODENAME=test@localhost",
                "RABBITMQ_CONFIG_FILE=" + home + "rabbitmq.conf",
                "RABBITMQ_MNESIA_BASE=" + home,
                "RABBITMQ_LOG_BASE=" + home,
                "RABBITMQ_ENABLED_PLUGINS_FILE=" + home + "plugins",
                "RABBITMQ_ALLOW_INPUT=true",
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS=-noinput",
                "/usr/lib/rabbitmq/bin/rabbitmq-server"};
    start();
  }

  [[nodiscard]] std::string url_at(std::uint16_t port) const override {
    return "amqp://guest:guest@127.0.0.1:" + std::to_string(port);
  }

  /// Makes the queue if need be. The messages are transient, and are in it when this returns.
  void publish(const std::string& queue, const std::vector<std::string>& messages,
               const std::string& routing_key = "") const {
    with_queue(queue, [&](amqp_connection_state_t connection, amqp_bytes_t name, auto&) {
      const amqp_bytes_t exchange = amqp_cstring_bytes("amq.direct");
      const amqp_bytes_t key = routing_key.empty() ? name : amqp_cstring_bytes(routing_key.c_str());
      amqp_queue_bind(connection, 1, name, exchange, key, amqp_empty_table);
      for (const std::string& message : messages) {
        amqp_basic_publish(connection, 1, exchange, key, 0, 0, nullptr,
                           amqp_cstring_bytes(message.c_str()));
      }
      amqp_queue_declare(connection, 1, name, 1, 0, 0, 0, amqp_empty_table);
    });
  }

  void delete_queue(const std::string& queue) const {
    with_queue(queue, [](auto connection, auto name, auto&) {
      amqp_queue_delete(connection, 1, name, 0, 0);
    });
  }

  void purge(const std::string& queue) const {
    with_queue(queue,
               [](auto connection, auto name, auto&) { amqp_queue_purge(connection, 1, name); });
  }

  [[nodiscard]] std::uint32_t consumers_of(const std::string& queue) const {
    std::uint32_t count = 0;
    with_queue(queue, [&](auto, auto, auto& found) { count = found.consumer_count; });
    return count;
  }

  const Certificates tls;
  const std::uint16_t tls_port = free_port();

 private:
  void probe() const override { publish("probe", {}); }

  void with_queue(const std::string& queue,
                  const std::function<void(amqp_connection_state_t, amqp_bytes_t,
                                           const amqp_queue_declare_ok_t&)>& work) const {
    const std::unique_ptr<amqp_connection_state_t_, int (*)(amqp_connection_state_t)> owned{
        amqp_new_connection(), amqp_destroy_connection};
    amqp_connection_state_t connection = owned.get();
    const amqp_bytes_t name = amqp_cstring_bytes(queue.c_str());
    const bool is_open =
        amqp_socket_open(amqp_tcp_socket_new(connection), "127.0.0.1", port_) == 0 &&
        amqp_login(connection, "/", 0, 131'072, 0, AMQP_SASL_METHOD_PLAIN, "guest", "guest")
                .reply_type == AMQP_RESPONSE_NORMAL &&
        amqp_channel_open(connection, 1) != nullptr;
    const auto* found =
        is_open ? amqp_queue_declare(connection, 1, name, 0, 1, 0, 0, amqp_empty_table) : nullptr;
    if (found == nullptr) throw cw::Unavailable{"RabbitMQ does not answer"};
    work(connection, name, *found);
    amqp_channel_close(connection, 1, AMQP_REPLY_SUCCESS);
    amqp_connection_close(connection, AMQP_REPLY_SUCCESS);
  }
};

/// One for all tests, each with queues of its own, since it is slow to start.
inline RabbitMqServer& shared_broker() {
  static RabbitMqServer broker;
  return broker;
}

}  // namespace support
