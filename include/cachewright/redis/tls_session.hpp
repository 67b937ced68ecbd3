#pragma once

// What a connection needs of TLS. Including `cachewright/tls.hpp` anywhere in a program provides
// it.

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "cachewright/codec/url.hpp"
#include "cachewright/core/platform.hpp"

namespace cachewright::detail::redis {

/// Only transforms bytes, so the connection keeps its deadlines and raises no SIGPIPE. Calls throw
/// `InvalidArgument` for a certificate that is not accepted, and otherwise `Unavailable`.
class TlsSession {
 public:
  virtual ~TlsSession() = default;

  /// Whether the handshake is over, and the server verified.
  [[nodiscard]] virtual bool is_ready() const = 0;
  /// Takes bytes from the socket, and returns all that can now be read, valid until the next call.
  virtual std::string_view decrypt(std::string_view received) = 0;
  /// Returns what to send: the handshake's next part, if any, and `plain`.
  virtual std::string encrypt(std::string_view plain) = 0;
};

class TlsContext {
 public:
  virtual ~TlsContext() = default;

  /// The certificate must be for one of `hosts`. The first is the one being connected to.
  [[nodiscard]] virtual std::unique_ptr<TlsSession> start(std::vector<std::string> hosts) const = 0;
};

using TlsProvider = std::shared_ptr<TlsContext> (*)(const TlsFiles&);
CACHEWRIGHT_PROCESS_WIDE inline constinit std::atomic<TlsProvider> tls_provider{nullptr};

[[nodiscard]] inline std::shared_ptr<TlsContext> make_tls_context(const TlsFiles& files) {
  const TlsProvider provider = tls_provider.load();
  require(provider != nullptr,
          "rediss:// needs #include <cachewright/tls.hpp>, and cachewright::tls");
  return provider(files);
}

}  // namespace cachewright::detail::redis
