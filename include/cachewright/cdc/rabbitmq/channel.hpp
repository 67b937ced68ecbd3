#pragma once

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/ssl_socket.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#endif
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/time.h>

#include <memory>

#include "cachewright/codec/url.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright::detail::cdc {

struct RabbitMqAddress {
  explicit RabbitMqAddress(std::string_view text) {
    Url url{text, "RabbitMQ"};
    const bool is_secure = url.scheme == "amqps";
    if (!is_secure && url.scheme != "amqp") url.refuse("the scheme must be amqp:// or amqps://");
    if (url.endpoints.size() != 1) url.refuse("it needs one host");
    if (url.user.empty() || !url.password) url.refuse("it needs a user and a password");
    tls = url.take_tls(is_secure);
    if (!url.parameters.empty()) url.refuse("the only parameters are ca, cert and key");
    broker = url.endpoints.front().or_port(is_secure ? 5671 : 5672);
    user = url.user;
    password = *url.password;
    virtual_host = url.path.empty() ? "/" : url.path;
  }

  Endpoint broker;
  std::optional<TlsFiles> tls;
  std::string user;
  std::string password;
  std::string virtual_host;
};

/// A connection with one channel, for one queue. Calls throw `InvalidArgument` if the broker
/// refuses them and otherwise `Unavailable`, and leave it closed: the broker then delivers again
/// what was not acknowledged.
class RabbitMqChannel {
 public:
  /// Its text is valid during the call that it is passed to.
  struct ReceivedMessage {
    std::uint64_t tag;
    std::string_view body;
    std::string_view exchange;
    std::string_view routing_key;
    bool is_redelivered;
    bool is_transient;
  };

  struct Counts {
    std::uint32_t waiting;  // Messages that no consumer has been sent.
    std::uint32_t consumers;
  };

  RabbitMqChannel(std::string_view url, std::string queue)
      : address_{url}, queue_{std::move(queue)} {
    require(!queue_.empty() && queue_.size() < 256, "a queue's name has 1 to 255 bytes");
  }

  [[nodiscard]] const std::string& queue() const noexcept { return queue_; }
  [[nodiscard]] bool is_open() const noexcept { return connection_ != nullptr; }

  void open() {
    connection_.reset(amqp_new_connection());
    if (!connection_) throw std::bad_alloc{};
    amqp_socket_t* socket = address_.tls ? amqp_ssl_socket_new(get()) : amqp_tcp_socket_new(get());
    if (socket == nullptr) fail<Unavailable>("cannot make a socket");
    if (address_.tls) set_up_tls(socket, *address_.tls);
    timeval limit = to_timeval(std::chrono::seconds{5});
    amqp_set_rpc_timeout(get(), &limit);
    const Endpoint& broker = address_.broker;
    const int status = amqp_socket_open_noblock(socket, broker.host.c_str(), broker.port, &limit);
    if (status == AMQP_STATUS_SSL_PEER_VERIFY_FAILED ||
        status == AMQP_STATUS_SSL_HOSTNAME_VERIFY_FAILED) {
      fail<InvalidArgument>("its certificate is not trusted, or is not for that host");
    }
    check(status);
    // Or the broker would not say that the queue is gone, and the consumer would idle for ever.
    amqp_table_entry_t notify{amqp_cstring_bytes("consumer_cancel_notify"),
                              {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}};
    amqp_table_entry_t capabilities{amqp_cstring_bytes("capabilities"),
                                    {AMQP_FIELD_KIND_TABLE, {.table = {1, &notify}}}};
    const amqp_table_t properties{1, &capabilities};
    check(amqp_login_with_properties(
        get(), address_.virtual_host.c_str(), 0, AMQP_DEFAULT_FRAME_SIZE, heartbeat_seconds,
        &properties, AMQP_SASL_METHOD_PLAIN, address_.user.c_str(), address_.password.c_str()));
    amqp_channel_open(get(), channel);
    check(amqp_get_rpc_reply(get()));
  }

  [[nodiscard]] Counts count() {
    const auto* found = amqp_queue_declare(get(), channel, name(), 1, 0, 0, 0, amqp_empty_table);
    check(amqp_get_rpc_reply(get()));
    return {found->message_count, found->consumer_count};
  }

  /// Passes the queue's first message to `take`, if it has one.
  template <class Take>
  void fetch_first(Take take) {
    const amqp_rpc_reply_t reply = amqp_basic_get(get(), channel, name(), 0);
    check(reply);
    if (reply.reply.id != AMQP_BASIC_GET_OK_METHOD) return;
    const auto* head = static_cast<const amqp_basic_get_ok_t*>(reply.reply.decoded);
    amqp_message_t message;
    check(amqp_read_message(get(), channel, &message, 0));
    const std::unique_ptr<amqp_message_t, Free> owned{&message};
    take(to_received_message(*head, message));
  }

