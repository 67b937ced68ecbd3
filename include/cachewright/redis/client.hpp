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
  Subscriber subscriber{router, origin,
                        [this](Instant sent, const std::vector<Endpoint>& successors) {
                          if (!successors.empty()) replay_on(successors);
                          recent.confirm(sent);
                        }};

 private:
  void replay_on(const std::vector<Endpoint>& successors) {
    const std::string token = random_token();
    const auto map = router.directory.map();
    const auto is_elsewhere = [&](HashSlot slot) {
      return std::ranges::count(successors, map->nodes[map->topology.owner_of(slot)]->endpoint) ==
             0;
    };
    for (auto& [tier, targets] : recent.all()) {
      const Keyspace keys{router, tier};
      std::erase_if(targets.keys, [&](const std::string& key) {
        return is_elsewhere(keys.slot(keys.entry_prefix, key));
      });
      std::erase_if(targets.tags, [&](const std::string& tag) {
        return is_elsewhere(keys.slot(keys.tag_key(tag)));
      });
      Writes{keys, origin, token}.settle(targets, nullptr);
    }
  }
};

}  // namespace cachewright::detail::redis
