#pragma once

// CDC messages from RabbitMQ. Needs rabbitmq-c and OpenSSL: link `cachewright::rabbitmq`.
//
// A broker does not say that it has dropped messages. So the source leaves its last transient
// message unacknowledged, as a witness. When the connection ends, that goes back to the head of the
// queue, where a restart, a purge, a deletion, expiry and overflow all take it first. A consumer
// that connects and does not find it there clears the caches.

#include "cachewright/cdc.hpp"
#include "cachewright/cdc/rabbitmq/backlog.hpp"

namespace cachewright {

/// A consumer of one queue, which must exist. Several share its messages, unless one has a cache
/// with no shared tier: that one needs a queue of its own.
class RabbitMqSource final : public detail::cdc::ChangeSource {
 public:
  /// Connects to `amqp://user:password@host[:port][/virtual host]`. With `amqps://` it verifies the
  /// broker's certificate and name, and takes PEM files as the parameters `ca`, `cert` and `key`.
  ///
  /// Throws `InvalidArgument` for a wrong URL, certificate, credentials or queue, and `Unavailable`
  /// if the broker cannot be reached. After that it reconnects by itself.
  RabbitMqSource(std::string_view url, std::string queue, MessageFormat format)
      : channel_{url, std::move(queue)}, decoder_{format} {
    channel_.open();
    static_cast<void>(channel_.count());
  }

  Flow poll(detail::cdc::ChangeSink& sink, Duration wait) override {
    if (!channel_.is_open()) {
      link_ = {};
      channel_.open();
    }
    if (link_.stage == Stage::unchecked) check_for_a_gap(sink);
    if (link_.stage == Stage::clearing) return Flow::idle;
    if (link_.stage == Stage::checked) {
      channel_.subscribe(sink.has_private_cache());
      link_.stage = Stage::subscribed;
    }
    if (detail::coarse_now() >= link_.next_count) {
      link_.next_count = detail::after(detail::coarse_now(), count_period);
      if (link_.backlog.note(channel_.count())) report_loss(sink);
    }
    const bool has_come = channel_.receive(wait, [&](const Delivery& each) { read(each, sink); });
    return has_come ? Flow::delivered : Flow::idle;
  }

  void acknowledge(bool /*is_last*/) override {
    if (!channel_.is_open()) return;
    if (link_.stage == Stage::clearing) link_.stage = Stage::checked;
    const std::uint64_t settled = link_.received - (link_.is_last_transient ? 1 : 0);
    if (settled > link_.settled) channel_.acknowledge(link_.settled = settled);
    if (link_.received == link_.settled) return;
    if (std::exchange(link_.witness, link_.received) != link_.received) {
      witness_digest_ = link_.last_digest;
      link_.witness_since = detail::coarse_now();
    } else if (detail::coarse_now() > detail::after(link_.witness_since, longest_hold)) {
      channel_.give_back(link_.settled = link_.received);  // It comes straight back.
    }
  }

  [[nodiscard]] bool may_omit_statements() const override { return true; }

 private:
  using Delivery = detail::cdc::RabbitMqChannel::Delivery;

  /// Nothing is taken from the queue until a clearing has been applied. If the process ended
  /// before that, its successor would mistake what it had taken for a witness.
  enum class Stage : std::uint8_t { unchecked, clearing, checked, subscribed };

  /// What holds for one connection. Messages are known by their delivery tags.
  struct Link {
    Stage stage = Stage::unchecked;
    std::uint64_t received = 0;
    std::uint64_t settled = 0;
    bool is_last_transient = false;
    std::size_t last_digest = 0;
    std::uint64_t witness = 0;
    Instant witness_since = 0;
    detail::cdc::Backlog backlog{};
    Instant next_count = 0;
  };

  static constexpr Duration count_period{500};
  static constexpr Duration longest_hold{600'000};  // A broker's `consumer_timeout` is 30 minutes.

  void check_for_a_gap(detail::cdc::ChangeSink& sink) {
    const std::string shared = "another process may have taken messages from " + channel_.queue();
    if (channel_.count().consumers > 0) {
      // That consumer has seen to any gap, for the tiers that it can reach.
      if (!sink.has_private_cache()) {
        link_.stage = Stage::checked;
        return;
      }
      sink.on_private_doubt(shared);
      throw InvalidArgument{"the RabbitMQ queue " + channel_.queue() +
                            " has another consumer; a cache with no shared tier needs every "
                            "message, so give each process a queue of its own"};
    }
    if (find_witness(sink)) {
      link_.stage = Stage::checked;
      if (link_.last_digest != witness_digest_) sink.on_private_doubt(shared);
    } else {
      link_.stage = Stage::clearing;
      report_loss(sink);
    }
  }

  bool find_witness(detail::cdc::ChangeSink& sink) {
    bool is_there = false;
    // A stream refuses this, so after a failure one attempt goes without.
    if (std::exchange(has_fetch_failed_, !has_fetch_failed_)) return false;
    channel_.fetch_first([&](const Delivery& first) {
      is_there = first.is_redelivered && first.is_transient;
      if (is_there) return read(first, sink);
      channel_.acknowledge(first.tag);  // The clearing covers it, whoever makes that.
      link_.received = link_.settled = first.tag;
    });
    has_fetch_failed_ = false;
    return is_there;
  }

  void report_loss(detail::cdc::ChangeSink& sink) {
    sink.on_doubt(nullptr, "RabbitMQ may have dropped messages of " + channel_.queue());
  }

  void read(const Delivery& delivery, detail::cdc::ChangeSink& sink) {
    // Debezium Server puts the topic's name in the routing key or else in the exchange.
    const auto dots = [](std::string_view name) { return std::ranges::count(name, '.'); };
    const std::string_view topic = dots(delivery.exchange) > dots(delivery.routing_key)
                                       ? delivery.exchange
                                       : delivery.routing_key;
    decoder_.decode({.value = delivery.body, .topic = topic}, sink, [&] {
      return channel_.queue() + ", delivery " + std::to_string(delivery.tag);
    });
    link_.received = delivery.tag;
    link_.is_last_transient = delivery.is_transient;
    link_.last_digest = std::hash<std::string_view>{}(delivery.body);
    link_.backlog.note_delivery();
  }

  detail::cdc::RabbitMqChannel channel_;
  detail::cdc::MessageDecoder decoder_;
  Link link_;
  std::optional<std::size_t> witness_digest_;  // Of the one that this source left.
  bool has_fetch_failed_ = false;
};

}  // namespace cachewright
