#pragma once

// Redis as the shared tier. Needs hiredis and xxHash: link `cachewright::redis`.

#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "cachewright/cachewright.hpp"
#include "cachewright/redis/tier.hpp"

namespace cachewright {

struct RedisOptions {
  /// The most connections for commands to each primary; concurrent callers share them. Two more to
  /// each serve the listener for invalidations.
  std::size_t connections = 16;
  /// For each of: connecting to one address of a host, waiting for a free connection, and a round
  /// trip.
  Duration timeout = std::chrono::seconds{1};
};

/// A client of Redis 6.2 or later, or Valkey. Thread-safe; copies share their connections, which
/// last as long as any tier does.
class Redis {
 public:
  /// Connects to one of these. With `rediss` for `redis`, the first three use TLS: that needs
  /// `tls.hpp`, and takes the files `ca`, `cert` and `key` as parameters.
  ///
  ///     redis://[[user]:password@]host[:port][/database]
  ///     redis+cluster://[[user]:password@]host[:port][,host[:port]...]
  ///     redis+sentinel://[[user]:password@]host[:port][,...]/name[/database][?sentinel_password=]
  ///     redis+unix://[[user]:password@]/path[?db=database]
  ///
  /// Throws `InvalidArgument` for a malformed URL, wrong credentials, a certificate that does not
  /// verify, a server that is too old, or hosts that are split evenly between clusters; and
  /// `Unavailable` if no primary can be reached. After that it reconnects by itself.
  explicit Redis(std::string_view url, RedisOptions options = {})
      : client_{detail::make_at_home<detail::redis::Client>(
            detail::redis::Address{url}, options.connections, options.timeout)} {}

  /// For `Options::remote`. Caches with the same tier name share their entries.
  [[nodiscard]] std::shared_ptr<SharedTier> tier(const std::string& name) const {
    detail::require(!name.empty(), "a tier needs a name");
    return client_->tier(
        name, [&] { return std::make_shared<detail::redis::Tier>(client_, key_text(name)); });
  }

 private:
  std::shared_ptr<detail::redis::Client> client_;
};

}  // namespace cachewright
