#pragma once

#include <librdkafka/rdkafka.h>
#include <regex.h>

#include <array>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/core/error.hpp"

namespace cachewright::detail::cdc {

/// The calls of librdkafka that a source needs. They throw `Unavailable` if no broker answers.
class KafkaClient {
  struct Free {
    void operator()(rd_kafka_conf_t* settings) const noexcept { rd_kafka_conf_destroy(settings); }
    void operator()(rd_kafka_topic_t* topic) const noexcept { rd_kafka_topic_destroy(topic); }
    void operator()(rd_kafka_error_t* error) const noexcept { rd_kafka_error_destroy(error); }
    void operator()(regex_t* pattern) const noexcept { regfree(pattern); }
    void operator()(const rd_kafka_metadata_t* metadata) const noexcept {
      rd_kafka_metadata_destroy(metadata);
    }
    void operator()(rd_kafka_message_t* message) const noexcept {
      rd_kafka_message_destroy(message);
    }
    void operator()(rd_kafka_topic_partition_list_t* list) const noexcept {
      rd_kafka_topic_partition_list_destroy(list);
    }
    void operator()(rd_kafka_t* consumer) const noexcept {
      rd_kafka_consumer_close(consumer);
      rd_kafka_destroy(consumer);
    }
  };
  template <class T>
  using Owned = std::unique_ptr<T, Free>;

 public:
  using Partition = std::pair<std::string, std::int32_t>;
  using Offsets = std::map<Partition, std::int64_t>;

  struct Commit {
    std::int64_t offset;  // Negative if there is none.
    std::string mark;
  };

