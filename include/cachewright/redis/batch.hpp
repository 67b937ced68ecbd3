#pragma once

#include <vector>

#include "cachewright/redis/primary.hpp"
#include "cachewright/redis/scripts.hpp"
#include "cachewright/redis/slots.hpp"

namespace cachewright::detail::redis {

/// Commands that each go to the server of their slot, and their replies. Any may run twice.
class Batch {
 public:
  struct Command {
    HashSlot slot;
    std::size_t begin;
    std::optional<Script> script{};
    std::size_t stamp_at = 0;
    const char* tolerated = nullptr;  // The code of an error that counts as an answer.
    bool is_asked = false;            // Sent to the server that is importing its slot.
    Reply reply{};
    ServerId server{};  // Of the reply.

    [[nodiscard]] bool is_answered() const noexcept {
      if (!reply || reply->type != REDIS_REPLY_ERROR) return reply != nullptr;
      std::string_view error = text_of(*reply);
      return tolerated != nullptr && take_until(error, ' ') == tolerated;
    }
  };

  /// Starts a command of `count` words, which go to the result.
  Pipeline& add(HashSlot slot, std::size_t count) {
    if (commands.empty()) pipeline.reserve(256);
    commands.push_back({slot, pipeline.bytes().size()});
    return pipeline.begin(count);
  }

  /// Adds the word that tells a script where it runs. It is filled in as it is sent, with the
  /// server's id, a nonce, and a letter: `s` for one server, `c` for a cluster, and `a` if asked.
  /// The nonce is new for each attempt, so that a retry cannot revive a generation or a tag. Last
  /// comes the database's mark.
  Pipeline& stamp(std::string_view database_mark) {
    pipeline.word("................................s", database_mark);
    commands.back().stamp_at = pipeline.bytes().size() - database_mark.size() - 2 * token_size - 3;
    return pipeline;
  }

  /// Adds another batch's commands, without their replies.
  void append(const Batch& other) {
    const std::size_t shift = pipeline.bytes().size();
    pipeline.append(other.pipeline);
    for (const Command& each : other.commands) {
      commands.push_back({each.slot, each.begin + shift, each.script,
                          each.stamp_at != 0 ? each.stamp_at + shift : 0, each.tolerated});
    }
  }

  /// Returns how many replies that asks for.
  std::size_t write(const Command& command, const ServerId& server, bool is_cluster,
                    std::string& out) const {
    if (command.is_asked) out += "*1\r\n$6\r\nASKING\r\n";
    const std::size_t end =
        &command == &commands.back() ? pipeline.bytes().size() : (&command)[1].begin;
    const std::size_t start = out.size();
    out += pipeline.bytes().substr(command.begin, end - command.begin);
    if (command.stamp_at != 0) {
      char* at = &out[start + command.stamp_at - command.begin];
      at = std::ranges::copy(server.text(), at).out;
      *std::ranges::copy(random_token(), at).out = command.is_asked ? 'a' : is_cluster ? 'c' : 's';
    }
    return command.is_asked ? 2 : 1;
  }

  Pipeline pipeline;
  std::vector<Command> commands;
};

/// The commands of a batch that go to one server.
struct NodeCommands {
  const Batch* batch;
  std::vector<Batch::Command*> commands{};
};

}  // namespace cachewright::detail::redis
