#pragma once

// CDC messages from RabbitMQ. Needs rabbitmq-c: link `cachewright::rabbitmq`.

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#endif
#include <sys/time.h>

#include "cachewright/cdc.hpp"

namespace cachewright {

/// A consumer of one queue, which must exist. Several share its messages.
class RabbitMqSource final : public detail::cdc::ChangeSource {
 public:
  /// Connects to `amqp://user:password@host[:port][/virtual host]`.
  ///
  /// Throws `InvalidArgument` for a wrong URL, credentials or queue, and `Unavailable` if the
  /// broker cannot be reached. After that it reconnects by itself.
  RabbitMqSource(std::string_view url, std::string queue, MessageFormat format)
      : url_{url, "RabbitMQ"}, queue_{std::move(queue)}, decoder_{format} {
    if (url_.scheme != "amqp") url_.refuse("the scheme must be amqp://");
    if (url_.endpoints.size() != 1) url_.refuse("it needs one host");
    if (url_.user.empty() || !url_.password) url_.refuse("it needs a user and a password");
    if (!url_.parameters.empty()) url_.refuse("it takes no parameters");
    detail::require(!queue_.empty() && queue_.size() < 256, "a queue's name has 1 to 255 bytes");
    broker_ = url_.endpoints.front().or_port(5672);
    connect();
  }

  Flow poll(detail::cdc::ChangeSink& sink, Duration wait) override {
    if (!connection_) connect();
    if (std::exchange(has_gap_, false))
      sink.on_doubt(nullptr, queue_ + " was gone, perhaps with messages");
    amqp_maybe_release_buffers(connection_.get());
    amqp_envelope_t envelope;
    timeval patience = detail::to_timeval(wait);
    const amqp_rpc_reply_t reply = amqp_consume_message(connection_.get(), &envelope, &patience, 0);
    if (reply.library_error == AMQP_STATUS_TIMEOUT) return Flow::idle;
    has_gap_ = reply.library_error == AMQP_STATUS_UNEXPECTED_STATE && is_cancelled();
    check(reply);
    const std::unique_ptr<amqp_envelope_t, Free> owned{&envelope};
    decoder_.decode({text_of(envelope.message.body)}, sink,
                    [&] { return queue_ + ", delivery " + std::to_string(envelope.delivery_tag); });
    unacknowledged_ = envelope.delivery_tag;
    return Flow::delivered;
  }

  void acknowledge(bool /*is_last*/) override {
    if (unacknowledged_ == 0) return;
    check(amqp_basic_ack(connection_.get(), channel, std::exchange(unacknowledged_, 0), 1));
  }

 private:
  static constexpr amqp_channel_t channel = 1;
  static constexpr std::uint16_t prefetch = 8192;
  static constexpr int heartbeat_seconds = 30;

  struct Free {
    void operator()(amqp_envelope_t* envelope) const noexcept { amqp_destroy_envelope(envelope); }
    void operator()(amqp_connection_state_t connection) const noexcept {
      // Without the closing handshake, the broker may drop the last acknowledgement.
      if (amqp_get_sockfd(connection) >= 0) amqp_connection_close(connection, AMQP_REPLY_SUCCESS);
      amqp_destroy_connection(connection);
    }
  };

  static std::string_view text_of(amqp_bytes_t bytes) noexcept {
    return {static_cast<const char*>(bytes.bytes), bytes.len};
  }

  /// Reads the frame that came in place of a message.
  bool is_cancelled() {
    amqp_frame_t frame;
    timeval no_wait{};
    return amqp_simple_wait_frame_noblock(connection_.get(), &frame, &no_wait) == AMQP_STATUS_OK &&
           frame.frame_type == AMQP_FRAME_METHOD &&
           frame.payload.method.id == AMQP_BASIC_CANCEL_METHOD;
  }

  void connect() {
    connection_.reset(amqp_new_connection());
    amqp_connection_state_t connection = connection_.get();
    amqp_socket_t* socket = connection != nullptr ? amqp_tcp_socket_new(connection) : nullptr;
    if (socket == nullptr) throw std::bad_alloc{};
    timeval patience = detail::to_timeval(std::chrono::seconds{5});
    amqp_set_rpc_timeout(connection, &patience);
    check(amqp_socket_open_noblock(socket, broker_.host.c_str(), broker_.port, &patience));
    // Or the broker would not say that the queue is gone, and the consumer would idle for ever.
    amqp_table_entry_t notify{amqp_cstring_bytes("consumer_cancel_notify"),
                              {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}};
    amqp_table_entry_t capabilities{amqp_cstring_bytes("capabilities"),
                                    {AMQP_FIELD_KIND_TABLE, {.table = {1, &notify}}}};
    const amqp_table_t properties{1, &capabilities};
    check(amqp_login_with_properties(connection, url_.path.empty() ? "/" : url_.path.c_str(), 0,
                                     AMQP_DEFAULT_FRAME_SIZE, heartbeat_seconds, &properties,
                                     AMQP_SASL_METHOD_PLAIN, url_.user.c_str(),
                                     url_.password->c_str()));
    amqp_channel_open(connection, channel);
    check(amqp_get_rpc_reply(connection));
    amqp_basic_qos(connection, channel, 0, prefetch, 0);
    check(amqp_get_rpc_reply(connection));
    amqp_basic_consume(connection, channel, amqp_cstring_bytes(queue_.c_str()), amqp_empty_bytes, 0,
                       0, 0, amqp_empty_table);
    check(amqp_get_rpc_reply(connection));
  }

  void check(int status) {
    if (status != AMQP_STATUS_OK) fail<Unavailable>(amqp_error_string2(status));
  }

  void check(const amqp_rpc_reply_t& reply) {
    if (reply.reply_type == AMQP_RESPONSE_NORMAL) return;
    if (reply.reply_type != AMQP_RESPONSE_SERVER_EXCEPTION) {
      fail<Unavailable>(amqp_error_string2(reply.library_error));
    }
    const auto fail_for = [&](const auto* closing) {
      const std::string cause{text_of(closing->reply_text)};
      has_gap_ = has_gap_ || closing->reply_code == AMQP_NOT_FOUND;
      if (closing->reply_code == AMQP_CONNECTION_FORCED) fail<Unavailable>(cause);
      fail<InvalidArgument>(cause);
    };
    if (reply.reply.id == AMQP_CHANNEL_CLOSE_METHOD) {
      fail_for(static_cast<const amqp_channel_close_t*>(reply.reply.decoded));
    } else if (reply.reply.id == AMQP_CONNECTION_CLOSE_METHOD) {
      fail_for(static_cast<const amqp_connection_close_t*>(reply.reply.decoded));
    }
    fail<Unavailable>("an unexpected answer");
  }

  /// The broker delivers again what was not acknowledged.
  template <class Failure>
  [[noreturn]] void fail(const std::string& cause) {
    amqp_destroy_connection(connection_.release());
    unacknowledged_ = 0;
    throw Failure{"RabbitMQ at " + broker_.name() + ": " + cause};
  }

  detail::Url url_;
  detail::Endpoint broker_;
  std::string queue_;
  detail::cdc::MessageDecoder decoder_;
  std::unique_ptr<std::remove_pointer_t<amqp_connection_state_t>, Free> connection_;
  std::uint64_t unacknowledged_ = 0;
  bool has_gap_ = false;
};

}  // namespace cachewright
