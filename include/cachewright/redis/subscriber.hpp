#pragma once

// Hears other processes' notices from every primary, on connections and a thread of its own.
//
// Redis answers a connection in order. So when all primaries have answered a PING, and are still
// all the primaries, every notice published before it was sent has been delivered: that is the
// heartbeat. After a reconnection some may be lost, so listeners are emptied before their next
// heartbeat.

#include <atomic>
#include <functional>
#include <list>
#include <set>
#include <thread>

#include "cachewright/core/audience.hpp"
#include "cachewright/redis/doorbell.hpp"
#include "cachewright/redis/formats.hpp"
#include "cachewright/redis/router.hpp"

namespace cachewright::detail::redis {

class Subscriber {
 public:
  /// Gets the time of a heartbeat that is about to be given, and the primaries that have taken over
  /// or restarted since the last. If it throws, it gets those again.
  using OnRound = std::function<void(Instant, const std::vector<Endpoint>& successors)>;

  Subscriber(Router& router, std::string origin, OnRound on_round)
      : router_{router},
        origin_{std::move(origin)},
        on_round_{std::move(on_round)},
        thread_{[this] { run(); }} {}

  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;

  ~Subscriber() {
    is_stopping_ = true;
    doorbell_.ring();
    thread_.join();
  }

  /// Throws if a server refuses; if it is only unreachable, the listener is subscribed later.
  [[nodiscard]] Audience::Seat add(TierListener& listener, std::string channel, Duration period) {
    const auto seat = audience.join(listener, std::move(channel), period);
    doorbell_.ring();
    try {
      audience.await_answer(seat, deadline_in(router_.timeout));
    } catch (...) {
      audience.leave(seat);
      throw;
    }
    return seat;
  }

  Audience audience;

 private:
  using Member = Audience::Member;
  static constexpr std::string_view flush_channel = "__redis__:invalidate";
  static constexpr Duration reconnect_pause{100};

  struct Link {
    Link(const Router& router, std::shared_ptr<Node> its_node)
        : node{std::move(its_node)},
          inquirer{node->address, node->endpoint, router.timeout},
          listener{node->address, node->endpoint, router.timeout} {}

    std::shared_ptr<Node> node;
    /// A demoted primary keeps its clients and answers PING, and a subscriber may not ask its role.
    PrimaryConnection inquirer;
    Connection listener;
    bool is_tracking = false;
    bool owes_pong = false;
    std::string known_nodes;
  };

  void run() noexcept {
    for (std::string last_complaint; !is_stopping_; links_.clear()) {
      ++connection_number_;
      try {
        serve();
        if (!is_stopping_) doorbell_.wait({}, Duration{20});
      } catch (const std::exception& error) {
        if (suspect_) std::exchange(suspect_, nullptr)->pool.close_all();
        const bool is_new =
            std::exchange(last_complaint, error.what()) != error.what() || has_beaten_;
        has_beaten_ = false;
        links_.clear();
        audience.for_each([&](Member& member) { complain(member, error, is_new); });
        if (!is_stopping_) doorbell_.wait({}, reconnect_pause);
        if (!is_stopping_) router_.refresh_if_free();
      }
    }
  }

  void complain(Member& member, const std::exception& error, bool is_new) {
    const bool is_refusal = dynamic_cast<const InvalidArgument*>(&error) != nullptr;
    if (is_new) member.listener.on_failure(error.what());
    audience.answer(member,
                    is_refusal ? std::make_exception_ptr(InvalidArgument{error.what()}) : nullptr);
  }

  /// Returns when there is a primary that it does not listen to.
  void serve() {
    std::vector<pollfd> sockets;
    for (const auto map = router_.map(); const auto& node : map->nodes) {
      suspect_ = node;
      sockets.push_back({links_.emplace_back(router_, node).listener.socket(), POLLIN, 0});
      node->note(links_.back().inquirer.id());
    }
    for (Instant last_ping = 0; !is_stopping_;) {
      Duration period{1000};
      const bool is_pinging = owes_pong() != links_.end() || ping_if_due(last_ping, period);
      const Instant until = after(last_ping, is_pinging ? router_.timeout : period);
      const Duration left = std::min(Duration{until - precise_now()}, Duration{1000});
      sockets = doorbell_.wait(std::move(sockets), left);
      auto socket = sockets.begin();
      for (Link& link : links_) {
        suspect_ = link.node;
        if (socket++->revents != 0) {
          hear(link);
        } else if (link.owes_pong && left <= Duration{0}) {
          link.listener.fail<Timeout>("timed out");
        }
      }
      if (!is_pinging || owes_pong() != links_.end()) continue;
      if (!hears_every_primary()) return;
      note_successors(last_ping);
      beat(last_ping);
    }
  }

  std::list<Link>::iterator owes_pong() {
    return std::ranges::find(links_, true, &Link::owes_pong);
  }

