#pragma once

// One process writes behind, through a real journal, and is killed, restarted and struck by
// mishaps: promise 3.

#include <filesystem>

#include "cachewright/journal.hpp"
#include "mishaps.hpp"
#include "waiting.hpp"

namespace simulator {

class BehindStory {
 public:
  explicit BehindStory(std::filesystem::path directory) : directory_{std::move(directory)} {}

  void run() {
    mischief = {world->chance(0.5) ? 0.05 : 0, world->chance(0.3) ? 0.02 : 0};
    for (int lives = 1 + world->pick(3); lives > 0; --lives) {
      Life& life = begin_life();
      for (int key = 0; key < keys; ++key)
        world->spawn(life.process, [this, &life, key] { work_on(life, key); });
      const bool is_killed = world->chance(0.6);
      for (int left = world->pick(6); left > 0; --left) {
        world->sleep(world->between(1ms, 400ms));
        if (world->chance(0.5)) mishaps_.strike(life.process, life.client.get(), server_.get());
      }
      if (!is_killed) {
        world->await("the writes", 1h, [&] { return life.finished == keys; });
        world->run_in(life.process, [&] { in_library([&] { life.cache.reset(); }); });
      }
      world->note(is_killed ? "kills the writer" : "sees the writer exit");
      life.process.is_dead = true;
    }
    mischief = {};
    mishaps_.end(server_.get());
    check_at_rest();
  }

 private:
  static constexpr int keys = 3;
  static constexpr int erased = -1;

  using Cache = cw::WriteBehind<int, int>;

  struct Life {
    Process& process;
    std::shared_ptr<TierClient> client{};
    std::optional<Cache> cache{};
    int finished = 0;
  };

  struct Store {
    std::optional<int> load(int key) const {
      const int row = story->stored_.at(static_cast<std::size_t>(key));
      misbehave(3ms);
      return row != erased ? std::optional{row} : std::nullopt;
    }

    void save(int key, int value) const {
      answer_slowly();
      world->note("stores ", value, " for key ", key);
      story->stored_.at(static_cast<std::size_t>(key)) = value;
      answer_slowly();
    }

    void erase(int key) const { save(key, erased); }

    static void answer_slowly() try { misbehave(3ms); } catch (const UserError&) {
      throw cw::Unavailable{"the store is down"};
    }

    BehindStory* story;
  };

  template <std::invocable Call>
  static void in_library(Call call) {
    const InLibrary inside;
    call();
  }

  /// A dead process never closes its files, so the next gets a copy of them.
  Life& begin_life() {
    const std::filesystem::path home = directory_ / std::to_string(lives_.size());
    std::filesystem::create_directory(home);
    if (!lives_.empty())
      std::filesystem::copy(directory_ / std::to_string(lives_.size() - 1), home);
    Life& life = lives_.emplace_back(Life{world->add_process()});
    world->run_in(life.process, [&] {
      if (server_) life.client = TierClient::connect(*server_);
      life.cache.emplace(
          Store{this}, cw::Journal{home / "journal", {.durability = cw::Durability::process_crash}},
          cw::Options<int, int>{.capacity = 2, .remote = life.client},
          cw::FlushOptions{.batch_size = world->chance(0.5) ? 2U : 100U});
    });
    return life;
  }

  /// Each key has one writer, so its writes have one order.
  void work_on(Life& life, int key) {
    for (int left = 5 + world->pick(15); left > 0; --left) {
      try {
        make_a_call(*life.cache, key);
      } catch (const std::exception& error) {
        world->note("fails: ", error.what());
      }
      world->sleep(world->between(0ms, world->chance(0.2) ? 200ms : 5ms));
    }
    ++life.finished;
  }

  void make_a_call(Cache& cache, int key) {
    const int kind = world->pick(9);
    if (kind < 3) return check_read(cache, key);
    if (kind == 3) return check_flush(cache, key);
    const int value = kind == 4 ? erased : ++last_value_;
    const std::vector<std::pair<int, int>> rows{{key, value}};
    world->note("begins a write of kind ", kind, ", of ", value, " to key ", key);
    possible(key).insert(value);
    bool has_written = true;
    const auto edit = [&](int& row) { row = value; };
    const auto change = [&] { Store{this}.save(key, value); };
    const auto start = [&](auto done) {
      if (kind == 4) return cache.erase_async(key, done);
      if (kind == 5) return cache.put_async(key, value, done);
      kind == 6 ? cache.put_many_async(rows, done) : cache.write_async(key, change, done);
    };
    in_library([&] {
      if (kind < 8 && world->chance(0.3)) return static_cast<void>(wait_for(start));
      if (kind == 4) return cache.erase(key);
      if (kind == 5) return cache.put(key, value);
      if (kind == 6) return cache.put_many(rows);
      if (kind == 7) return cache.write(key, change);
      has_written = static_cast<bool>(world->chance(0.3) ? wait_for<cw::Ref<int>>([&](auto done) {
        cache.update_async(key, edit, done);
      })
                                                         : cache.update(key, edit));
    });
    world->note("has its write acknowledged");
    if (has_written) possible(key) = {value};
  }

  void check_read(Cache& cache, int key) {
    cw::Ref<int> row;
    in_library([&] { row = cache.get(key); });
    world->expect(possible(key).contains(row ? *row : erased), "promise 1: key ", key, " reads as ",
                  row ? *row : erased);
  }

  void check_flush(Cache& cache, int key) {
    bool is_flushed = false;
    in_library([&] { is_flushed = cache.flush(2s); });
    if (is_flushed) check_stored(key);
  }

  void check_stored(int key) {
    const int row = stored_.at(static_cast<std::size_t>(key));
    world->expect(possible(key).contains(row), "promise 3: the store has ", row, " for key ", key);
  }

  void check_at_rest() {
    Life& life = begin_life();
    world->run_in(life.process, [&] {
      world->expect(life.cache->flush(5min), "promise 3: the journal does not drain");
      for (int key = 0; key < keys; ++key) {
        check_stored(key);
        check_read(*life.cache, key);
      }
      life.cache.reset();
    });
  }

  /// The last write that was acknowledged, and those that failed since.
  std::set<int>& possible(int key) { return possible_.at(static_cast<std::size_t>(key)); }

  const std::filesystem::path directory_;
  const std::unique_ptr<TierServer> server_ =
      world->chance(0.7) ? std::make_unique<TierServer>() : nullptr;
  Mishaps mishaps_;
  std::list<Life> lives_;
  std::array<int, keys> stored_{};
  std::array<std::set<int>, keys> possible_{{{0}, {0}, {0}}};
  int last_value_ = 0;
};

}  // namespace simulator
