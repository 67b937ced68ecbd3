#pragma once

// The servers are healthy, and only some of the users' code is not. What does not need that code
// must be on time, and the database must see one load a key: promises 4 and 6.

#include <map>

#include "network.hpp"

namespace simulator {

class CalmStories {
 public:
  CalmStories() {
    for (Node& node : nodes_)
      world->run_in(node.process, [&] { node.client = TierClient::connect(server_); });
  }

  /// A slow write keeps its fence, a slow load runs once, and entries expire.
  void beside_stuck_caches() {
    Cache& cache = make(0, {.ttl = 2s, .on_removal = [this](auto&&...) { ++removals_; }});
    Cache& other = make(1, {});
    world->run_in(nodes_[0].process, [&] {
      for (int count = 1 + world->pick(40); count > 0; --count) jam();
    });
    load_time_ = world->between(1s, 8s);
    together(2 + world->pick(6),
             [&](int thread) { read(thread % 2 == 0 ? cache : other, 1, load_time_ + 200ms); });
    world->expect(loads_[1] == 1, "promise 4: one key was loaded ", loads_[1], " times");
    load_time_ = 1ms;
    together(1, [&](int) {
      read(cache, 2, 100ms);
      cache.write(3, [&] {
        world->sleep(world->between(4s, 15s));
        world->expect(server_.is_fenced(3), "promise 6: a slow write has lost its fence");
      });
    });
    world->expect(removals_ == 2, "promise 6: expiry is late");
  }

  void large_transaction() {
    Cache& cache = make(0, {});
    nodes_[0].client->faults.round_trip = 40ms;
    const int count = 450 + world->pick(100);
    together(1, [&](int) {
      cw::transaction([&] {
        for (int key = 0; key < count; ++key) cache.write(key, [] {});
        world->sleep(world->between(0s, 12s));
        for (int key = 0; key < count; ++key)
          world->expect(server_.is_fenced(key),
                        "promise 1: a transaction has lost its fence on key ", key);
      });
    });
  }

  /// Invalidations that piled up in an outage get through soon after it.
  void replay_after_outage() {
    Cache& cache = make(0, {.write_without_remote = true});
    Cache& other = make(1, {});
    const int count = 100 + world->pick(200);
    load_time_ = 0ms;
    together(2, [&](int thread) { read(thread == 0 ? cache : other, count - 1, 100ms); });
    nodes_[0].client->faults = {.round_trip = 40ms, .cut_until = world->time() + 1h};
    together(1, [&](int) {
      for (int key = 0; key < count; ++key) cache.invalidate(key);
    });
    nodes_[0].client->faults.cut_until = world->time();
    world->sleep(1500ms);
    world->run_in(nodes_[1].process, [&] { read(other, count - 1, 100ms); });
    world->expect(loads_[count - 1] == 2, "promise 1: the replay of invalidations is slow");
  }

  /// Nobody waits for the other keys of a `get_many` on a one-key loader, or of a queue.
  void beside_a_long_batch() {
    const cw::Options<int, int> options{.capacity = world->chance(0.8) ? 1000U : 0U};
    const bool has_tier = world->chance(0.7);
    Cache& cache = make(0, options, has_tier);
    Cache& other = has_tier ? make(1, options) : cache;
    const int count = 100;
    const bool is_async = world->chance(0.3);
    load_time_ = is_async ? 500ms : 25ms;
    int unanswered = 0;
    together(has_tier ? 2 : 1, [&](int thread) {
      if (thread == 0 && is_async) {
        for (; unanswered < count; ++unanswered)
          cache.get_async(unanswered, [&](auto&&...) { --unanswered; });
      } else if (thread == 0) {
        ++unanswered;
        world->spawn(world->process(), [&] {
          static_cast<void>(cache.get_many(std::views::iota(0, count)));
          --unanswered;
        });
      }
      for (int left = 5; left > 0; --left) {
        world->sleep(world->between(0ms, 100ms));
        read(thread == 0 ? cache : other, world->pick(count), 2 * load_time_ + 120ms);
      }
    });
    world->await("the batch", 1min, [&] { return unanswered == 0; });
    for (const auto& [key, loads] : loads_)
      world->expect(loads == 1 || (options.capacity == 0 && !has_tier), "promise 4: key ", key,
                    " was loaded twice");
  }

