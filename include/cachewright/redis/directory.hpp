#pragma once

#include <set>

#include "cachewright/redis/cluster_discovery.hpp"
#include "cachewright/redis/node.hpp"
#include "cachewright/redis/sentinel_discovery.hpp"

namespace cachewright::detail::redis {

/// Knows which servers are the primaries, and decides which reports about that to trust.
/// Thread-safe.
class Directory {
 public:
  /// A topology, with a node for each of its primaries.
  struct Map {
    [[nodiscard]] bool serves_slots(const Node& node) const {
      const std::size_t at = topology.index_of(node.endpoint);
      return at < nodes.size() && topology.primaries[at].slots > 0;
    }

    Topology topology;
    std::vector<std::shared_ptr<Node>> nodes;
  };

  /// Throws if nobody says where the primaries are.
  Directory(const Address& address, std::size_t connections, Duration timeout)
      : address_{address},
        connections_{connections},
        timeout_{timeout},
        sentinels_{address, timeout},
        cluster_{address, timeout} {
    require(connections > 0, "connections must be positive");
    require(timeout > Duration{0}, "timeout must be positive");
    if (address.mode == Address::Mode::cluster) {
      install(cluster_.join());
    } else {
      install(Topology{address.mode == Address::Mode::sentinel ? sentinels_.ask()
                                                               : address.seeds.front()});
    }
  }

  [[nodiscard]] std::shared_ptr<const Map> map() const {
    const std::scoped_lock lock{mutex_};
    return map_;
  }

  /// Asks again where the primaries are. Throws, and keeps the old answer, if nobody is sure.
  void refresh() {
    const std::scoped_lock lock{discovery_mutex_};
    ask_again();
  }

  /// The same, unless someone is asking or just did. It does not throw: the primary may well be up.
  void refresh_if_free() {
    const std::unique_lock lock{discovery_mutex_, std::try_to_lock};
    if (!lock || precise_now() < after(refreshed_at_, Duration{50})) return;
    try {
      ask_again();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the heartbeat reports it.
    }
    refreshed_at_ = precise_now();
  }

  /// Asks a cluster node for its view. Nothing if it is another node than `node` stands for, or is
  /// not in this cluster.
  [[nodiscard]] std::optional<Topology> view_of(const Node& node, Connection& connection) const {
    const Reply nodes = connection.run({"CLUSTER", "NODES"});
    const std::shared_ptr<const Map> known = map();
    Topology view{text_of(*nodes), node.endpoint, known->topology.is_by_hostname};
    if (!node.cluster_id.empty() && node.cluster_id != view.speaker_id) return std::nullopt;
    if (!known->topology.is_same_cluster(view)) return std::nullopt;
    return view;
  }

  /// Returns the new map, or null for a view that is another cluster's, or that lacks a failover
  /// which is known here.
  std::shared_ptr<const Map> adopt(Topology view) {
    const std::scoped_lock lock{mutex_};
    if (!map_->topology.is_same_cluster(view) || is_outdated(view)) return nullptr;
    install(std::move(view));
    return map_;
  }

  /// True once after each time that the cluster was given up for another.
  [[nodiscard]] bool take_news_of_another_cluster() noexcept { return has_moved_.exchange(false); }

  /// The node to which `from` redirects a command. Throws if `from` is not to be believed.
  std::shared_ptr<Node> redirect(Node& from, const Endpoint& endpoint, HashSlot slot,
                                 bool is_for_good) {
    require(address_.mode == Address::Mode::cluster,
            "the Redis server is a cluster node; use redis+cluster://");
    if (const auto known = map(); known->topology.index_of(endpoint) == known->nodes.size())
      from.check_membership();
    const std::scoped_lock lock{mutex_};
    const std::size_t index = map_->topology.index_of(endpoint);
    const bool is_new = index == map_->nodes.size();
    if (is_new || (is_for_good && index != map_->topology.owner_of(slot))) {
      Topology changed = map_->topology;
      if (is_new) changed.primaries.push_back({endpoint});
      if (is_for_good) changed.owners[slot] = static_cast<std::uint16_t>(index);
      set_map(std::move(changed));
    }
    return map_->nodes[index];
  }

 private:
  void ask_again() {
    if (address_.mode == Address::Mode::single) return;
    const bool is_cluster = address_.mode == Address::Mode::cluster;
    const std::shared_ptr<const Map> known = map();
    Topology view = is_cluster ? cluster_.follow(known->topology) : Topology{sentinels_.ask()};
    if (is_cluster && known->topology.is_same_cluster(view)) {
      adopt(std::move(view));
      return;
    }
    const std::scoped_lock lock{mutex_};
    if (is_cluster) has_moved_ = true;
    install(std::move(view));
  }

  /// A view with a lower epoch is outdated, unless every primary with slots has reported a lower
  /// one. Then the cluster has been repaired by hand, or recreated from the same nodes.
  bool is_outdated(const Topology& view) {
    const Topology& known = map_->topology;
    if (view.slots_epoch >= known.slots_epoch) return false;
    gave_lower_epoch_.insert(view.speaker_id);
    const auto is_awaited = [&](const Primary& each) {
      return each.slots > 0 && view.ids.contains(each.id) && !gave_lower_epoch_.contains(each.id);
    };
    return std::ranges::any_of(known.primaries, is_awaited) ||
           std::ranges::any_of(view.primaries, is_awaited);
  }

  void install(Topology view) {
    if (map_) {
      cluster_.note_view(map_->topology, view);
      // A node that has moved keeps telling its old address, so its peers are believed first.
      const std::vector<Primary>& known = map_->topology.primaries;
      const auto before = std::ranges::find(known, view.speaker_id, &Primary::id);
      const auto speaker = std::ranges::find(view.primaries, view.speaker_id, &Primary::id);
      if (view.ids.size() > 1 && before != known.end() && speaker != view.primaries.end())
        speaker->endpoint = before->endpoint;
    }
    gave_lower_epoch_.clear();
    set_map(std::move(view));
  }

  void set_map(Topology topology) {
    Map next{std::move(topology), {}};
    for (const Primary& primary : next.topology.primaries) next.nodes.push_back(node_for(primary));
    map_ = std::make_shared<const Map>(std::move(next));
  }

  std::shared_ptr<Node> node_for(const Primary& primary) const {
    for (std::size_t at = 0; map_ && at < map_->nodes.size(); ++at) {
      const std::shared_ptr<Node>& node = map_->nodes[at];
      if (node->endpoint == primary.endpoint && node->cluster_id == primary.id) return node;
    }
    Node::IsMember is_member;
    if (address_.mode == Address::Mode::cluster) {
      is_member = [this](const Node& node, Connection& connection) {
        return view_of(node, connection).has_value();
      };
    }
    Address own = address_;
    own.alias = primary.alias;
    return std::make_shared<Node>(std::move(own), primary, connections_, timeout_,
                                  std::move(is_member));
  }

  const Address address_;
  const std::size_t connections_;
  const Duration timeout_;
  std::atomic<bool> has_moved_{false};
  std::mutex discovery_mutex_;  // Guards the next three.
  SentinelDiscovery sentinels_;
  ClusterDiscovery cluster_;
  Instant refreshed_at_ = 0;
  mutable std::mutex mutex_;  // Guards all below.
  std::shared_ptr<const Map> map_;
  std::set<std::string> gave_lower_epoch_;
};

}  // namespace cachewright::detail::redis
