#pragma once

#include <map>

#include "cachewright/redis/node.hpp"
#include "cachewright/redis/topology.hpp"

namespace cachewright::detail::redis {

/// Takes each command to the primary that serves it, wherever that is by now. Thread-safe.
class Router {
 public:
  /// A topology, with a node for each of its primaries.
  struct Map {
    Topology topology;
    std::vector<std::shared_ptr<Node>> nodes;
  };

  /// Throws unless a primary answers.
  Router(Address its_address, std::size_t connections, Duration its_timeout)
      : address{std::move(its_address)},
        timeout{its_timeout},
        connections_{connections},
        discovery_{address, timeout} {
    require(connections > 0, "connections must be positive");
    require(timeout > Duration{0}, "timeout must be positive");
    adopt(discovery_.ask());
    for (const auto& node : map_->nodes) {
      try {
        hashes_ = node->pool.borrow()->hashes;
        return;
      } catch (const Unavailable&) {
        if (node == map_->nodes.back()) throw;
      }
    }
  }

  [[nodiscard]] bool is_cluster() const noexcept { return address.mode == Address::Mode::cluster; }
  [[nodiscard]] const std::string& hash_of(Script script) const noexcept {
    return hashes_[static_cast<std::size_t>(script)];
  }

  [[nodiscard]] std::shared_ptr<const Map> map() const {
    const std::lock_guard lock{mutex_};
    return map_;
  }

  /// Sets every reply, in one round trip to each server unless a slot has moved. The only error
  /// that it leaves in place is TRYAGAIN, for keys that lie on two servers while their slot moves.
  void run(Batch& batch) {
    Stops asked;
    for (int round = 0, retries = 1; round < most_rounds; ++round) {
      const std::shared_ptr<const Map> known = map();
      Stops stops = std::exchange(asked, {});
      for (Batch::Command& command : batch.commands) {
        if (command.reply || command.is_asked) continue;
        add(stops, known->nodes[known->topology.owner_of(command.slot)], batch, command);
      }
      try {
        exchange(stops);
        if (review(stops, asked, batch)) return;
      } catch (const Timeout&) {
        throw;
      } catch (const Unavailable&) {  // The server may have restarted, or have a successor.
        if (retries-- == 0) throw;
        refresh(false);
        asked.clear();
        for (Batch::Command& command : batch.commands) {
          if (command.reply && command.reply->type == REDIS_REPLY_ERROR) command.reply.reset();
          command.is_asked = false;
        }
      }
    }
    throw Unavailable{"the Redis cluster's nodes keep redirecting to each other"};
  }

  /// Asks again where the primaries are, and keeps the old answer if nobody knows. Unless
  /// `is_needed`, leaves that to whoever is asking now, or just did.
  void refresh(bool is_needed) {
    std::unique_lock lock{discovery_mutex_, std::defer_lock};
    if (is_needed) lock.lock();
    if (!is_needed && (!lock.try_lock() || precise_now() < after(refreshed_at_, Duration{50})))
      return;
    try {
      adopt(discovery_.ask());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the primary may well be up.
    }
    refreshed_at_ = precise_now();
  }

  /// Returns false for a cluster node's view that lacks a failover which is known here.
  bool adopt_unless_older(Topology topology) {
    const std::lock_guard lock{mutex_};
    if (topology.epoch < map_->topology.epoch) return false;
    install(std::move(topology));
    return true;
  }

  const Address address;
  const Duration timeout;

 private:
  static constexpr int most_rounds = 8;

  struct Stop {
    std::shared_ptr<Node> node;
    Parcel parcel;
  };
  using Stops = std::vector<Stop>;

  static void add(Stops& stops, const std::shared_ptr<Node>& node, const Batch& batch,
                  Batch::Command& command) {
    auto stop = std::ranges::find(stops, node, &Stop::node);
    if (stop == stops.end()) stop = stops.insert(stop, {node, {&batch}});
    stop->parcel.commands.push_back(&command);
  }

  /// Sends to all of the servers before it waits for any.
  static void exchange(Stops& stops) {
    if (stops.size() == 1) return stops.front().node->exchange(stops.front().parcel);
    std::ranges::sort(stops, {},
                      &Stop::node);  // Or two callers could each hold what the other needs.
    std::vector<Pool<Carrier>::Loan> loans;
    loans.reserve(stops.size());
    std::size_t at = 0;
    try {
      for (; at < stops.size(); ++at) {
        loans.push_back(stops[at].node->pool.borrow());
        loans.back()->load(stops[at].parcel);
        loans.back()->depart();
      }
      for (at = 0; at < stops.size(); ++at) loans[at]->unload(stops[at].parcel);
    } catch (const Unavailable&) {
      stops[at].node->pool.close_all();
      throw;
    }
  }

  /// Returns whether all is done. Commands that were redirected lose their reply.
  bool review(const Stops& stops, Stops& asked, const Batch& batch) {
    bool is_done = true;
    for (const auto& [node, parcel] : stops) {
      for (Batch::Command* command : parcel.commands) {
        if (command->reply->type != REDIS_REPLY_ERROR) continue;
        std::string_view rest = text_of(*command->reply);
        const std::string_view code = take_until(rest, ' ');
        if (code == "TRYAGAIN") continue;
        if (code != "MOVED" && code != "ASK") {
          // A new connection loads the scripts again, and may find the new primary.
          if (code == "NOSCRIPT" ||
              text_of(*command->reply).find("READONLY") != std::string_view::npos) {
            node->pool.close_all();
          }
          check_reply(*command->reply, name_of(node->endpoint));
        }
        take_until(rest, ' ');
        const auto target =
            redirect(announced_endpoint(rest, node->endpoint), command->slot, code == "MOVED");
        command->is_asked = code == "ASK";
        command->reply.reset();
        if (command->is_asked) add(asked, target, batch, *command);
        is_done = false;
      }
    }
    return is_done;
  }

  std::shared_ptr<Node> redirect(const Endpoint& endpoint, HashSlot slot, bool is_for_good) {
    require(is_cluster(), "the Redis server is a cluster node; use redis+cluster://");
    const std::lock_guard lock{mutex_};
    std::shared_ptr<Node> node = find(endpoint);
    if (node && (!is_for_good || node == map_->nodes[map_->topology.owner_of(slot)])) return node;
    Topology changed = map_->topology;
    const std::uint16_t index = changed.index_of(endpoint);
    if (is_for_good) changed.owners[slot] = index;
    install(std::move(changed));
    return map_->nodes[index];
  }

  void adopt(Topology topology) {
    const std::lock_guard lock{mutex_};
    install(std::move(topology));
  }

  [[nodiscard]] std::shared_ptr<Node> find(const Endpoint& endpoint) const {
    if (!map_) return nullptr;
    const auto found = std::ranges::find(map_->nodes, endpoint, &Node::endpoint);
    return found != map_->nodes.end() ? *found : nullptr;
  }

  void install(Topology topology) {
    Map next{std::move(topology), {}};
    for (const Endpoint& endpoint : next.topology.primaries) {
      std::shared_ptr<Node> node = find(endpoint);
      next.nodes.push_back(node ? std::move(node)
                                : std::make_shared<Node>(address, endpoint, connections_, timeout));
    }
    map_ = std::make_shared<const Map>(std::move(next));
  }

  const std::size_t connections_;
  ScriptHashes hashes_;
  std::mutex discovery_mutex_;  // Guards the next two.
  Discovery discovery_;
  Instant refreshed_at_ = 0;
  mutable std::mutex mutex_;
  std::shared_ptr<const Map> map_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail::redis
