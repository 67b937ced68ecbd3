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
#include "cachewright/core/time.hpp"
#include "cachewright/redis/address.hpp"
#include "cachewright/redis/protocol.hpp"

namespace cachewright::detail::redis {

/// One authenticated, blocking connection. hiredis connects and parses; the socket is written
/// here, because hiredis would raise SIGPIPE.
class Connection {
 public:
  Connection(const Address& address, Duration timeout) : name_{address.name()}, timeout_{timeout} {
    const Duration::rep limit = std::min<Duration::rep>(timeout.count(), 1'000'000'000);
    const timeval patience{limit / 1000, static_cast<suseconds_t>(limit % 1000 * 1000)};
    const Deadline deadline = deadline_in(timeout);
    context_.reset(address.socket.empty()
                       ? redisConnectWithTimeout(address.host.c_str(), address.port, patience)
                       : redisConnectUnixWithTimeout(address.socket.c_str(), patience));
    if (!context_) throw std::bad_alloc{};
    if (context_->err != 0 && has_passed(deadline)) fail<Timeout>("timed out connecting");
    if (context_->err != 0 || redisSetTimeout(context_.get(), patience) != REDIS_OK) {
      fail<Unavailable>(std::string{"cannot connect: "} + context_->errstr);
    }
    fcntl(socket(), F_SETFD, FD_CLOEXEC);
    if (!address.password.empty() || !address.user.empty()) authenticate(address);
    if (address.database != 0) select(address.database);
  }

  [[nodiscard]] int socket() const noexcept { return context_->fd; }
  [[nodiscard]] bool is_usable() const noexcept { return is_usable_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// One reply for each command. Throws if any is an error.
  std::vector<Reply> run(const Pipeline& pipeline) {
    std::vector<Reply> replies = exchange(pipeline);
    for (const Reply& reply : replies) check(*reply);
    return replies;
  }

  void require_primary() {
    if (info_field(*run(Pipeline{}.command({"INFO", "replication"})).front(), "role") != "master") {
      fail<Unavailable>("it is a replica, and may be stale");
    }
  }

  void send(const Pipeline& pipeline, Deadline deadline) {
    for (std::string_view rest = pipeline.bytes(); !rest.empty();) {
      const ssize_t sent = ::send(socket(), rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) fail_with_errno();
      if (sent > 0) rest.remove_prefix(static_cast<std::size_t>(sent));
      if (!rest.empty() && has_passed(deadline)) fail<Timeout>("timed out");
    }
  }

  /// Reads once from the socket, waiting up to the timeout.
  void receive() {
    std::array<char, 32'768> buffer;
    const ssize_t received = recv(socket(), buffer.data(), buffer.size(), 0);
    if (received == 0) fail<Unavailable>("the server closed the connection");
    if (received < 0 && errno != EINTR) fail_with_errno();
    if (received > 0)
      redisReaderFeed(context_->reader, buffer.data(), static_cast<std::size_t>(received));
  }

  /// Null if no whole reply has been received.
  [[nodiscard]] Reply next_reply() {
    void* reply = nullptr;
    if (redisReaderGetReply(context_->reader, &reply) != REDIS_OK) {
      fail<Unavailable>("its answer is not in the Redis protocol");
    }
    return Reply{static_cast<redisReply*>(reply)};
  }

  void check(const redisReply& reply) {
    if (reply.type != REDIS_REPLY_ERROR) return;
    const std::string message{text_of(reply)};
    if (message.starts_with("NOAUTH")) fail<InvalidArgument>("it needs a password");
    if (message.starts_with("NOPERM") || message.starts_with("ERR unknown") ||
        message.find("The user executing the script") != std::string::npos ||
        message.find("ACL failure") != std::string::npos) {
      fail<InvalidArgument>("it refuses a command that the cache needs: " + message);
    }
    // A new connection loads the scripts again, and may find the new primary.
    if (message.starts_with("NOSCRIPT") || message.find("READONLY") != std::string::npos) {
      fail<Unavailable>(message);
    }
    throw Unavailable{name_ + ": " + message};
  }

  template <class Failure>
  [[noreturn]] void fail(const std::string& cause) {
    is_usable_ = false;
    throw Failure{name_ + ": " + cause};
  }

 private:
  struct FreeContext {
    void operator()(redisContext* context) const noexcept { redisFree(context); }
  };

  std::vector<Reply> exchange(const Pipeline& pipeline) {
    const Deadline deadline = deadline_in(timeout_);
    std::vector<Reply> replies;
    replies.reserve(pipeline.commands());
    is_usable_ = false;  // Until every reply is in; a late one would answer the next caller.
    send(pipeline, deadline);
    while (replies.size() < pipeline.commands()) {
      receive();
      while (Reply reply = next_reply()) replies.push_back(std::move(reply));
      if (replies.size() < pipeline.commands() && has_passed(deadline)) fail<Timeout>("timed out");
    }
    is_usable_ = true;
    return replies;
  }

  [[noreturn]] void fail_with_errno() {
    if (errno == EAGAIN) fail<Timeout>("timed out");
    fail<Unavailable>(std::generic_category().message(errno));
  }

  /// The server's own words are left out, since they may quote the password.
  void authenticate(const Address& address) {
    Pipeline auth;
    auth.begin(address.user.empty() ? 2 : 3).word("AUTH");
    if (!address.user.empty()) auth.word(address.user);
    const Reply reply = std::move(exchange(auth.word(address.password)).front());
    if (reply->type != REDIS_REPLY_ERROR) return;
    if (text_of(*reply).starts_with("ERR max number")) fail<Unavailable>("it has too many clients");
    fail<InvalidArgument>(text_of(*reply).starts_with("WRONGPASS")
                              ? "wrong user name or password"
                              : "authentication failed; the server may have no password");
  }

  void select(std::uint16_t database) {
    const std::string number = std::to_string(database);
    const Reply reply = std::move(exchange(Pipeline{}.command({"SELECT", number})).front());
    if (reply->type == REDIS_REPLY_ERROR &&
        text_of(*reply).find("DB index") != std::string_view::npos) {
      fail<InvalidArgument>("it has no database " + number);
    }
    check(*reply);
  }

  std::string name_;
  Duration timeout_;
  std::unique_ptr<redisContext, FreeContext> context_;
  bool is_usable_ = true;
};

}  // namespace cachewright::detail::redis
