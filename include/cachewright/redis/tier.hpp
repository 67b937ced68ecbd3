#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/core/shared_tier.hpp"
#include "cachewright/redis/client.hpp"
#include "cachewright/redis/formats.hpp"

namespace cachewright::detail::redis {

/// One named tier. Every call is one round trip, or two where entries have tags.
class Tier final : public SharedTier {
 public:
  Tier(std::shared_ptr<Client> client, const std::string& name)
      : client_{std::move(client)},
        entry_prefix_{"cw:" + name + ':'},
        tag_prefix_{"cw-tag:" + name + ':'},
        generation_key_{"cw-gen:" + name},
        owners_key_{"cw-owners:" + name},
        channel_{"cw:" + std::to_string(client_->database) + ':' + name} {}

  void read(TierEntries entries, bool with_ttl) override {
    Pipeline pipeline;
    pipeline.begin(2 + entries.size()).word("MGET").word(generation_key_);
    for (const TierEntry* entry : entries) pipeline.word(entry_prefix_, entry->key);
    for (const TierEntry* entry : with_ttl ? entries : TierEntries{}) {
      pipeline.begin(2).word("PTTL").word(entry_prefix_, entry->key);
    }
    client_->with_connection([&](ScriptedConnection& connection) {
      std::vector<Reply> replies = connection.run(pipeline);
      const std::shared_ptr<const redisReply> storage = std::move(replies.front());
      const auto values = elements(connection, *storage, 1 + entries.size());
      const std::string_view stamp = text_of(*values.front());
      const bool is_this_run =
          stamp.size() == 2 * token_size && stamp.starts_with(connection.run_id());
      std::vector<Stamp> tags;
      for (std::size_t at = 0; at < entries.size(); ++at) {
        TierEntry& entry = *entries[at];
        entry.storage = storage;
        entry.ttl = Duration{with_ttl ? replies[1 + at]->integer : 0};
        parse(entry, text_of(*values[1 + at]), is_this_run ? stamp.substr(token_size) : "", tags);
      }
      check_tags(connection, tags);
    });
  }

  void lease(TierEntries entries, const std::string& token, Duration duration,
             bool refresh) override {
    std::vector<std::string> seen;
    for (TierEntry* entry : entries) seen.push_back(std::exchange(entry->note, {}));
    client_->with_connection([&](ScriptedConnection& connection) {
      stamp_tags(connection, entries, token);
      std::vector<std::size_t> wanted;
      for (std::size_t at = 0; at < entries.size(); ++at) {
        if (entries[at]->state != State::writing) wanted.push_back(at);
      }
      if (wanted.empty()) return;
      Call call{*this, connection, Script::lease, token, wanted.size(), 2 + wanted.size()};
      for (const std::size_t at : wanted) call.pipeline.word(entry_prefix_, entries[at]->key);
      call.arguments().word(milliseconds(duration)).word(flag(refresh));
      for (const std::size_t at : wanted) call.pipeline.word(seen[at]);
      const std::string answers = call.run(wanted.size());
      for (std::size_t at = 0; at < wanted.size(); ++at)
        entries[wanted[at]]->state = state_of(answers[at]);
    });
  }

  void extend(std::span<const std::string> keys, const std::string& token,
              Duration duration) override {
    run_on(keys, Script::extend, token, milliseconds(duration));
  }

  void fill(TierEntries entries, const std::string& token) override {
    client_->with_connection(
        [&](ScriptedConnection& connection) { fill(connection, entries, token, {}); });
  }

  void fence(const TierTargets& targets, const TierWriter& writer, Duration duration,
             bool again) override {
    in_parts({targets.keys, targets.tags}, writer,
             [&](ScriptedConnection& connection, const TierTargets& part) {
               Call call = write_call(connection, Script::fence, part, writer);
               call.pipeline.word(milliseconds(duration)).word(flag(again));
               call.run(0);
             });
  }

  void settle(const TierTargets& targets, const TierWriter& writer, TierEntry* written) override {
    in_parts(targets, writer, [&](ScriptedConnection& connection, const TierTargets& part) {
      Call call = write_call(connection, Script::settle, part, writer);
      call.pipeline.word(flag(part.everything)).word(written != nullptr ? "1000" : "0");
      if (written == nullptr) {
        call.run(0);
      } else {  // The script turns an undisturbed intent into a lease.
        fill(connection, {&written, 1}, writer.token, std::move(call.pipeline));
      }
    });
  }

