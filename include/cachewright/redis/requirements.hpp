#pragma once

// Finds out at the start what a server would otherwise refuse in the middle of a write. The
// commands for connecting and listening need no check, since the start itself uses them.

#include "cachewright/redis/keyspace.hpp"

namespace cachewright::detail::redis {

inline void require_commands_on(Node& node, const Keyspace& keys) {
  const Node::Loan connection = node.borrow();
  const bool is_cluster = keys.router.is_cluster();
  const std::string unused = random_token();
  Pipeline probes;
  if (is_cluster) probes.command({"ASKING"});
  probes.command({"EVALSHA", keys.router.hash_of(Script::check), "0",
                  std::string{connection->id().text()} + unused + (is_cluster ? 'c' : 's') +
                      keys.database_mark,
                  unused, keys.generation_key(0), keys.channel, keys.entry_prefix + unused,
                  keys.tag_key(unused), keys.owners_key});
  std::vector<Reply> replies;
  node.use([&] { replies = connection->run(probes); });
  for (const redisReply* problem : elements_of(*replies.back())) {
    const auto parts = elements_of(*problem);
    if (parts.size() != 2 || !is_denial(text_of(*parts[1]))) continue;
    const bool is_unknown = lowercase(text_of(*parts[1])).contains("unknown");
    throw_denial(connection->name(),
                 (is_unknown ? "unknown command " : "NOPERM ") + std::string{text_of(*parts[0])});
  }
}

/// Throws `InvalidArgument`, naming the command, if a primary lacks or forbids one that the tier
/// needs. One that is down is left out, since a cache may start in an outage.
inline void require_commands(const Keyspace& keys) {
  for (const auto map = keys.router.directory.map(); const auto& node : map->nodes) {
    // The first try may find only that its connection was closed, or that the scripts are gone.
    for (int tries = 2; tries > 0 && !node->is_resting(); --tries) {
      try {
        require_commands_on(*node, keys);
        break;
      } catch (const Timeout&) {
        break;
      } catch (const Unavailable&) {
        node->close_connections();
      }
    }
  }
}

}  // namespace cachewright::detail::redis
