#pragma once

// The commands of the write path: a fence, its settling, and a clearing.

#include "cachewright/redis/reads.hpp"

namespace cachewright::detail::redis {

class Writes {
 public:
  /// Notices carry `origin`, so that their sender can skip them.
  Writes(const Keyspace& keys, RoundTrips& trips, std::string_view origin,
         const std::string& token) noexcept
      : keys_{keys}, trips_{trips}, origin_{origin}, token_{token} {}

  /// See `SharedEntries` for these two.
  Procedure fence(const TierTargets& targets, Duration duration, bool again) {
    const std::string lasting = milliseconds(duration);
    co_await run(Script::fence, targets, lasting, flag(again), nullptr);
  }

  Procedure settle(const TierTargets& targets, TierEntry* written) {
    if (targets.everything) clear();
    // The script turns an undisturbed fence into a lease.
    return run(Script::settle, targets, written != nullptr ? "1000" : "0", "", written);
  }

 private:
  static constexpr std::size_t most_keys_in_flight = 4096;

  using Names = std::span<const std::string>;

  /// The script gets `first` and `second` as its last arguments.
  Procedure run(Script script, const TierTargets& targets, std::string_view first,
                std::string_view second, TierEntry* written) {
    const Reads reads{keys_, trips_};
    for (Names keys = targets.keys, tags = targets.tags; !keys.empty() || !tags.empty();) {
      Batch batch;
      const Names some_keys = take(keys, most_keys_in_flight);
      add(batch, script, some_keys, take(tags, most_keys_in_flight - some_keys.size()), first,
          second);
      if (written != nullptr) {
        co_await reads.fill(TierEntries{&written, 1}, token_, batch);
      } else {
        co_await trips_.make(batch);
      }
      Batch endings = filter_endings(batch);
      co_await trips_.make(endings);
    }
  }

  static Names take(Names& names, std::size_t most) noexcept {
    const Names taken = names.first(std::min(most, names.size()));
    names = names.subspan(taken.size());
    return taken;
  }

  void add(Batch& batch, Script script, Names keys, Names tags, std::string_view first,
           std::string_view second) const {
    const auto call = [&](const TierTargets& part, std::string_view prefix, Names names) {
      keys_.call(batch, script, token_, 4, prefix, names)
          .word(keys_.channel)
          .word(write_notice(origin_, part))
          .word(first)
          .word(second);
    };
    keys_.in_parts(
        keys, [&](Names part) { call({{part.begin(), part.end()}}, keys_.entry_prefix, part); });
    keys_.in_parts(tags, [&](Names part) {
      std::vector<std::string> names;
      names.reserve(part.size());
      for (const std::string& tag : part) names.push_back(keys_.tag_key(tag));
      call({.tags = {part.begin(), part.end()}}, "", names);
    });
  }

  /// While a slot moves, a script may be unable to update its key filter. Returns commands that
  /// delete the generation of each such slot, so that its filter is no longer used.
  [[nodiscard]] Batch filter_endings(const Batch& answered) const {
    Batch endings;
    for (const Batch::Command& command : answered.commands) {
      if (text_of(*command.reply) == "moving")
        endings.add(command.slot, 2).word("UNLINK").word(keys_.generation_key(command.slot));
    }
    return endings;
  }

  /// It is rare, so it makes round trips of its own.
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
  RoundTrips& trips_;
  std::string_view origin_;
  const std::string& token_;
};

}  // namespace cachewright::detail::redis
