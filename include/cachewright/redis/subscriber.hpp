#pragma once

// Hears other processes' notices from every primary, on connections and a thread of its own.
//
// Redis answers a connection in order. So when the primaries of all slots have answered a PING, and
// are still the primaries, every notice published before it was sent has been delivered: that is
// the heartbeat. After a failure or a change of primaries some may be lost, so listeners are
// emptied before their next heartbeat.

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <set>
#include <thread>

#include "cachewright/redis/formats.hpp"
#include "cachewright/redis/link.hpp"
#include "cachewright/redis/router.hpp"
#include "cachewright/redis/wake_pipe.hpp"
#include "cachewright/runtime/latch.hpp"
#include "cachewright/runtime/listeners.hpp"
#include "cachewright/runtime/thread_state.hpp"

namespace cachewright::detail::redis {

class Subscriber {
 public:
  /// Gets the time of a heartbeat that is about to be given, and the primaries that have taken over
  /// or restarted since the last. If it throws, it gets those again.
  using OnRound = std::function<void(Instant, const std::vector<Endpoint>& successors)>;

  Subscriber(Router& router, std::string origin, OnRound on_round)
      : router_{router},
        directory_{router.directory},
        origin_{std::move(origin)},
        on_round_{std::move(on_round)},
        thread_{[this] { run(); }} {}

  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;

  ~Subscriber() {
    is_stopping_ = true;
    wake_pipe_.wake();
    thread_.join();
  }

  /// Reports to `listener` until the result is destroyed. Throws if a server refuses; if it is only
  /// unreachable, the listener is subscribed later.
  [[nodiscard]] std::shared_ptr<void> add(TierListener& listener, std::string channel,
                                          Duration period) {
    const auto answer = std::make_shared<FirstAnswer>();
    auto subscription = members_.add({listener, std::move(channel), period, answer});
    is_urgent_ = true;
    wake_pipe_.wake();
    answer->given.wait_until(deadline_in(router_.timeout));
    if (answer->given.is_open() && answer->refusal) std::rethrow_exception(answer->refusal);
    return subscription;
  }

  void tell(std::string_view channel, const TierTargets& targets, const TierListener* except) {
    members_.for_each([&](const Member& member) {
      if (member.channel == channel && &member.listener != except)
        member.listener.on_invalidated(targets);
    });
  }

 private:
  struct FirstAnswer {
    void give(const std::exception_ptr& its_refusal) noexcept {
      if (given.is_open()) return;
      refusal = its_refusal;
      given.open();
    }

    Latch given;
    std::exception_ptr refusal;
  };

  struct Member {
    TierListener& listener;
    std::string channel;
    Duration period;
    std::shared_ptr<FirstAnswer> answer;
    /// Used only by the thread: the `era_` in which SUBSCRIBE was sent, and the one in which it was
    /// confirmed. 0 is never.
    unsigned requested_on = 0;
    unsigned subscribed_on = 0;
  };

  using Nodes = std::map<Endpoint, std::shared_ptr<Node>>;
  static constexpr Duration longest_period{1000};
  static constexpr Duration pause_after_failure{100};
  static constexpr Duration pause_after_change{20};

  void run() noexcept {
    this_thread.is_upkeep = true;
    while (!is_stopping_) {
      Instant next = 0;
      attempt([&] { next = try_heartbeat(); });
      attempt([&] { hear_while(next, [&] { return !failure_; }); });
      if (!failure_) continue;
      attempt([&] {
        const bool may_have_moved = report_failure();
        hear_while(after(precise_now(), pause_after_failure), [] { return true; });
        if (may_have_moved && !is_stopping_) directory_.refresh_if_free();
      });
    }
  }

  template <class Step>
  void attempt(Step step) noexcept {
    try {
      step();
    } catch (const std::exception& error) {
      failure_.note(error);
    }
  }

