#pragma once

// A shared tier across a network: a `MemoryTier` that processes reach with delays and losses, and
// whose notices take their time.

#include <deque>
#include <memory>

#include "cachewright/testing/memory_tier.hpp"
#include "world.hpp"

namespace simulator {

class TierClient;

class TierServer final : cw::TierListener {
 public:
  TierServer() { replace(); }

  [[nodiscard]] cw::testing::MemoryTier& tier() noexcept { return *tier_; }

  /// Loses all that it holds, as at a flush or a failover.
  void empty() {
    replace();
    emptied_at_ = world->time();
    on_invalidated({.everything = true});
  }

  [[nodiscard]] Time emptied_at() const noexcept { return emptied_at_; }

  [[nodiscard]] bool is_fenced(int key) {
    return cw::inspect(*tier_, std::to_string(key)).is_writing;
  }

  /// Runs a call of `client`, which has told its own listeners and so gets no notice of it.
  void serve(const TierClient& client, cw::detail::FunctionRef<void(cw::SharedTier&)> call) {
    const cw::detail::Scoped serving{sender_, &client};
    call(*tier_);
  }

  void connect(TierClient& client) { clients_.push_back(&client); }

 private:
  void replace() {
    subscription_.reset();
    tier_ = std::make_unique<cw::testing::MemoryTier>();
    subscription_ = tier_->listen(*this, cw::never);
  }

  void on_invalidated(const cw::TierTargets& targets) noexcept override;
  void on_filled() noexcept override { on_invalidated({}); }
  void on_heartbeat(cw::Instant /*moment*/) noexcept override {}
  void on_failure(const char* /*cause*/) noexcept override {}

  std::unique_ptr<cw::testing::MemoryTier> tier_;
  std::shared_ptr<void> subscription_;
  std::vector<TierClient*> clients_;
  Time emptied_at_{-1h};
  const TierClient* sender_ = nullptr;
};

/// One process's connection. It is never destroyed.
class TierClient final : public cw::SharedTier {
 public:
  struct Faults {
    Time round_trip = 1ms;    // At most, and at least half of it.
    Time notice_delay = 1ms;  // At most.
    double stragglers = 0;    // The share of messages that whole writes may overtake.
    double lost_replies = 0;
    Time cut_until{0};
    bool is_refused = false;  // While it is cut, calls fail at once.
  };

  [[nodiscard]] static std::shared_ptr<TierClient> connect(TierServer& server) {
    const std::shared_ptr<TierClient> client{new TierClient{server}};
    server.connect(*client);
    world->spawn(world->process(), [client] { client->hear(); });
    return client;
  }

  /// An empty one says that a lease has ended.
  void push(const cw::TierTargets& notice) {
    if (is_cut()) has_lost_notices_ = true;
    if (is_cut() || process_.is_dead) return;
    notices_.push_back(notice);
    arrived_.notify_all();
  }

  void run_all(cw::TierRequests requests) override {
    const InSimulator own;
    std::exception_ptr failure;
    try {
      call([&](cw::SharedTier& tier) { tier.run_all(requests); });
    } catch (const cw::Error&) {
      failure = std::current_exception();
    }
    for (cw::TierRequest* request : requests) {
      if (failure) request->failure = failure;
      if (request->kind == Kind::fence || request->kind == Kind::settle) after_write(*request);
    }
  }

  void inspect(cw::TierEntry& entry) override {
    call([&](cw::SharedTier& tier) { tier.inspect(entry); });
  }

  cw::Duration begin_filter(cw::FilterShape shape, const std::string& token) override {
    return ask([&](cw::SharedTier& tier) { return tier.begin_filter(shape, token); });
  }

  bool fill_filter(std::span<const std::string> keys, const std::string& token,
                   bool is_complete) override {
    return ask([&](cw::SharedTier& tier) { return tier.fill_filter(keys, token, is_complete); });
  }

  std::optional<std::string> claim(const cw::TierClaim& claim) override {
    return ask([&](cw::SharedTier& tier) { return tier.claim(claim); });
  }

  void release(const cw::TierClaim& claim) override {
    call([&](cw::SharedTier& tier) { tier.release(claim); });
  }

