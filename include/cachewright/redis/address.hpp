#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/codec/url.hpp"
#include "cachewright/redis/tls_session.hpp"

namespace cachewright::detail::redis {

struct Credentials {
  std::string user;
  std::string password;
};

/// A parsed URL. For a socket, the one endpoint has the path as its host, and no port.
struct Address {
  enum class Mode : std::uint8_t { single, sentinel, cluster };

  explicit Address(std::string_view text) {
    Url url{text, "Redis"};
    std::string_view scheme = url.scheme;
    const std::string_view family = take_until(scheme, '+');
    std::optional<std::string> number = url.take("db");
    if ((family == "redis" && scheme == "unix") || url.scheme == "unix") {
      if (!url.endpoints.empty() || url.path.empty())
        url.refuse("write a socket as redis+unix:///path");
      seeds.push_back({'/' + url.path});
    } else if ((family == "redis" || family == "rediss") &&
               (scheme.empty() || scheme == "cluster" || scheme == "sentinel")) {
      mode = scheme.empty() ? Mode::single : scheme == "cluster" ? Mode::cluster : Mode::sentinel;
      if (const std::string_view rest = read_hosts(url); !rest.empty()) number = rest;
    } else {
      url.refuse(
          "the scheme must be redis:// or rediss://, alone or with +cluster or +sentinel, or "
          "redis+unix://");
    }
    const std::optional<TlsFiles> files = url.take_tls(family == "rediss");
    if (!url.parameters.empty()) url.refuse("it has a parameter that its scheme does not take");
    const auto parsed = parse_integer<std::uint16_t>(number.value_or("0"));
    if (!parsed) url.refuse("the database is not a number");
    database = *parsed;
    if (mode == Mode::cluster && database != 0) url.refuse("a cluster has only database 0");
    // As for redis-cli, a lone word before the @ is the password.
    credentials = {url.password ? url.user : "", url.password.value_or(url.user)};
    if (files) tls = make_tls_context(*files);
  }

  /// The same way in, to a Sentinel.
  [[nodiscard]] Address for_sentinels() const {
    Address other = *this;
    other.credentials = sentinel_credentials;
    other.database = 0;
    return other;
  }

  Mode mode = Mode::single;
  std::vector<Endpoint> seeds;
  Credentials credentials;
  std::uint16_t database = 0;
  std::shared_ptr<TlsContext> tls;
  std::string alias;    // Another name that the certificate may have.
  std::string service;  // The name by which the Sentinels know the primary.
  Credentials sentinel_credentials;

 private:
  /// Returns the part of the path that is the database.
  std::string_view read_hosts(Url& url) {
    if (url.endpoints.empty()) url.refuse("it has no host");
    if (mode == Mode::single && url.endpoints.size() > 1)
      url.refuse("only a cluster or Sentinel has several hosts");
    for (const Endpoint& each : url.endpoints)
      seeds.push_back(each.or_port(mode == Mode::sentinel ? 26379 : 6379));
    std::string_view path = url.path;
    if (mode != Mode::sentinel) return path;
    service = take_until(path, '/');
    if (service.empty()) url.refuse("the path must be the primary's name, as in /mymaster");
    sentinel_credentials = {url.take("sentinel_user").value_or(""),
                            url.take("sentinel_password").value_or("")};
    return path;
  }
};

/// For messages.
[[nodiscard]] inline std::string name_of(const Endpoint& endpoint) {
  return "Redis at " + (endpoint.port != 0 ? endpoint.name() : endpoint.host);
}

}  // namespace cachewright::detail::redis
