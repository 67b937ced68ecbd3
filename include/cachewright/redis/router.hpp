#pragma once

#include <thread>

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
    install(discovery_.ask());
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

  /// Sets every reply, in one round trip to each server unless a slot has moved. Throws for an
  /// error.
  void run(Batch& batch) {
    Stops asked;
    for (int round = 0, retries = 1; round < most_rounds; ++round) {
      // Nodes may disagree briefly.
      if (round > 2) std::this_thread::sleep_for(Duration{1 << round});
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
        refresh_if_free();
        asked.clear();
        for (Batch::Command& command : batch.commands) {
          if (command.reply && command.reply->type == REDIS_REPLY_ERROR) command.reply.reset();
          command.is_asked = false;
        }
      }
    }
    throw Unavailable{"the Redis cluster's nodes keep redirecting to each other"};
  }

  /// Asks again where the primaries are. Throws, and keeps the old answer, if nobody is sure.
  void refresh() {
    const std::lock_guard lock{discovery_mutex_};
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
    // In one order, or two callers could each hold what the other needs.
    std::ranges::sort(stops, {}, &Stop::node);
    for (const Stop& stop : stops) stop.node->require_rested();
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
    } catch (const Unavailable& error) {
      stops[at].node->fail(error);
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
        if (command->tolerated != nullptr && code == command->tolerated) continue;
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
    const std::size_t index = map_->topology.index_of(endpoint);
    const bool is_new = index == map_->nodes.size();
    if (is_new || (is_for_good && index != map_->topology.owner_of(slot))) {
      Topology changed = map_->topology;
      if (is_new) changed.primaries.push_back({endpoint});
      if (is_for_good) changed.owners[slot] = static_cast<std::uint16_t>(index);
      install(std::move(changed));
    }
    return map_->nodes[index];
  }

  void ask_again() {
    Topology topology = discovery_.ask();
    if (address.mode == Address::Mode::sentinel && !topology.is_settled) {
      throw Unavailable{"no Sentinel that answers is among a majority"};
    }
    const std::lock_guard lock{mutex_};
    // If node after node has a lower epoch, the cluster has been made anew.
    older_answers_ = topology.epoch < map_->topology.epoch ? older_answers_ + 1 : 0;
    if (older_answers_ == 0 || older_answers_ > map_->nodes.size()) install(std::move(topology));
  }

  void install(Topology topology) {
    Map next{std::move(topology), {}};
    for (Primary& primary : next.topology.primaries) next.nodes.push_back(node_for(primary));
    map_ = std::make_shared<const Map>(std::move(next));
  }

  /// A node that has moved keeps telling its old address, so its peers are believed first.
  std::shared_ptr<Node> node_for(Primary& primary) const {
    const bool is_speaker = std::exchange(primary.is_speaker, false);
    for (std::size_t at = 0; map_ && at < map_->nodes.size(); ++at) {
      const Primary& known = map_->topology.primaries[at];
      if (is_speaker && known.id == primary.id) primary.endpoint = known.endpoint;
      if (known.endpoint == primary.endpoint) return map_->nodes[at];
    }
    Address own = address;
    own.alias = primary.alias;
    return std::make_shared<Node>(std::move(own), primary.endpoint, connections_, timeout);
  }

  const std::size_t connections_;
  ScriptHashes hashes_;
  std::mutex discovery_mutex_;  // Guards the next three.
  Discovery discovery_;
  Instant refreshed_at_ = 0;
  std::size_t older_answers_ = 0;
  mutable std::mutex mutex_;
  std::shared_ptr<const Map> map_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail::redis
