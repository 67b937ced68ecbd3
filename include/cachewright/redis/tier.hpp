#pragma once

#include "cachewright/core/shared_tier.hpp"
#include "cachewright/redis/client.hpp"
#include "cachewright/redis/requirements.hpp"

namespace cachewright::detail::redis {

/// One named tier. A call is one round trip to each server, or two where entries have tags.
class Tier final : public SharedTier {
 public:
  Tier(std::shared_ptr<Client> client, const std::string& name)
      : client_{std::move(client)}, keys_{client_->router, name} {}

  void read(TierEntries entries, bool with_ttl) override { Reads{here()}.read(entries, with_ttl); }

  void lease(TierEntries entries, const std::string& token, Duration duration,
             bool refresh) override {
    Reads{here()}.lease(entries, token, duration, refresh);
  }

  void extend(std::span<const std::string> keys, const std::string& token,
              Duration duration) override {
    run_on(keys, Script::extend, token, milliseconds(duration));
  }

  void fill(TierEntries entries, const std::string& token) override {
    Batch batch;
    Reads{here()}.fill(entries, token, batch);
  }

  void fence(const TierTargets& targets, const TierWriter& writer, Duration duration,
             bool again) override {
    if (writer.cache == nullptr)
      client_->recent.add(here().name, targets);  // A cache also settles.
    write({targets.keys, targets.tags}, writer,
          [&](Writes writes) { writes.fence(targets, duration, again); });
  }

  void settle(const TierTargets& targets, const TierWriter& writer, TierEntry* written) override {
    client_->recent.add(here().name, targets);
    write(targets, writer, [&](Writes writes) { writes.settle(targets, written); });
  }

  void inspect(TierEntry& entry) override {
    TierEntry* const pointer = &entry;
    read({&pointer, 1}, true);
    if (entry.note.starts_with('W')) entry.state = TierEntry::State::writing;
    if (lowercase(entry.note).starts_with('l')) entry.state = TierEntry::State::loading;
  }

  Duration begin_filter(FilterShape shape, const std::string& token) override {
    const std::string bits = std::to_string(std::max<std::size_t>(shape.bits / keys_.slots(), 64));
    Duration unsettled{0};
    here().for_every_slot(
        [&](Batch& batch, HashSlot slot) {
          keys_.call(batch, Script::begin_filter, token, 2, slot)
              .word(bits)
              .word(std::to_string(shape.probes));
        },
        [&](std::string_view answer) {
          unsettled =
              std::max(unsettled, Duration{parse_integer<Duration::rep>(answer).value_or(0)});
        });
    return unsettled;
  }

  bool fill_filter(std::span<const std::string> keys, const std::string& token,
                   bool is_complete) override {
    bool stands =
        run_on(keys, Script::fill_filter, token, flag(false)).find('n') == std::string::npos;
    if (!stands || !is_complete) return stands;
    keys_.for_every_slot(
        [&](Batch& batch, HashSlot slot) {
          keys_.call(batch, Script::fill_filter, token, 1, slot).word(flag(true));
        },
        [&](std::string_view answer) { stands = stands && answer == "y"; });
    return stands;
  }

  std::optional<std::string> claim(const TierClaim& claim) override {
    Batch batch;
    here()
        .call(batch, Script::claim, claim.journal, 4, "", std::span{&keys_.owners_key, 1})
        .word(std::to_string(claim.index))
        .word(std::to_string(claim.count))
        .word(claim.description)
        .word(flag(claim.take_over));
    const std::string objection = answer_to(batch);
    return objection.empty() ? std::nullopt : std::optional{objection};
  }

  void release(const TierClaim& claim) override {
    Batch batch;
    batch.add(here().slot(keys_.owners_key), 3)
        .word("HDEL")
        .word(keys_.owners_key)
        .word(claim.journal);
    answer_to(batch);
  }

  std::shared_ptr<void> listen(TierListener& listener, Duration period) override {
    require_commands(here());
    const auto seat = client_->subscriber.add(listener, keys_.channel, period);
    return {&listener,
            [client = client_, seat](void*) { client->subscriber.audience.leave(seat); }};
  }

 private:
  [[nodiscard]] const Keyspace& here() const {
    client_->home.require_here("this Redis client");
    return keys_;
  }

  std::string answer_to(Batch& batch) const {
    keys_.router.run(batch);
    std::string answer;
    for (const Batch::Command& command : batch.commands) answer += text_of(*command.reply);
    return answer;
  }

  std::string run_on(std::span<const std::string> keys, Script script, const std::string& token,
                     std::string_view argument) const {
    Batch batch;
    here().in_parts(keys, [&](auto part) {
      keys_.call(batch, script, token, 1, keys_.entry_prefix, part).word(argument);
    });
    return answer_to(batch);
  }

  /// Also tells this client's other caches.
  template <class Step>
  void write(const TierTargets& targets, const TierWriter& writer, Step step) {
    const auto tell = [&] {
      client_->subscriber.audience.tell(keys_.channel, targets, writer.cache);
    };

    try {
      step(Writes{here(), client_->origin, writer.token});
    } catch (const Unavailable&) {
      tell();  // The script may have run.
      throw;
    }
    tell();
  }

  const std::shared_ptr<Client> client_;
  const Keyspace keys_;
};

}  // namespace cachewright::detail::redis
