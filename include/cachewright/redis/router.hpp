#pragma once

#include <thread>

#include "cachewright/redis/directory.hpp"

namespace cachewright::detail::redis {

/// Takes each command to the primary that serves it, wherever that is by now. Thread-safe.
class Router {
 public:
  /// Throws unless a primary answers.
  Router(Address its_address, std::size_t connections, Duration its_timeout)
      : address{std::move(its_address)},
        timeout{its_timeout},
        directory{address, connections, timeout} {
    for (const auto map = directory.map(); const auto& node : map->nodes) {
      try {
        hashes_ = node->borrow()->hashes;
        return;
      } catch (const Unavailable&) {
        if (node == map->nodes.back()) throw;
      }
    }
  }

  [[nodiscard]] bool is_cluster() const noexcept { return address.mode == Address::Mode::cluster; }
  [[nodiscard]] const std::string& hash_of(Script script) const noexcept {
    return hashes_[static_cast<std::size_t>(script)];
  }

  /// Sets every reply, in one round trip to each server unless a slot has moved. Each server gets a
  /// second try, since it may have closed its connections, restarted, or got a successor. Throws
  /// for an error.
  void run(Batch& batch) {
    Exchanges asked;
    std::vector<std::shared_ptr<Node>> failed;
    for (int round = 0; round < most_rounds; ++round) {
      // Nodes may disagree briefly.
      if (round > 2) std::this_thread::sleep_for(Duration{1 << round});
      Exchanges exchanges = plan(batch, std::exchange(asked, {}));
      send_and_receive(exchanges);
      bool is_done = true;
      bool may_have_moved = false;
      for (const Exchange& each : exchanges) {
        try {
          is_done = review(each, asked, batch) && is_done;
        } catch (const Unavailable& error) {
          if (is_a<Timeout>(error) || std::ranges::count(failed, each.node) > 0) throw;
          failed.push_back(each.node);
          start_over(each);
          is_done = false;
          may_have_moved = may_have_moved || !is_a<Refusal>(error);
        }
      }
      if (is_done) return;
      if (may_have_moved) directory.refresh_if_free();
    }
    throw Unavailable{"the Redis cluster's nodes keep redirecting to each other"};
  }

  /// Whether one of the batch's servers is being skipped after a timeout, so that `run` would throw
  /// at once.
  [[nodiscard]] bool needs_resting_node(const Batch& batch) const {
    const std::shared_ptr<const Directory::Map> known = directory.map();
    return std::ranges::any_of(batch.commands, [&](const Batch::Command& command) {
      return known->nodes[known->topology.owner_of(command.slot)]->is_resting();
    });
  }

  const Address address;
  const Duration timeout;
  Directory directory;

 private:
  static constexpr int most_rounds = 8;

  struct Exchange {
    std::shared_ptr<Node> node;
    NodeCommands part;
    std::exception_ptr failure{};
  };
  using Exchanges = std::vector<Exchange>;

  static void add(Exchanges& exchanges, const std::shared_ptr<Node>& node, const Batch& batch,
                  Batch::Command& command) {
    auto each = std::ranges::find(exchanges, node, &Exchange::node);
    if (each == exchanges.end()) each = exchanges.insert(each, {node, {&batch}});
    each->part.commands.push_back(&command);
  }

  /// Adds the unanswered commands to those that go to an importing node.
  Exchanges plan(Batch& batch, Exchanges exchanges) const {
    for (Exchange& each : exchanges) {
      std::erase_if(each.part.commands,
                    [](const Batch::Command* command) { return !command->is_asked; });
    }
    const std::shared_ptr<const Directory::Map> known = directory.map();
    for (Batch::Command& command : batch.commands) {
      if (command.reply || command.is_asked) continue;
      add(exchanges, known->nodes[known->topology.owner_of(command.slot)], batch, command);
    }
    return exchanges;
  }

  /// Sends to all of the servers before it waits for any. One that fails does not hold up the
  /// others, but after a timeout no more are waited for.
  static void send_and_receive(Exchanges& exchanges) {
    bool is_late = false;
    const auto attempt = [&](Exchange& each, auto step) {
      try {
        if (!each.failure && !is_late) step();
      } catch (const Unavailable&) {
        each.failure = std::current_exception();
        is_late = each.node->is_resting();
      }
    };
    if (exchanges.size() == 1) {
      Exchange& only = exchanges.front();
      return attempt(only, [&] { only.node->exchange(only.part); });
    }
    // Connections are borrowed in a fixed order, or two callers could deadlock.
    std::ranges::sort(exchanges, {}, &Exchange::node);
    for (Exchange& each : exchanges) attempt(each, [&] { each.node->require_rested(); });
    std::vector<Node::Loan> loans(exchanges.size());
    for (std::size_t at = 0; Exchange& each : exchanges) {
      Node::Loan& loan = loans[at++];
      attempt(each, [&] {
        loan = each.node->borrow();
        loan->queue(each.part);
        each.node->use([&] { loan->send_queued(); });
      });
    }
    for (std::size_t at = 0; Exchange& each : exchanges) {
      const Node::Loan& loan = loans[at++];
      attempt(each, [&] { each.node->use([&] { loan->take_replies(each.part); }); });
    }
  }

  /// Returns whether all its commands are done. Those that were redirected lose their reply.
  bool review(const Exchange& each, Exchanges& asked, const Batch& batch) {
    if (each.failure) std::rethrow_exception(each.failure);
    bool is_done = true;
    for (Batch::Command* command : each.part.commands) {
      if (!command->reply) {
        command->is_asked = is_done = false;
        continue;
      }
      if (command->is_answered()) continue;
      std::string_view rest = text_of(*command->reply);
      const std::string_view code = take_until(rest, ' ');
      if (code != "MOVED" && code != "ASK") throw_for(*command->reply, *each.node);
      take_until(rest, ' ');
      const auto target =
          directory.redirect(*each.node, announced_endpoint(rest, each.node->endpoint),
                             command->slot, code == "MOVED");
      command->is_asked = code == "ASK";
      command->reply.reset();
      if (command->is_asked) add(asked, target, batch, *command);
      is_done = false;
    }
    return is_done;
  }

  /// A new connection loads the scripts again, and may find the new primary.
  static void throw_for(const redisReply& error, Node& node) {
    const std::string_view message = text_of(error);
    const bool is_demoted = message.contains("READONLY");
    if (is_demoted || message.starts_with("NOSCRIPT")) node.close_connections();
    if (is_demoted) throw Unavailable{name_of(node.endpoint).append(": ").append(message)};
    check_reply(error, name_of(node.endpoint));
  }

  static void start_over(const Exchange& each) {
    for (Batch::Command* command : each.part.commands) {
      if (command->reply && command->reply->type == REDIS_REPLY_ERROR) command->reply.reset();
      command->is_asked = false;
    }
  }

  ScriptHashes hashes_;
};

}  // namespace cachewright::detail::redis
