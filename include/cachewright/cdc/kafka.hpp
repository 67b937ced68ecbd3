#pragma once

// CDC messages from Kafka. Needs librdkafka: link `cachewright::kafka`.

#include <map>

#include "cachewright/cdc.hpp"
#include "cachewright/cdc/kafka/client.hpp"

namespace cachewright {

struct KafkaOptions {
  /// `host:port`, separated by commas.
  std::string brokers;
  std::vector<std::string> topics;
  /// Consumers of one group share the partitions. By default that is `cachewright`, but a consumer
  /// with a cache that has no shared tier reads every partition itself.
  std::string group{};
  /// More of librdkafka's properties, such as those for TLS and SASL.
  std::map<std::string, std::string> properties{};
};

/// Resumes from its group's offsets, and for a new group starts at the oldest message. With no
/// `group` and no shared tier to keep up to date, it starts at the present and clears the caches.
class KafkaSource final : public detail::cdc::ChangeSource {
 public:
  /// Throws `InvalidArgument` for a wrong property or topic, and `Unavailable` if no broker
  /// answers.
  KafkaSource(const KafkaOptions& options, MessageFormat format)
      : topics_{options.topics},
        has_own_group_{!options.group.empty()},
        decoder_{format},
        client_{options.brokers, has_own_group_ ? options.group : "cachewright",
                options.properties} {
    detail::require(!topics_.empty(), "a Kafka source needs a topic");
    for (const std::string& topic : topics_) static_cast<void>(client_.partitions_of(topic));
  }

  Flow poll(detail::cdc::ChangeSink& sink, Duration wait) override {
    if (role_ == Role::undecided) start(sink);
    if (role_ != Role::member && detail::coarse_now() >= next_search_) add_new_partitions();
    const auto message = client_.poll(static_cast<int>(wait.count()));
    if (!message) return Flow::idle;
    const Partition partition{rd_kafka_topic_name(message->rkt), message->partition};
    const auto where = [&] {
      return partition.first + ", partition " + std::to_string(partition.second) + ", offset " +
             std::to_string(message->offset);
    };
    const auto [place, is_new] = next_offsets_.try_emplace(partition, 0);
    std::int64_t& next = place->second;
    try {
      if (is_new) next = resume(partition, sink);
      if (message->offset != next && follows_a_loss(partition, message->offset, next)) {
        sink.on_doubt(nullptr, where() + ": earlier messages were deleted unread");
      }
    } catch (const Unavailable& error) {  // The message will not come again.
      sink.on_doubt(nullptr, where() + ": the group's offset is unknown: " + error.what());
    }
    // The end-of-partition event is checked too: it reveals a loss even if no message follows.
    const bool is_end = message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (!is_end) {
      decoder_.decode({{static_cast<const char*>(message->payload), message->len},
                       {static_cast<const char*>(message->key), message->key_len},
                       partition.first},
                      sink, where);
    }
    next = message->offset + (is_end ? 0 : 1);
    return Flow::delivered;
  }

  void acknowledge(bool is_last) override {
    if (role_ == Role::listener || (!is_last && detail::coarse_now() < next_commit_)) return;
    next_commit_ = detail::after(detail::coarse_now(), Duration{1000});
    if (role_ == Role::member) {
      const std::set<Partition> own = client_.assignment();
      std::erase_if(next_offsets_, [&](const auto& each) { return !own.contains(each.first); });
    }
    if (!next_offsets_.empty()) client_.commit(next_offsets_, mark_);
  }

  [[nodiscard]] bool may_omit_statements() const override { return true; }
  void keep_mark(const std::string& mark) override { mark_ = mark; }

 private:
  using Client = detail::cdc::KafkaClient;
  using Partition = Client::Partition;

  enum class Role : std::uint8_t {
    undecided,
    member,    // Reads the partitions that its group gives it.
    listener,  // Reads them all from the present, and leaves no trace in the group.
    reader,    // Reads them all from the group's offsets, for the sake of a shared tier.
  };

  static constexpr Duration search_period{10'000};

  void start(detail::cdc::ChangeSink& sink) {
    if (has_own_group_ || !sink.has_private_cache()) {
      client_.subscribe(topics_);
      role_ = Role::member;
      return;
    }
    const bool resumes = sink.has_shared_tier();
    Client::Offsets starts;
    for (const std::string& topic : topics_) {
      for (const Partition& partition : client_.partitions_of(topic)) {
        starts[partition] = resumes ? resume(partition, sink) : client_.end_offset(partition);
      }
    }
    assign(starts);
    role_ = resumes ? Role::reader : Role::listener;
    sink.on_private_doubt("the consumer has started, and does not read earlier messages");
  }

  /// Looks for partitions that were added since the start. Only group members are given those
  /// automatically.
  void add_new_partitions() try {
    Client::Offsets starts;
    for (const std::string& topic : topics_) {
      for (const Partition& partition : client_.partitions_of(topic)) {
        if (!next_offsets_.contains(partition)) starts[partition] = 0;
      }
    }
    assign(starts);
  } catch (const Error&) {
    next_search_ = detail::after(detail::coarse_now(), search_period);
    throw;
  }

  /// Where a start offset has been deleted, reading begins at the oldest message.
  void assign(const Client::Offsets& starts) {
    if (!starts.empty()) client_.assign(starts);
    next_offsets_.insert(starts.begin(), starts.end());
    next_search_ = detail::after(detail::coarse_now(), search_period);
  }

  /// Returns the offset that the group has reached.
  std::int64_t resume(const Partition& partition, detail::cdc::ChangeSink& sink) {
    const Client::Commit commit = client_.committed(partition);
    if (!commit.mark.empty()) sink.on_resume(commit.mark);
    next_commit_ = 0;
    return std::max<std::int64_t>(commit.offset, 0);
  }

  /// Whether messages were deleted before they were read. A gap in the offsets does not prove that:
  /// transactions, compaction and another member's reading also leave gaps.
  [[nodiscard]] bool follows_a_loss(const Partition& partition, std::int64_t offset,
                                    std::int64_t expected) const {
    std::int64_t oldest = client_.oldest_offset(partition);
    if (oldest < 0) oldest = offset;
    if (role_ != Role::member) return oldest > expected || offset < expected;
    return oldest > expected && client_.committed(partition).offset < oldest;
  }

  std::vector<std::string> topics_;
  bool has_own_group_;
  detail::cdc::MessageDecoder decoder_;
  Client client_;
  Role role_ = Role::undecided;
  Client::Offsets next_offsets_;
  std::string mark_;
  Instant next_commit_ = 0;
  Instant next_search_ = 0;
};

}  // namespace cachewright
