#pragma once

// The queues, from the producer's side.

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "cachewright/cdc/rabbitmq.hpp"
#include "support/fixtures.hpp"
#include "support/servers.hpp"

namespace support {

/// librdkafka's mock cluster, with a topic `changes`.
class MockKafka {
 public:
  explicit MockKafka(int partitions) {
    rd_kafka_conf_t* settings = rd_kafka_conf_new();
    rd_kafka_conf_set(settings, "test.mock.num.brokers", "1", nullptr, 0);
    rd_kafka_conf_set_log_cb(settings, nullptr);
    producer_.reset(rd_kafka_new(RD_KAFKA_PRODUCER, settings, nullptr, 0));
    rd_kafka_mock_topic_create(cluster(), "changes", partitions, 1);
    topic_.reset(rd_kafka_topic_new(producer_.get(), "changes", nullptr));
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

 private:
  [[nodiscard]] rd_kafka_mock_cluster_t* cluster() const {
    return rd_kafka_handle_mock_cluster(producer_.get());
  }

  std::unique_ptr<rd_kafka_t, void (*)(rd_kafka_t*)> producer_{nullptr, rd_kafka_destroy};
  std::unique_ptr<rd_kafka_topic_t, void (*)(rd_kafka_topic_t*)> topic_{nullptr,
                                                                        rd_kafka_topic_destroy};
};

/// A real broker, with a queue `changes`. Start it only under `support/isolated`.
class RabbitMqServer final : public Server {
 public:
  RabbitMqServer() {
    if (read_file("/proc/1/cmdline").find("ip link set lo up") == std::string::npos) {
      throw std::runtime_error{"run this test through tests/support/isolated"};
    }
    std::ofstream{directory_ / "rabbitmq.conf"} << "listeners.tcp.1 = 127.0.0.1:" << port_ << '\n';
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

  void publish(const std::vector<std::string>& messages, bool deletes_queue = false) const {
    const std::unique_ptr<amqp_connection_state_t_, int (*)(amqp_connection_state_t)> owned{
        amqp_new_connection(), amqp_destroy_connection};
    amqp_connection_state_t connection = owned.get();
    const amqp_bytes_t queue = amqp_cstring_bytes("changes");
    if (amqp_socket_open(amqp_tcp_socket_new(connection), "127.0.0.1", port_) != 0 ||
        amqp_login(connection, "/", 0, 131'072, 0, AMQP_SASL_METHOD_PLAIN, "guest", "guest")
                .reply_type != AMQP_RESPONSE_NORMAL ||
        amqp_channel_open(connection, 1) == nullptr ||
        amqp_queue_declare(connection, 1, queue, 0, 1, 0, 0, amqp_empty_table) == nullptr) {
      throw cw::Unavailable{"RabbitMQ does not answer"};
    }
    for (const std::string& message : messages) {
      amqp_basic_publish(connection, 1, amqp_empty_bytes, queue, 0, 0, nullptr,
                         amqp_cstring_bytes(message.c_str()));
    }
    if (deletes_queue) amqp_queue_delete(connection, 1, queue, 0, 0);
    amqp_channel_close(connection, 1, AMQP_REPLY_SUCCESS);
    amqp_connection_close(connection, AMQP_REPLY_SUCCESS);
  }

 private:
  void probe() const override { publish({}); }
};

}  // namespace support