  void subscribe(bool is_exclusive) {
    amqp_basic_qos(get(), channel, 0, prefetch, 0);
    check(amqp_get_rpc_reply(get()));
    amqp_basic_consume(get(), channel, name(), amqp_empty_bytes, 0, 0, is_exclusive ? 1 : 0,
                       amqp_empty_table);
    check(amqp_get_rpc_reply(get()));
  }

  /// Passes the subscription's next message to `take`, or returns false after `wait`.
  template <class Take>
  bool receive(Duration wait, Take take) {
    amqp_maybe_release_buffers(get());
    amqp_envelope_t envelope;
    timeval limit = to_timeval(wait);
    const amqp_rpc_reply_t reply = amqp_consume_message(get(), &envelope, &limit, 0);
    if (reply.library_error == AMQP_STATUS_TIMEOUT) return false;
    if (reply.library_error == AMQP_STATUS_UNEXPECTED_STATE) {
      fail<Unavailable>("the broker is stopping, or " + queue_ + " was gone");
    }
    check(reply);
    const std::unique_ptr<amqp_envelope_t, Free> owned{&envelope};
    take(to_received_message(envelope, envelope.message));
    return true;
  }

  /// Acknowledges this message and all earlier ones.
  void acknowledge(std::uint64_t tag) { check(amqp_basic_ack(get(), channel, tag, 1)); }
  void give_back(std::uint64_t tag) { check(amqp_basic_reject(get(), channel, tag, 1)); }

 private:
  static constexpr amqp_channel_t channel = 1;
  static constexpr std::uint16_t prefetch = 8192;
  static constexpr int heartbeat_seconds = 30;

  struct Free {
    void operator()(amqp_envelope_t* envelope) const noexcept { amqp_destroy_envelope(envelope); }
    void operator()(amqp_message_t* message) const noexcept { amqp_destroy_message(message); }
    void operator()(amqp_connection_state_t connection) const noexcept {
      // Without the closing handshake, the broker may drop the last acknowledgement.
      if (amqp_get_sockfd(connection) >= 0) amqp_connection_close(connection, AMQP_REPLY_SUCCESS);
      amqp_destroy_connection(connection);
    }
  };

  [[nodiscard]] amqp_connection_state_t get() const noexcept { return connection_.get(); }
  [[nodiscard]] amqp_bytes_t name() const noexcept { return amqp_cstring_bytes(queue_.c_str()); }

  static std::string_view text_of(amqp_bytes_t bytes) noexcept {
    return {static_cast<const char*>(bytes.bytes), bytes.len};
  }

  template <class Head>
  static ReceivedMessage to_received_message(const Head& head,
                                             const amqp_message_t& message) noexcept {
    const bool is_persistent = (message.properties._flags & AMQP_BASIC_DELIVERY_MODE_FLAG) != 0 &&
                               message.properties.delivery_mode == AMQP_DELIVERY_PERSISTENT;
    return {head.delivery_tag,         text_of(message.body), text_of(head.exchange),
            text_of(head.routing_key), head.redelivered != 0, !is_persistent};
  }

  /// rabbitmq-c verifies the certificate and a host's name, but knows neither the system's
  /// authorities nor certificates for an address.
  void set_up_tls(amqp_socket_t* socket, const TlsFiles& files) {
    auto* context = static_cast<SSL_CTX*>(amqp_ssl_socket_get_context(socket));
    const auto demand = [&](bool is_done, const std::string& what) {
      ERR_clear_error();
      if (!is_done) fail<InvalidArgument>("TLS cannot use " + what);
    };
    const char* host = address_.broker.host.c_str();
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_CTX_get0_param(context), host) == 1) {
      amqp_ssl_socket_set_verify_hostname(socket, 0);
    }
    if (files.ca.empty()) {
      demand(SSL_CTX_set_default_verify_paths(context) == 1, "the system's authorities");
    } else {
      demand(amqp_ssl_socket_set_cacert(socket, files.ca.c_str()) == AMQP_STATUS_OK, files.ca);
    }
    if (files.cert.empty()) return;
    // The default would ask the terminal for an encrypted key's password.
    SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
    demand(amqp_ssl_socket_set_key(socket, files.cert.c_str(), files.key.c_str()) == AMQP_STATUS_OK,
           files.cert + " with " + files.key);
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

  template <class Failure>
  [[noreturn]] void fail(const std::string& cause) {
    amqp_destroy_connection(connection_.release());
    throw Failure{"RabbitMQ at " + address_.broker.name() + ": " + cause};
  }

  RabbitMqAddress address_;
  std::string queue_;
  std::unique_ptr<std::remove_pointer_t<amqp_connection_state_t>, Free> connection_;
};

}  // namespace cachewright::detail::cdc
