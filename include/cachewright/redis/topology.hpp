#pragma once

#include <algorithm>
#include <set>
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
  std::string id{};       // A cluster node's.
  std::string alias{};    // Its host name if the endpoint has its address, and the other way round.
  std::size_t slots = 0;  // By the last view; a redirection does not change it.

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

  [[nodiscard]] bool lists(const Endpoint& endpoint) const {
    return index_of(endpoint) < primaries.size() || std::ranges::count(replicas, endpoint) > 0;
  }

  [[nodiscard]] std::size_t slots_of(const std::string& id) const {
    const auto found = std::ranges::find(primaries, id, &Primary::id);
    return found == primaries.end() ? 0 : found->slots;
  }

  [[nodiscard]] bool is_complete() const noexcept { return served_slots == slot_count; }

  [[nodiscard]] std::size_t nodes_shared_with(const Topology& view) const {
    return static_cast<std::size_t>(
        std::ranges::count_if(ids, [&](const std::string& id) { return view.ids.contains(id); }));
  }

  /// How many primaries serve exactly the same slots in `view`.
  [[nodiscard]] std::size_t primaries_unchanged_in(const Topology& view) const {
    std::set<std::string_view> unchanged;
    for (const Primary& each : primaries) {
      if (each.slots > 0) unchanged.insert(each.id);
    }
    for (std::size_t slot = 0; slot < slot_count; ++slot) {
      const std::string& before = primaries[owners[slot]].id;
      const std::string& now = view.primaries[view.owners[slot]].id;
      if (before == now) continue;
      unchanged.erase(before);
      unchanged.erase(now);
    }
    return unchanged.size();
  }

  /// Whether `view` is of this cluster, perhaps a little earlier or later. It must list the nodes
  /// that serve most slots here, and either most of all the nodes here or no others. A node that
  /// was removed lists only itself, or the cluster that it has joined since.
  [[nodiscard]] bool is_same_cluster(const Topology& view) const {
    std::size_t slots = 0;
    for (const Primary& each : primaries) slots += view.ids.contains(each.id) ? each.slots : 0;
    const std::size_t shared = nodes_shared_with(view);
    return view.served_slots > 0 && 2 * slots > served_slots &&
           (2 * shared > ids.size() || shared == view.ids.size());
  }

  std::vector<Primary> primaries;
  std::vector<Endpoint> replicas;
  std::vector<std::uint16_t> owners;  // A slot that nobody serves goes to the first, which says so.
  std::size_t served_slots = 0;
  std::set<std::string> ids;  // Of all the nodes, in any role or state.
  std::string speaker_id;
  std::uint64_t epoch = 0;        // The highest of any node.
  std::uint64_t slots_epoch = 0;  // The highest of those with slots; a failover raises it.
  bool is_settled = true;         // No node is still joining.
  bool is_by_hostname = false;

 private:
  /// `id address@bus[,hostname] flags primary ping pong epoch link slots...`
  void read_node(std::string_view line, const Endpoint& speaker) {
    std::array<std::string_view, 8> fields;
    for (std::string_view& field : fields) field = take_until(line, ' ');
    const std::string flags = ',' + std::string{fields[2]} + ',';
    const auto is = [&](std::string_view flag) { return flags.contains(flag); };
    is_settled = is_settled && !is(",handshake,");
    const std::uint64_t its_epoch = parse_integer<std::uint64_t>(fields[6]).value_or(0);
    epoch = std::max(epoch, its_epoch);
    if (fields[1].empty() || is(",handshake,")) return;
    ids.emplace(fields[0]);
    if (is(",myself,")) speaker_id = fields[0];
    if (is(",noaddr,") || (is(",fail,") && line.empty())) return;
    Primary node{announced_endpoint(take_until(fields[1], '@'), speaker), std::string{fields[0]}};
    take_until(fields[1], ',');
    node.alias = take_until(fields[1], ',');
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
        const std::size_t count = std::size_t{1} + *last - *first;
        primaries.back().slots += count;
        served_slots += count;
        slots_epoch = std::max(slots_epoch, its_epoch);
      }
    }
  }
};

}  // namespace cachewright::detail::redis
