#include "support/redis_groups.hpp"

#include <thread>

#include "cachewright/redis/topology.hpp"

namespace support {
namespace {

namespace cw = cachewright;

bool has(const std::string& text, const std::string& part) {
  return text.contains(part);
}

bool is_primary(const RedisServer& server) {
  return has(server.command({"INFO", "replication"}), "role:master");
}

void await(const char* what, const std::function<bool()>& holds) {
  const auto tolerant = [&] {
    try {
      return holds();
    } catch (const cw::Error&) {
      return false;
    }
  };
  if (!eventually(tolerant, std::chrono::seconds{60}))
    throw std::runtime_error{std::string{"timed out waiting for "} + what};
}

cw::detail::redis::Topology view_of(const RedisServer& server) {
  return {server.command({"CLUSTER", "NODES"}), {"127.0.0.1", server.port()}};
}

std::string cluster_config() {
  return "cluster-enabled yes\ncluster-node-timeout 1500\ncluster-replica-validity-factor 0\n"
         "cluster-allow-replica-migration no\ncluster-announce-ip 127.0.0.1\n";
}

bool is_redis_6() {
  static const bool is_it =
      has(run({find_program({"redis-server", "valkey-server"}), "--version"}).output, " v=6.");
  return is_it;
}

/// Redis 6 has its bus 10,000 ports up, which may be taken or out of range.
std::unique_ptr<RedisServer> start_cluster_node(RedisSetup setup) {
  if (!is_redis_6()) setup.config += "\ncluster-port " + std::to_string(free_port());
  for (int tries = is_redis_6() ? 20 : 1;; --tries) {
    try {
      return std::make_unique<RedisServer>(setup);
    } catch (const std::runtime_error&) {
      if (tries == 1) throw;
    }
  }
}

void introduce(const RedisServer& server, const RedisServer& newcomer) {
  const std::string port = std::to_string(newcomer.port());
  const std::string nodes = newcomer.command({"CLUSTER", "NODES"});
  const int bus = std::stoi(nodes.substr(nodes.find(':' + port + '@') + port.size() + 2));
  server.command({"CLUSTER", "MEET", "127.0.0.1", port, std::to_string(bus)});
}

/// The `at`th of `shares` equal ranges.
void add_slots(const RedisServer& server, std::size_t at, std::size_t shares) {
  namespace redis = cw::detail::redis;
  const std::size_t first = at * redis::slot_count / shares;
  const std::size_t end = (at + 1) * redis::slot_count / shares;
  redis::Pipeline command;
  command.begin(2 + end - first).word("CLUSTER").word("ADDSLOTS");
  for (std::size_t slot = first; slot < end; ++slot) command.word(std::to_string(slot));
  redis::Connection{redis::Address{server.url()}, std::chrono::seconds{10}}.run(command);
}

std::string id_of(const RedisServer& node) {
  return node.command({"CLUSTER", "MYID"});
}

constexpr const char* hand_made_password = "node-password";

}  // namespace

void RedisGroup::add_servers(std::size_t count, const std::string& config,
                             const Certificates* tls) {
  if (tls != nullptr) std::tie(scheme_, parameters_) = std::pair{"rediss", "ca=" + tls->authority};
  for (std::size_t added = 0; added < count; ++added) {
    const RedisSetup setup{
        config + "repl-diskless-sync-delay 0\nrepl-ping-replica-period 1\nmasterauth " + password_,
        password_, tls};
    servers.push_back(config.empty() ? std::make_unique<RedisServer>(setup)
                                     : start_cluster_node(setup));
  }
}

RedisServer& RedisGroup::replica_of(const RedisServer& primary) {
  for (const auto& server : servers) {
    if (has(server->command({"INFO", "replication"}),
            "master_port:" + std::to_string(primary.port()) + '\r'))
      return *server;
  }
  throw std::runtime_error{"the primary has no replica"};
}

void RedisGroup::kill_primary_of(const std::string& key, const std::function<void()>& meanwhile) {
  RedisServer& primary = primary_of(key);
  const RedisServer& successor = replica_of(primary);
  primary.kill();
  meanwhile();
  await("a failover", [&] { return is_primary(successor); });
  await_announcement(successor);
  primary.start();
  await_health();
}

void RedisGroup::await_health() {
  await("the replicas", [&] {
    std::size_t replicas = 0;
    for (const auto& server : servers)
      replicas += has(server->command({"INFO", "replication"}), "master_link_status:up") ? 1U : 0U;
    return replicas == servers.size() / 2 && is_agreed();
  });
}

RedisCluster::RedisCluster(const Certificates* tls) : tls_{tls} {
  add_servers(6, cluster_config(), tls);
  for (std::size_t at = 0; at < servers.size(); ++at) {
    servers[at]->command({"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(at + 1)});
    if (at < 3) add_slots(*servers[at], at, 3);
  }
  for (const auto& server : servers) meet(*server);
  for (std::size_t at = 0; at < 3; ++at) {
    await("the nodes to meet", [&] {
      return servers[at + 3]->command(
                 {"CLUSTER", "REPLICATE", servers[at]->command({"CLUSTER", "MYID"})}) == "OK";
    });
  }
  await_health();
}

void RedisCluster::meet(const RedisServer& server) const {
  for (const auto& other : servers) {
    if (other.get() == &server) return;
    introduce(*other, server);
  }
}

std::string RedisCluster::url() const {
  std::string url = scheme_ + "+cluster://:" + password_ + '@';
  for (std::size_t at = 0; at < 3; ++at)
    url.append(at > 0 ? "," : "").append("localhost:").append(std::to_string(servers[at]->port()));
  return url + '?' + parameters_;
}

bool RedisCluster::is_agreed() {
  return std::ranges::all_of(servers, [&](const auto& server) {
    const auto view = view_of(*server);
    return view.is_settled && view.replicas.size() == 3 &&
           view.primaries.size() == servers.size() - 3 &&
           view.epoch == view_of(*servers.front()).epoch &&
           has(server->command({"CLUSTER", "INFO"}), "cluster_state:ok");
  });
}

RedisServer& RedisCluster::primary_of(const std::string& key) {
  const auto view = view_of(*servers.front());
  const std::uint16_t port =
      view.primaries[view.owner_of(cw::detail::redis::slot_of(key))].endpoint.port;
  return **std::ranges::find(servers, port, &RedisServer::port);
}

void RedisCluster::depose_primary_of(const std::string& key) {
  replica_of(primary_of(key)).command({"CLUSTER", "FAILOVER", "TAKEOVER"});
}

RedisServer& RedisCluster::grow() {
  add_servers(1, cluster_config(), tls_);
  meet(*servers.back());
  await_health();
  return *servers.back();
}

void RedisCluster::move_slot_of(const std::string& key, const std::function<void()>& meanwhile,
                                RedisServer* target) {
  const RedisServer& source = primary_of(key);
  for (const auto& server : servers) {
    if (target == nullptr && server.get() != &source && is_primary(*server)) target = server.get();
  }
  const std::string slot = source.command({"CLUSTER", "KEYSLOT", key});
  const std::string target_id = target->command({"CLUSTER", "MYID"});
  target->command({"CLUSTER", "SETSLOT", slot, "IMPORTING", source.command({"CLUSTER", "MYID"})});
  source.command({"CLUSTER", "SETSLOT", slot, "MIGRATING", target_id});
  for (meanwhile();; meanwhile()) {
    std::string next = source.command({"CLUSTER", "GETKEYSINSLOT", slot, "1"});
    if (next.empty()) break;
    next.pop_back();
    source.command({"MIGRATE", "127.0.0.1", std::to_string(target->port()), "", "0", "5000", "AUTH",
                    password_, "KEYS", next});
  }
  for (const RedisServer* server : {static_cast<const RedisServer*>(target), &source}) {
    server->command({"CLUSTER", "SETSLOT", slot, "NODE", target_id});
  }
  // Or the next move could take the same epoch, and the nodes would disagree for good.
  await("the slot's new owner", [&] {
    return std::ranges::all_of(servers, [&](const auto& server) {
      const auto view = view_of(*server);
      return view.primaries[view.owner_of(cw::detail::redis::slot_of(key))].endpoint.port ==
             target->port();
    });
  });
  await_health();
}

std::unique_ptr<RedisServer> HandMadeCluster::start_node(const std::string& config) {
  return start_cluster_node({cluster_config() + "repl-diskless-sync-delay 0\nmasterauth " +
                                 hand_made_password + '\n' + config,
                             hand_made_password});
}

std::string HandMadeCluster::url_of(const std::vector<const RedisServer*>& seeds) {
  std::string url = std::string{"redis+cluster://:"} + hand_made_password + '@';
  for (const RedisServer* seed : seeds) url += "127.0.0.1:" + std::to_string(seed->port()) + ',';
  url.pop_back();
  return url;
}

HandMadeCluster::HandMadeCluster(std::vector<const RedisServer*> primaries)
    : nodes_{std::move(primaries)} {
  for (std::size_t at = 0; at < nodes_.size(); ++at) {
    if (view_of(*nodes_[at]).epoch == 0)
      nodes_[at]->command({"CLUSTER", "SET-CONFIG-EPOCH", std::to_string(at + 1)});
    add_slots(*nodes_[at], at, nodes_.size());
    for (std::size_t other = 0; other < at; ++other) introduce(*nodes_[other], *nodes_[at]);
  }
  await_health();
}

void HandMadeCluster::add(const RedisServer& node, const RedisServer* its_primary) {
  for (const RedisServer* other : nodes_) introduce(*other, node);
  nodes_.push_back(&node);
  await_health();
  if (its_primary == nullptr) return;
  node.command({"CLUSTER", "REPLICATE", id_of(*its_primary)});
  await("the replica",
        [&] { return has(node.command({"INFO", "replication"}), "master_link_status:up"); });
}

void HandMadeCluster::remove(const RedisServer& node) {
  std::erase(nodes_, &node);
  for (const RedisServer* other : nodes_) {
    await("a node to be forgotten", [&] {
      return !has(other->command({"CLUSTER", "NODES"}), id_of(node)) ||
             other->command({"CLUSTER", "FORGET", id_of(node)}) == "OK";
    });
  }
  node.command({"CLUSTER", "RESET", "SOFT"});
}

void HandMadeCluster::replace(const RedisServer& primary, const RedisServer& successor) {
  add(successor, &primary);
  successor.command({"CLUSTER", "FAILOVER", "TAKEOVER"});
  await("a failover", [&] {
    return !is_primary(primary) && std::ranges::all_of(nodes_, [&](const RedisServer* node) {
      const auto view = view_of(*node);
      return view.index_of({"127.0.0.1", primary.port()}) == view.primaries.size();
    });
  });
  remove(primary);
  await_health();
}

void HandMadeCluster::await_health() const {
  await("the cluster", [&] {
    return std::ranges::all_of(nodes_, [&](const RedisServer* node) {
      const auto view = view_of(*node);
      return view.is_settled && view.primaries.size() + view.replicas.size() == nodes_.size() &&
             has(node->command({"CLUSTER", "INFO"}), "cluster_state:ok");
    });
  });
}

RedisSentinel::RedisSentinel(const Certificates* tls) {
  add_servers(2, "", tls);
  const std::string port = std::to_string(servers[0]->port());
  servers[1]->command({"REPLICAOF", "127.0.0.1", port});
  await("the replica",
        [&] { return has(servers[1]->command({"INFO", "replication"}), "master_link_status:up"); });
  sentinel = std::make_unique<RedisServer>(RedisSetup{
      "sentinel monitor main 127.0.0.1 " + port + " 1\nsentinel auth-pass main " + password_ +
          "\nsentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 3000\n",
      "sentinel-password", tls, true});
  // Or it would take ten seconds to notice a replica, and eight more to demote an old primary.
  if (!is_redis_6()) {
    sentinel->command(
        {"SENTINEL", "DEBUG", "INFO-PERIOD", "500", "PUBLISH-PERIOD", "500", "PING-PERIOD", "200"});
  }
  await_health();
}

std::string RedisSentinel::url() const {
  return scheme_ + "+sentinel://:" + password_ + "@localhost:" + std::to_string(sentinel->port()) +
         "/main?sentinel_password=sentinel-password&" + parameters_;
}

/// It restarts as a primary, so sooner than this it would be a deposed one, and not a killed one.
void RedisSentinel::await_announcement(const RedisServer& successor) {
  await("the announcement", [&] { return &primary_of("") == &successor; });
  std::this_thread::sleep_for(std::chrono::milliseconds{500});  // Two of the clients' heartbeats.
}

bool RedisSentinel::is_agreed() {
  const std::string state = sentinel->command({"SENTINEL", "MASTER", "main"});
  return has(state, "flags\nmaster\n") &&
         has(sentinel->command({"SENTINEL", "REPLICAS", "main"}), "flags\nslave\n") &&
         has(sentinel->command({"SENTINEL", "REPLICAS", "main"}), "master-link-status\nok\n") &&
         is_primary(primary_of(""));
}

RedisServer& RedisSentinel::primary_of(const std::string& /*key*/) {
  const std::string address = sentinel->command({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", "main"});
  return *servers[has(address, '\n' + std::to_string(servers[0]->port()) + '\n') ? 0 : 1];
}

void RedisSentinel::depose_primary_of(const std::string& key) {
  const RedisServer* before = &primary_of(key);
  await("a failover to begin",
        [&] { return sentinel->command({"SENTINEL", "FAILOVER", "main"}) == "OK"; });
  await("a failover", [&] { return &primary_of(key) != before; });
}

}  // namespace support
