#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cachewright/codec/url.hpp"

namespace cachewright::detail::redis {

struct Address {
  explicit Address(std::string_view text) {
    Url url{text, "Redis"};
    std::optional<std::string> number = url.take("db");
    if (url.scheme == "redis") {
      if (url.endpoints.size() != 1) url.refuse("it has no host");
      host = url.endpoints[0].host;
      port = url.endpoints[0].or_port(port).port;
      if (!url.path.empty()) number = url.path;
    } else if (url.scheme == "redis+unix" || url.scheme == "unix") {
      if (!url.endpoints.empty() || url.path.empty())
        url.refuse("write a socket as redis+unix:///path");
      socket = '/' + url.path;
    } else {
      url.refuse("the scheme must be redis:// or redis+unix://");
    }
    if (!url.parameters.empty()) url.refuse("the only parameter is db");
    const auto parsed = parse_integer<std::uint16_t>(number.value_or("0"));
    if (!parsed) url.refuse("the database is not a number");
    database = *parsed;
    // As for redis-cli, a lone word before the @ is the password.
    user = url.password ? url.user : "";
    password = url.password.value_or(url.user);
  }

  /// For messages.
  [[nodiscard]] std::string name() const {
    return "Redis at " + (socket.empty() ? host + ':' + std::to_string(port) : socket);
  }

  std::string host;
  std::uint16_t port = 6379;
  std::string socket;
  std::string user;
  std::string password;
  std::uint16_t database = 0;
};

}  // namespace cachewright::detail::redis