  /// Hot keys are refreshed in time, though one refresh hangs and each key's first one throws.
  void troubled_refreshes() {
    Cache& cache = make(0, {.ttl = 10s, .refresh_ahead = 6s});
    const int count = 2 + world->pick(6);
    load_time_ = 10ms;
    together(1, [&](int) {
      for (int key = 0; key < count; ++key) read(cache, key, 100ms);
      on_load_ = [&](int key) {
        world->expect(cw::detail::this_thread.task != nullptr, "promise 6: key ", key,
                      " was not refreshed");
        if (key == 0) world->sleep(1h);
        if (loads_[key] == 2) throw cw::Unavailable{"the store is down"};
      };
      world->sleep(5s);
      for (int round = 0; round < 60; ++round, world->sleep(200ms)) {
        for (int key = round == 0 ? 0 : 1; key < count; ++key) read(cache, key, 20ms);
      }
    });
  }

 private:
  using Cache = cw::ReadThrough<int, int>;

  struct Node {
    Process& process = world->add_process();
    std::shared_ptr<TierClient> client;
  };

  /// It lives to the end of the run.
  Cache& make(std::size_t node, cw::Options<int, int> options, bool has_tier = true) {
    if (has_tier) options.remote = nodes_.at(node).client;
    const auto load = [this](int key) {
      world->note("loads key ", key);
      ++loads_[key];
      if (on_load_) on_load_(key);
      world->sleep(load_time_);
      return key;
    };
    world->run_in(nodes_.at(node).process, [&] { caches_.emplace_back(load, options); });
    world->sleep(300ms);  // For its first heartbeat.
    return caches_.back();
  }

  /// Adds a cache whose loader, callbacks or listener never return, and keeps it busy.
  void jam() {
    const auto hang = [](auto&&...) { world->sleep(100h); };
    const int part = world->pick(3);
    cw::Options<int, int> options{.ttl = 100ms};
    if (part == 0) options.on_removal = hang;
    const auto load = [=](int key) { return part == 1 ? hang(), key : key; };
    Cache& cache = caches_.emplace_back(load, options);
    for (int key = world->chance(0.1) ? 70 : 2; key > 0; --key)
      cache.get_async(key, [=](auto&&...) { part == 2 ? hang() : void(); });
  }

  /// Threads with even numbers are of the first process.
  void together(int threads, const std::function<void(int)>& work) {
    int running = threads;
    for (int thread = 0; thread < threads; ++thread) {
      world->spawn(nodes_.at(static_cast<std::size_t>(thread % 2)).process, [&, thread] {
        work(thread);
        --running;
      });
    }
    world->await("the calls", 10min, [&] { return running == 0; });
  }

  /// Blocking or not, it must succeed within `limit`.
  static void read(Cache& cache, int key, Time limit) {
    const Time start = world->time();
    std::optional<Time> end;
    const auto check = [&](const cw::Ref<int>& value, const std::exception_ptr& error) {
      world->expect(!error, "promise 6: the read of key ", key, " failed");
      world->expect(value && *value == key, "the read of key ", key, " is wrong");
      end = world->time();
    };
    // A cache's asynchronous loads wait for each other, which the blocking ones never do.
    if (cache.stats().loads_running < 32 && cache.stats().local_misses < 32 && world->chance(0.3)) {
      cache.get_async(key, check);
      world->await("a read", 1min, [&] { return end.has_value(); });
    } else {
      check(cache.get(key), nullptr);
    }
    world->expect(*end - start <= limit, "promise 6: the read of key ", key, " took ",
                  (*end - start) / 1ms, " ms");
  }

  TierServer server_;
  std::array<Node, 2> nodes_;
  std::list<Cache> caches_;
  Time load_time_{0};
  std::function<void(int)> on_load_;
  std::map<int, int> loads_;
  int removals_ = 0;
};

}  // namespace simulator
