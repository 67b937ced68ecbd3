#pragma once

// The library as a program would set it up, with default options throughout.

#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cachewright/cdc.hpp"
#include "cachewright/mysql.hpp"
#include "cachewright/redis.hpp"
#include "operations/items.hpp"

namespace bench::operations {

struct Urls {
  std::string redis;
  std::string mysql;
};

inline const std::string table_tier = "items";
inline const std::string query_tier = "queried";

/// The caches of one worker.
struct Application {
  explicit Application(const Urls& urls) : database{urls.mysql}, redis{urls.redis} {}

  void apply(const Change& change) {
    const Item& first = change.rows.front();
    if (change.kind == Change::Kind::put) {
      by_table.put(first.id, first);
    } else if (change.kind == Change::Kind::erase) {
      by_table.erase(first.id);
    } else if (change.kind == Change::Kind::update) {
      by_table.update(first.id, [&](Item& row) {
        const std::int64_t edits = row.edits + 1;
        row = first;
        row.edits = edits;
      });
    } else {
      std::vector<std::pair<Key, Item>> rows;
      rows.reserve(change.rows.size());
      for (const Item& row : change.rows) rows.emplace_back(row.id, row);
      by_table.put_many(rows);
    }
  }

  const cw::MySql database;
  const cw::Redis redis;

  cw::WriteThrough<Key, Item> by_table{cw::MySqlTable<&Item::id>{database, cached_table},
                                       {.remote = redis.tier(table_tier)}};

  /// Writers never tell this cache anything: only the CDC consumer keeps it current.
  cw::ReadThrough<Key, Item> by_query{
      [this](Key key) {
        auto rows = database.query<Item>("SELECT * FROM " + cached_table + " WHERE id = ?", key);
        return rows.empty() ? std::nullopt : std::optional{std::move(rows.front())};
      },
      {.remote = redis.tier(query_tier)}};
};

/// Invalidates both caches' shared tiers from the binlog, for as long as the process lives.
inline void consume_binlog(const Urls& urls, const cw::EventHook& on_event) {
  const cw::MySql database{urls.mysql};
  const cw::Redis redis{urls.redis};
  cw::Cdc consumer{database, on_event};
  for (const std::string& tier : {table_tier, query_tier})
    consumer.follow(redis.tier(tier), {.table = cached_table, .key = {"id"}});
  cw::BinlogSource source{database};
  consumer.run(source);
}

}  // namespace bench::operations
