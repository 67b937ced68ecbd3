#pragma once

// CDC messages from RabbitMQ. Needs rabbitmq-c and OpenSSL: link `cachewright::rabbitmq`.
//
// A broker does not report that it has dropped messages. To detect that, the source holds its last
// transient message: it leaves it unacknowledged. When the connection ends, the held message goes
// back to the head of the queue, where a restart, a purge, a deletion, expiry and overflow all drop
// it first. A consumer that connects and does not find it there clears the caches.

#include "cachewright/cdc.hpp"
#include "cachewright/cdc/rabbitmq/loss_detector.hpp"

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
      state_ = {};
      channel_.open();
    }
    if (state_.stage == Stage::unchecked) check_for_a_gap(sink);
    if (state_.stage == Stage::clearing) return Flow::idle;
    if (state_.stage == Stage::checked) {
      channel_.subscribe(sink.has_private_cache());
      state_.stage = Stage::subscribed;
    }
    if (detail::coarse_now() >= state_.next_count) {
      state_.next_count = detail::after(detail::coarse_now(), count_period);
      if (state_.loss_detector.note(channel_.count())) report_loss(sink);
    }
    const bool has_come =
        channel_.receive(wait, [&](const ReceivedMessage& each) { read(each, sink); });
    return has_come ? Flow::delivered : Flow::idle;
  }

  void acknowledge(bool /*is_last*/) override {
    if (!channel_.is_open()) return;
    if (state_.stage == Stage::clearing) state_.stage = Stage::checked;
    const std::uint64_t settled = state_.received - (state_.is_last_transient ? 1 : 0);
    if (settled > state_.settled) channel_.acknowledge(state_.settled = settled);
    if (state_.received == state_.settled) return;
    if (std::exchange(state_.held_tag, state_.received) != state_.received) {
      held_digest_ = state_.last_digest;
      state_.held_since = detail::coarse_now();
    } else if (detail::coarse_now() > detail::after(state_.held_since, longest_hold)) {
      channel_.give_back(state_.settled = state_.received);  // It comes straight back.
    }
  }

  [[nodiscard]] bool may_omit_statements() const override { return true; }

 private:
  using ReceivedMessage = detail::cdc::RabbitMqChannel::ReceivedMessage;

  /// While the stage is `clearing`, nothing is taken from the queue. If the process ended before
  /// the caches were cleared, the next consumer would mistake a message that it had taken for the
  /// held one, and would not clear them.
  enum class Stage : std::uint8_t { unchecked, clearing, checked, subscribed };

  /// Reset for each new connection. Messages are identified by their delivery tags.
  struct ConnectionState {
    Stage stage = Stage::unchecked;
    std::uint64_t received = 0;
    std::uint64_t settled = 0;
    bool is_last_transient = false;
    std::size_t last_digest = 0;
    std::uint64_t held_tag = 0;
    Instant held_since = 0;
    detail::cdc::LossDetector loss_detector{};
    Instant next_count = 0;
  };

  static constexpr Duration count_period{500};
  static constexpr Duration longest_hold{600'000};  // A broker's `consumer_timeout` is 30 minutes.

  void check_for_a_gap(detail::cdc::ChangeSink& sink) {
    const std::string shared = "another process may have taken messages from " + channel_.queue();
    if (channel_.count().consumers > 0) {
      // The other consumer has already dealt with any lost messages, but only in shared tiers.
      if (!sink.has_private_cache()) {
        state_.stage = Stage::checked;
        return;
      }
      sink.on_private_doubt(shared);
      throw InvalidArgument{"the RabbitMQ queue " + channel_.queue() +
                            " has another consumer; a cache with no shared tier needs every "
                            "message, so give each process a queue of its own"};
    }
    if (find_held_message(sink)) {
      state_.stage = Stage::checked;
      if (state_.last_digest != held_digest_) sink.on_private_doubt(shared);
    } else {
      state_.stage = Stage::clearing;
      report_loss(sink);
    }
  }

  bool find_held_message(detail::cdc::ChangeSink& sink) {
    bool is_there = false;
    // A RabbitMQ stream refuses `basic.get`. So after a failure, the next attempt skips the fetch
    // and reports that there is no held message.
    if (std::exchange(has_fetch_failed_, !has_fetch_failed_)) return false;
    channel_.fetch_first([&](const ReceivedMessage& first) {
      is_there = first.is_redelivered && first.is_transient;
      if (is_there) return read(first, sink);
      channel_.acknowledge(first.tag);  // The caches will be cleared, by this consumer or the next.
      state_.received = state_.settled = first.tag;
    });
    has_fetch_failed_ = false;
    return is_there;
  }

  void report_loss(detail::cdc::ChangeSink& sink) {
    sink.on_doubt(nullptr, "RabbitMQ may have dropped messages of " + channel_.queue());
  }

  void read(const ReceivedMessage& delivery, detail::cdc::ChangeSink& sink) {
    // Debezium Server puts the topic's name in the routing key or else in the exchange.
    const auto dots = [](std::string_view name) { return std::ranges::count(name, '.'); };
    const std::string_view topic = dots(delivery.exchange) > dots(delivery.routing_key)
                                       ? delivery.exchange
                                       : delivery.routing_key;
    decoder_.decode({.value = delivery.body, .topic = topic}, sink, [&] {
      return channel_.queue() + ", delivery " + std::to_string(delivery.tag);
    });
    state_.received = delivery.tag;
    state_.is_last_transient = delivery.is_transient;
    state_.last_digest = std::hash<std::string_view>{}(delivery.body);
    state_.loss_detector.note_delivery();
  }

  detail::cdc::RabbitMqChannel channel_;
  detail::cdc::MessageDecoder decoder_;
  ConnectionState state_;
  std::optional<std::size_t> held_digest_;  // A hash of the message that this source last held.
  bool has_fetch_failed_ = false;
};

}  // namespace cachewright
