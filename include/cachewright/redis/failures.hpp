#pragma once

// The ways in which a server fails a client. What is worth doing next differs between them.

#include <algorithm>
#include <array>
#include <string>
#include <string_view>

#include "cachewright/codec/text.hpp"
#include "cachewright/core/error.hpp"
#include "cachewright/redis/protocol.hpp"

namespace cachewright::detail::redis {

/// Nothing accepted the connection, so the attempt cost no server anything.
class Unreachable : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

/// The server is there, and cannot serve for now. A new connection would get the same answer.
class Refusal : public Unavailable {
 public:
  using Unavailable::Unavailable;
};

template <class Kind>
[[nodiscard]] bool is_a(const std::exception& error) noexcept {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

/// Whether an error reply says that a command is missing, disabled or forbidden.
[[nodiscard]] inline bool is_denial(std::string_view message) {
  static constexpr std::array signs{"noperm",          "err unknown",
                                    "unknown command", "unknown redis command",
                                    "unsupported",     "not supported",
                                    "not allowed",     "support disabled",
                                    "acl failure",     "the user executing the script",
                                    "undeclared key"};
  const std::string lower = lowercase(message);
  return std::ranges::any_of(signs, [&](const char* sign) { return lower.contains(sign); });
}

[[noreturn]] inline void throw_denial(const std::string& server, const std::string& detail) {
  throw InvalidArgument{server + ": it refuses a command that the cache needs: " + detail};
}

/// Throws for an error reply: `InvalidArgument` if trying again cannot help, or else `Refusal`.
inline void check_reply(const redisReply& reply, const std::string& server) {
  if (reply.type != REDIS_REPLY_ERROR) return;
  const std::string message{text_of(reply)};
  if (message.starts_with("NOAUTH")) throw InvalidArgument{server + ": it needs a password"};
  if (!message.contains("OOM ") && is_denial(message)) throw_denial(server, message);
  throw Refusal{server + ": " + message};
}

/// Of several failures, keeps the first of those that say most: a mistake in the settings says more
/// than an outage, and any answer more than none.
class BestFailure {
 public:
  /// Call it while handling `error`.
  void note(const std::exception& error) noexcept {
    const int rank = is_a<InvalidArgument>(error) ? 3 : is_a<Unreachable>(error) ? 1 : 2;
    if (rank <= rank_) return;
    rank_ = rank;
    failure_ = std::current_exception();
  }

  explicit operator bool() const noexcept { return rank_ > 0; }

  /// There must be one.
  [[noreturn]] void rethrow() const { std::rethrow_exception(failure_); }

 private:
  int rank_ = 0;
  std::exception_ptr failure_;
};

}  // namespace cachewright::detail::redis
