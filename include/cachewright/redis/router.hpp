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
    Stops asked;
    std::vector<std::shared_ptr<Node>> failed;
    for (int round = 0; round < most_rounds; ++round) {
      // Nodes may disagree briefly.
      if (round > 2) std::this_thread::sleep_for(Duration{1 << round});
      Stops stops = plan(batch, std::exchange(asked, {}));
      exchange(stops);
      bool is_done = true;
      bool may_have_moved = false;
      for (const Stop& stop : stops) {
        try {
          is_done = review(stop, asked, batch) && is_done;
        } catch (const Unavailable& error) {
          if (is_a<Timeout>(error) || std::ranges::count(failed, stop.node) > 0) throw;
          failed.push_back(stop.node);
          start_over(stop);
          is_done = false;
          may_have_moved = may_have_moved || !is_a<Refusal>(error);
        }
      }
      if (is_done) return;
      if (may_have_moved) directory.refresh_if_free();
    }
    throw Unavailable{"the Redis cluster's nodes keep redirecting to each other"};
  }

  const Address address;
  const Duration timeout;
  Directory directory;

 private:
  static constexpr int most_rounds = 8;

  struct Stop {
    std::shared_ptr<Node> node;
    Parcel parcel;
    std::exception_ptr failure{};
  };
  using Stops = std::vector<Stop>;

  static void add(Stops& stops, const std::shared_ptr<Node>& node, const Batch& batch,
                  Batch::Command& command) {
    auto stop = std::ranges::find(stops, node, &Stop::node);
    if (stop == stops.end()) stop = stops.insert(stop, {node, {&batch}});
    stop->parcel.commands.push_back(&command);
  }

  /// Adds the unanswered commands to those that go to an importing node.
  Stops plan(Batch& batch, Stops stops) const {
    for (Stop& stop : stops) {
      std::erase_if(stop.parcel.commands,
                    [](const Batch::Command* command) { return !command->is_asked; });
    }
    const std::shared_ptr<const Directory::Map> known = directory.map();
    for (Batch::Command& command : batch.commands) {
      if (command.reply || command.is_asked) continue;
      add(stops, known->nodes[known->topology.owner_of(command.slot)], batch, command);
    }
    return stops;
  }

  /// Sends to all of the servers before it waits for any. One that fails does not hold up the
  /// others, but after a timeout no more are waited for.
  static void exchange(Stops& stops) {
    bool is_late = false;
    const auto attempt = [&](Stop& stop, auto step) {
      try {
        if (!stop.failure && !is_late) step();
      } catch (const Unavailable&) {
        stop.failure = std::current_exception();
        is_late = stop.node->is_resting();
      }
    };
    if (stops.size() == 1) {
      Stop& only = stops.front();
      return attempt(only, [&] { only.node->exchange(only.parcel); });
    }
    // In one order, or two callers could each hold what the other needs.
    std::ranges::sort(stops, {}, &Stop::node);
    for (Stop& stop : stops) attempt(stop, [&] { stop.node->require_rested(); });
    std::vector<Node::Loan> loans(stops.size());
    for (std::size_t at = 0; Stop & stop : stops) {
      Node::Loan& loan = loans[at++];
      attempt(stop, [&] {
        loan = stop.node->borrow();
        loan->load(stop.parcel);
        stop.node->use([&] { loan->depart(); });
      });
    }
    for (std::size_t at = 0; Stop & stop : stops) {
      const Node::Loan& loan = loans[at++];
      attempt(stop, [&] { stop.node->use([&] { loan->unload(stop.parcel); }); });
    }
  }

  /// Returns whether all its commands are done. Those that were redirected lose their reply.
  bool review(const Stop& stop, Stops& asked, const Batch& batch) {
    if (stop.failure) std::rethrow_exception(stop.failure);
    bool is_done = true;
    for (Batch::Command* command : stop.parcel.commands) {
      if (!command->reply) {
        command->is_asked = is_done = false;
        continue;
      }
      if (command->reply->type != REDIS_REPLY_ERROR) continue;
      std::string_view rest = text_of(*command->reply);
      const std::string_view code = take_until(rest, ' ');
      if (command->tolerated != nullptr && code == command->tolerated) continue;
      if (code != "MOVED" && code != "ASK") throw_for(*command->reply, *stop.node);
      take_until(rest, ' ');
      const auto target =
          directory.redirect(*stop.node, announced_endpoint(rest, stop.node->endpoint),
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
    const bool is_demoted = message.find("READONLY") != std::string_view::npos;
    if (is_demoted || message.starts_with("NOSCRIPT")) node.close_connections();
    if (is_demoted) throw Unavailable{name_of(node.endpoint).append(": ").append(message)};
    check_reply(error, name_of(node.endpoint));
  }

  static void start_over(const Stop& stop) {
    for (Batch::Command* command : stop.parcel.commands) {
      if (command->reply && command->reply->type == REDIS_REPLY_ERROR) command->reply.reset();
      command->is_asked = false;
    }
  }

  ScriptHashes hashes_;
};

}  // namespace cachewright::detail::redis
