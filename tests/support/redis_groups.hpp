#pragma once

#include <memory>

#include "support/servers.hpp"

namespace support {

/// Primaries and replicas that fail over by themselves. Calls throw if the servers do not settle.
class RedisGroup {
 public:
  virtual ~RedisGroup() = default;

  [[nodiscard]] virtual std::string url() const = 0;
  [[nodiscard]] virtual RedisServer& primary_of(const std::string& key) = 0;
  [[nodiscard]] RedisServer& replica_of(const RedisServer& primary);

  /// Kills the key's primary, runs `meanwhile`, and once it has a successor starts it as a replica.
  void kill_primary_of(const std::string& key, const std::function<void()>& meanwhile = [] {});
  /// Promotes the replica without asking the key's primary, and returns as soon as it is promoted.
  virtual void depose_primary_of(const std::string& key) = 0;
  /// Until every primary has its replica again.
  void await_health();

  std::vector<std::unique_ptr<RedisServer>> servers;

 protected:
  void add_servers(std::size_t count, const std::string& config, const Certificates* tls);
  [[nodiscard]] virtual bool is_agreed() = 0;
  /// Until the old primary can come back without clients taking it for the primary.
  virtual void await_announcement(const RedisServer& /*successor*/) {}

  const std::string password_ = "group-password";
  std::string scheme_ = "redis";
  std::string parameters_;
};

/// Three primaries, each with a replica.
class RedisCluster final : public RedisGroup {
 public:
  explicit RedisCluster(const Certificates* tls = nullptr);

  [[nodiscard]] std::string url() const override;
  [[nodiscard]] RedisServer& primary_of(const std::string& key) override;
  void depose_primary_of(const std::string& key) override;

  /// Moves the key's slot to another primary, as `redis-cli` does. Calls `meanwhile` before any key
  /// has moved, and after each one.
  void move_slot_of(const std::string& key, const std::function<void()>& meanwhile,
                    RedisServer* target = nullptr);
  /// Adds a primary with no slots.
  RedisServer& grow();

 private:
  bool is_agreed() override;
  void meet(const RedisServer& server) const;

  const Certificates* tls_;
};

/// A cluster that a test takes apart. It starts with primaries alone, and does not own its nodes,
/// so that they can go on to another.
class HandMadeCluster {
 public:
  /// A node that is in no cluster. All have the same password.
  [[nodiscard]] static std::unique_ptr<RedisServer> start_node(const std::string& config = {});
  [[nodiscard]] static std::string url_of(const std::vector<const RedisServer*>& seeds);

  /// Shares the slots out evenly, in order.
  explicit HandMadeCluster(std::vector<const RedisServer*> primaries);

  /// As a primary with no slots, or as a replica.
  void add(const RedisServer& node, const RedisServer* its_primary = nullptr);
  /// As `redis-cli --cluster del-node` does: the node runs on, and keeps its id and its epoch.
  void remove(const RedisServer& node);
  /// Hands a primary's slots to a new node by a failover, and removes it.
  void replace(const RedisServer& primary, const RedisServer& successor);
  /// Until each node knows all, and takes commands.
  void await_health() const;

 private:
  std::vector<const RedisServer*> nodes_;
};

/// A primary, a replica, and one Sentinel.
class RedisSentinel final : public RedisGroup {
 public:
  explicit RedisSentinel(const Certificates* tls = nullptr);

  [[nodiscard]] std::string url() const override;
  [[nodiscard]] RedisServer& primary_of(const std::string& key) override;
  void depose_primary_of(const std::string& key) override;

  std::unique_ptr<RedisServer> sentinel;

 private:
  bool is_agreed() override;
  void await_announcement(const RedisServer& successor) override;
};

}  // namespace support
