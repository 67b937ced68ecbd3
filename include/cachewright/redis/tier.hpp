#pragma once

#include "cachewright/core/scoped.hpp"
#include "cachewright/ports/shared_tier.hpp"
#include "cachewright/redis/client.hpp"
#include "cachewright/redis/requirements.hpp"

namespace cachewright::detail::redis {

/// One named tier. A call is one round trip to each server, or two where entries have tags.
class Tier final : public SharedTier {
 public:
  Tier(std::shared_ptr<Client> client, const std::string& name)
      : client_{std::move(client)}, keys_{client_->router, name} {}

  void read(TierEntries entries, bool with_ttl) override {
    run({.kind = Kind::read, .entries = entries, .with_ttl = with_ttl});
  }

  void lease(TierEntries entries, const std::string& token, Duration duration,
             bool refresh) override {
    const TierWriter writer{token};
    run({.kind = Kind::lease,
         .entries = entries,
         .writer = &writer,
         .duration = duration,
         .refresh = refresh});
  }

  void extend(std::span<const std::string> keys, const std::string& token,
              Duration duration) override {
    const TierTargets targets{{keys.begin(), keys.end()}};
    const TierWriter writer{token};
    run({Kind::extend, {}, &targets, &writer, duration});
  }

  void fill(TierEntries entries, const std::string& token) override {
    const TierWriter writer{token};
    run({Kind::fill, entries, nullptr, &writer});
  }

  void fence(const TierTargets& targets, const TierWriter& writer, Duration duration,
             bool again) override {
    run({.kind = Kind::fence,
         .targets = &targets,
         .writer = &writer,
         .duration = duration,
         .again = again});
  }

  void settle(const TierTargets& targets, const TierWriter& writer, TierEntry* written) override {
    run({Kind::settle, {&written, written != nullptr ? 1U : 0U}, &targets, &writer});
  }

  /// The requests share their round trips.
  void run_all(TierRequests requests) override {
    if (requests.size() == 1) return note_failure(*requests[0], [&] { run(*requests[0]); });
    RoundTrips trips{here().router, true};
    std::vector<Procedure> procedures;
    procedures.reserve(requests.size());
    for (const TierRequest* request : requests) procedures.push_back(start(*request, trips));
    trips.make_all();
    for (std::size_t at = 0; at < requests.size(); ++at)
      note_failure(*requests[at], [&] { procedures[at].check(); });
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
    Batch adding;
    add_calls(adding, keys, Script::fill_filter, token, flag(false));
    bool stands = !answer_to(adding).contains('n');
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
    // The subscription ends before the client can.
    return std::make_shared<std::pair<std::shared_ptr<Client>, std::shared_ptr<void>>>(
        client_, client_->subscriber.add(listener, keys_.channel, period));
  }

 private:
  using Kind = TierRequest::Kind;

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

  void add_calls(Batch& batch, std::span<const std::string> keys, Script script,
                 const std::string& token, std::string_view argument) const {
    here().in_parts(keys, [&](auto part) {
      keys_.call(batch, script, token, 1, keys_.entry_prefix, part).word(argument);
    });
  }

  template <std::invocable Step>
  static void note_failure(TierRequest& request, Step step) noexcept {
    try {
      request.failure = nullptr;
      step();
    } catch (...) {
      request.failure = std::current_exception();
    }
  }

  void run(const TierRequest& request) {
    RoundTrips at_once{here().router, false};
    start(request, at_once).check();
  }

  Procedure start(const TierRequest& request, RoundTrips& trips) {
    if (request.kind == Kind::fence || request.kind == Kind::settle) return write(request, trips);
    return read_or_fill(request, trips);
  }

  Procedure read_or_fill(const TierRequest& request, RoundTrips& trips) {
    const Reads reads{keys_, trips};
    Batch batch;
    if (request.kind == Kind::read) {
      co_await reads.read(request.entries, request.with_ttl);
    } else if (request.kind == Kind::lease) {
      co_await reads.lease(request.entries, request.writer->token, request.duration,
                           request.refresh);
    } else if (request.kind == Kind::fill) {
      co_await reads.fill(request.entries, request.writer->token, batch);
    } else {
      add_calls(batch, request.targets->keys, Script::extend, request.writer->token,
                milliseconds(request.duration));
      co_await trips.make(batch);
    }
  }

  /// Also tells this client's other caches.
  Procedure write(const TierRequest& request, RoundTrips& trips) {
    const TierTargets& targets = *request.targets;
    const TierListener* const own = request.writer->cache;
    const bool is_fence = request.kind == Kind::fence;
    // Records what to replay after a failover. A cache's fence is left out, since its settle
    // follows.
    if (!is_fence || own == nullptr) client_->recent.add(keys_.name, targets);
    Writes writes{keys_, trips, client_->origin, request.writer->token};
    // Also after a failure, since the script may have run.
    const OnExit telling{[&] { client_->subscriber.tell(keys_.channel, targets, own); }};
    if (is_fence) {
      co_await writes.fence(targets, request.duration, request.again);
    } else {
      co_await writes.settle(targets, request.entries.empty() ? nullptr : request.entries.front());
    }
  }

  const std::shared_ptr<Client> client_;
  const Keyspace keys_;
};

}  // namespace cachewright::detail::redis
