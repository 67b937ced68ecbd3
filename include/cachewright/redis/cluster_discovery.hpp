#pragma once

// Finds a cluster, and finds it again. A cluster has no name, and a node that leaves one keeps its
// address, its id and its epoch. So at first the URL's hosts vote, and from then on a view counts
// only if it lists the nodes that were known before: see `Topology::is_same_cluster`.

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

#include "cachewright/redis/throttle.hpp"
#include "cachewright/redis/topology.hpp"

namespace cachewright::detail::redis {

/// For one thread at a time, except for `note_view`.
class ClusterDiscovery {
 public:
  ClusterDiscovery(Address address, Duration timeout)
      : address_{std::move(address)}, timeout_{timeout} {}

  /// The cluster that most of the URL's hosts belong to. Throws if there is none.
  [[nodiscard]] Topology join() const {
    BestFailure failure;
    const Answers answers = ask_seeds(failure, [&](const Answers& so_far) {
      return std::ranges::any_of(so_far, [&](const Answer& each) {
        return each.view && has_majority(so_far, *each.view);
      });
    });
    const auto rank = [&](const Answer& each) {
      return each.view ? std::pair{votes_for(answers, *each.view), each.view->is_complete()}
                       : std::pair{0.0, false};
    };
    const auto best = std::ranges::max_element(answers, {}, rank);
    if (best == answers.end() || rank(*best).first == 0) {
      if (failure) failure.rethrow();
      throw Unavailable{name_of(address_.seeds.front()) + ": its cluster serves no slot"};
    }
    for (const Answer& each : answers) {
      if (rank(each) == rank(*best) && !best->view->is_same_cluster(*each.view)) {
        throw InvalidArgument{name_of(best->endpoint) + " and " + name_of(each.endpoint) +
                              " belong to different clusters"};
      }
    }
    return *best->view;
  }

  /// A new view of the cluster that is `known`, or of the one that has taken its place. Each call
  /// begins with another node, in case one is cut off from the rest. Throws if nobody is sure.
  [[nodiscard]] Topology follow(const Topology& known) {
    if (!throttle_.take_turn()) throw Unavailable{"the Redis cluster has just been asked"};
    BestFailure failure;
    std::vector<Topology> others;
    bool may_be_alive = false;  // Whether one of its slots' primaries gave no answer.
    std::vector<Primary> nodes = known.primaries;
    for (const Endpoint& replica : known.replicas) nodes.push_back({replica});
    for (std::size_t tried = 0; tried < nodes.size(); ++tried) {
      const Primary& node = nodes[++turn_ % nodes.size()];
      try {
        others.push_back(Host{node.endpoint}.connect(
            [&](const std::string& ip) { return ask(node.endpoint, ip, node.alias); }));
        if (known.is_same_cluster(others.back())) return others.back();
      } catch (const Error&) {
        may_be_alive = may_be_alive || node.slots > 0;
      }
    }
    const auto is_known = [&](const Answer& each) {
      return each.view && known.is_same_cluster(*each.view);
    };
    const Answers seeds = ask_seeds(
        failure, [&](const Answers& so_far) { return std::ranges::any_of(so_far, is_known); });
    for (const Answer& each : seeds) {
      if (is_known(each)) return *each.view;
      if (each.view) others.push_back(*each.view);
    }
    if (has_waited() || !may_be_alive) {
      if (const Topology* successor = successor_of(known, others, may_be_alive)) return *successor;
      if (auto recreated = recreated_cluster(may_be_alive ? without_former_nodes(seeds) : seeds))
        return *recreated;
    }
    throw Unavailable{"no node of the Redis cluster that this client joined answers"};
  }

  /// Call it with each view that is adopted, and the one before. Thread-safe.
  void note_view(const Topology& before, const Topology& view) {
    const std::scoped_lock lock{mutex_};
    lost_since_.reset();
    for (const std::string& id : before.ids) {
      if (!view.ids.contains(id)) former_nodes_.push_back(id);
    }
    while (former_nodes_.size() > most_former_nodes) former_nodes_.pop_front();
  }

