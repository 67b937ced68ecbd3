#pragma once

#include <algorithm>
#include <array>

#include "cachewright/codec/stable_hash.hpp"
#include "cachewright/redis/connection.hpp"
#include "cachewright/runtime/random.hpp"

namespace cachewright::detail::redis {

/// Half of it is from a server's run id, and half from its replication id. So it changes whenever
/// the server may have lost writes: at a restart, and at each promotion. The second half also
/// changes with each command that can bring old keys back.
struct ServerId {
  [[nodiscard]] std::string_view text() const noexcept { return {digits.data(), digits.size()}; }
  [[nodiscard]] std::string_view run() const noexcept { return text().substr(0, token_size / 2); }
  auto operator<=>(const ServerId&) const = default;

  std::array<char, token_size> digits{};
};

/// A connection to a server that was a primary, and of the URL's kind, when it was made.
class PrimaryConnection : public Connection {
 public:
  PrimaryConnection(const Address& address, const Endpoint& endpoint, const std::string& ip,
                    Duration timeout)
      : Connection{address, endpoint, ip, timeout} {
    const Reply info = run({"INFO", "server"});
    const std::string mode =
        std::string{info_field(*info, "redis_mode")}.append(info_field(*info, "server_mode"));
    if (mode == "sentinel") fail<InvalidArgument>("it is a Sentinel; use redis+sentinel://");
    if (mode == "cluster" && address.mode != Address::Mode::cluster) {
      fail<InvalidArgument>("it is a cluster node; use redis+cluster://");
    }
    require_version(info_field(*info, "redis_version"));
    take_half(*info, "run_id", 0);
    inquire();
  }

  [[nodiscard]] const ServerId& id() const noexcept { return id_; }

  /// Brings the id up to date. Throws if the server is a replica now.
  void inquire() {
    const std::vector<Reply> infos =
        run(Pipeline{}.command({"INFO", "replication"}).command({"INFO", "commandstats"}));
    if (info_field(*infos[0], "role") != "master")
      fail<Unavailable>("it is a replica, and may be stale");
    take_half(*infos[0], "master_replid", half);
    add_rollbacks(*infos[1]);
  }

 private:
  static constexpr std::size_t half = token_size / 2;

  void require_version(std::string_view version) {
    std::string_view rest = version;
    const auto first = parse_integer<unsigned>(take_until(rest, '.'));
    const auto second = parse_integer<unsigned>(take_until(rest, '.'));
    if (first && std::pair{*first, second.value_or(0)} < std::pair{6U, 2U}) {
      fail<InvalidArgument>("its version is " + std::string{version} +
                            ", and Redis 6.2 or later is needed");
    }
  }

  /// SWAPDB and DEBUG RELOAD can bring old keys back, and leave no trace but their call counts, so
  /// those are mixed into the id. With no calls the id is unchanged, and matches the one that other
  /// builds compute.
  void add_rollbacks(const redisReply& stats) {
    std::string calls;
    for (const char* command : {"cmdstat_swapdb", "cmdstat_debug"}) {
      std::string_view counts = info_field(stats, command);
      const std::string_view count = take_until(counts, ',');
      if (!count.empty() && count != "calls=0") calls.append(command).append(count);
    }
    if (calls.empty()) return;
    std::uint64_t bits = stable_hash(calls.append(id_.text()));
    for (char& digit : std::span{id_.digits}.last(half))
      digit = "0123456789abcdef"[std::exchange(bits, bits >> 4) & 0xf];
  }

  void take_half(const redisReply& info, const std::string& field, std::size_t at) {
    if (info_field(info, field).copy(id_.digits.data() + at, half) != half) {
      fail<InvalidArgument>("its INFO has no " + field + "; is it a proxy?");
    }
  }

  ServerId id_;
};

}  // namespace cachewright::detail::redis
