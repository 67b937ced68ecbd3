#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cachewright/redis/directory.hpp"

namespace cachewright::detail::redis {

/// The channel on which a server says that a database was emptied.
inline constexpr std::string_view flush_channel = "__redis__:invalidate";

/// The subscriber's two connections to one primary. All but `open` need it to be open.
class Link {
 public:
  explicit Link(std::shared_ptr<Node> its_node) : node{std::move(its_node)} {}

  [[nodiscard]] bool is_open() const noexcept { return open_.has_value(); }
  [[nodiscard]] bool owes_replies() const noexcept { return open_ && open_->replies_owed > 0; }
  [[nodiscard]] int socket() const noexcept { return open_ ? open_->listener.socket() : -1; }
  [[nodiscard]] const ServerId& server() const noexcept { return open_->inquirer.id(); }

  /// Unless `is_urgent`, throws the last failure again while it is too soon for another try.
  void open(Duration timeout, bool is_urgent) {
    if (!is_urgent) throttle_.require_turn();
    try {
      open_.emplace(node->host.connect([&](const std::string& ip) {
        return Connections{{node->address, node->endpoint, ip, timeout},
                           {node->address, node->endpoint, ip, timeout}};
      }));
    } catch (const Error& error) {
      throttle_.note_failure(error);
      if (!is_a<Refusal>(error)) node->close_connections();
      throw;
    }
    node->note(server());
    node->allow_connecting();
  }

  /// After a failure. Connections that only got an error reply stay open.
  void close_if_broken(const std::exception& error) {
    if (!open_ || (open_->inquirer.is_usable() && open_->listener.is_usable())) return;
    open_.reset();
    throttle_.note_failure(error);
    node->close_connections();
  }

  /// Sends a PING, after subscribing to `channels`.
  void ping(const std::vector<std::string>& channels) {
    Pipeline pipeline;
    if (!channels.empty()) {
      if (!open_->is_tracking) track_flushes();
      pipeline.command({"SUBSCRIBE", flush_channel});
    }
    for (const std::string& channel : channels) {
      pipeline.command({"SUBSCRIBE", channel});
      // A cluster passes every message to every node, so each node's scripts have their own
      // channel.
      if (node->address.mode == Address::Mode::cluster)
        pipeline.begin(2).word("SUBSCRIBE").word(channel, "{", server().run());
    }
    open_->listener.request(pipeline.command({"PING"}).bytes(), 0);
    open_->replies_owed += pipeline.commands();
  }

  /// Reads what has arrived, and calls `deliver(channel, notice)` for each message.
  template <class Deliver>
  void hear(Deliver deliver) {
    Connection& listener = open_->listener;
    listener.receive();
    Reply error;
    while (Reply reply = listener.next_reply()) {
      const auto parts = elements_of(*reply);
      if (parts.size() == 3 && text_of(*parts[0]) == "message") {
        std::string_view channel = text_of(*parts[1]);
        deliver(take_until(channel, '{'), text_of(*parts[2]));
        continue;
      }
      if (open_->replies_owed > 0) --open_->replies_owed;
      if (!error && reply->type == REDIS_REPLY_ERROR) error = std::move(reply);
    }
    if (error) check_reply(*error, listener.name());
  }

  [[noreturn]] void time_out() { open_->listener.fail<Timeout>("timed out"); }

  /// Throws unless the server is still a primary, and the one that commands go to.
  void inquire() {
    open_->inquirer.inquire();
    if (node->last_server().run() != server().run())
      open_->inquirer.fail<Unavailable>("its address now leads to another server");
    node->note(server());
  }

  /// Offers a cluster node's view to the directory. The view is costly, so it is read when the
  /// node's summary changes, and otherwise from the nodes in turn.
  void compare_views(Directory& directory, bool is_its_turn) {
    const bool serves_slots = directory.map()->serves_slots(*node);
    const Reply info = open_->inquirer.run({"CLUSTER", "INFO"});
    std::string summary = node->cluster_id + (serves_slots ? '+' : '-');
    for (const char* field : {"cluster_known_nodes", "cluster_slots_assigned", "cluster_size",
                              "cluster_current_epoch", "cluster_my_epoch"}) {
      summary.append(info_field(*info, field)) += ' ';
    }
    if (summary != open_->summary || is_its_turn) {
      open_->summary.clear();
      if (read_view(directory, serves_slots)) open_->summary = summary;
    }
    if (open_->is_member) node->note_membership();
  }

  /// For a cluster node that is thought to serve slots. Throws unless its own last view showed it
  /// in this cluster, with a primary for every slot.
  void require_agreement() {
    if (!open_->is_member) open_->inquirer.fail<Unavailable>(Node::not_a_member);
    if (!open_->sees_every_slot)
      throw Refusal{name_of(node->endpoint) + ": it knows no primary for some slots"};
  }

  /// The primaries without slots that this node knows. It may be handing a slot to one that the
  /// others have yet to hear of.
  [[nodiscard]] const std::vector<std::shared_ptr<Node>>& empty_primaries() const noexcept {
    return open_->empty_primaries;
  }

  std::shared_ptr<Node> node;

 private:
  struct Connections {
    /// For asking the server's role, which a subscribed connection may not do. PING is not enough,
    /// since a demoted primary keeps its clients and answers it.
    PrimaryConnection inquirer;
    Connection listener;
    bool is_tracking = false;
    std::size_t replies_owed = 0;

    // Of a cluster node's last view.
    std::string summary{};
    bool is_member = false;
    bool sees_every_slot = false;
    std::vector<std::shared_ptr<Node>> empty_primaries{};
  };

  /// Tracking a prefix that no key has reports nothing but the emptying of a database.
  void track_flushes() {
    Connection& listener = open_->listener;
    const auto id = std::to_string(listener.run({"CLIENT", "ID"})->integer);
    listener.run({"CLIENT", "TRACKING", "ON", "REDIRECT", id, "BCAST", "PREFIX", "cw-none:"});
    open_->is_tracking = true;
  }

  /// Returns false if the view is likely to change without its summary.
  bool read_view(Directory& directory, bool serves_slots) {
    std::optional<Topology> view = directory.view_of(*node, open_->inquirer);
    open_->is_member = view.has_value();
    open_->sees_every_slot = view && view->is_complete();
    open_->empty_primaries.clear();
    if (!view) {
      node->close_connections();
      return false;
    }
    const bool is_settled = view->is_settled;
    // The view of a node without slots is not adopted: the others may have removed it from the
    // cluster without its knowing.
    if (!serves_slots && view->slots_of(view->speaker_id) == 0) return is_settled;
    const auto map = directory.adopt(std::move(*view));
    if (!map) return false;
    for (const auto& each : map->nodes) {
      if (!map->serves_slots(*each)) open_->empty_primaries.push_back(each);
    }
    return is_settled;
  }

  std::optional<Connections> open_;
  Throttle throttle_{3};
};

}  // namespace cachewright::detail::redis
