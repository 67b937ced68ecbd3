#pragma once

#include <CLI/CLI.hpp>
#include <cstdio>
#include <optional>
#include <print>
#include <string>

#include "cachewright/mysql.hpp"
#include "cachewright/redis.hpp"
#include "cachewright/runtime/random.hpp"
#include "support/servers.hpp"

namespace bench {

namespace cw = cachewright;

struct Record {
  std::uint64_t id = 0;
  std::int64_t version = 0;
  std::string text;
  bool operator==(const Record&) const = default;

  /// The row that a key has at a version: by default, about 100 bytes.
  static Record of(std::uint64_t id, std::int64_t version = 0, std::size_t text_size = 80) {
    return {id, version, std::string(text_size, static_cast<char>('a' + id % 26))};
  }
};
CACHEWRIGHT_FIELDS(Record, id, version, text)

using Records = cw::MySqlTable<&Record::id>;

inline Records create_records(const cw::MySql& database, const std::string& name) {
  database.execute(
      "CREATE TABLE " + name +
      " (id BIGINT UNSIGNED PRIMARY KEY, version BIGINT NOT NULL, text VARCHAR(200) NOT NULL)");
  return {database, name};
}

/// Saves the first version of the keys below `count`.
inline void fill(const Records& table, std::uint64_t count, std::size_t text_size = 80) {
  std::vector<std::pair<std::uint64_t, Record>> rows;
  for (std::uint64_t id = 0; id < count; ++id) {
    rows.emplace_back(id, Record::of(id, 0, text_size));
    if (rows.size() * text_size >= 800'000 || id + 1 == count)
      table.save_many(std::exchange(rows, {}));
  }
}

/// The user's servers, or throwaway ones where none is named.
class Servers {
 public:
  explicit Servers(CLI::App& app) {
    app.add_option("--redis", redis_url_, "A Redis URL; else a throwaway server")
        ->envname("CACHEWRIGHT_REDIS_URL");
    app.add_option("--mysql", mysql_url_, "A MySQL URL; else a throwaway server")
        ->envname("CACHEWRIGHT_MYSQL_URL");
  }

  [[nodiscard]] const std::string& redis_url() { return url(redis_url_, redis_); }
  [[nodiscard]] const std::string& mysql_url() { return url(mysql_url_, mysql_); }

 private:
  template <class Server>
  static const std::string& url(std::string& given, std::optional<Server>& own) {
    if (given.empty()) given = own.emplace().url();
    return given;
  }

  std::string redis_url_;
  std::string mysql_url_;
  std::optional<support::RedisServer> redis_;
  std::optional<support::MySqlServer> mysql_;
};

/// A table and a tier with a random name. Both are removed at the end, and nothing else is touched.
class Scratch {
 public:
  explicit Scratch(Servers& servers)
      : redis_url_{servers.redis_url()},
        redis{redis_url_},
        database{servers.mysql_url(), {.timeout = std::chrono::minutes{1}}} {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  ~Scratch() {
    try {
      database.execute("DROP TABLE " + name);
      delete_keys();
    } catch (const cw::Error& error) {
      std::println(stderr, "could not remove {}: {}", name, error.what());
    }
  }

 private:
  void delete_keys() const {
    namespace protocol = cw::detail::redis;
    protocol::Connection connection{protocol::Address{redis_url_}, std::chrono::seconds{10}};
    std::string cursor = "0";
    do {
      const auto page = connection.run(protocol::Pipeline{}.command(
          {"SCAN", cursor, "MATCH", "cw*:" + name + '*', "COUNT", "5000"}));
      const auto parts = protocol::elements_of(*page.front());
      cursor = protocol::text_of(*parts[0]);
      protocol::Pipeline deletions;
      for (const redisReply* key : protocol::elements_of(*parts[1]))
        deletions.command({"DEL", protocol::text_of(*key)});
      connection.run(deletions);
    } while (cursor != "0");
  }

  std::string redis_url_;

 public:
  const std::string name = "cachewright_bench_" + cw::detail::random_token();
  const cw::Redis redis;
  const cw::MySql database;
  const Records table = create_records(database, name);
};

}  // namespace bench
