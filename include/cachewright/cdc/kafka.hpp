#pragma once

// CDC messages from Kafka. Needs librdkafka: link `cachewright::kafka`.

#include <librdkafka/rdkafka.h>

#include <array>
#include <map>

#include "cachewright/cdc.hpp"

namespace cachewright {

struct KafkaOptions {
  /// `host:port`, separated by commas.
  std::string brokers;
  std::vector<std::string> topics;
  /// Consumers of one group share the partitions.
  std::string group = "cachewright";
  /// More of librdkafka's properties, such as those for TLS and SASL.
  std::map<std::string, std::string> properties{};
};

/// A member of a consumer group. A new group starts at the oldest message.
class KafkaSource final : public detail::cdc::ChangeSource {
 public:
  /// Throws `InvalidArgument` for a wrong property or topic, and `Unavailable` if no broker
  /// answers.
  KafkaSource(const KafkaOptions& options, MessageFormat format) : decoder_{format} {
    detail::require(!options.topics.empty(), "a Kafka source needs a topic");
    connect(options);
    const Owned<List> topics{rd_kafka_topic_partition_list_new(1)};
    for (const std::string& topic : options.topics) {
      if (!topic.starts_with('^')) require_topic(topic);
      rd_kafka_topic_partition_list_add(topics.get(), topic.c_str(), RD_KAFKA_PARTITION_UA);
    }
    if (const auto error = rd_kafka_subscribe(consumer_.get(), topics.get())) {
      throw InvalidArgument{std::string{"Kafka: "} + rd_kafka_err2str(error)};
    }
  }

  Flow poll(detail::cdc::ChangeSink& sink, Duration wait) override {
    const Owned<rd_kafka_message_t> message{
        rd_kafka_consumer_poll(consumer_.get(), static_cast<int>(wait.count()))};
    if (!failure_.empty() && !message) throw Unavailable{"Kafka: " + std::exchange(failure_, {})};
    if (!message) return Flow::idle;
    // The end of a partition shows a loss that no message follows.
    const bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR && !is_end) {
      throw Unavailable{std::string{"Kafka: "} + rd_kafka_message_errstr(message.get())};
    }
    const std::string topic = rd_kafka_topic_name(message->rkt);
    const auto where = [&] {
      return topic + ", partition " + std::to_string(message->partition) + ", offset " +
             std::to_string(message->offset);
    };
    Progress& progress = partitions_[{topic, message->partition}];
    if (message->offset != progress.next && follows_a_loss(topic, *message, progress.next)) {
      sink.on_doubt(nullptr, where() + ": earlier messages were deleted unread");
    }
    if (!is_end)
      decoder_.decode({{static_cast<const char*>(message->payload), message->len}}, sink, where);
    progress = {message->offset + (is_end ? 0 : 1), true};
    return Flow::delivered;
  }

  /// librdkafka commits the stored offsets in the background, and when it closes.
  void acknowledge(bool /*is_last*/) override {
    const Owned<List> offsets{rd_kafka_topic_partition_list_new(1)};
    for (auto& [place, progress] : partitions_) {
      if (!std::exchange(progress.is_new, false)) continue;
      rd_kafka_topic_partition_list_add(offsets.get(), place.first.c_str(), place.second)->offset =
          progress.next;
    }
    // It fails for a partition that has gone to another consumer, which reads those messages again.
    if (offsets->cnt > 0) rd_kafka_offsets_store(consumer_.get(), offsets.get());
  }

 private:
  using List = rd_kafka_topic_partition_list_t;
  static constexpr int timeout_ms = 10'000;

  struct Free {
    void operator()(rd_kafka_conf_t* settings) const noexcept { rd_kafka_conf_destroy(settings); }
    void operator()(rd_kafka_topic_t* topic) const noexcept { rd_kafka_topic_destroy(topic); }
    void operator()(rd_kafka_message_t* message) const noexcept {
      rd_kafka_message_destroy(message);
    }
    void operator()(List* list) const noexcept { rd_kafka_topic_partition_list_destroy(list); }
    void operator()(rd_kafka_t* consumer) const noexcept {
      rd_kafka_consumer_close(consumer);
      rd_kafka_destroy(consumer);
    }
  };
  template <class T>
  using Owned = std::unique_ptr<T, Free>;

