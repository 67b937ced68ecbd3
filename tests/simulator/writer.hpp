#pragma once

// Every kind of write, each recorded in the ledger.

#include <string>
#include <vector>

#include "caller.hpp"
#include "waiting.hpp"

namespace simulator {

class Writer : Caller {
 public:
  explicit Writer(const Caller& caller) : Caller{caller} {}

  void write() {
    const cw::detail::OnExit leaving{[&] { writing_.settled = nullptr; }};
    std::string named;  // What stands for the key in the shared tier, if not its own text.
    try {
      if (world->chance(0.15)) {
        write_in_transaction();
      } else if (world->chance(0.25)) {
        named = invalidate_afterwards();
      } else if (world->chance(0.15)) {
        write_in_halves();
      } else {
        write_once(world->chance(0.4));
      }
    } catch (const cw::WriteError& error) {
      for (Ledger::Commit* commit : writing_.commits)
        commit->is_being_retried = error.outcome() == cw::Outcome::applied;
      throw;
    }
    world->note("has its write acknowledged");
    for (Ledger::Commit* commit : writing_.commits) {
      commit->acknowledged_at = world->time();
      commit->binds_others =
          (deployment.server && !deployment.options.write_without_remote) ||
          world->settled().contains(named.empty() ? std::to_string(commit->key) : named);
    }
  }

 private:
  using Cache = cw::BasicCache<Key, Value, cw::Adaptive>;

  [[nodiscard]] Cache& either() const {
    return picks_aside() ? static_cast<Cache&>(caches.aside) : caches.through;
  }

  void write_once(bool is_async) {
    const std::vector<Key> keys = some_keys(&writing_);
    const Key& key = keys.back();
    std::vector<std::pair<Key, Value>> rows;
    rows.reserve(keys.size());
    for (const Key& each : keys) rows.emplace_back(each, Value{each.id, 0});
    Through& through = caches.through;
    Cache& cache = either();
    const auto change = [&] { database.save(key, true); };
    const auto edit = [](Value&) { maybe_throw(); };
    const int kind = world->pick(is_async ? 6 : 7);
    world->note("begins a write of kind ", kind, is_async ? ", asynchronously" : "");
    const InLibrary inside;
    if (is_async) {
      if (kind == 3) {
        wait_for<cw::Ref<Value>>([&](auto done) { through.update_async(key, edit, done); });
        return;
      }
      wait_for([&](auto done) {
        if (kind == 0) return through.put_async(key, {key.id, 0}, done);
        if (kind == 1) return through.put_many_async(std::move(rows), done);
        if (kind == 2) return through.erase_async(key, done);
        kind == 4 ? cache.write_async(keys, change, done) : cache.write_async(key, change, done);
      });
      return;
    }
    if (kind == 0) return through.put(key, {key.id, 0});
    if (kind == 1) return through.put_many(rows);
    if (kind == 2) return through.erase(key);
    if (kind == 3) return static_cast<void>(through.update(key, edit));
    if (kind == 6) return cache.write([&](const auto& wrote) { wrote(key), change(); });
    kind == 4 ? cache.write(keys, change) : cache.write(key, change);
  }

  /// If the change throws, the `PendingWrite` is dropped.
  void write_in_halves() {
    const std::vector<Key> keys = some_keys(&writing_);
    world->note("begins a pending write");
    const InLibrary inside;
    cw::PendingWrite write;
    for (const Key& key : keys) {
      Cache& cache = either();
      const auto begin = [&](auto done) { cache.begin_write_async(key, done); };
      write.join(world->chance(0.5) ? cache.begin_write(key) : wait_for<cw::PendingWrite>(begin));
      database.save(key, true);
    }
    if (world->chance(0.5)) return write.finish();
    wait_for([&](auto done) { write.finish_async(done); });
  }

  void write_in_transaction() {
    world->note("begins a transaction");
    const InLibrary inside;
    cw::transaction([&] {
      for (int left = 1 + world->pick(3); left > 0; --left) {
        const InSimulator own;
        write_once(false);
        const Ledger::Floor floor = ledger.floor(any_key(ledger), caches.number, false);
        ledger.check(floor, in_library([&] { return caches.through.get({floor.key}); }));
      }
    });
  }

  /// Changes a row behind the cache's back, and then says so.
  std::string invalidate_afterwards() {
    const Key key{any_key(ledger)};
    const cw::Tag tag{"group " + std::to_string(key.id % 3)};
    const std::vector<Key> keys{key, {any_key(ledger)}};
    Cache& cache = either();
    // A Bloom filter learns nothing from a tag.
    const bool may_use_tag = deployment.options.tags_for && ledger.row(key.id);
    const int kind = world->pick(may_use_tag ? 8 : 5);
    const bool is_async = world->chance(0.4);
    world->note("begins an invalidation of kind ", kind, is_async ? ", asynchronously" : "");
    writing_.commits.push_back(&ledger.commit(key.id, true, writing_.owner, false));
    world->settled().clear();
    world->sleep(world->between(0ms, 2ms));
    const auto start = [&](auto done) {
      if (kind == 0) return cache.clear_async(done);
      if (kind < 3) return cache.invalidate_async(key, done);
      kind < 5 ? cache.invalidate_many_async(keys, done) : cache.invalidate_async(tag, done);
    };
    in_library([&] {
      if (is_async) return static_cast<void>(wait_for(start));
      if (kind == 0) return cache.clear();
      if (kind < 3) return cache.invalidate(key);
      kind < 5 ? cache.invalidate_many(keys) : cache.invalidate(tag);
    });
    return kind == 0 ? "*" : kind < 5 ? "" : tag.name;
  }

  Writing& writing_ = database.begin_writing(caches.number);
};

}  // namespace simulator
