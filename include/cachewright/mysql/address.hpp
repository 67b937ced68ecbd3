#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cachewright/codec/url.hpp"

namespace cachewright::detail::mysql {

struct Address {
  explicit Address(std::string_view text) {
    Url url{text, "MySQL"};
    if (url.scheme != "mysql" && url.scheme != "mariadb") url.refuse("the scheme must be mysql://");
    socket = url.take("socket").value_or("");
    if (!url.parameters.empty()) url.refuse("the only parameter is socket");
    if (url.host.empty() && socket.empty()) url.refuse("it has no host");
    if (url.user.empty()) url.refuse("it has no user");
    host = url.host;
    port = url.port.value_or(port);
    user = url.user;
    password = url.password.value_or("");
    database = url.path;
  }

  /// For messages.
  [[nodiscard]] std::string name() const {
    return "MySQL at " + (socket.empty() ? host + ':' + std::to_string(port) : socket);
  }

  std::string host;
  std::uint16_t port = 3306;
  std::string socket;
  std::string user;
  std::string password;
  std::string database;
};

}  // namespace cachewright::detail::mysql
