#pragma once

#include <map>
#include <mutex>

#include "cachewright/core/function_ref.hpp"
#include "cachewright/redis/recent_writes.hpp"
#include "cachewright/redis/subscriber.hpp"
#include "cachewright/redis/writes.hpp"

namespace cachewright::detail::redis {

/// What the tiers of one `Redis` share.
class Client {
 public:
  Client(const Address& address, std::size_t connections, Duration timeout)
      : router{address, connections, timeout} {}

  /// One object for each name, which is how the caches of one tier know each other.
  std::shared_ptr<SharedTier> tier(const std::string& name,
                                   FunctionRef<std::shared_ptr<SharedTier>()> make) {
    home.require_here("this Redis client");
    const std::scoped_lock lock{mutex_};
    std::shared_ptr<SharedTier> found = tiers_[name].lock();
    if (found) return found;
    std::erase_if(tiers_, [](const auto& each) { return each.second.expired(); });
    tiers_[name] = found = make();
    return found;
  }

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
      RoundTrips at_once{router, false};
      Writes{keys, at_once, origin, token}.settle(targets, nullptr).check();
    }
  }

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<SharedTier>> tiers_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail::redis
