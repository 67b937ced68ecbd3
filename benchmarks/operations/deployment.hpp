#pragma once

#include <memory>
#include <string>

#include "operations/worker.hpp"
#include "support/redis_groups.hpp"

namespace bench::operations {

/// The throwaway servers: a Redis Cluster, and a MySQL primary and replica behind one name.
struct Deployment {
  Deployment() {
    replace_replica();
    PlainSql sql = administer(*primary);
    const std::string user = std::string{checker_user} + "@'127.0.0.1'";
    sql.run("CREATE USER " + user + " IDENTIFIED BY '" + primary->password + '\'');
    sql.run("GRANT ALL ON shop.* TO " + user);
    for (const std::string& table : {cached_table, twin_table}) {
      create_items(sql, table);
      for (Key key = 0; key < key_count; ++key) insert_item(sql, table, Item::of(key, 0));
    }
    // On a busy machine a node may seem dead, and deposing a live primary is outside the promises.
    for (const auto& node : cluster.servers) {
      node->command({"CONFIG", "SET", "cluster-replica-no-failover", "yes"});
      node->command({"CONFIG", "SET", "cluster-node-timeout", "3000"});
    }
  }

  /// No server is started again after a crash, so none needs to wait for the disk.
  static std::unique_ptr<support::MySqlServer> start_mysql(const support::MySqlServer* source) {
    return std::make_unique<support::MySqlServer>(
        source, std::vector<std::string>{"--innodb-flush-log-at-trx-commit=0", "--sync-binlog=0"});
  }

  /// A session that may do anything, even on a read-only server.
  static PlainSql administer(const support::MySqlServer& server) {
    return {server.port(), "app", server.password};
  }

  /// Builds a replica from nothing: the primary's binlog goes back to the beginning.
  void replace_replica() {
    replica = start_mysql(primary.get());
    replica->demote();
  }

  /// The Redis replica that the URL names first.
  [[nodiscard]] support::RedisServer& first_named_node() const { return *cluster.servers.at(5); }

  [[nodiscard]] Urls urls() const {
    const support::RedisServer& first = first_named_node();
    std::string redis =
        "redis+cluster://:" + first.password + "@127.0.0.1:" + std::to_string(first.port());
    for (std::size_t at = 0; at < 2; ++at)
      redis += ",127.0.0.1:" + std::to_string(cluster.servers.at(at)->port());
    return {redis, primary->modest_url_at(primary_name.port())};
  }

  support::RedisCluster cluster;
  std::unique_ptr<support::MySqlServer> primary = start_mysql(nullptr);
  std::unique_ptr<support::MySqlServer> replica;
  /// Stands for a host name: when it moves, open connections stay where they are.
  support::Proxy primary_name{primary->port()};
};

}  // namespace bench::operations
