#pragma once

#include "cachewright/redis/recent_writes.hpp"
#include "cachewright/redis/subscriber.hpp"
#include "cachewright/redis/writes.hpp"

namespace cachewright::detail::redis {

/// What the tiers of one `Redis` share.
class Client {
 public:
  Client(const Address& address, std::size_t connections, Duration timeout)
      : router{address, connections, timeout} {}

  const HomeProcess home;
  /// Marks this client's own notices; its listeners get those directly.
  const std::string origin = random_token();
  Router router;
  RecentWrites recent;
  Subscriber subscriber{router, origin, [this] { replay(); }};

 private:
  void replay() {
    const std::string token = random_token();
    for (const auto& [tier, targets] : recent.all()) {
      const Keyspace keys{router, tier};
      Writes{keys, origin, token}.settle(targets, nullptr);
    }
  }
};

}  // namespace cachewright::detail::redis