  struct Progress {
    std::int64_t next = 0;
    bool is_new = false;
  };

  void connect(const KafkaOptions& options) {
    std::map<std::string, std::string> properties = options.properties;
    properties.insert({{"queued.max.messages.kbytes", "16384"},
                       {"queued.min.messages", "50000"},
                       {"fetch.wait.max.ms", "100"}});
    for (const auto& [name, value] : {std::pair{"bootstrap.servers", options.brokers.c_str()},
                                      {"group.id", options.group.c_str()},
                                      {"enable.auto.commit", "true"},
                                      {"enable.auto.offset.store", "false"},
                                      {"enable.partition.eof", "true"},
                                      {"auto.offset.reset", "earliest"}}) {
      if (!properties.emplace(name, value).second) {
        throw InvalidArgument{std::string{"the Kafka property "} + name + " cannot be changed"};
      }
    }
    Owned<rd_kafka_conf_t> settings{rd_kafka_conf_new()};
    std::array<char, 512> cause{};
    for (const auto& [name, value] : properties) {
      // librdkafka's own complaint may quote the value.
      if (rd_kafka_conf_set(settings.get(), name.c_str(), value.c_str(), cause.data(),
                            cause.size()) != RD_KAFKA_CONF_OK) {
        throw InvalidArgument{"the Kafka property " + name + " is unknown, or its value is wrong"};
      }
    }
    rd_kafka_conf_set_log_cb(settings.get(), nullptr);
    rd_kafka_conf_set_opaque(settings.get(), &failure_);
    rd_kafka_conf_set_error_cb(settings.get(), [](rd_kafka_t*, int, const char* reason, void* out) {
      *static_cast<std::string*>(out) = reason;
    });
    rd_kafka_conf_t* const given = settings.release();  // Taken over only on success.
    consumer_.reset(rd_kafka_new(RD_KAFKA_CONSUMER, given, cause.data(), cause.size()));
    if (!consumer_) {
      settings.reset(given);
      throw InvalidArgument{std::string{"Kafka: "} + cause.data()};
    }
    rd_kafka_poll_set_consumer(consumer_.get());
  }

  void require_topic(const std::string& name) {
    const Owned<rd_kafka_topic_t> topic{rd_kafka_topic_new(consumer_.get(), name.c_str(), nullptr)};
    if (!topic) throw InvalidArgument{"Kafka: " + name + " is not a topic's name"};
    const rd_kafka_metadata_t* metadata = nullptr;
    if (const auto error =
            rd_kafka_metadata(consumer_.get(), 0, topic.get(), &metadata, timeout_ms)) {
      throw Unavailable{std::string{"Kafka: "} + rd_kafka_err2str(error)};
    }
    const auto error = metadata->topic_cnt > 0 ? metadata->topics->err : RD_KAFKA_RESP_ERR_NO_ERROR;
    rd_kafka_metadata_destroy(metadata);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR && error != RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE) {
      throw InvalidArgument{"Kafka topic " + name + ": " + rd_kafka_err2str(error)};
    }
  }

  /// Offsets also have gaps from transactions and compaction, and from another consumer's turn.
  bool follows_a_loss(const std::string& topic, const rd_kafka_message_t& message,
                      std::int64_t expected) const {
    std::int64_t oldest = -1;
    std::int64_t end = 0;
    rd_kafka_get_watermark_offsets(consumer_.get(), topic.c_str(), message.partition, &oldest,
                                   &end);
    if (oldest < 0) oldest = message.offset;
    if (oldest <= expected) return false;
    const Owned<List> list{rd_kafka_topic_partition_list_new(1)};
    const auto* committed =
        rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), message.partition);
    rd_kafka_committed(consumer_.get(), list.get(), timeout_ms);
    return committed->offset < oldest;
  }

  detail::cdc::MessageDecoder decoder_;
  std::map<std::pair<std::string, std::int32_t>, Progress> partitions_;
  std::string failure_;  // Set by librdkafka, from within `poll`.
  Owned<rd_kafka_t> consumer_;
};

}  // namespace cachewright
