#pragma once

// One process of the busy story: its caches, and every call that it can make of them.

#include <memory>
#include <vector>

#include "ledger.hpp"

namespace simulator {

/// What all processes of one run share.
struct Deployment {
  cw::Options<Key, Value> options;
  cw::LoadLimitOptions limit;
  bool store_batches;
  std::unique_ptr<TierServer> server;  // Null for a single process without a shared tier.
  Ledger ledger;
};

class Application {
 public:
  /// Call it on a thread of the new process.
  explicit Application(Deployment& deployment)
      : deployment_{deployment},
        client_{deployment.server ? TierClient::connect(*deployment.server) : nullptr} {}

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
      world->chance(0.65) ? read(*caches) : write(*caches);
    });
  }

  /// With no fault left, every key must be there to read, and right.
  template <class Survives>
  void check_at_rest(Survives survives) {
    if (!caches_) open();
    for (int key = 0; key < ledger_.keys(); ++key) {
      const Ledger::Floor floor = ledger_.floor_at_rest(key, survives);
      ledger_.check(floor, caches_->through.get({key}));
      if (client_) ledger_.check(floor, caches_->aside.get({key}, loader()));
    }
  }

  /// The caches end with the last call that is using them.
  void close() {
    world->note("destroys its caches");
    const InLibrary inside;
    std::exchange(caches_, nullptr).reset();
  }

 private:
  using Row = std::optional<Value>;
  using Through = cw::WriteThrough<Key, Value>;
  using Cache = cw::BasicCache<Key, Value, cw::Adaptive>;

  /// What one call has committed so far.
  struct Writing {
    int owner;
    Time began = world->time();
    std::vector<Ledger::Commit*> commits{};
  };

  struct OneKeyStore {
    Row load(const Key& key) const { return application->load({key}).front(); }
    Row save(const Key& key, const Value& /*value*/) const {
      return application->save(key.id, true);
    }
    void erase(const Key& key) const { application->save(key.id, false); }

    Row update(const Key& key, const std::function<void(Value&)>& edit) const {
      Row row = application->ledger_.row(key.id);
      if (!row) return row;
      edit(*row);
      return application->save(key.id, true);
    }

    Application* application;
  };

  struct BatchStore : OneKeyStore {
    std::vector<Row> load_many(const std::vector<Key>& keys) const {
      return application->load(keys);
    }
  };

  struct Caches {
    int number;
    Through through;
    cw::CacheAside<Key, Value> aside;  // Used only over a shared tier, where it is a neighbour.
  };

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
    const std::shared_ptr<Caches> made{
        new Caches{deployment_.store_batches ? make(BatchStore{{this}}) : make(OneKeyStore{this})}};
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
    if (!caches_ || hooks_reading_ > 2 || !world->chance(0.1)) return;
    ++hooks_reading_;
    const cw::detail::OnExit leaving{[&] { --hooks_reading_; }};
    const int key = any_key();
    const Ledger::Floor floor = ledger_.floor(key, caches_->number, false);
    ledger_.check(floor, in_library([&, &cache = caches_->through] { return cache.get({key}); }));
  }

  template <std::invocable Call>
  static std::invoke_result_t<Call> in_library(Call call) {
    const InLibrary inside;
    return call();
  }

  [[nodiscard]] int any_key() const { return world->pick(world->chance(0.5) ? 3 : ledger_.keys()); }

  [[nodiscard]] std::vector<Key> some_keys() const {
    std::vector<Key> keys;
    for (int left = 1 + world->pick(5); left > 0; --left) keys.push_back({any_key()});
    return keys;
  }

  std::vector<Row> load(const std::vector<Key>& keys) {
    const InSimulator own;
    // A transaction's loads and nested ones need no permit.
    const bool is_limited = cw::detail::thread_context.unit == nullptr && hooks_reading_ == 0;
    loads_ += is_limited ? 1 : 0;
    const cw::detail::OnExit leaving{[&] { loads_ -= is_limited ? 1 : 0; }};
    world->expect(loads_ <= deployment_.limit.concurrent, "promise 4: the load limit is exceeded");
    world->sleep(world->between(0ms, 2ms));
    std::vector<Row> rows;
    rows.reserve(keys.size());
    for (const Key& key : keys) rows.push_back(ledger_.row(key.id));
    world->note("loads key ", keys.front().id, keys.size() > 1 ? " and others" : "");
    misbehave(world->chance(0.2) ? 300ms : 5ms);
    return rows;
  }

  [[nodiscard]] std::function<Row(const Key&)> loader() {
    return [this](const Key& key) { return load({key}).front(); };
  }

  /// A commit inside a write of the library's, which has fenced the key.
  Row save(int key, bool exists) {
    const InSimulator own;
    misbehave(5ms);
    Writing& writing = *writings_.at(&world->settled());
    const bool is_fenced = !client_ || deployment_.server->is_fenced(key);
    world->expect(
        is_fenced || std::max(process_.troubled_until, deployment_.server->emptied_at()) + 2s >
                         writing.began,
        "promise 1: a healthy writer has lost its fence on key ", key);
    writing.commits.push_back(&ledger_.commit(key, exists, writing.owner, is_fenced));
    world->settled().clear();
    Row row = ledger_.row(key);
    misbehave(5ms);
    if (world->chance(mischief.throws)) throw cw::WriteError{cw::Outcome::unknown, "no reply"};
    return row;
  }

  void read(Caches& caches) {
    const int key = any_key();
    const bool is_fresh = world->chance(0.3);
    const bool is_aside = client_ && world->chance(0.3);
    const auto load = loader();
    const Ledger::Floor floor = ledger_.floor(key, caches.number, false);
    const int kind = world->pick(20);
    world->note("begins a read of kind ", kind, is_aside ? ", aside" : "");
    if (kind < 9 && is_fresh) {
      const Ledger::Floor fresh_floor = ledger_.floor(key, caches.number, true);
      ledger_.check(fresh_floor, in_library([&] {
                      return is_aside ? caches.aside.get({key}, load, cw::fresh)
                                      : caches.through.get({key}, cw::fresh);
                    }));
    } else if (kind < 9) {
      ledger_.check(floor, in_library([&] {
                      return is_aside ? caches.aside.get({key}, load) : caches.through.get({key});
                    }));
    } else if (kind < 13) {
      read_async(caches, floor, is_aside);
    } else if (kind < 16) {
      read_many(caches, is_aside);
    } else if (kind < 18) {
      if (const auto known = in_library([&] { return caches.through.try_get({key}); }))
        ledger_.check(floor, *known);
    } else {
      look_around(caches.through, key);
    }
  }

  void read_async(Caches& caches, const Ledger::Floor& floor, bool is_aside) {
    const auto is_answered = std::make_shared<bool>(false);
    cw::ReadCallback<Value> done = [this, floor, is_answered](const cw::Ref<Value>& value,
                                                              const std::exception_ptr& error) {
      const InSimulator own;
      world->expect(!std::exchange(*is_answered, true), "a callback is called twice");
      --unanswered_;
      if (!error) ledger_.check(floor, value);
      if (world->chance(0.01)) close();
      misbehave(1ms);
    };
    auto load = loader();
    ++unanswered_;
    try {
      const InLibrary inside;
      is_aside ? caches.aside.get_async({floor.key}, std::move(load), std::move(done))
               : caches.through.get_async({floor.key}, std::move(done));
    } catch (...) {
      if (!std::exchange(*is_answered, true)) --unanswered_;
      throw;
    }
  }

  void read_many(Caches& caches, bool is_aside) {
    const std::vector<Key> keys = some_keys();
    std::vector<Ledger::Floor> floors;
    floors.reserve(keys.size());
    for (const Key& key : keys) floors.push_back(ledger_.floor(key.id, caches.number, false));
    const auto batch_loader = [this](const std::vector<Key>& missed) { return load(missed); };
    const auto rows = in_library([&] {
      return is_aside ? caches.aside.get_many(keys, batch_loader) : caches.through.get_many(keys);
    });
    for (std::size_t at = 0; at < keys.size(); ++at) ledger_.check(floors[at], rows.at(at));
  }

  /// The calls that return no row.
  void look_around(Through& cache, int key) {
    const std::vector<Key> keys = some_keys();
    const auto scan = [&] {
      const InSimulator own;
      std::vector<Key> existing;
      for (int each = 0; each < ledger_.keys(); ++each) {
        if (ledger_.row(each)) existing.push_back({each});
      }
      misbehave(50ms);
      return existing;
    };
    const InLibrary inside;
    switch (world->pick(5)) {
      case 0:
        return static_cast<void>(cache.warm(keys, {.batch_size = 2}));
      case 1:
        return static_cast<void>(cache.explain({key}));
      case 2:
        return world->expect(cache.stats().weight <= deployment_.options.capacity,
                             "promise 5: over capacity");
      case 3:
        return static_cast<void>(cache.sample_requests().hottest());
      default:
        static_cast<void>(cache.build_filter(scan, {.expected_keys = 100}));
    }
  }

  void write(Caches& caches) {
    Writing writing{caches.number};
    writings_[&world->settled()] = &writing;
    std::string named;  // What stands for the key in the shared tier, if not its own text.
    try {
      if (world->chance(0.15)) {
        write_in_transaction(caches);
      } else if (world->chance(0.25)) {
        named = invalidate_afterwards(caches, writing);
      } else {
        write_once(caches);
      }
    } catch (const cw::WriteError& error) {
      for (Ledger::Commit* commit : writing.commits)
        commit->is_being_retried = error.outcome() == cw::Outcome::applied;
      throw;
    }
    world->note("has its write acknowledged");
    for (Ledger::Commit* commit : writing.commits) {
      commit->acknowledged_at = world->time();
      commit->binds_others =
          (client_ && !deployment_.options.write_without_remote) ||
          world->settled().contains(named.empty() ? std::to_string(commit->key) : named);
    }
  }

  Cache& either(Caches& caches) const {
    return client_ && world->chance(0.3) ? static_cast<Cache&>(caches.aside) : caches.through;
  }

  void write_once(Caches& caches) {
    const Key key{any_key()};
    const std::vector<Key> keys = some_keys();
    std::vector<std::pair<Key, Value>> rows;
    rows.reserve(keys.size());
    for (const Key& each : keys) rows.emplace_back(each, Value{each.id, 0});
    Cache& cache = either(caches);
    const int kind = world->pick(7);
    world->note("begins a write of kind ", kind);
    const InLibrary inside;
    switch (kind) {
      case 0:
        return caches.through.put(key, {key.id, 0});
      case 1:
        return caches.through.put_many(rows);
      case 2:
        return caches.through.erase(key);
      case 3:
        return static_cast<void>(caches.through.update(key, [](Value&) { misbehave(1ms); }));
      case 4:
        return cache.write(keys, [&] { save(keys.back().id, true); });
      case 5:
        return cache.write([&](const auto& wrote) { wrote(key), save(key.id, true); });
      default:
        return cache.write(key, [&] { save(key.id, true); });
    }
  }

  void write_in_transaction(Caches& caches) {
    world->note("begins a transaction");
    const InLibrary inside;
    cw::transaction([&] {
      for (int left = 1 + world->pick(3); left > 0; --left) {
        const InSimulator own;
        write_once(caches);
        const int key = any_key();
        const Ledger::Floor floor = ledger_.floor(key, caches.number, false);
        ledger_.check(floor, in_library([&] { return caches.through.get({key}); }));
      }
    });
  }

  /// Changes a row behind the cache's back, and then says so.
  std::string invalidate_afterwards(Caches& caches, Writing& writing) {
    const Key key{any_key()};
    const cw::Tag tag{"group " + std::to_string(key.id % 3)};
    const std::vector<Key> keys{key, {any_key()}};
    Cache& cache = either(caches);
    // A Bloom filter learns nothing from a tag.
    const bool may_use_tag = deployment_.options.tags_for && ledger_.row(key.id);
    const int kind = world->pick(may_use_tag ? 8 : 5);
    world->note("begins an invalidation of kind ", kind);
    writing.commits.push_back(&ledger_.commit(key.id, true, writing.owner, false));
    world->settled().clear();
    world->sleep(world->between(0ms, 2ms));
    in_library([&] {
      if (kind == 0) return cache.clear();
      if (kind < 3) return cache.invalidate(key);
      return kind < 5 ? cache.invalidate_many(keys) : cache.invalidate(tag);
    });
    return kind == 0 ? "*" : kind < 5 ? "" : tag.name;
  }

  Deployment& deployment_;
  Ledger& ledger_ = deployment_.ledger;
  Process& process_ = world->process();
  const std::shared_ptr<TierClient> client_;
  const std::shared_ptr<cw::LoadLimit> limit_ = std::make_shared<cw::LoadLimit>(deployment_.limit);
  std::shared_ptr<Caches> caches_;
  std::map<const void*, Writing*> writings_;  // By thread.
  int opened_ = 0;
  int unanswered_ = 0;
  int hooks_reading_ = 0;
  std::size_t loads_ = 0;
};

}  // namespace simulator
