#pragma once

// The caches under test, each as one process would set it up.

#include <functional>
#include <future>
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

/// Makes an asynchronous call, to which `start` gives the callback, and waits for its result.
template <class Result, class Start>
Result wait_for(Start start) {
  std::promise<Result> promise;
  std::future<Result> result = promise.get_future();
  start([promise = std::move(promise)](auto... given) mutable {
    auto all = std::tie(given...);
    if (const auto& error = std::get<sizeof...(given) - 1>(all))
      return promise.set_exception(error);
    if constexpr (std::is_void_v<Result>) {
      promise.set_value();
    } else {
      promise.set_value(std::move(std::get<0>(all)));
    }
  });
  return result.get();
}

/// A quarter of the reads are asynchronous, and a quarter have a timeout.
template <class Cache, class... Loader>
std::int64_t read_somehow(Cache& cache, std::uint64_t key, bool is_fresh, const Loader&... loader) {
  const std::uint64_t dice = cw::detail::random_word() % 8;
  const cw::ReadOptions options{.timeout = dice % 2 == 0 ? cw::never : cw::Duration{2000},
                                .fresh = is_fresh};
  const auto start = [&](auto done) { cache.get_async(key, loader..., options, std::move(done)); };
  if (dice < 2) return wait_for<cw::Ref<Record>>(start)->version;
  if (dice == 3) return cache.get(key, loader..., options)->version;
  return (is_fresh ? cache.get(key, loader..., cw::fresh) : cache.get(key, loader...))->version;
}

/// Half of the writes are asynchronous.
template <class Cache>
std::int64_t write_somehow(Cache& cache, const SlowStore& store, std::uint64_t key,
                           const std::function<void()>& after_commit) {
  const bool is_async = cw::detail::random_word() % 2 == 0;
  if constexpr (requires { cache.erase(key); }) {
    const auto edit = [](Record& row) { ++row.version; };
    const auto start = [&](auto done) { cache.update_async(key, edit, std::move(done)); };
    if (!after_commit)
      return (is_async ? wait_for<cw::Ref<Record>>(start) : cache.update(key, edit))->version;
  }
  if (!is_async) return cache.write(key, [&] { return store.raise(key, after_commit); });
  auto write =
      wait_for<cw::PendingWrite>([&](auto done) { cache.begin_write_async(key, std::move(done)); });
  const std::int64_t version = store.raise(key, after_commit);
  wait_for<void>([&](auto done) { write.finish_async(std::move(done)); });
  return version;
}

template <class Cache, class... Loader>
Subject ours(const std::shared_ptr<Cache>& cache, const SlowStore& store, const Loader&... loader) {
  return {[=](std::uint64_t key, bool is_fresh) {
            return read_somehow(*cache, key, is_fresh, loader...);
          },
          [=](std::uint64_t key, const std::function<void()>& after_commit) {
            return write_somehow(*cache, store, key, after_commit);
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