  Duration begin_filter(FilterShape shape, const std::string& token) override {
    Duration unsettled{0};
    client_->with_connection([&](ScriptedConnection& connection) {
      Call call{*this, connection, Script::begin_filter, token, 0, 2};
      call.arguments().word(std::to_string(shape.bits)).word(std::to_string(shape.probes));
      unsettled = Duration{std::stoll(call.run(1))};
    });
    return unsettled;
  }

  bool fill_filter(std::span<const std::string> keys, const std::string& token,
                   bool is_complete) override {
    return run_on(keys, Script::fill_filter, token, flag(is_complete)) == "y";
  }

  std::optional<std::string> claim(const TierClaim& claim) override {
    std::string objection;
    client_->with_connection([&](ScriptedConnection& connection) {
      Call call{*this, connection, Script::claim, claim.journal, 1, 4};
      call.pipeline.word(owners_key_);
      call.arguments().word(std::to_string(claim.index)).word(std::to_string(claim.count));
      call.pipeline.word(claim.description).word(flag(claim.take_over));
      objection = call.run(0);
    });
    return objection.empty() ? std::nullopt : std::optional{objection};
  }

  void release(const TierClaim& claim) override {
    client_->with_connection([&](ScriptedConnection& connection) {
      connection.run(Pipeline{}.command({"HDEL", owners_key_, claim.journal}));
    });
  }

  std::shared_ptr<void> listen(TierListener& listener, Duration period) override {
    client_->home.require_here("this Redis client");
    const auto seat = client_->subscriber().add(listener, channel_, period);
    return {&listener,
            [client = client_, seat](void*) { client->subscriber().audience.leave(seat); }};
  }

 private:
  using State = TierEntry::State;

  /// A tag's token and name, as an entry recorded them.
  struct Stamp {
    TierEntry* entry;
    std::string_view bytes;
  };

  /// A script call: add the keys to `pipeline`, then the rest to `arguments()`.
  struct Call {
    Call(const Tier& tier, ScriptedConnection& its_connection, Script script,
         std::string_view its_token, std::size_t keys, std::size_t arguments, Pipeline before = {})
        : connection{its_connection}, token{its_token}, pipeline{std::move(before)} {
      pipeline.begin(7 + keys + arguments).word("EVALSHA").word(connection.hash_of(script));
      pipeline.word(std::to_string(1 + keys)).word(tier.generation_key_);
    }

    /// The nonce is new for each attempt, so that a retry cannot revive a generation or a tag.
    Pipeline& arguments() {
      return pipeline.word(connection.run_id()).word(random_token()).word(token);
    }

    /// The last reply, which must have at least `letters`.
    std::string run(std::size_t letters) {
      std::string answer{text_of(*connection.run(pipeline).back())};
      if (answer.size() < letters) connection.fail<Unavailable>("a script's answer is too short");
      return answer;
    }

    ScriptedConnection& connection;
    std::string_view token;
    Pipeline pipeline;
  };

  static std::string_view flag(bool value) noexcept { return value ? "1" : "0"; }

  static std::string milliseconds(Duration span) {
    return std::to_string(std::clamp<Duration::rep>(span.count(), 0, end_of_time));
  }

  static State state_of(char answer) noexcept {
    if (answer == 'y') return State::leased;
    if (answer == 'l') return State::loading;
    if (answer == 'a') return State::absent;
    return answer == 'm' ? State::missing : State::writing;
  }

  static std::span<redisReply* const> elements(Connection& connection, const redisReply& reply,
                                               std::size_t count) {
    if (reply.elements != count) connection.fail<Unavailable>("an answer has the wrong length");
    return elements_of(reply);
  }

  [[nodiscard]] std::string tag_key(std::string_view tag) const {
    std::string key = tag_prefix_;
    append_escaped(key, tag);
    return key;
  }

  static void parse(TierEntry& entry, std::string_view value, std::string_view generation,
                    std::vector<Stamp>& tags) {
    entry.state = State::missing;
    entry.note = value.substr(0, header_size + checksum_size);
    entry.tags.clear();
    if (value.size() < header_size || value[0] != 'V' || value.substr(1, token_size) != generation)
      return;
    const std::optional<Body> body = Body::parse(entry.key, value.substr(header_size));
    if (!body) return;
    entry.state = State::present;
    entry.bytes = body->row;
    for (const std::string_view stamp : body->stamps) {
      entry.tags.emplace_back(stamp.substr(token_size));
      tags.push_back({&entry, stamp});
    }
  }

