#pragma once

// The caches under test, each as one process would set it up.

#include <functional>
#include <memory>
#include <random>
#include <string>

#include "cachewright/runtime/random.hpp"
#include "common/ledger.hpp"
#include "common/plain_redis.hpp"

namespace bench {

struct Addresses {
  std::string redis;
  std::string primary;
  std::string replica;
};

struct Subject {
  /// The version read. With `is_fresh`, no in-process tier may answer.
  std::function<std::int64_t(std::uint64_t key, bool is_fresh)> read;
  /// Raises the version and returns it. Calls `after_commit`, if given, before it invalidates.
  std::function<std::int64_t(std::uint64_t key, const std::function<void()>& after_commit)> write;
  bool has_local_tier = false;
};

/// The table, with a loader that now and then dawdles for up to 20 ms after it has read the row.
struct SlowStore : Records {
  SlowStore(const cw::MySql& its_database, Ledger& its_ledger)
      : Records{its_database, "records"}, database{its_database}, ledger{&its_ledger} {}

  [[nodiscard]] std::optional<Record> load(std::uint64_t key) const {
    std::optional<Record> row = Records::load(key);
    ++ledger->loads;
    const std::uint64_t dice = cw::detail::random_word();
    if (dice % 16 == 0) std::this_thread::sleep_for(std::chrono::microseconds{dice / 16 % 20'000});
    return row;
  }

  [[nodiscard]] std::int64_t raise(std::uint64_t key,
                                   const std::function<void()>& after_commit) const {
    const auto done = database.execute(
        "UPDATE records SET version = LAST_INSERT_ID(version + 1) WHERE id = ?", key);
    if (after_commit) after_commit();
    return static_cast<std::int64_t>(done.last_insert_id);
  }

  cw::MySql database;
  Ledger* ledger;
};

template <class Cache, class... Loader>
Subject ours(const std::shared_ptr<Cache>& cache, const SlowStore& store, const Loader&... loader) {
  return {[=](std::uint64_t key, bool is_fresh) {
            return (is_fresh ? cache->get(key, loader..., cw::fresh) : cache->get(key, loader...))
                ->version;
          },
          [=](std::uint64_t key, const std::function<void()>& after_commit) {
            if constexpr (requires { cache->erase(key); }) {
              if (!after_commit)
                return cache->update(key, [](Record& row) { ++row.version; })->version;
            }
            return cache->write(key, [&] { return store.raise(key, after_commit); });
          },
          true};
}

inline Subject textbook(const std::string& recipe, const std::string& redis_url,
                        const SlowStore& primary, const SlowStore& source) {
  const auto redis = std::make_shared<PlainRedis>(redis_url);
  return {
      [=](std::uint64_t key, bool /*is_fresh*/) {
        return redis->get(key, [&](std::uint64_t id) { return source.load(id); }).value().version;
      },
      [=](std::uint64_t key, const std::function<void()>& after_commit) {
        if (recipe != "update-delete") redis->erase(key);
        const std::int64_t version = primary.raise(key, after_commit);
        if (recipe == "double-delete") std::this_thread::sleep_for(std::chrono::milliseconds{20});
        if (recipe != "delete-update") redis->erase(key);
        return version;
      }};
}

inline const std::vector<std::string> our_names{"CacheAside", "ReadThrough", "WriteThrough"};
inline const std::vector<std::string> textbook_names{
    "delete-update",         "update-delete",         "double-delete",
    "delete-update@replica", "update-delete@replica", "double-delete@replica"};

inline Subject make_subject(const std::string& name, const Addresses& addresses, Ledger& ledger) {
  using Key = std::uint64_t;
  if (std::ranges::find(our_names, name) == our_names.end()) {
    const SlowStore primary{cw::MySql{addresses.primary}, ledger};
    const std::string recipe = name.substr(0, name.find('@'));
    return textbook(recipe, addresses.redis, primary,
                    recipe == name ? primary : SlowStore{cw::MySql{addresses.replica}, ledger});
  }
  const SlowStore store{cw::MySql{addresses.primary, {.replicas = {addresses.replica}}}, ledger};
  const cw::Options<Key, Record> options{.remote = cw::Redis{addresses.redis}.tier("records")};
  if (name == "ReadThrough")
    return ours(std::make_shared<cw::ReadThrough<Key, Record>>(store, options), store);
  if (name == "WriteThrough")
    return ours(std::make_shared<cw::WriteThrough<Key, Record>>(store, options), store);
  return ours(std::make_shared<cw::CacheAside<Key, Record>>(options), store,
              [store](Key key) { return store.load(key); });
}

}  // namespace bench