 private:
  /// How long a cluster that does not answer is waited for, before another may take its place.
  static constexpr Duration longest_wait{10'000};
  static constexpr std::size_t most_former_nodes = 1024;

  /// From one address of one of the URL's hosts.
  struct Answer {
    Endpoint endpoint;
    std::string ip;
    std::optional<Topology> view{};
  };
  using Answers = std::vector<Answer>;

  [[nodiscard]] Topology ask(const Endpoint& endpoint, const std::string& ip,
                             const std::string& alias = {}) const {
    Address address = address_;
    address.alias = alias;
    Connection connection{address, endpoint, ip, timeout_};
    const Reply nodes = connection.run({"CLUSTER", "NODES"});
    Topology view{text_of(*nodes), endpoint};
    return prefers_hostnames(connection, view) ? Topology{text_of(*nodes), endpoint, true} : view;
  }

  /// Only CLUSTER SLOTS follows the setting `cluster-preferred-endpoint-type`.
  static bool prefers_hostnames(Connection& connection, const Topology& by_address) {
    if (std::ranges::all_of(by_address.primaries, &std::string::empty, &Primary::alias))
      return false;
    const Reply slots = connection.run({"CLUSTER", "SLOTS"});
    return std::ranges::any_of(elements_of(*slots), [&](const redisReply* range) {
      if (range->elements < 3 || range->element[2]->elements == 0) return false;
      const std::string_view host = text_of(*range->element[2]->element[0]);
      return !host.empty() && std::ranges::count(by_address.primaries, host, &Primary::alias) > 0;
    });
  }

  /// Asks every address of one host after another, until `is_enough(answers)`.
  template <class IsEnough>
  Answers ask_seeds(BestFailure& failure, IsEnough is_enough) const {
    Answers answers;
    const auto attempt = [&](auto step) {
      try {
        step();
      } catch (const Error& error) {
        failure.note(error);
      }
    };
    for (const Endpoint& seed : address_.seeds) {
      std::vector<std::string> ips;
      attempt([&] { ips = resolve(seed); });
      for (const std::string& ip : ips) {
        answers.push_back({seed, ip});
        attempt([&] { answers.back().view = ask(seed, ip); });
      }
      if (is_enough(answers)) break;
    }
    return answers;
  }

  /// Each host has one vote, which its addresses share. One that gave no answer votes for a cluster
  /// that lists it.
  [[nodiscard]] double votes_for(const Answers& answers, const Topology& view) const {
    double votes = 0;
    for (const Endpoint& seed : address_.seeds) {
      double in_favour = 0;
      double cast = 0;
      for (const Answer& each : answers) {
        if (each.endpoint != seed) continue;
        const bool agrees = each.view ? view.is_same_cluster(*each.view)
                                      : view.lists(seed) || view.lists({each.ip, seed.port});
        in_favour += agrees ? 1 : 0;
        cast += agrees || each.view ? 1 : 0;
      }
      if (cast > 0 && view.served_slots > 0) votes += in_favour / cast;
    }
    return votes;
  }

  [[nodiscard]] bool has_majority(const Answers& answers, const Topology& view) const {
    return 2 * votes_for(answers, view) > static_cast<double>(address_.seeds.size());
  }

  /// Whether the cluster has been lost for long enough. The first call starts the wait.
  bool has_waited() {
    const std::scoped_lock lock{mutex_};
    if (!lost_since_) lost_since_ = precise_now();
    return precise_now() >= after(*lost_since_, longest_wait);
  }

  /// Picks the view that continues the `known` cluster. Most nodes may have been replaced while
  /// this client was cut off, and some may be in other clusters by now. It prefers the view where
  /// most primaries have kept their slots, then the one with most known nodes, then the smallest.
  /// If the old cluster `may_be_alive`, at least one primary must have kept its slots.
  static const Topology* successor_of(const Topology& known, std::vector<Topology>& views,
                                      bool may_be_alive) {
    std::erase_if(views, [&](const Topology& view) {
      return !view.is_complete() || (may_be_alive ? known.primaries_unchanged_in(view)
                                                  : known.nodes_shared_with(view)) == 0;
    });
    const auto best = std::ranges::max_element(views, {}, [&](const Topology& view) {
      return std::tuple{known.primaries_unchanged_in(view), known.nodes_shared_with(view),
                        -std::ssize(view.ids)};
    });
    return best == views.end() ? nullptr : &*best;
  }

  [[nodiscard]] std::optional<Topology> recreated_cluster(const Answers& seeds) const {
    for (const Answer& each : seeds) {
      if (each.view && each.view->is_complete() && has_majority(seeds, *each.view))
        return each.view;
    }
    return std::nullopt;
  }

  /// A node that was seen to leave has gone to another cluster, and does not speak for this one.
  Answers without_former_nodes(Answers answers) {
    const std::scoped_lock lock{mutex_};
    std::erase_if(answers, [&](const Answer& each) {
      return each.view && std::ranges::count(former_nodes_, each.view->speaker_id) > 0;
    });
    return answers;
  }

  const Address address_;
  const Duration timeout_;
  Throttle throttle_{4};
  std::size_t turn_ = 0;
  std::mutex mutex_;  // Guards all below.
  std::optional<Instant> lost_since_;
  std::deque<std::string> former_nodes_;
};

}  // namespace cachewright::detail::redis
