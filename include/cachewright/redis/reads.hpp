#pragma once

// The commands of the read path: a hit, a lease, and a fill.

#include "cachewright/redis/keyspace.hpp"
#include "cachewright/redis/round_trips.hpp"

namespace cachewright::detail::redis {

class Reads {
 public:
  Reads(const Keyspace& keys, RoundTrips& trips) noexcept : keys_{keys}, trips_{trips} {}

  /// See `SharedTier` for these three.
  Procedure read(TierEntries entries, bool with_ttl) const {
    Batch batch;
    keys_.in_parts(entries, [&](TierEntries part) {
      const HashSlot slot = keys_.slot(keys_.entry_prefix, part.front()->key);
      Pipeline& words =
          keys_.add_generation_key(batch.add(slot, 2 + part.size()).word("MGET"), slot);
      for (const TierEntry* entry : part) words.word(keys_.entry_prefix, entry->key);
      batch.commands.back().tolerated = "TRYAGAIN";  // The keys lie on two servers for now.
      for (const TierEntry* entry : with_ttl ? part : TierEntries{}) {
        batch.add(slot, 2).word("PTTL").word(keys_.entry_prefix, entry->key);
      }
    });
    co_await trips_.make(batch);
    std::vector<Stamp> tags;
    auto next = batch.commands.begin();
    keys_.in_parts(entries, [&](TierEntries part) {
      take_values(part, *next++, tags);
      for (TierEntry* entry : part) entry->ttl = Duration{with_ttl ? (next++)->reply->integer : 0};
    });
    if (!tags.empty()) co_await check_tags(tags);
  }

  Procedure lease(TierEntries entries, const std::string& token, Duration duration,
                  bool refresh) const {
    // An entry, with the start of the value that was read.
    using Wanted = std::pair<TierEntry*, std::string>;
    std::vector<Wanted> wanted;
    for (TierEntry* entry : entries) wanted.emplace_back(entry, std::exchange(entry->note, {}));
    co_await stamp_tags(entries, token);
    std::erase_if(wanted, [](const Wanted& each) { return each.first->state == State::writing; });
    if (wanted.empty()) co_return;
    Batch batch;
    keys_.in_parts(std::span{wanted}, [&](std::span<Wanted> part) {
      Pipeline& words =
          keys_.call(batch, Script::lease, token, 2 + part.size(), keys_.entry_prefix, part,
                     [](const Wanted& each) -> auto& { return each.first->key; });
      words.word(milliseconds(duration)).word(flag(refresh));
      for (const Wanted& each : part) words.word(each.second);
    });
    co_await trips_.make(batch);
    const std::string answers = letters_of(batch, Script::lease, wanted.size());
    for (std::size_t at = 0; at < wanted.size(); ++at)
      wanted[at].first->state = state_of(answers[at]);
  }

  /// Sends what `first` already holds in the first round trip.
  Procedure fill(TierEntries entries, const std::string& token, Batch& first) const {
    Batch later;
    for (Batch* batch = &first; !entries.empty(); batch = &(later = {})) {
      std::size_t count = 0;
      for (std::size_t bytes = 0; count < entries.size() && bytes < most_bytes_in_flight;) {
        bytes += row_of(*entries[count++]).size();
      }
      co_await fill_at_once(entries.first(count), token, *batch);
      entries = entries.subspan(count);
    }
  }