  std::shared_ptr<void> listen(cw::TierListener& listener, cw::Duration period) override {
    const InSimulator own;
    period_ = period;
    return listeners_.add(&listener);
  }

  // The engine makes these through `run_all`.
  void read(cw::TierEntries, bool) override { std::abort(); }
  void lease(cw::TierEntries, const std::string&, cw::Duration, bool) override { std::abort(); }
  void extend(std::span<const std::string>, const std::string&, cw::Duration) override {
    std::abort();
  }
  void fill(cw::TierEntries, const std::string&) override { std::abort(); }
  void fence(const cw::TierTargets&, const cw::TierWriter&, cw::Duration, bool) override {
    std::abort();
  }
  void settle(const cw::TierTargets&, const cw::TierWriter&, cw::TierEntry*) override {
    std::abort();
  }

  Faults faults;

 private:
  using Kind = cw::TierRequest::Kind;

  explicit TierClient(TierServer& server) : server_{server} {}

  [[nodiscard]] bool is_cut() const { return world->time() < faults.cut_until; }
  void travel() const {
    world->sleep(world->between(faults.round_trip / 4, faults.round_trip / 2));
    if (world->chance(faults.stragglers)) world->sleep(world->between(0ms, 100ms));
  }

  void call(cw::detail::FunctionRef<void(cw::SharedTier&)> work) {
    const InSimulator own;
    travel();
    if (is_cut() && faults.is_refused) throw cw::Unavailable{"refused"};
    const bool has_arrived = !is_cut();
    if (has_arrived) server_.serve(*this, work);
    travel();
    if (has_arrived && !is_cut() && !world->chance(faults.lost_replies)) return;
    process_.troubled_until = std::max(process_.troubled_until, world->time() + 1s);
    world->sleep(1s);
    throw cw::Timeout{"no reply"};
  }

  template <class Work>
  std::invoke_result_t<Work, cw::SharedTier&> ask(Work work) {
    std::invoke_result_t<Work, cw::SharedTier&> answer{};
    call([&](cw::SharedTier& tier) { answer = work(tier); });
    return answer;
  }

  void after_write(const cw::TierRequest& request) {
    const cw::TierTargets& targets = *request.targets;
    tell(targets, request.writer->cache);
    if (request.failure || cw::detail::this_thread.is_upkeep) return;
    world->settled().insert(targets.keys.begin(), targets.keys.end());
    world->settled().insert(targets.tags.begin(), targets.tags.end());
    if (targets.everything) world->settled().insert("*");
  }

  void tell(const cw::TierTargets& targets, const cw::TierListener* except) {
    listeners_.for_each([&](cw::TierListener* listener) {
      const InLibrary inside;
      if (targets.empty()) listener->on_filled();
      if (!targets.empty() && listener != except) listener->on_invalidated(targets);
    });
  }

  /// Delivers what came before a ping, and then the heartbeat.
  [[noreturn]] void hear() {
    for (;;) {
      const cw::Instant sent = cw::detail::precise_now();
      world->sleep(world->between(0ms, faults.notice_delay));
      if (is_cut()) {
        notices_.clear();
        has_lost_notices_ = true;
        listeners_.for_each([](cw::TierListener* listener) { listener->on_failure("cut off"); });
        world->sleep(100ms);
        continue;
      }
      if (std::exchange(has_lost_notices_, false)) tell({.everything = true}, nullptr);
      for (const cw::TierTargets& notice : std::exchange(notices_, {})) tell(notice, nullptr);
      listeners_.for_each([&](cw::TierListener* listener) { listener->on_heartbeat(sent); });
      std::mutex mutex;
      std::unique_lock lock{mutex};
      arrived_.wait_until(lock, cw::detail::deadline_in(period_),
                          [&] { return !notices_.empty(); });
    }
  }

  TierServer& server_;
  Process& process_ = world->process();
  cw::detail::Listeners<cw::TierListener*> listeners_;
  cw::Duration period_{250};
  std::deque<cw::TierTargets> notices_;
  bool has_lost_notices_ = false;
  cw::detail::ConditionVariable arrived_;
};

inline void TierServer::on_invalidated(const cw::TierTargets& targets) noexcept {
  for (TierClient* client : clients_) {
    if (client != sender_ || targets.empty()) client->push(targets);
  }
}

}  // namespace simulator
