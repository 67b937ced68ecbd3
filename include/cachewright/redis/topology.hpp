#pragma once

#include <algorithm>
#include <vector>

#include "cachewright/redis/connection.hpp"
#include "cachewright/redis/slots.hpp"

namespace cachewright::detail::redis {

/// `host:port`, where the host may hold colons, or be left out for that of the server that said so.
[[nodiscard]] inline Endpoint announced_endpoint(std::string_view text, const Endpoint& speaker) {
  const std::size_t colon = std::min(text.rfind(':'), text.size());
  const auto port = parse_integer<std::uint16_t>(text.substr(std::min(colon + 1, text.size())));
  if (port.value_or(0) == 0)
    throw Unavailable{name_of(speaker) + ": it names a server without a port"};
  return {colon > 0 ? std::string{text.substr(0, colon)} : speaker.host, *port};
}

struct Primary {
  Endpoint endpoint;
  std::string id{};     // A cluster node's.
  std::string alias{};  // Its host name if the endpoint has its address, and the other way round.
  bool is_speaker = false;

  [[nodiscard]] bool is_at(const Endpoint& other) const {
    return endpoint.port == other.port && (endpoint.host == other.host || alias == other.host);
  }
};

/// The primaries, and in a cluster the one that serves each slot.
struct Topology {
  explicit Topology(Endpoint only) : primaries{{std::move(only)}} {}

  /// From the answer to CLUSTER NODES. A primary with no slots counts too: it may be importing one.
  Topology(std::string_view nodes, const Endpoint& speaker, bool by_hostname = false)
      : owners(slot_count), is_by_hostname{by_hostname} {
    while (!nodes.empty()) read_node(trimmed(take_until(nodes, '\n')), speaker);
    if (primaries.empty()) throw Unavailable{name_of(speaker) + ": its cluster has no primary"};
  }

  [[nodiscard]] std::size_t owner_of(HashSlot slot) const noexcept {
    return owners.empty() ? 0 : owners[slot];
  }

  /// One past the last if it is unknown.
  [[nodiscard]] std::size_t index_of(const Endpoint& endpoint) const {
    const auto found =
        std::ranges::find_if(primaries, [&](const Primary& each) { return each.is_at(endpoint); });
    return static_cast<std::size_t>(found - primaries.begin());
  }

  std::vector<Primary> primaries;
  std::vector<Endpoint> replicas;
  std::vector<std::uint16_t> owners;  // A slot that nobody serves goes to the first, which says so.
  std::uint64_t epoch = 0;            // The highest of any node; a failover raises it.
  bool is_settled = true;             // No node is still joining; the Sentinel is among a majority.
  bool is_by_hostname = false;

 private:
  /// `id address@bus[,hostname] flags primary ping pong epoch link slots...`
  void read_node(std::string_view line, const Endpoint& speaker) {
    std::array<std::string_view, 8> fields;
    for (std::string_view& field : fields) field = take_until(line, ' ');
    const std::string flags = ',' + std::string{fields[2]} + ',';
    const auto is = [&](std::string_view flag) { return flags.find(flag) != std::string::npos; };
    is_settled = is_settled && !is(",handshake,");
    epoch = std::max(epoch, parse_integer<std::uint64_t>(fields[6]).value_or(0));
    if (fields[1].empty() || is(",handshake,") || is(",noaddr,") || (is(",fail,") && line.empty()))
      return;
    Primary node{announced_endpoint(take_until(fields[1], '@'), speaker), std::string{fields[0]}};
    take_until(fields[1], ',');
    node.alias = take_until(fields[1], ',');
    node.is_speaker = is(",myself,");
    if (is_by_hostname && !node.alias.empty()) node.alias.swap(node.endpoint.host);
    if (!is(",master,")) return replicas.push_back(node.endpoint);
    const auto index = static_cast<std::uint16_t>(primaries.size());
    primaries.push_back(std::move(node));
    while (!line.empty()) {
      const std::string_view range = take_until(line, ' ');  // A slot on the move is in brackets.
      const auto first = parse_integer<HashSlot>(range.substr(0, range.find('-')));
      const auto last = parse_integer<HashSlot>(range.substr(range.find('-') + 1));
      if (first && last && *first <= *last && *last < slot_count) {
        std::fill(owners.begin() + *first, owners.begin() + *last + 1, index);
      }
    }
  }
};

/// Asks Sentinels or cluster nodes for the topology, staying with one for as long as it answers.
class Discovery {
 public:
  Discovery(const Address& address, Duration timeout)
      : address_{address.mode == Address::Mode::sentinel ? address.for_sentinels() : address},
        timeout_{timeout},
        advisers_{address.seeds} {}

