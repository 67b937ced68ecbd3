#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cachewright/codec/key_text.hpp"
#include "cachewright/codec/text.hpp"
#include "cachewright/core/error.hpp"

namespace cachewright::detail {

struct Endpoint {
  [[nodiscard]] std::string name() const { return host + ':' + std::to_string(port); }
  [[nodiscard]] Endpoint or_port(std::uint16_t usual) const {
    return {host, port != 0 ? port : usual};
  }
  auto operator<=>(const Endpoint&) const = default;

  std::string host;
  std::uint16_t port = 0;
};

/// PEM files for TLS. With no `ca`, the system's authorities are trusted.
struct TlsFiles {
  std::string ca;
  std::string cert;
  std::string key;
};

/// `scheme://[user[:password]@][host[:port],...][/path][?name=value&...]`, percent-decoded.
///
/// No complaint quotes the URL: in a malformed one, any part might be the password.
struct Url {
  Url(std::string_view text, const char* its_kind) : kind{its_kind} {
    text = trimmed(text);
    const std::size_t scheme_end = text.find("://");
    if (scheme_end == std::string_view::npos) refuse("it does not start with a scheme and ://");
    scheme = lowercase(text.substr(0, scheme_end));
    text.remove_prefix(scheme_end + 3);
    if (const std::size_t at = text.rfind('@'); at != std::string_view::npos) {
      std::string_view credentials = text.substr(0, at);
      if (credentials.find_first_of("/?") != std::string_view::npos) {
        refuse("write / and ? in a password as %2F and %3F, and an @ after the host as %40");
      }
      if (const auto secret = cut(credentials, ':')) password = decoded(*secret);
      user = decoded(credentials);
      text.remove_prefix(at + 1);
    }
    read_parameters(cut(text, '?'));
    if (const auto rest = cut(text, '/')) path = decoded(*rest);
    while (!text.empty()) endpoints.push_back(read_endpoint(take_until(text, ',')));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw InvalidArgument{std::string{"malformed "} + kind + " URL: " + cause};
  }

  /// Removes and returns a parameter.
  std::optional<std::string> take(const std::string& name) {
    auto found = parameters.extract(name);
    return found ? std::optional{std::move(found.mapped())} : std::nullopt;
  }

  /// Removes the parameters of TLS, which only a scheme that `is_secure` may have.
  std::optional<TlsFiles> take_tls(bool is_secure) {
    TlsFiles files{take("ca").value_or(""), take("cert").value_or(""), take("key").value_or("")};
    if (files.cert.empty() != files.key.empty()) refuse("cert and key go together");
    if (is_secure) return files;
    if (!files.ca.empty() || !files.cert.empty()) refuse("ca, cert and key need a scheme with TLS");
    return std::nullopt;
  }

  const char* kind;
  std::string scheme;
  std::string user;
  std::optional<std::string> password;
  std::vector<Endpoint> endpoints;
  std::string path;  // Without the first slash.
  std::map<std::string, std::string> parameters;

 private:
  /// Shortens `text` to what is before `separator`, and returns what is after it.
  static std::optional<std::string_view> cut(std::string_view& text, char separator) {
    const std::size_t at = text.find(separator);
    if (at == std::string_view::npos) return std::nullopt;
    const std::string_view after = text.substr(at + 1);
    text = text.substr(0, at);
    return after;
  }

  [[nodiscard]] std::string decoded(std::string_view text) const {
    std::optional<std::string> plain = unescape(text);
    if (!plain) refuse("a % is not followed by two hexadecimal digits; write % itself as %25");
    if (plain->contains('\0')) refuse("it holds a NUL byte");
    return std::move(*plain);
  }

  void read_parameters(std::optional<std::string_view> rest) {
    while (rest && !rest->empty()) {
      std::string_view name = *rest;
      rest = cut(name, '&');
      const auto value = cut(name, '=');
      if (!value) refuse("a parameter has no value");
      parameters[decoded(name)] = decoded(*value);
    }
  }

  [[nodiscard]] Endpoint read_endpoint(std::string_view text) const {
    std::optional<std::string_view> digits;
    if (text.starts_with('[')) {
      text.remove_prefix(1);
      std::optional<std::string_view> after = cut(text, ']');
      if (after) digits = cut(*after, ':');
      if (!after || !after->empty()) refuse("an IPv6 address must be written as [address]:port");
    } else {
      digits = cut(text, ':');
    }
    if (text.empty()) refuse("it has no host");
    const std::uint16_t port = parse_integer<std::uint16_t>(digits.value_or("")).value_or(0);
    if (digits && port == 0) refuse("the port is not a number from 1 to 65535");
    return {decoded(text), port};
  }
};

}  // namespace cachewright::detail
