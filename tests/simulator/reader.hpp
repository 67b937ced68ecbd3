#pragma once

// Every kind of read, each checked against the ledger.

#include <memory>
#include <stop_token>
#include <vector>

#include "caller.hpp"

namespace simulator {

class Reader : Caller {
 public:
  explicit Reader(const Caller& caller) : Caller{caller} {}

  void read() {
    const int kind = world->pick(24);
    world->note("begins a read of kind ", kind, is_aside_ ? ", aside" : "");
    if (kind < 7) return read_one();
    if (kind < 10) return read_with_options();
    if (kind < 15) {
      for (int left = world->chance(0.5) ? 1 : 6; left > 0; --left) read_async();
      return;
    }
    if (kind < 17) return read_many_async();
    if (kind < 20) return read_many();
    if (kind >= 22) return look_around();
    const Ledger::Floor floor = floor_of(any_key(ledger), false);
    if (const auto known = in_library([&] { return caches.through.try_get({floor.key}); }))
      ledger.check(floor, *known);
  }

 private:
  using Floors = std::vector<Ledger::Floor>;
  using Rows = std::vector<cw::Ref<Value>>;

  [[nodiscard]] Ledger::Floor floor_of(int key, bool is_fresh) const {
    return ledger.floor(key, caches.number, is_fresh);
  }

  [[nodiscard]] Floors floors_of(const std::vector<Key>& keys, bool is_fresh) const {
    Floors floors;
    for (const Key& key : keys) floors.push_back(floor_of(key.id, is_fresh));
    return floors;
  }

  [[nodiscard]] auto loader() const {
    return [&from = database](const Key& key) { return from.load({key}).front(); };
  }

  [[nodiscard]] auto batch_loader() const {
    return [&from = database](const std::vector<Key>& keys) { return from.load(keys); };
  }

  static cw::ReadOptions any_options() {
    cw::ReadOptions options{.fresh = world->chance(0.2)};
    if (world->chance(0.4)) options.timeout = 1ms * world->pick(world->chance(0.5) ? 8 : 400);
    if (!world->chance(0.3)) return options;
    const std::stop_source stopping;
    options.stop = stopping.get_token();
    world->spawn(world->process(), [stopping] {
      world->sleep(world->between(0ms, 20ms));
      stopping.request_stop();
    });
    return options;
  }

  void read_one() {
    const bool is_fresh = world->chance(0.3);
    const Ledger::Floor floor = floor_of(any_key(ledger), is_fresh);
    const Key key{floor.key};
    const auto get = [&](auto... fresh) {
      const InLibrary inside;
      return is_aside_ ? caches.aside.get(key, loader(), fresh...)
                       : caches.through.get(key, fresh...);
    };
    ledger.check(floor, is_fresh ? get(cw::fresh) : get());
  }

  void read_with_options() {
    const cw::ReadOptions options = any_options();
    const std::vector<Key> keys = some_keys();
    const Floors floors = floors_of(keys, options.fresh);
    const Time began = world->time();
    const cw::detail::OnExit on_time{[&] {
      const auto taken = std::chrono::floor<cw::Duration>(world->time() - began);
      world->expect(taken - 50ms <= options.timeout || world->process().troubled_until >= began,
                    "promise 5: a read outlasts its timeout");
    }};
    const InLibrary inside;
    if (world->chance(0.5)) {
      return ledger.check(floors[0], is_aside_ ? caches.aside.get(keys[0], loader(), options)
                                               : caches.through.get(keys[0], options));
    }
    const Rows rows = is_aside_ ? caches.aside.get_many(keys, batch_loader(), options)
                                : caches.through.get_many(keys, options);
    for (std::size_t at = 0; at < keys.size(); ++at) ledger.check(floors[at], rows.at(at));
  }

  /// `start` takes a callback, which may destroy the caches.
  template <class Result, class Check, class Start>
  void ask(const Check& check, Start start) {
    const auto is_answered = std::make_shared<bool>(false);
    auto done = [check, is_answered, &left = unanswered, &closing = close](
                    const Result& result, const std::exception_ptr& error) {
      const InSimulator own;
      world->expect(!std::exchange(*is_answered, true), "a callback is called twice");
      --left;
      if (!error) check(result);
      if (world->chance(0.005)) closing();
      misbehave(1ms);
    };
    ++unanswered;
    try {
      const InLibrary inside;
      start(std::move(done));
    } catch (...) {
      if (!std::exchange(*is_answered, true)) --unanswered;
      throw;
    }
  }

  void read_async() {
    const cw::ReadOptions options = world->chance(0.3) ? any_options() : cw::ReadOptions{};
    const Ledger::Floor floor = floor_of(any_key(ledger), options.fresh);
    ask<cw::Ref<Value>>(
        [floor, &history = ledger](const cw::Ref<Value>& row) { history.check(floor, row); },
        [&](auto done) {
          is_aside_ ? caches.aside.get_async({floor.key}, loader(), options, std::move(done))
                    : caches.through.get_async({floor.key}, options, std::move(done));
        });
  }

  void read_many_async() {
    const cw::ReadOptions options = any_options();
    const std::vector<Key> keys = some_keys();
    ask<Rows>(
        [floors = floors_of(keys, options.fresh), &history = ledger](const Rows& rows) {
          for (std::size_t at = 0; at < floors.size(); ++at) history.check(floors[at], rows.at(at));
        },
        [&](auto done) {
          is_aside_ ? caches.aside.get_many_async(keys, batch_loader(), options, std::move(done))
                    : caches.through.get_many_async(keys, options, std::move(done));
        });
  }

  void read_many() {
    const std::vector<Key> keys = some_keys();
    const Floors floors = floors_of(keys, false);
    const Rows rows = in_library([&] {
      return is_aside_ ? caches.aside.get_many(keys, batch_loader())
                       : caches.through.get_many(keys);
    });
    for (std::size_t at = 0; at < keys.size(); ++at) ledger.check(floors[at], rows.at(at));
  }

  /// The calls that return no row.
  void look_around() {
    Through& cache = caches.through;
    const std::vector<Key> keys = some_keys();
    const auto scan = [&] {
      const InSimulator own;
      std::vector<Key> existing;
      for (int each = 0; each < ledger.keys(); ++each) {
        if (ledger.row(each)) existing.push_back({each});
      }
      misbehave(50ms);
      return existing;
    };
    const InLibrary inside;
    switch (world->pick(5)) {
      case 0:
        return static_cast<void>(cache.warm(keys, {.batch_size = 2}));
      case 1:
        return static_cast<void>(cache.explain(keys.front()));
      case 2:
        return world->expect(cache.stats().weight <= deployment.options.capacity,
                             "promise 5: over capacity");
      case 3:
        return static_cast<void>(cache.sample_requests().hottest());
      default:
        static_cast<void>(cache.build_filter(scan, {.expected_keys = 100}));
    }
  }

  const bool is_aside_ = picks_aside();
};

}  // namespace simulator