  /// Throws what the last one asked threw, if none knows. A Sentinel that is cut off from the
  /// majority is believed only if no other answers.
  [[nodiscard]] Topology ask() {
    if (address_.mode == Address::Mode::single) return Topology{address_.seeds.front()};
    std::optional<Topology> doubtful;
    // A connection that was kept may have been closed since, so its server gets a second turn.
    for (std::size_t tries = advisers_.size() + (connection_ ? 1 : 0); tries-- > 0;) {
      try {
        if (!connection_) connection_.emplace(address_, advisers_.front(), timeout_);
        if (address_.mode == Address::Mode::cluster) return ask_cluster();
        if (doubtful.emplace(ask_sentinel()).is_settled) break;
        move_on();
      } catch (const Error&) {
        move_on();
        if (tries == 0 && !doubtful) throw;
      }
    }
    return std::move(*doubtful);
  }

 private:
  void move_on() {
    connection_.reset();
    std::rotate(advisers_.begin(), advisers_.begin() + 1, advisers_.end());
  }

  Topology ask_sentinel() {
    const Reply reply = connection_->run({"SENTINEL", "GET-MASTER-ADDR-BY-NAME", address_.service});
    const auto parts = elements_of(*reply);
    if (parts.size() != 2)
      connection_->fail<InvalidArgument>("the Sentinel knows no primary " + address_.service);
    const std::string text = std::string{text_of(*parts[0])}.append(":").append(text_of(*parts[1]));
    Topology topology{announced_endpoint(text, advisers_.front())};
    const Reply quorum =
        connection_->exchange(Pipeline{}.command({"SENTINEL", "CKQUORUM", address_.service}));
    topology.is_settled = !text_of(*quorum).starts_with("NOQUORUM");
    if (topology.is_settled) check_reply(*quorum, connection_->name());
    return topology;
  }

  /// The next question goes to another node, in case this one is cut off from the rest.
  Topology ask_cluster() {
    const Reply nodes = connection_->run({"CLUSTER", "NODES"});
    Topology topology{text_of(*nodes), advisers_.front()};
    if (prefers_hostnames(topology)) topology = {text_of(*nodes), advisers_.front(), true};
    connection_.reset();
    advisers_ = address_.seeds;
    advisers_.insert(advisers_.end(), topology.replicas.begin(), topology.replicas.end());
    for (const Primary& each : topology.primaries) advisers_.push_back(each.endpoint);
    std::swap(advisers_.front(), advisers_[++turn_ % advisers_.size()]);
    return topology;
  }

  /// Only CLUSTER SLOTS follows the setting `cluster-preferred-endpoint-type`.
  bool prefers_hostnames(const Topology& by_address) {
    if (std::ranges::all_of(by_address.primaries, &std::string::empty, &Primary::alias))
      return false;
    const Reply slots = connection_->run({"CLUSTER", "SLOTS"});
    return std::ranges::any_of(elements_of(*slots), [&](const redisReply* range) {
      if (range->elements < 3 || range->element[2]->elements == 0) return false;
      const std::string_view host = text_of(*range->element[2]->element[0]);
      return !host.empty() && std::ranges::count(by_address.primaries, host, &Primary::alias) > 0;
    });
  }

  const Address address_;
  const Duration timeout_;
  std::vector<Endpoint> advisers_;
  std::optional<Connection> connection_;
  std::size_t turn_ = 0;
};

}  // namespace cachewright::detail::redis
