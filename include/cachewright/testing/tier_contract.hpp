#pragma once

#include <algorithm>
#include <array>
#include <mutex>
#include <thread>

#include "cachewright/ports/shared_tier.hpp"
#include "cachewright/runtime/random.hpp"
#include "cachewright/testing/violation.hpp"

namespace cachewright {
namespace detail {

class TierContract final : TierListener {
 public:
  TierContract(SharedTier& here, SharedTier& there) : here_{here}, there_{there} {}

  void check() {
    const auto subscription = there_.listen(*this, Duration{20});
    expect(heartbeat_.load() > 0, "the first heartbeat comes before listen returns");
    check_leases();
    check_fences();
    check_written_values();
    check_tags_and_clearing();
    check_expiry();
    check_refreshes();
    check_joined_calls();
    check_filter();
    check_claims();
  }

 private:
  using State = TierEntry::State;
  static constexpr auto expect = testing::ContractViolation::unless;
  static constexpr Duration lasting{60'000};

  /// One reader's way through the tier.
  struct Reader {
    State read() {
      tier.read({&pointer, 1}, true);
      return entry.state;
    }

    State lease(const std::vector<std::string>& tags = {}, Duration duration = lasting,
                bool refresh = false) {
      read();
      entry.tags = tags;
      entry.ttl = lasting;
      tier.lease({&pointer, 1}, token, duration, refresh);
      return entry.state;
    }

    bool fill(std::optional<std::string_view> bytes = "value", Duration ttl = lasting) {
      entry.bytes = bytes;
      entry.ttl = ttl;
      tier.fill({&pointer, 1}, token);
      return entry.state == State::present;
    }

    SharedTier& tier;
    TierEntry entry;
    TierEntry* pointer = &entry;
    std::string token = random_token();
  };

  template <class Holds>
  static bool comes_true(Holds holds) {
    for (const Deadline deadline = deadline_in(Duration{20'000}); !holds();
         std::this_thread::sleep_for(Duration{2})) {
      if (has_passed(deadline)) return false;
    }
    return true;
  }

  [[nodiscard]] State state_of(const std::string& key) const {
    return Reader{there_, {key}}.read();
  }
  [[nodiscard]] State try_lease(const std::string& key) const {
    return Reader{there_, {key}}.lease();
  }

  void cache(const std::string& key, const std::vector<std::string>& tags = {}) const {
    Reader reader{here_, {key}};
    expect(reader.lease(tags) == State::leased && reader.fill(),
           "a free key can be leased and filled");
  }

  void invalidate(const TierTargets& targets) const {
    here_.settle(targets, {random_token()}, nullptr);
  }

  /// Whether the other client has been told by its next heartbeat.
  template <class Matches>
  bool was_told(Matches matches) {
    const Instant now = precise_now();
    expect(comes_true([&] { return heartbeat_.load() > now; }), "heartbeats keep coming");
    const std::scoped_lock lock{mutex_};
    return std::ranges::any_of(std::exchange(notices_, {}), matches);
  }

  void check_leases() {
    Reader first{here_, {"a"}};
    Reader late{there_, {"a"}};
    expect(first.lease() == State::leased && late.lease() == State::loading,
           "one reader gets the lease");
    expect(!late.fill(), "a fill without the lease stores nothing");
    late.read();
    const std::string bytes{"\0\r\n\xff", 4};
    expect(first.fill(bytes), "a fill under the lease is stored");
    there_.lease({&late.pointer, 1}, late.token, lasting, false);
    expect(late.entry.state == State::missing,
           "a value that came after the read is not leased away");
    expect(late.read() == State::present && late.entry.bytes == bytes &&
               late.entry.ttl > lasting / 2 && late.entry.ttl <= lasting,
           "a read gives the bytes and the time left");
    expect(first.lease({}, lasting, true) == State::leased &&
               late.lease({}, lasting, true) == State::loading && late.read() == State::present,
           "one reader refreshes, and the value stays readable");
    expect(first.fill(std::nullopt) && late.read() == State::present && !late.entry.bytes,
           "an absence can be stored");
    expect(late.lease() == State::leased && !late.fill("", Duration{0}) &&
               first.lease() == State::leased,
           "a fill with no TTL only ends the lease");
    invalidate({{"a"}});
    expect(!first.fill(), "an invalidation ends the lease");
  }

  void check_fences() {
    const TierWriter one{random_token()};
    const TierWriter other{random_token()};
    cache("b");
    was_told([](const TierTargets&) { return true; });
    here_.fence({{"b"}}, one, lasting, false);
    expect(was_told(
               [](const TierTargets& told) { return told.keys == std::vector<std::string>{"b"}; }),
           "a fence is reported before the next heartbeat");
    expect(state_of("b") == State::missing && try_lease("b") == State::writing,
           "a fence removes the value, and refuses leases");
    TierEntry inspected{"b"};
    there_.inspect(inspected);
    expect(inspected.state == State::writing, "inspect shows a fence");
    there_.fence({{"b"}}, other, lasting, false);
    here_.settle({{"b"}}, one, nullptr);
    invalidate({.everything = true});
    expect(try_lease("b") == State::writing,
           "another writer's fence outlasts a settling and a clearing");
    there_.settle({{"b"}}, other, nullptr);
    expect(try_lease("b") == State::leased, "the last settling lifts the fence");
  }

  void check_written_values() {
    const auto is_stored_despite = [&](const std::function<void()>& meanwhile) {
      const TierWriter writer{random_token()};
      TierEntry written{.key = "c", .bytes = "written", .ttl = lasting};
      here_.fence({{"c"}}, writer, lasting, false);
      meanwhile();
      here_.settle({{"c"}}, writer, &written);
      expect((written.state == State::present) == (state_of("c") == State::present),
             "settle says whether it stored the value");
      return written.state == State::present;
    };
    expect(is_stored_despite([] {}), "a lone writer's value is stored");
    expect(!is_stored_despite([&] { invalidate({{"c"}}); }),
           "an overlapping write keeps the value out");
    expect(!is_stored_despite([&] { invalidate({.everything = true}); }), "so does a clearing");
  }

  void check_tags_and_clearing() {
    const std::string tag{"\0t:{\n", 5};
    cache("d", {tag});
    cache("e", {"other"});
    Reader slow{there_, {"f"}};
    slow.lease({tag});
    const TierWriter writer{random_token()};
    here_.fence({.tags = {tag}}, writer, lasting, false);
    expect(Reader{there_, {"g"}}.lease({tag}) == State::writing, "a fenced tag refuses leases");
    here_.settle({.tags = {tag}}, writer, nullptr);
    slow.fill();
    expect(state_of("d") == State::missing && state_of("f") == State::missing,
           "a tag ends its values and its loads");
    Reader tagged{there_, {"e"}};
    expect(
        tagged.read() == State::present && tagged.entry.tags == std::vector<std::string>{"other"},
        "other values stay, with their tags");
    expect(was_told([&](const TierTargets& told) { return told.tags == std::vector{tag}; }),
           "a tag is reported");
    slow.lease();
    invalidate({.everything = true});
    expect(!slow.fill() && state_of("e") == State::missing,
           "a clearing ends every value and lease");
    expect(was_told([](const TierTargets& told) { return told.everything; }),
           "a clearing is reported");
  }

  void check_refreshes() const {
    cache("r");
    Reader failed{here_, {"r"}};
    Reader dead{there_, {"r"}};
    expect(failed.lease({}, lasting, true) == State::leased && !failed.fill("", Duration{0}) &&
               dead.lease({}, Duration{300}, true) == State::leased,
           "a refresh that fails lets another begin");
    expect(
        comes_true([&] { return Reader{here_, {"r"}}.lease({}, lasting, true) == State::leased; }),
        "a refresh's lease expires");
  }

  void check_joined_calls() const {
    cache("s");
    cache("t");
    Reader reader{here_, {"s"}};
    Reader leaser{here_, {"u"}};
    const TierWriter writer{random_token()};
    const TierWriter loader{leaser.token};
    const TierTargets targets{{"t"}};
    TierRequest reading{TierRequest::Kind::read, {&reader.pointer, 1}};
    TierRequest leasing{TierRequest::Kind::lease, {&leaser.pointer, 1}, nullptr, &loader, lasting};
    TierRequest settling{TierRequest::Kind::settle, {}, &targets, &writer};
    leaser.read();
    here_.run_all(std::array{&reading, &leasing, &settling});
    expect(!reading.failure && !leasing.failure && !settling.failure &&
               reader.entry.state == State::present && leaser.fill() &&
               state_of("t") == State::missing,
           "run_all makes each of its calls");
  }

  void check_expiry() const {
    constexpr Duration brief{300};
    Reader extended{here_, {"h"}};
    extended.lease({}, brief);
    here_.extend(std::vector<std::string>{"h"}, extended.token, lasting);
    Reader{here_, {"i"}}.lease({}, brief);
    here_.fence({{"j"}}, {random_token()}, brief, false);
    Reader filler{here_, {"k"}};
    filler.lease();
    filler.fill("value", brief);
    for (const char* key : {"i", "j"}) {
      expect(comes_true([&] { return try_lease(key) == State::leased; }),
             "leases and fences expire");
    }
    expect(comes_true([&] { return state_of("k") == State::missing; }), "values expire");
    expect(extended.fill(), "an extended lease lasts");
  }

  void check_filter() const {
    const std::string token = random_token();
    static_cast<void>(here_.begin_filter({1 << 22, 7}, token));
    invalidate({{"during"}});
    expect(try_lease("early") == State::leased, "a filter is not used until it is complete");
    expect(here_.fill_filter(std::vector<std::string>{"listed"}, token, true),
           "a filter can be completed");
    invalidate({{"after"}});
    for (const char* key : {"listed", "during", "after"}) {
      expect(try_lease(key) == State::leased,
             "a filter has the listed keys, and those written since it began");
    }
    expect(try_lease("unknown") == State::absent, "a filter answers for other keys");
    invalidate({.everything = true});
    expect(try_lease("unknown") == State::leased && !here_.fill_filter({}, token, true),
           "a clearing ends the filter");
  }

  void check_claims() const {
    const TierClaim first{random_token(), "the first", 0, 2};
    TierClaim second{random_token(), "the second", 1, 2};
    expect(!here_.claim(first) && !there_.claim(second) && !here_.claim(first),
           "journals share partitions");
    second.index = 0;
    expect(there_.claim(second).value_or("").contains("the first"), "an objection names the owner");
    second.take_over = true;
    expect(!there_.claim(second), "a journal can take over");
    there_.release(second);
    expect(here_.claim(first).has_value(), "an ousted journal stays out");
    here_.release(first);
  }

  void on_invalidated(const TierTargets& targets) noexcept override {
    const std::scoped_lock lock{mutex_};
    notices_.push_back(targets);
  }
  void on_filled() noexcept override {}
  void on_heartbeat(Instant moment) noexcept override { heartbeat_ = moment; }
  void on_failure(const char* /*cause*/) noexcept override {}

  SharedTier& here_;
  SharedTier& there_;
  std::atomic<Instant> heartbeat_{0};
  std::mutex mutex_;
  std::vector<TierTargets> notices_;  // Guarded by `mutex_`.
};

}  // namespace detail

namespace testing {

/// Checks what the caches assume of a shared tier. `here` and `there` are one empty tier in real
/// time, through two clients. Throws `ContractViolation`, or what the tier throws.
inline void check_shared_tier_contract(SharedTier& here, SharedTier& there) {
  detail::TierContract{here, there}.check();
}

}  // namespace testing
}  // namespace cachewright
