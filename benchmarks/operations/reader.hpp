#pragma once

#include <chrono>
#include <random>
#include <string>
#include <thread>

#include "operations/worker.hpp"

namespace bench::operations {

/// One of the ways to read a key.
struct ReadPath {
  [[nodiscard]] cw::Ref<Item> read(Application& application, Key key) const {
    cw::ReadThrough<Key, Item>& cache = is_by_query ? application.by_query : application.by_table;
    return is_fresh ? cache.get(key, cw::fresh) : cache.get(key);
  }

  [[nodiscard]] std::string describe(const Worker& worker, Key key) const {
    return "worker " + std::to_string(worker.setup.index) + (is_fresh ? "'s fresh" : "'s") +
           " read of key " + std::to_string(key) + (is_by_query ? " by a query" : "");
  }

  bool is_by_query;
  bool is_fresh;
};

inline const Item* item_in(const cw::Ref<Item>& found) {
  return found ? &*found : nullptr;
}

/// Reads a random key, and judges the answer by the history.
inline void read_and_judge(Worker& worker, std::mt19937& random) {
  Board& board = worker.board;
  History& history = board.history;
  const Key key = random() % key_count;
  // A fresh read may repair the in-process copy, so each worker has keys that never get one.
  const bool may_be_fresh = (key + worker.setup.index) % 2 == 0;
  const ReadPath path{.is_by_query = random() % 4 == 0,
                      .is_fresh = may_be_fresh && random() % 4 != 0};
  const History::Start start = history.start_read(key, worker.own_versions);
  cw::Ref<Item> found;
  try {
    worker.timed([&] { found = path.read(worker.application, key); });
  } catch (const cw::Error& error) {
    worker.count_failure(error);
    return;
  }
  ++board.reads;
  if (path.is_by_query) {
    ++worker.progress.successes.at(Progress::query_read);
  } else if (path.is_fresh) {
    ++worker.progress.successes.at(Progress::fresh_read);
  }

  const Item* row = item_in(found);
  const auto account = [&] { return path.describe(worker, key) + " gave " + describe(row); };
  if (!history.is_possible(key, row)) {
    board.complain(board.wrong_answers, account() + ", which nobody wrote");
  } else if (!path.is_by_query && !history.judge_by_cache_writes(key, start, row, path.is_fresh)) {
    board.complain(account() + ", though the cache had acknowledged version " +
                   std::to_string(start.through_cache.anywhere));
  } else if (!history.judge_by_all_writes(key, start, row)) {
    board.complain(account() + ", which the table has not held for over " +
                   std::to_string(catch_up_bound.count()) + " s");
  }
}

/// With the writers paused, every way to read every key must come to give exactly the table's row
/// within `catch_up_bound`.
inline void compare_caches_with_table(Worker& worker) {
  const Clock::time_point deadline = Clock::now() + catch_up_bound;
  const Items truth =
      PrimarySession{worker}.run([](PlainSql& sql) { return select_items(sql, cached_table); });
  // Returns what is wrong, if anything.
  const auto check = [&](const ReadPath& path, Key key) -> std::string {
    try {
      const cw::Ref<Item> found = path.read(worker.application, key);
      if (are_equal(item_in(found), find_item(truth, key))) return "";
      return " gave " + describe(item_in(found)) + " for " + describe(find_item(truth, key));
    } catch (const cw::Error& error) {
      return std::string{" failed: "} + error.what();
    }
  };
  // The fresh reads come last, for they may repair what the others would find.
  constexpr std::array<ReadPath, 4> paths{
      {{false, false}, {true, false}, {false, true}, {true, true}}};
  for (Key key = 0; key < key_count; ++key) {
    for (const ReadPath& path : paths) {
      while (Clock::now() < deadline && !check(path, key).empty())
        std::this_thread::sleep_for(std::chrono::milliseconds{10});
      if (Clock::now() < deadline) continue;
      if (const std::string fault = check(path, key); !fault.empty()) {
        worker.board.complain(worker.board.wrong_at_rest,
                              "at rest, " + path.describe(worker, key) + fault);
      }
    }
  }
}

}  // namespace bench::operations
