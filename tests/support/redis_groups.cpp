#include "support/redis_groups.hpp"

#include <thread>

#include "cachewright/redis/topology.hpp"

namespace support {
namespace {

namespace cw = cachewright;

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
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

}  // namespace

void RedisGroup::add_servers(std::size_t count, const std::string& config,
                             const Certificates* tls) {
  if (tls != nullptr) std::tie(scheme_, parameters_) = std::pair{"rediss", "ca=" + tls->authority};
  for (std::size_t added = 0; added < count; ++added) {
    std::string own = config +
                      "repl-diskless-sync-delay 0\nrepl-ping-replica-period 1\nmasterauth " +
                      password_ + '\n';
    if (!config.empty()) own += "cluster-port " + std::to_string(free_port()) + '\n';
    servers.push_back(std::make_unique<RedisServer>(RedisSetup{own, password_, tls}));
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
    if (at >= 3) continue;
    servers[at]->command({"CLUSTER", "ADDSLOTSRANGE", std::to_string(at * 16384 / 3),
                          std::to_string((at + 1) * 16384 / 3 - 1)});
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
  const std::string bus = server.command({"CONFIG", "GET", "cluster-port"}).substr(13);
  for (const auto& other : servers) {
    if (other.get() == &server) return;
    other->command({"CLUSTER", "MEET", "127.0.0.1", std::to_string(server.port()),
                    bus.substr(0, bus.size() - 1)});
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
  sentinel->command(
      {"SENTINEL", "DEBUG", "INFO-PERIOD", "500", "PUBLISH-PERIOD", "500", "PING-PERIOD", "200"});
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