  /// One link's failure stops the heartbeat, but not the others: they may know its successor.
  template <class Step>
  void attempt_on(Link& link, Step step) {
    try {
      if (link.is_open()) step();
    } catch (const std::exception& error) {
      failure_.note(error);
      link.close_if_broken(error);
    }
  }

  /// Returns when the next try is due.
  Instant try_heartbeat() {
    update_links(is_urgent_.exchange(false));
    const Instant sent = precise_now();
    const Duration period = ping();
    const Instant deadline = after(precise_now(), router_.timeout);
    while (!is_stopping_ && std::ranges::any_of(links_, &Link::owes_replies)) hear(deadline);
    if (is_stopping_) return 0;
    if (!has_link_to_each_primary()) return after(precise_now(), pause_after_change);
    if (failure_) return 0;
    if (router_.is_cluster()) require_every_slot();
    note_successors(sent);
    give_heartbeat(sent);
    return after(sent, period);
  }

  /// Returns whether the failure suggests asking where the primaries are.
  bool report_failure() {
    ++era_;
    try {
      std::exchange(failure_, {}).rethrow();
    } catch (const std::exception& error) {
      const bool is_new = std::exchange(last_error_, error.what()) != error.what();
      members_.for_each([&](Member& member) {
        if (is_new) member.listener.on_failure(error.what());
        // A member that came too late for this round is answered by the next.
        if (member.requested_on == 0) return;
        member.answer->give(is_a<InvalidArgument>(error)
                                ? std::make_exception_ptr(InvalidArgument{error.what()})
                                : nullptr);
      });
      return !is_a<Refusal>(error) || !std::ranges::all_of(links_, &Link::is_open);
    }
  }

  [[nodiscard]] Nodes nodes_to_hear() const {
    Nodes nodes;
    for (const auto map = directory_.map(); const auto& node : map->nodes)
      nodes.emplace(node->endpoint, node);
    for (const Link& link : links_) {
      if (!link.is_open()) continue;
      for (const auto& node : link.empty_primaries()) nodes.emplace(node->endpoint, node);
    }
    return nodes;
  }

  void update_links(bool is_urgent) {
    Nodes nodes = nodes_to_hear();
    if (links_.remove_if([&](const Link& link) { return !nodes.contains(link.node->endpoint); }) >
        0)
      ++era_;
    for (Link& link : links_) {
      const std::shared_ptr<Node> node = nodes.extract(link.node->endpoint).mapped();
      if (node != link.node && link.is_open()) node->note(link.server());
      link.node = node;
    }
    for (const auto& each : nodes) links_.emplace_back(each.second);
    for (Link& link : links_) {
      if (link.is_open() || is_stopping_) continue;
      ++era_;
      attempt([&] { link.open(router_.timeout, is_urgent); });
    }
  }

  /// Sends a PING to each primary, after any SUBSCRIBE that is due. Returns the shortest heartbeat
  /// period that a member wants.
  Duration ping() {
    Duration period = longest_period;
    std::vector<std::string> channels;
    members_.for_each([&](Member& member) {
      period = std::min(period, member.period);
      if (std::exchange(member.requested_on, era_) != era_) channels.push_back(member.channel);
    });
    for (Link& link : links_) attempt_on(link, [&] { link.ping(channels); });
    return period;
  }

  template <class Holds>
  void hear_while(Instant until, Holds holds) {
    while (!is_stopping_ && !is_urgent_ && precise_now() < until && holds()) hear(until);
  }

  /// Waits once. A link that owes replies and is silent at the deadline has timed out.
  void hear(Instant deadline) {
    std::vector<pollfd> sockets;
    for (const Link& link : links_) sockets.push_back({link.socket(), POLLIN, 0});
    const Duration left = std::min(Duration{deadline - precise_now()}, longest_period);
    sockets = wake_pipe_.wait(std::move(sockets), left);
    auto socket = sockets.begin();
    for (Link& link : links_) {
      if (socket++->revents != 0) {
        attempt_on(link, [&] { link.hear(std::bind_front(&Subscriber::deliver, this)); });
      } else if (link.owes_replies() && left <= Duration{0}) {
        attempt_on(link, [&] { link.time_out(); });
      }
    }
  }

