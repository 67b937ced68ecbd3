#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cachewright/codec/url.hpp"

namespace cachewright::detail::mysql {

struct Address {
  explicit Address(std::string_view text) {
    Url url{text, "MySQL"};
    const bool is_secure = url.scheme == "mysqls" || url.scheme == "mariadbs";
    if (!is_secure && url.scheme != "mysql" && url.scheme != "mariadb") {
      url.refuse("the scheme must be mysql:// or mysqls://");
    }
    tls = url.take_tls(is_secure);
    socket = url.take("socket").value_or("");
    if (!url.parameters.empty()) url.refuse("the only parameters are socket, ca, cert and key");
    if (tls && !socket.empty()) url.refuse("TLS needs a host, not a socket");
    if (url.endpoints.empty() && socket.empty()) url.refuse("it has no host");
    if (url.endpoints.size() > 1) url.refuse("it has several hosts");
    if (url.user.empty()) url.refuse("it has no user");
    if (!url.endpoints.empty()) endpoint = url.endpoints.front().or_port(3306);
    user = url.user;
    password = url.password.value_or("");
    database = url.path;
  }

  /// For messages.
  [[nodiscard]] std::string name() const {
    return "MySQL at " + (socket.empty() ? endpoint.name() : socket);
  }

  Endpoint endpoint;
  std::optional<TlsFiles> tls;
  std::string socket;
  std::string user;
  std::string password;
  std::string database;
};

}  // namespace cachewright::detail::mysql
