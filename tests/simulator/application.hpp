#pragma once

// One process of the busy story: its caches, their hooks, and its calls.

#include <memory>

#include "reader.hpp"
#include "writer.hpp"

namespace simulator {

class Application {
 public:
  /// Call it on a thread of the new process.
  explicit Application(Deployment& deployment)
      : deployment_{deployment},
        client_{deployment.server ? TierClient::connect(*deployment.server) : nullptr} {}
  Application(const Application&) = delete;
  Application& operator=(const Application&) = delete;

  [[nodiscard]] Process& process() const noexcept { return process_; }
  [[nodiscard]] TierClient* client() const noexcept { return client_.get(); }
  [[nodiscard]] bool is_idle() const noexcept { return unanswered_ == 0; }

  [[nodiscard]] bool survives(const Ledger::Commit& commit) const {
    return caches_ && commit.process == &process_ && commit.owner == caches_->number;
  }

  /// Makes one call, of any kind. It may fail, if it says so.
  void make_a_call() {
    attempt([&] {
      if (!caches_) open();
      const std::shared_ptr<Caches> caches = caches_;
      if (world->chance(0.005)) return close();
      const Caller caller{deployment_, database_, *caches, unanswered_, close_};
      world->chance(0.65) ? Reader{caller}.read() : Writer{caller}.write();
    });
  }

  /// With no fault left, every key must be there to read, and right.
  template <class Survives>
  void check_at_rest(Survives survives) {
    if (!caches_) open();
    const auto load = [&](const Key& key) { return database_.load({key}).front(); };
    for (int key = 0; key < ledger_.keys(); ++key) {
      const Ledger::Floor floor = ledger_.floor_at_rest(key, survives);
      ledger_.check(floor, caches_->through.get({key}));
      if (client_) ledger_.check(floor, caches_->aside.get({key}, load));
    }
  }

  /// The caches end with the last call that is using them.
  void close() {
    world->note("destroys its caches");
    const InLibrary inside;
    std::exchange(caches_, nullptr).reset();
  }

 private:
  template <std::invocable Work>
  void attempt(Work work) {
    try {
      work();
    } catch (const cw::Error& error) {
      world->note("fails: ", error.what());
    } catch (const UserError& error) {
      world->note("fails: ", error.what());
    } catch (const std::bad_alloc&) {
      world->note("fails: out of memory");
    }
  }

  void open() {
    cw::Options<Key, Value> options = deployment_.options;
    options.remote = client_;
    options.load_limit = limit_;
    options.on_event = [this](const cw::Event& event) {
      if (event.kind == cw::Event::Kind::error) world->note("hears of: ", event.message);
      if (world->chance(0.1)) run_hook();
    };
    if (world->chance(0.5)) options.on_removal = [this](auto&&...) { run_hook(); };
    cw::Options<Key, Value> for_aside = options;
    for_aside.refresh_ahead = 0ms;
    const int number = ++opened_;
    const auto make = [&](auto store) {
      const InLibrary inside;
      return Caches{number, Through{store, std::move(options)},
                    cw::CacheAside<Key, Value>{std::move(for_aside)}};
    };
    const auto with_batches = [&]<bool Batches> {
      return deployment_.store_replies ? make(ReplyingStore<Batches>{&database_})
                                       : make(BlockingStore<Batches>{&database_});
    };
    const std::shared_ptr<Caches> made{new Caches{deployment_.store_batches
                                                      ? with_batches.operator()<true>()
                                                      : with_batches.operator()<false>()}};
    if (caches_) return;
    caches_ = made;
    world->note("has made its caches");
    if (world->chance(0.2)) in_library([&] { made->through.audit(0.2); });
  }

  /// A hook may read the cache that calls it. It holds no share of it, since only a callback of
  /// `get_async` may be the one to destroy it.
  void run_hook() {
    const InSimulator own;
    misbehave(2ms);
    if (!caches_ || database_.hooks_reading > 2 || !world->chance(0.1)) return;
    ++database_.hooks_reading;
    const cw::detail::OnExit leaving{[&] { --database_.hooks_reading; }};
    const int key = any_key(ledger_);
    const Ledger::Floor floor = ledger_.floor(key, caches_->number, false);
    ledger_.check(floor, in_library([&, &cache = caches_->through] { return cache.get({key}); }));
  }

  Deployment& deployment_;
  Ledger& ledger_ = deployment_.ledger;
  Process& process_ = world->process();
  const std::shared_ptr<TierClient> client_;
  const std::shared_ptr<cw::LoadLimit> limit_ = std::make_shared<cw::LoadLimit>(deployment_.limit);
  Database database_{deployment_};
  std::shared_ptr<Caches> caches_;
  const std::function<void()> close_ = [this] { close(); };
  int opened_ = 0;
  int unanswered_ = 0;
};

}  // namespace simulator