 private:
  using State = TierEntry::State;
  static constexpr std::size_t most_bytes_in_flight = std::size_t{1} << 20;
  static constexpr std::size_t most_bytes_through_lua = 2048;
  /// Tags must outlast the load, however short the TTL is.
  static constexpr Duration longest_usual_load{30'000};

  /// A tag's token and name, as an entry recorded them.
  struct Stamp {
    TierEntry* entry;
    std::string token;
    std::string key;
  };

  /// What a fill stores. One that only ends the lease does not look at the bytes.
  static std::string_view row_of(const TierEntry& entry) noexcept {
    return entry.ttl > Duration{0} ? entry.bytes.value_or("") : "";
  }

  Procedure fill_at_once(TierEntries entries, const std::string& token, Batch& batch) const {
    keys_.in_parts(entries, [&](TierEntries part) {
      std::vector<std::string> staged_keys;
      staged_keys.reserve(part.size());
      for (const TierEntry* entry : part) staged_keys.push_back(stage_large_value(*entry, batch));

      Pipeline& words = keys_.call(batch, Script::fill, token, 1 + 3 * part.size(),
                                   keys_.entry_prefix, part, &TierEntry::key);
      words.word(keys_.channel);
      for (std::size_t at = 0; const TierEntry* entry : part) {
        words.word(milliseconds(entry->ttl)).word(staged_keys[at]);
        if (staged_keys[at++].empty() && entry->ttl > Duration{0}) {
          words.word(Body::head(*entry, entry->note), row_of(*entry));
        } else {
          words.word("");
        }
      }
    });
    for (const TierEntry* entry : entries) {
      if (entry->ttl > Duration{0}) add_stamping(batch, tag_keys({&entry, 1}), token, entry->ttl);
    }
    co_await trips_.make(batch);
    const std::string answers = letters_of(batch, Script::fill, entries.size());
    for (std::size_t at = 0; at < entries.size(); ++at) {
      entries[at]->state = answers[at] == 'y' ? State::present : state_of(answers[at]);
    }
  }

  /// Lua would copy a large value three times, so that is set under another name, which this
  /// returns, and the script renames it.
  std::string stage_large_value(const TierEntry& entry, Batch& batch) const {
    if (row_of(entry).size() <= most_bytes_through_lua) return {};
    const HashSlot slot = keys_.slot(keys_.entry_prefix, entry.key);
    std::string name = keys_.generation_key(slot) + ':' + random_token();
    batch.add(slot, 5).word("SET").word(name).word(std::string(header_size, '-'),
                                                   Body::head(entry, entry.note), *entry.bytes);
    batch.pipeline.word("PX").word("5000");
    batch.commands.back().tolerated = "OOM";
    return name;
  }

  static State state_of(char answer) noexcept {
    if (answer == 'y') return State::leased;
    if (answer == 'l') return State::loading;
    if (answer == 'a') return State::absent;
    if (answer == 'f') return State::full;
    return answer == 'm' ? State::missing : State::writing;
  }

  /// An element of an array, or nothing where Redis said TRYAGAIN.
  static std::string_view element(const redisReply& reply, std::size_t at) noexcept {
    return at < reply.elements ? text_of(*reply.element[at]) : std::string_view{};
  }

  /// Empty unless it was made on this very server: see `ServerId`.
  static std::string_view token_in(std::string_view stored, const ServerId& server) noexcept {
    const bool is_ours = stored.size() == 2 * token_size && stored.starts_with(server.text());
    return is_ours ? stored.substr(token_size) : std::string_view{};
  }

  /// An entry may be read many times, and nothing of an earlier value may stay.
  static void set_missing(TierEntry& entry) noexcept {
    entry.state = State::missing;
    entry.bytes.reset();
    entry.storage.reset();
    entry.tags.clear();
    entry.age = {};
  }

  void take_values(TierEntries entries, Batch::Command& command, std::vector<Stamp>& tags) const {
    const std::shared_ptr<const redisReply> values = std::move(command.reply);
    const auto now = std::chrono::floor<Duration>(std::chrono::system_clock::now());
    std::string_view generation = token_in(element(*values, 0), command.server);
    if (keys_.is_foreign(generation)) generation = {};
    for (std::size_t at = 0; at < entries.size(); ++at) {
      TierEntry& entry = *entries[at];
      const std::string_view value = element(*values, 1 + at);
      set_missing(entry);
      entry.note = value.substr(0, header_size + checksum_size);
      if (value.size() < header_size || value[0] != 'V' ||
          value.substr(1, token_size) != generation)
        continue;
      const std::optional<Body> body = Body::parse(entry.key, value.substr(header_size));
      if (!body) continue;
      entry.state = State::present;
      entry.bytes = body->row;
      entry.storage = values;
      entry.age = std::max(now - body->stored_at, Duration{0});
      for (const std::string_view stamp : body->stamps) {
        entry.tags.emplace_back(stamp.substr(token_size));
        tags.push_back(
            {&entry, std::string{stamp.substr(0, token_size)}, keys_.tag_key(entry.tags.back())});
      }
    }
  }

  Procedure check_tags(std::span<const Stamp> tags) const {
    Batch batch;
    keys_.in_parts(tags, [&](std::span<const Stamp> part) {
      Pipeline& words = batch.add(keys_.slot(part.front().key), 1 + part.size()).word("MGET");
      for (const Stamp& tag : part) words.word(tag.key);
    });
    co_await trips_.make(batch);
    auto next = batch.commands.begin();
    keys_.in_parts(tags, [&](std::span<const Stamp> part) {
      for (std::size_t at = 0; at < part.size(); ++at) {
        const std::string_view stored = element(*next->reply, at);
        if (!stored.starts_with('T') ||
            token_in(stored.substr(1), next->server) != part[at].token) {
          set_missing(*part[at].entry);
        }
      }
      ++next;
    });
  }

  [[nodiscard]] std::vector<std::string> tag_keys(std::span<const TierEntry* const> entries) const {
    std::vector<std::string> names;
    for (const TierEntry* entry : entries) {
      for (const std::string& tag : entry->tags) names.push_back(keys_.tag_key(tag));
    }
    return names;
  }

  /// Asks for the tags' tokens, and makes those last for at least `ttl`.
  void add_stamping(Batch& batch, const std::vector<std::string>& tags, const std::string& token,
                    Duration ttl) const {
    keys_.in_parts(std::span{tags}, [&](std::span<const std::string> part) {
      keys_.call(batch, Script::stamp_tags, token, 1, "", part).word(milliseconds(ttl));
    });
  }

  /// Notes in each entry its tags' tokens, or sets it to `writing`.
  Procedure stamp_tags(TierEntries entries, const std::string& token) const {
    for (TierEntry* entry : entries) entry->state = State::missing;
    const std::vector<std::string> tags = tag_keys(entries);
    if (tags.empty()) co_return;
    Batch batch;
    add_stamping(batch, tags, token, std::max(entries.front()->ttl, longest_usual_load));
    co_await trips_.make(batch);
    const std::string stamps = letters_of(batch, Script::stamp_tags, tags.size() * token_size);
    std::size_t at = 0;
    for (TierEntry* entry : entries) {
      for (const std::string& tag : entry->tags) {
        if (stamps[at] == '-') entry->state = State::writing;
        write_bytes(entry->note, stamps.substr(at, token_size) + tag);
        at += token_size;
      }
    }
  }

  const Keyspace& keys_;
  RoundTrips& trips_;
};

}  // namespace cachewright::detail::redis