  /// Asks the links, and the Sentinels, who the primaries are by now.
  bool has_link_to_each_primary() {
    const std::size_t turn = ++rounds_ % links_.size();
    for (std::size_t index = 0; Link& link : links_) {
      const bool is_its_turn = index++ == turn;
      attempt_on(link, [&] {
        link.inquire();
        if (router_.is_cluster()) link.compare_views(directory_, is_its_turn);
      });
    }
    if (router_.address.mode == Address::Mode::sentinel) attempt([&] { directory_.refresh(); });
    if (directory_.take_news_of_another_cluster()) {
      ++era_;
      members_.for_each([](const Member& member) {
        member.listener.on_failure(
            "the Redis cluster has been made anew; joining it, and emptying the in-process tier");
      });
    }
    const Nodes nodes = nodes_to_hear();
    return nodes.size() == links_.size() && std::ranges::all_of(links_, [&](const Link& link) {
             const auto node = nodes.find(link.node->endpoint);
             return node != nodes.end() && node->second->cluster_id == link.node->cluster_id;
           });
  }

  void require_every_slot() {
    const auto map = directory_.map();
    for (Link& link : links_) {
      if (map->serves_slots(*link.node)) attempt_on(link, [&] { link.require_agreement(); });
    }
    if (failure_) failure_.rethrow();
    if (!map->topology.is_complete())
      throw Refusal{"some slots of the Redis cluster have no primary"};
  }

  void note_successors(Instant sent) {
    std::set<ServerId> ids;
    std::vector<Endpoint> successors;
    for (const Link& link : links_) {
      ids.insert(link.server());
      if (!ids_.contains(link.server())) successors.push_back(link.node->endpoint);
    }
    on_round_(sent, successors);
    ids_ = std::move(ids);
    // Listeners must be emptied after a takeover. They do not get the notices of the replayed
    // invalidations, which come from this client, and a server may have been a replica for a time.
    if (!successors.empty()) members_.for_each([](Member& member) { member.subscribed_on = 0; });
  }

  void give_heartbeat(Instant sent) {
    last_error_.clear();
    members_.for_each([&](Member& member) {
      if (member.requested_on != era_) return;
      if (std::exchange(member.subscribed_on, era_) != era_) {
        member.listener.on_invalidated({.everything = true});
      }
      member.listener.on_heartbeat(sent);
      member.answer->give(nullptr);
    });
  }

  void deliver(std::string_view channel, std::string_view notice) {
    if (channel == flush_channel) {
      is_urgent_ = true;  // It may be loading a snapshot, which its id will show.
      members_.for_each(
          [](const Member& member) { member.listener.on_invalidated({.everything = true}); });
    } else if (notice.empty()) {
      members_.for_each([&](const Member& member) {
        if (member.channel == channel) member.listener.on_filled();
      });
    } else if (const TierTargets targets = read_notice(notice, origin_); !targets.empty()) {
      tell(channel, targets, nullptr);
    }
  }

  Router& router_;
  Directory& directory_;
  const std::string origin_;
  const OnRound on_round_;
  Listeners<Member> members_;
  WakePipe wake_pipe_;
  std::atomic<bool> is_stopping_{false};
  std::atomic<bool> is_urgent_{false};  // The next heartbeat is not to wait.

  // The thread's own.
  std::list<Link> links_;
  std::set<ServerId> ids_;
  unsigned era_ = 1;  // Goes up whenever notices may have been lost.
  std::size_t rounds_ = 0;
  BestFailure failure_;  // Since the last was reported.
  std::string last_error_;

  std::thread thread_;
};

}  // namespace cachewright::detail::redis
