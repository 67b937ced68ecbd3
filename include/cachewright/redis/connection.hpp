#pragma once

#include <fcntl.h>
#include <hiredis/hiredis.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>
#include <string>
#include <system_error>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/redis/address.hpp"
#include "cachewright/redis/failures.hpp"
#include "cachewright/redis/host.hpp"
#include "cachewright/redis/protocol.hpp"
#include "cachewright/runtime/system.hpp"

namespace cachewright::detail::redis {

/// One authenticated, blocking connection. hiredis connects and parses; the socket is written
/// here, because hiredis would raise SIGPIPE.
class Connection {
 public:
  Connection(const Address& address, Duration timeout)
      : Connection{address, address.seeds.front(), timeout} {}

  /// To the first of the host's addresses that lets it in.
  Connection(const Address& address, const Endpoint& endpoint, Duration timeout)
      : Connection{Host{endpoint}.connect(
            [&](const std::string& ip) { return Connection{address, endpoint, ip, timeout}; })} {}

  /// To `ip`, which is one of `resolve(endpoint)`.
  Connection(const Address& address, const Endpoint& endpoint, const std::string& ip,
             Duration timeout)
      : name_{name_of(endpoint)}, timeout_{timeout} {
    const timeval limit = to_timeval(timeout);
    const Deadline deadline = deadline_in(timeout);
    context_.reset(endpoint.port != 0 ? redisConnectWithTimeout(ip.c_str(), endpoint.port, limit)
                                      : redisConnectUnixWithTimeout(ip.c_str(), limit));
    if (!context_) throw std::bad_alloc{};
    if (context_->err != 0 && has_passed(deadline)) fail<Timeout>("timed out connecting");
    if (context_->err != 0 || redisSetTimeout(context_.get(), limit) != REDIS_OK) {
      fail<Unreachable>(std::string{"cannot connect: "} + context_->errstr);
    }
    fcntl(socket(), F_SETFD, FD_CLOEXEC);
    context_->reader->maxbuf = kept_buffer;
    if (address.tls) start_tls(address, endpoint);
    if (!address.credentials.password.empty() || !address.credentials.user.empty())
      authenticate(address.credentials);
    if (address.database != 0) select(address.database);
  }

