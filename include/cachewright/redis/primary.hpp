#pragma once

#include <algorithm>
#include <array>

#include "cachewright/core/random.hpp"
#include "cachewright/redis/connection.hpp"

namespace cachewright::detail::redis {

/// Half of it is from a server's run id, and half from its replication id. So it changes whenever
/// the server may have lost writes: at a restart, and at each promotion.
struct ServerId {
  [[nodiscard]] std::string_view text() const noexcept { return {digits.data(), digits.size()}; }
  [[nodiscard]] std::string_view run() const noexcept { return text().substr(0, token_size / 2); }
  auto operator<=>(const ServerId&) const = default;

  std::array<char, token_size> digits{};
};

/// A connection to a server that was a primary, and of the URL's kind, when it was made.
class PrimaryConnection : public Connection {
 public:
  PrimaryConnection(const Address& address, const Endpoint& endpoint, Duration timeout)
      : Connection{address, endpoint, timeout} {
    const Reply info = run({"INFO", "server"});
    const std::string mode =
        std::string{info_field(*info, "redis_mode")}.append(info_field(*info, "server_mode"));
    if (mode == "sentinel") fail<InvalidArgument>("it is a Sentinel; use redis+sentinel://");
    if (mode == "cluster" && address.mode != Address::Mode::cluster) {
      fail<InvalidArgument>("it is a cluster node; use redis+cluster://");
    }
    take_half(*info, "run_id", 0);
    inquire();
  }

  [[nodiscard]] const ServerId& id() const noexcept { return id_; }

  /// Brings the id up to date. Throws if the server is a replica now.
  void inquire() {
    const Reply info = run({"INFO", "replication"});
    if (info_field(*info, "role") != "master")
      fail<Unavailable>("it is a replica, and may be stale");
    take_half(*info, "master_replid", half);
  }

 private:
  static constexpr std::size_t half = token_size / 2;

  void take_half(const redisReply& info, const std::string& field, std::size_t at) {
    if (info_field(info, field).copy(id_.digits.data() + at, half) != half) {
      fail<InvalidArgument>("its INFO has no " + field + "; is it a proxy?");
    }
  }

  ServerId id_;
};

}  // namespace cachewright::detail::redis
