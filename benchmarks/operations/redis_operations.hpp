#pragma once

// What operators do to the Redis Cluster.

#include <chrono>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>

#include "operations/conductor.hpp"

namespace bench::operations {

inline void tell_all_nodes(const Deployment& deployment,
                           std::initializer_list<std::string_view> words) {
  for (const auto& node : deployment.cluster.servers) node->command(words);
}

inline void kill_all_clients(const Deployment& deployment) {
  for (const char* type : {"normal", "pubsub"})
    tell_all_nodes(deployment, {"CLIENT", "KILL", "TYPE", type});
}

/// The others forget the node, and it runs on as a cluster of its own, with no slots.
inline void delete_node(const Deployment& deployment, const support::RedisServer& node) {
  const support::Ran ran = support::run(
      {support::find_program({"redis-cli", "valkey-cli"}), "-a", node.password, "--cluster",
       "del-node", "127.0.0.1:" + std::to_string(deployment.cluster.servers.front()->port()),
       node.command({"CLUSTER", "MYID"})});
  if (ran.status != 0) throw std::runtime_error{"del-node failed:\n" + ran.output};
}

inline void rejoin_as_replica(Deployment& deployment, const support::RedisServer& node,
                              const support::RedisServer& primary) {
  node.command({"CLUSTER", "RESET", "HARD"});  // A new id: the others shun the old for a minute.
  const std::string setting = node.command({"CONFIG", "GET", "cluster-port"});
  const std::string bus_port = std::to_string(std::stoi(setting.substr(setting.find('\n'))));
  for (const auto& other : deployment.cluster.servers) {
    if (other.get() != &node)
      other->command({"CLUSTER", "MEET", "127.0.0.1", std::to_string(node.port()), bus_port});
  }
  const std::string id = primary.command({"CLUSTER", "MYID"});
  if (!support::eventually(
          [&] { return node.command({"CLUSTER", "NODES"}).contains(id + " 127."); })) {
    throw std::runtime_error{"the node does not rejoin the cluster"};
  }
  node.command({"CLUSTER", "REPLICATE", id});
  deployment.cluster.await_health();
}

/// Removes the replica that the URL names first, and later adds it again.
inline void remove_and_add_replica(Conductor& conductor) {
  Deployment& deployment = conductor.deployment;
  const support::RedisServer& node = deployment.first_named_node();
  conductor.perform("removing a Redis replica", [&] {
    delete_node(deployment, node);
    // Clients look at the URL again when they reconnect, and when they start.
    for (int round = 0; round < 3; ++round) {
      kill_all_clients(deployment);
      std::this_thread::sleep_for(std::chrono::milliseconds{150});
    }
    conductor.while_writers_pause([&] { conductor.restart_worker(0); });
  });
  conductor.perform("adding a Redis replica", [&] {
    rejoin_as_replica(deployment, node, *deployment.cluster.servers.at(2));
  });
}

/// Adds a primary and gives it a key's slot; then takes the slot away, removes it and stops it.
inline void add_and_remove_primary(Conductor& conductor) {
  support::RedisCluster& cluster = conductor.deployment.cluster;
  const std::string entry = "cw:" + table_tier + ':' + std::to_string(conductor.random_key());
  const auto linger = [] { std::this_thread::sleep_for(std::chrono::milliseconds{50}); };
  conductor.perform("adding a Redis primary",
                    [&] { cluster.move_slot_of(entry, linger, &cluster.grow()); });
  conductor.perform("removing a Redis primary", [&] {
    cluster.move_slot_of(entry, linger);
    delete_node(conductor.deployment, *cluster.servers.back());
    conductor.let_work();
    cluster.servers.pop_back();
  });
}

/// Runs `disturb` while nothing else happens, so that a write is the first call to meet its effect.
/// The cluster is healthy throughout, so that write must not fail.
inline void disturb_quietly(Conductor& conductor, const std::function<void()>& disturb) {
  conductor.while_all_pause([&] {
    disturb();
    conductor.probe_writes();
  });
}

inline void time_out_idle_clients(Conductor& conductor) {
  conductor.perform("closing idle Redis connections", [&] {
    disturb_quietly(conductor, [&] {
      tell_all_nodes(conductor.deployment, {"CONFIG", "SET", "timeout", "1"});
      std::this_thread::sleep_for(std::chrono::milliseconds{2300});  // Redis counts whole seconds.
      tell_all_nodes(conductor.deployment, {"CONFIG", "SET", "timeout", "0"});
    });
  });
}

/// Once under load, and once quietly.
inline void disturb_twice(Conductor& conductor, const std::string& what,
                          const std::function<void()>& disturb) {
  conductor.perform(what, [&] {
    disturb();
    conductor.let_work();
    disturb_quietly(conductor, disturb);
  });
}

inline void kill_clients(Conductor& conductor) {
  disturb_twice(conductor, "CLIENT KILL", [&] { kill_all_clients(conductor.deployment); });
}

inline void flush_scripts(Conductor& conductor) {
  disturb_twice(conductor, "SCRIPT FLUSH",
                [&] { tell_all_nodes(conductor.deployment, {"SCRIPT", "FLUSH"}); });
}

}  // namespace bench::operations