  /// Subscribes new members on the way, and lowers `period` to the shortest that any wants.
  bool ping_if_due(Instant& last_ping, Duration& period) {
    std::vector<std::string> channels;
    audience.for_each([&](Member& member) {
      period = std::min(period, member.period);
      if (std::exchange(member.requested_on, connection_number_) != connection_number_)
        channels.push_back(member.channel);
    });
    if (channels.empty() && precise_now() < after(last_ping, period)) return false;
    last_ping = precise_now();
    for (Link& link : links_) {
      suspect_ = link.node;
      if (!channels.empty() && !std::exchange(link.is_tracking, true)) watch_flushes(link.listener);
      Pipeline pipeline;
      for (const std::string& channel : channels) {
        pipeline.command({"SUBSCRIBE", channel});
        // A cluster passes every message to every node, so each node's scripts have their own
        // channel.
        if (router_.is_cluster())
          pipeline.begin(2).word("SUBSCRIBE").word(channel, "{", link.inquirer.id().run());
      }
      link.listener.request(pipeline.command({"PING"}).bytes(), 0);
      link.owes_pong = true;
    }
    return true;
  }

  /// Tracking a prefix that no key has reports nothing but FLUSHALL and FLUSHDB.
  static void watch_flushes(Connection& connection) {
    const auto id = std::to_string(connection.run({"CLIENT", "ID"})->integer);
    connection.run({"CLIENT", "TRACKING", "ON", "REDIRECT", id, "BCAST", "PREFIX", "cw-none:"});
    connection.run({"SUBSCRIBE", flush_channel});
  }

  void hear(Link& link) {
    link.listener.receive();
    while (const Reply reply = link.listener.next_reply()) {
      check_reply(*reply, link.listener.name());
      const auto parts = elements_of(*reply);
      if (parts.size() == 3 && text_of(*parts[0]) == "message") {
        std::string_view channel = text_of(*parts[1]);
        deliver(take_until(channel, '{'), text_of(*parts[2]));
      } else if (text_of(*reply) == "PONG" || (!parts.empty() && text_of(*parts[0]) == "pong")) {
        link.owes_pong = false;
      }
    }
  }

  bool hears_every_primary() {
    const std::size_t turn = ++heartbeats_ % links_.size();
    for (std::size_t index = 0; Link & link : links_) {
      suspect_ = link.node;
      link.inquirer.inquire();
      link.node->note(link.inquirer.id());

      if (router_.is_cluster() && !compare_views(link, index++ == turn)) return false;
    }
    suspect_.reset();
    if (router_.address.mode == Address::Mode::sentinel) router_.refresh();
    return has_link_to_each();
  }

  void note_successors(Instant sent) {
    std::set<ServerId> ids;
    std::vector<Endpoint> successors;
    for (const Link& link : links_) {
      ids.insert(link.inquirer.id());
      if (!ids_.contains(link.inquirer.id())) successors.push_back(link.node->endpoint);
    }
    on_round_(sent, successors);
    ids_ = std::move(ids);
    // A replay's notices are this client's own, and a server may have been a replica meanwhile.
    if (!successors.empty()) audience.for_each([](Member& member) { member.subscribed_on = 0; });
  }

  /// A node hands a slot only to one that it knows. The list is costly, so it is read when its
  /// length changes, and otherwise from the nodes in turn.
  bool compare_views(Link& link, bool is_its_turn) {
    std::string count{info_field(*link.inquirer.run({"CLUSTER", "INFO"}), "cluster_known_nodes")};
    if (count == link.known_nodes && !is_its_turn) return true;
    Topology view{text_of(*link.inquirer.run({"CLUSTER", "NODES"})), link.node->endpoint,
                  router_.map()->topology.is_by_hostname};
    const bool is_settled = view.is_settled;
    link.known_nodes = router_.adopt_unless_older(std::move(view)) && is_settled ? count : "";
    return has_link_to_each();
  }

  bool has_link_to_each() {
    return std::ranges::all_of(router_.map()->nodes, [&](const std::shared_ptr<Node>& node) {
      const auto link = std::ranges::find_if(
          links_, [&](const Link& each) { return each.node->endpoint == node->endpoint; });
      if (link != links_.end()) link->node = node;
      return link != links_.end();
    });
  }

  void beat(Instant sent) {
    has_beaten_ = true;
    audience.for_each([&](Member& member) {
      if (member.requested_on != connection_number_) return;
      if (std::exchange(member.subscribed_on, connection_number_) != connection_number_) {
        member.listener.on_invalidated({.everything = true});
      }
      member.listener.on_heartbeat(sent);
      audience.answer(member, nullptr);
    });
  }

  void deliver(std::string_view channel, std::string_view notice) {
    if (channel == flush_channel) {
      audience.for_each(
          [](const Member& member) { member.listener.on_invalidated({.everything = true}); });
    } else if (notice.empty()) {
      audience.for_each([&](const Member& member) {
        if (member.channel == channel) member.listener.on_filled();
      });
    } else if (const TierTargets targets = read_notice(notice, origin_); !targets.empty()) {
      audience.tell(channel, targets, nullptr);
    }
  }

  Router& router_;
  const std::string origin_;
  const OnRound on_round_;
  Doorbell doorbell_;
  std::atomic<bool> is_stopping_{false};

  // The thread's own.
  std::list<Link> links_;
  std::shared_ptr<Node> suspect_;  // The one being spoken to, should that fail.
  std::set<ServerId> ids_;
  unsigned connection_number_ = 0;
  std::size_t heartbeats_ = 0;
  bool has_beaten_ = false;

  std::thread thread_;
};

}  // namespace cachewright::detail::redis
