#pragma once

#include <cstdio>
#include <span>

#include "cachewright/redis/formats.hpp"
#include "cachewright/redis/router.hpp"

namespace cachewright::detail::redis {

/// One tier's names, and the shape of its commands. A single server counts as one slot, whose keys
/// a command may mix. In a cluster each slot has a generation of its own, and a script gets one
/// key, because only that works while a slot moves.
class Keyspace {
 public:
  /// `tier` is already escaped.
  Keyspace(Router& its_router, const std::string& tier)
      : router{its_router},
        name{tier},
        entry_prefix{"cw:" + tier + ':'},
        owners_key{"cw-owners:" + tier},
        channel{"cw:" + std::to_string(router.address.database) + ':' + tier},
        database_mark{mark_of(router.address.database)},
        generation_key_{"cw-gen:" + tier} {}

  [[nodiscard]] std::size_t slots() const noexcept { return router.is_cluster() ? slot_count : 1; }

  [[nodiscard]] HashSlot slot(std::string_view prefix, std::string_view rest = {}) const noexcept {
    return router.is_cluster() ? slot_of(prefix, rest) : HashSlot{0};
  }

  [[nodiscard]] std::string generation_key(HashSlot slot) const {
    return router.is_cluster() ? generation_key_ + hash_tag_for(slot) : generation_key_;
  }

  /// Adds `generation_key(slot)` to a command, without building the string.
  Pipeline& add_generation_key(Pipeline& words, HashSlot slot) const {
    return words.word(generation_key_, router.is_cluster() ? hash_tag_for(slot) : std::string{});
  }

  /// Whether a generation was made in another database, and came here by SWAPDB.
  [[nodiscard]] bool is_foreign(std::string_view generation) const noexcept {
    return generation.size() == token_size && generation[database_mark.size() - 1] == ':' &&
           !generation.starts_with(database_mark);
  }

  [[nodiscard]] std::string tag_key(std::string_view tag) const {
    std::string key = "cw-tag:" + name + ':';
    append_escaped(key, tag);
    return key;
  }

  /// Calls `visit` with each run of items that one command may hold without stalling Redis.
  template <class Item, class Visit>
  void in_parts(std::span<Item> items, Visit visit) const {
    for (const std::size_t most = router.is_cluster() ? 1 : 2048; !items.empty();) {
      const auto part = items.first(std::min(most, items.size()));
      visit(part);
      items = items.subspan(part.size());
    }
  }

  /// Adds a script call on some keys, which are `prefix` + `key_of(item)`. The caller then adds
  /// `arguments` words to the result.
  template <class Items, class KeyOf = std::identity>
  Pipeline& call(Batch& batch, Script script, std::string_view token, std::size_t arguments,
                 std::string_view prefix, const Items& items, KeyOf key_of = {}) const {
    const HashSlot home = slot(prefix, std::invoke(key_of, items.front()));
    Pipeline& words = begin_call(batch, home, script, items.size(), arguments);
    for (const auto& item : items) words.word(prefix, std::invoke(key_of, item));
    return batch.stamp(database_mark).word(token).word(generation_key(home));
  }

  /// The same for a script that works on a slot's generation or filter.
  Pipeline& call(Batch& batch, Script script, std::string_view token, std::size_t arguments,
                 HashSlot home) const {
    begin_call(batch, home, script, 1, arguments).word(generation_key(home));
    return batch.stamp(database_mark).word(token).word(generation_key(home));
  }

  /// Runs `add(batch, slot)` for every slot, and `take` on each reply, a bounded batch at a time.
  template <class Add, class Take>
  void for_every_slot(Add add, Take take) const {
    for (std::size_t next = 0; next < slots();) {
      Batch batch;
      while (next < slots() && batch.commands.size() < 4096)
        add(batch, static_cast<HashSlot>(next++));
      router.run(batch);
      for (const Batch::Command& command : batch.commands) take(text_of(*command.reply));
    }
  }

  Router& router;
  const std::string name;
  const std::string entry_prefix;
  const std::string owners_key;
  const std::string channel;
  /// How the generations that are made in this database begin.
  const std::string database_mark;

 private:
  /// Four hexadecimal digits and a colon.
  static std::string mark_of(std::uint16_t database) {
    std::array<char, 6> mark{};
    std::snprintf(mark.data(), mark.size(), "%04hx:", database);
    return mark.data();
  }

  Pipeline& begin_call(Batch& batch, HashSlot home, Script script, std::size_t keys,
                       std::size_t arguments) const {
    Pipeline& words = batch.add(home, 6 + keys + arguments);
    batch.commands.back().script = script;
    return words.word("EVALSHA").word(router.hash_of(script)).word(std::to_string(keys));
  }

  const std::string generation_key_;
};

[[nodiscard]] inline std::string_view flag(bool value) noexcept {
  return value ? "1" : "0";
}

[[nodiscard]] inline std::string milliseconds(Duration span) {
  return std::to_string(std::clamp<Duration::rep>(span.count(), 0, end_of_time));
}

/// The replies to one script's calls, joined. They must have `size` letters in all.
[[nodiscard]] inline std::string letters_of(const Batch& batch, Script script, std::size_t size) {
  std::string letters;
  for (const Batch::Command& command : batch.commands) {
    if (command.script == script) letters += text_of(*command.reply);
  }
  if (letters.size() != size) throw Unavailable{"Redis: a script's answer has the wrong length"};
  return letters;
}

}  // namespace cachewright::detail::redis