  /// Throws `InvalidArgument` for a wrong property.
  KafkaClient(const std::string& brokers, const std::string& group,
              std::map<std::string, std::string> properties) {
    properties.insert({{"queued.max.messages.kbytes", "16384"},
                       {"queued.min.messages", "50000"},
                       {"fetch.wait.max.ms", "100"}});
    for (const auto& [name, value] : {std::pair{"bootstrap.servers", brokers.c_str()},
                                      {"group.id", group.c_str()},
                                      {"enable.auto.commit", "false"},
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

  KafkaClient(const KafkaClient&) = delete;
  KafkaClient& operator=(const KafkaClient&) = delete;
  ~KafkaClient() = default;

  /// Of one topic, or of those that a pattern starting with `^` matches. Throws `InvalidArgument`
  /// for a topic that is not there.
  [[nodiscard]] std::vector<Partition> partitions_of(const std::string& name) const {
    regex_t compiled;
    Owned<regex_t> pattern;
    Owned<rd_kafka_topic_t> only;
    if (!name.starts_with('^')) {
      only.reset(rd_kafka_topic_new(consumer_.get(), name.c_str(), nullptr));
    } else if (regcomp(&compiled, name.c_str(), REG_EXTENDED | REG_NOSUB) == 0) {
      pattern.reset(&compiled);
    }
    if (!only && !pattern) throw InvalidArgument{"Kafka: " + name + " is not a topic's name"};
    const rd_kafka_metadata_t* answer = nullptr;
    check(rd_kafka_metadata(consumer_.get(), pattern ? 1 : 0, only.get(), &answer, timeout_ms));
    const Owned<const rd_kafka_metadata_t> metadata{answer};
    std::vector<Partition> partitions;
    for (int at = 0; at < metadata->topic_cnt; ++at) {
      const rd_kafka_metadata_topic_t& topic = metadata->topics[at];
      if (pattern && regexec(pattern.get(), topic.topic, 0, nullptr, 0) != 0) continue;
      if (only && topic.err != RD_KAFKA_RESP_ERR_NO_ERROR &&
          topic.err != RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE) {
        throw InvalidArgument{"Kafka topic " + name + ": " + rd_kafka_err2str(topic.err)};
      }
      for (int each = 0; each < topic.partition_cnt; ++each) {
        partitions.emplace_back(topic.topic, topic.partitions[each].id);
      }
    }
    return partitions;
  }

  /// Joins the group, which shares out the partitions.
  void subscribe(const std::vector<std::string>& topics) {
    Offsets any;
    for (const std::string& topic : topics) any[{topic, RD_KAFKA_PARTITION_UA}] = 0;
    check(rd_kafka_subscribe(consumer_.get(), list_of(any).get()));
  }

  /// Adds partitions to read, from the given offsets, without joining the group.
  void assign(const Offsets& starts) {
    const Owned<rd_kafka_error_t> error{
        rd_kafka_incremental_assign(consumer_.get(), list_of(starts).get())};
    if (error) check(rd_kafka_error_code(error.get()));
  }

  [[nodiscard]] std::set<Partition> assignment() const {
    rd_kafka_topic_partition_list_t* answer = nullptr;
    check(rd_kafka_assignment(consumer_.get(), &answer));
    const Owned<rd_kafka_topic_partition_list_t> list{answer};
    std::set<Partition> partitions;
    for (int at = 0; at < list->cnt; ++at) {
      partitions.emplace(list->elems[at].topic, list->elems[at].partition);
    }
    return partitions;
  }

  /// A message, the end of a partition, or else null.
  [[nodiscard]] Owned<rd_kafka_message_t> poll(int milliseconds) {
    Owned<rd_kafka_message_t> message{rd_kafka_consumer_poll(consumer_.get(), milliseconds)};
    if (!failure_.empty() && !message) throw Unavailable{"Kafka: " + std::exchange(failure_, {})};
    if (message && message->err != RD_KAFKA_RESP_ERR_NO_ERROR &&
        message->err != RD_KAFKA_RESP_ERR__PARTITION_EOF) {
      throw Unavailable{std::string{"Kafka: "} + rd_kafka_message_errstr(message.get())};
    }
    return message;
  }

  /// As the last fetch showed it. Negative if it is not known.
  [[nodiscard]] std::int64_t oldest_offset(const Partition& partition) const {
    std::int64_t oldest = -1;
    std::int64_t end = 0;
    rd_kafka_get_watermark_offsets(consumer_.get(), partition.first.c_str(), partition.second,
                                   &oldest, &end);
    return oldest;
  }

  [[nodiscard]] std::int64_t end_offset(const Partition& partition) const {
    std::int64_t oldest = 0;
    std::int64_t end = 0;
    check(rd_kafka_query_watermark_offsets(consumer_.get(), partition.first.c_str(),
                                           partition.second, &oldest, &end, timeout_ms));
    return end;
  }

  [[nodiscard]] Commit committed(const Partition& partition) const {
    const auto list = list_of({{partition, RD_KAFKA_OFFSET_INVALID}});
    check(rd_kafka_committed(consumer_.get(), list.get(), timeout_ms));
    const rd_kafka_topic_partition_t& found = *list->elems;
    if (found.metadata == nullptr) return {found.offset, {}};
    return {found.offset, {static_cast<const char*>(found.metadata), found.metadata_size}};
  }

  /// In the background; closing waits for it. If it fails, messages are only read again.
  void commit(const Offsets& offsets, std::string mark) {
    const auto list = list_of(offsets);
    const std::span entries{list->elems, offsets.size()};
    for (rd_kafka_topic_partition_t& entry : entries) {
      entry.metadata = mark.data();
      entry.metadata_size = std::min(mark.size(), longest_metadata);
    }
    rd_kafka_commit(consumer_.get(), list.get(), 1);
    // Otherwise librdkafka would free it.
    for (rd_kafka_topic_partition_t& entry : entries) entry.metadata = nullptr;
  }

 private:
  static constexpr int timeout_ms = 10'000;
  static constexpr std::size_t longest_metadata = 4096;  // A broker's default.

  static void check(rd_kafka_resp_err_t error) {
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) {
      throw Unavailable{std::string{"Kafka: "} + rd_kafka_err2str(error)};
    }
  }

  static Owned<rd_kafka_topic_partition_list_t> list_of(const Offsets& offsets) {
    Owned<rd_kafka_topic_partition_list_t> list{rd_kafka_topic_partition_list_new(1)};
    for (const auto& [partition, offset] : offsets) {
      rd_kafka_topic_partition_list_add(list.get(), partition.first.c_str(), partition.second)
          ->offset = offset;
    }
    return list;
  }

  std::string failure_;  // Set by librdkafka, from within `poll`.
  Owned<rd_kafka_t> consumer_;
};

}  // namespace cachewright::detail::cdc