  void check_tags(Connection& connection, const std::vector<Stamp>& tags) const {
    if (tags.empty()) return;
    Pipeline pipeline;
    pipeline.begin(1 + tags.size()).word("MGET");
    for (const Stamp& tag : tags) pipeline.word(tag_key(tag.bytes.substr(token_size)));
    const Reply reply = std::move(connection.run(pipeline).front());
    const auto tokens = elements(connection, *reply, tags.size());
    for (std::size_t at = 0; at < tags.size(); ++at) {
      if (text_of(*tokens[at]) != 'T' + std::string{tags[at].bytes.substr(0, token_size)}) {
        tags[at].entry->state = State::missing;
      }
    }
  }

  /// Notes in each entry its tags' tokens, or sets it to `writing`.
  void stamp_tags(ScriptedConnection& connection, TierEntries entries,
                  const std::string& token) const {
    std::size_t count = 0;
    for (TierEntry* entry : entries) {
      count += entry->tags.size();
      entry->state = State::missing;
      entry->note.clear();
    }
    if (count == 0) return;
    Call call{*this, connection, Script::stamp_tags, token, count, 1};
    for (const TierEntry* entry : entries) {
      for (const std::string& tag : entry->tags) call.pipeline.word(tag_key(tag));
    }
    call.arguments().word(milliseconds(entries.front()->ttl));
    const Reply reply = std::move(connection.run(call.pipeline).front());
    auto next = elements(connection, *reply, count).begin();
    for (TierEntry* entry : entries) {
      for (const std::string& tag : entry->tags) {
        const std::string stamp{text_of(**next++)};
        if (stamp.empty()) entry->state = State::writing;
        write_bytes(entry->note, stamp + tag);
      }
    }
  }

  void fill(ScriptedConnection& connection, TierEntries entries, const std::string& token,
            Pipeline before) const {
    Call call{*this,
              connection,
              Script::fill,
              token,
              entries.size(),
              1 + 2 * entries.size(),
              std::move(before)};
    for (const TierEntry* entry : entries) call.pipeline.word(entry_prefix_, entry->key);
    call.arguments().word(channel_);
    for (const TierEntry* entry : entries) {
      call.pipeline.word(milliseconds(entry->ttl));
      call.pipeline.word(Body::head(*entry, entry->note), entry->bytes.value_or(""));
    }
    const std::string answers = call.run(entries.size());
    for (std::size_t at = 0; at < entries.size(); ++at) {
      entries[at]->state = answers[at] == 'y' ? State::present : State::missing;
    }
  }

  std::string run_on(std::span<const std::string> keys, Script script, const std::string& token,
                     std::string_view argument) {
    std::string answer;
    client_->with_connection([&](ScriptedConnection& connection) {
      Call call{*this, connection, script, token, keys.size(), 1};
      for (const std::string& key : keys) call.pipeline.word(entry_prefix_, key);
      call.arguments().word(argument);
      answer = call.run(0);
    });
    return answer;
  }

  /// Leaves two arguments to add.
  Call write_call(ScriptedConnection& connection, Script script, const TierTargets& targets,
                  const TierWriter& writer) const {
    Call call{*this, connection, script, writer.token, targets.keys.size() + targets.tags.size(),
              4};
    for (const std::string& key : targets.keys) call.pipeline.word(entry_prefix_, key);
    for (const std::string& tag : targets.tags) call.pipeline.word(tag_key(tag));
    call.arguments().word(channel_).word(write_notice(client_->subscriber().origin, targets));
    return call;
  }

  /// Runs `step` on parts small enough not to stall Redis, and tells this client's other caches.
  template <class Step>
  void in_parts(const TierTargets& targets, const TierWriter& writer, Step step) {
    constexpr std::size_t most = 2048;
    const auto slice = [&](const std::vector<std::string>& all, std::size_t from) {
      const auto part = std::span{all}.subspan(std::min(from, all.size()));
      return std::vector<std::string>{part.begin(), part.first(std::min(most, part.size())).end()};
    };
    const auto tell = [&] { client_->subscriber().audience.tell(channel_, targets, writer.cache); };
    try {
      for (std::size_t from = 0;
           from == 0 || from < std::max(targets.keys.size(), targets.tags.size()); from += most) {
        const TierTargets part{slice(targets.keys, from), slice(targets.tags, from),
                               targets.everything && from == 0};
        client_->with_connection([&](ScriptedConnection& connection) { step(connection, part); });
      }
    } catch (const Unavailable&) {
      tell();  // The script may have run.
      throw;
    }
    tell();
  }

  const std::shared_ptr<Client> client_;
  const std::string entry_prefix_;
  const std::string tag_prefix_;
  const std::string generation_key_;
  const std::string owners_key_;
  const std::string channel_;
};

}  // namespace cachewright::detail::redis
