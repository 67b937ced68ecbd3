#pragma once

// The commands of the write path: a fence, its settling, and a clearing.

#include "cachewright/redis/reads.hpp"

namespace cachewright::detail::redis {

class Writes {
 public:
  /// Notices carry `origin`, so that their sender can skip them.
  Writes(const Keyspace& keys, std::string_view origin, const std::string& token) noexcept
      : keys_{keys}, origin_{origin}, token_{token} {}

  /// See `SharedTier` for these two.
  void fence(const TierTargets& targets, Duration duration, bool again) {
    add(Script::fence, targets, milliseconds(duration), flag(again));
    send();
  }

  void settle(const TierTargets& targets, TierEntry* written) {
    if (targets.everything) clear();
    // The script turns an undisturbed intent into a lease.
    add(Script::settle, targets, written != nullptr ? "1000" : "0", "");
    if (written == nullptr) return send();
    Reads{keys_}.fill({&written, 1}, token_, batch_);
    finish_batch();
  }

 private:
  static constexpr std::size_t most_keys_in_flight = 4096;

  void add(Script script, const TierTargets& targets, std::string_view first,
           std::string_view second) {
    const auto call = [&](const TierTargets& part, std::string_view prefix,
                          const std::vector<std::string>& names) {
      if (in_flight_ >= most_keys_in_flight) send();
      in_flight_ += names.size();
      keys_.call(batch_, script, token_, 4, prefix, names)
          .word(keys_.channel)
          .word(write_notice(origin_, part))
          .word(first)
          .word(second);
    };
    keys_.in_parts(std::span{targets.keys}, [&](auto part) {
      const TierTargets some{{part.begin(), part.end()}};
      call(some, keys_.entry_prefix, some.keys);
    });
    keys_.in_parts(std::span{targets.tags}, [&](auto part) {
      std::vector<std::string> names;
      names.reserve(part.size());
      for (const std::string& tag : part) names.push_back(keys_.tag_key(tag));
      call({.tags = {part.begin(), part.end()}}, "", names);
    });
  }

  void send() {
    if (batch_.commands.empty()) return;
    keys_.router.run(batch_);
    finish_batch();
  }

  /// While a slot moves, a script may not reach its filter, so the filter has to end.
  void finish_batch() {
    Batch endings;
    for (const Batch::Command& command : batch_.commands) {
      if (text_of(*command.reply) == "moving") {
        endings.add(command.slot, 2).word("UNLINK").word(keys_.generation_key(command.slot));
      }
    }
    batch_ = {};
    in_flight_ = 0;
    if (!endings.commands.empty()) keys_.router.run(endings);
  }

  void clear() const {
    keys_.for_every_slot(
        [&](Batch& batch, HashSlot slot) {
          if (!keys_.router.is_cluster()) keys_.call(batch, Script::clear, token_, 0, slot);
          const std::string generation = keys_.generation_key(slot);
          for (const char* suffix : {"", ":filter", ":next"})
            batch.add(slot, 2).word("UNLINK").word(generation, suffix);
        },
        [](std::string_view) {});
    Batch notice;
    notice.add(0, 3)
        .word("PUBLISH")
        .word(keys_.channel)
        .word(write_notice(origin_, {.everything = true}));
    keys_.router.run(notice);
  }

  const Keyspace& keys_;
  std::string_view origin_;
  const std::string& token_;
  Batch batch_;
  std::size_t in_flight_ = 0;
};

}  // namespace cachewright::detail::redis