  [[nodiscard]] int socket() const noexcept { return context_->fd; }
  [[nodiscard]] bool is_usable() const noexcept { return is_usable_ && awaited_ == 0; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// One reply for each command. Throws if any is an error.
  std::vector<Reply> run(const Pipeline& pipeline) {
    request(pipeline.bytes(), pipeline.commands());
    std::vector<Reply> replies(pipeline.commands());
    for (Reply& reply : replies) reply = await_reply();
    for (const Reply& reply : replies) check_reply(*reply, name_);
    return replies;
  }

  Reply run(std::initializer_list<std::string_view> words) {
    return std::move(run(Pipeline{}.command(words)).front());
  }

  /// The reply to one command, which may be an error.
  Reply exchange(const Pipeline& command) {
    request(command.bytes(), 1);
    return await_reply();
  }

  /// Sends commands, and starts the clock for their replies. Until all of those have been taken it
  /// is not usable: a late one would answer the next caller.
  void request(std::string_view bytes, std::size_t replies) {
    start_timer();
    awaited_ += replies;
    if (!tls_) return send(bytes);
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), chunk))) {
      send(through_tls([&] { return tls_->encrypt(bytes.substr(0, chunk)); }));
    }
  }

  /// The next reply to `request`, which may be an error.
  [[nodiscard]] Reply await_reply() {
    for (bool is_first = true;; is_first = false) {
      if (Reply reply = next_reply()) {
        --awaited_;
        return reply;
      }
      if (!is_first && is_late()) fail<Timeout>("timed out");
      receive();
    }
  }

  /// Reads once from the socket, waiting up to the timeout.
  void receive() {
    std::array<char, chunk> buffer;
    // hiredis moves all unread bytes up after each reply, so a long read suits only a long reply.
    const std::size_t unread = context_->reader->len - context_->reader->pos;
    const ssize_t size = recv(socket(), buffer.data(), unread < chunk / 4 ? chunk / 4 : chunk, 0);
    if (size == 0) fail<Unavailable>("the server closed the connection");
    if (size < 0) return fail_unless_interrupted();
    std::string_view bytes{buffer.data(), allow_time_for(size)};
    if (tls_) bytes = through_tls([&] { return tls_->decrypt(bytes); });
    redisReaderFeed(context_->reader, bytes.data(), bytes.size());
  }

  /// Null if no whole reply has been received.
  [[nodiscard]] Reply next_reply() {
    void* reply = nullptr;
    if (redisReaderGetReply(context_->reader, &reply) != REDIS_OK) {
      fail<Unavailable>("its answer is not in the Redis protocol");
    }
    return Reply{static_cast<redisReply*>(reply)};
  }

  template <class Failure>
  [[noreturn]] void fail(const std::string& cause) {
    is_usable_ = false;
    throw Failure{name_ + ": " + cause};
  }

 private:
  static constexpr std::size_t chunk = 65'536;
  static constexpr std::size_t kept_buffer = std::size_t{4} << 20;

  struct FreeContext {
    void operator()(redisContext* context) const noexcept { redisFree(context); }
  };

  void send(std::string_view rest) {
    while (!rest.empty()) {
      const ssize_t sent = ::send(socket(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0) fail_unless_interrupted();
      if (sent > 0) rest.remove_prefix(allow_time_for(sent));
      if (!rest.empty() && is_late()) fail<Timeout>("timed out");
    }
  }

  void start_timer() noexcept {
    deadline_ = deadline_in(timeout_);
    has_had_more_time_ = false;
  }

  /// The deadline may have passed only because this process was suspended, with the reply already
  /// waiting. So it is extended once. A silent server still times out in `recv`.
  bool is_late() noexcept {
    if (!has_passed(deadline_)) return false;
    deadline_ = deadline_in(timeout_ / 4);
    return std::exchange(has_had_more_time_, true);
  }

  /// A large batch that moves at 10 MB a second or more is not a timeout.
  std::size_t allow_time_for(ssize_t bytes) noexcept {
    deadline_ += std::chrono::nanoseconds{bytes * 100};
    return static_cast<std::size_t>(bytes);
  }

  void fail_unless_interrupted() {
    if (errno == EAGAIN) fail<Timeout>("timed out");
    if (errno != EINTR) fail<Unavailable>(std::generic_category().message(errno));
  }

  template <class Step>
  std::invoke_result_t<Step> through_tls(Step step) {
    try {
      return step();
    } catch (const InvalidArgument& error) {
      fail<InvalidArgument>(error.what());
    } catch (const Unavailable& error) {
      fail<Unavailable>(std::string{"TLS: "} + error.what());
    }
  }

  /// Clusters and Sentinels name servers by address, while a certificate may have the URL's name.
  void start_tls(const Address& address, const Endpoint& endpoint) {
    std::vector<std::string> hosts{endpoint.host};
    if (std::ranges::find(address.seeds, endpoint) == address.seeds.end()) {
      for (const Endpoint& seed : address.seeds) hosts.push_back(seed.host);
    }
    if (!address.alias.empty()) hosts.push_back(address.alias);
    tls_ = address.tls->start(std::move(hosts));
    start_timer();
    for (;; receive()) {
      send(through_tls([&] { return tls_->encrypt({}); }));
      if (tls_->is_ready()) return;
      if (is_late()) fail<Timeout>("timed out");
    }
  }

  /// The server's own words are left out, since they may quote the password.
  void authenticate(const Credentials& credentials) {
    Pipeline auth;
    auth.begin(credentials.user.empty() ? 2 : 3).word("AUTH");
    if (!credentials.user.empty()) auth.word(credentials.user);
    const Reply reply = exchange(auth.word(credentials.password));
    if (reply->type != REDIS_REPLY_ERROR) return;
    const std::string_view error = text_of(*reply);
    if (error.starts_with("ERR max number")) fail<Refusal>("it has too many clients");
    if (error.starts_with("ERR unknown command")) throw_denial(name_, "unknown command AUTH");
    fail<InvalidArgument>(error.starts_with("WRONGPASS")
                              ? "wrong user name or password"
                              : "authentication failed; the server may have no password");
  }

  void select(std::uint16_t database) {
    const std::string number = std::to_string(database);
    const Reply reply = exchange(Pipeline{}.command({"SELECT", number}));
    if (reply->type == REDIS_REPLY_ERROR && text_of(*reply).contains("DB index")) {
      fail<InvalidArgument>("it has no database " + number);
    }
    check_reply(*reply, name_);
  }

  std::string name_;
  Duration timeout_;
  std::unique_ptr<redisContext, FreeContext> context_;
  std::unique_ptr<TlsSession> tls_;
  Deadline deadline_{};
  bool has_had_more_time_ = false;
  std::size_t awaited_ = 0;
  bool is_usable_ = true;
};

}  // namespace cachewright::detail::redis
