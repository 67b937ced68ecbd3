#pragma once

#include "cachewright/mysql.hpp"
#include "cachewright/runtime/random.hpp"
#include "support/fixtures.hpp"
#include "support/servers.hpp"

namespace support {

using Users = cw::MySqlTable<&User::id>;
using UserCache = cw::WriteThrough<std::uint64_t, User>;

/// The tests share one server, and each starts with an empty database and a table `users`.
class WithMySql : public testing::Test {
 protected:
  static MySqlServer& mysql() {
    static MySqlServer server;
    return server;
  }

  static cw::MySql fresh_database() {
    cw::MySql database{mysql().url(), {.timeout = 20s}};
    database.execute("DROP DATABASE shop");
    database.execute("CREATE DATABASE shop CHARACTER SET utf8mb4");
    database = cw::MySql{mysql().url(), {.timeout = 20s}};
    database.execute(
        "CREATE TABLE users (id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(20) NOT NULL, balance "
        "BIGINT NOT NULL)");
    return database;
  }

  /// A client whose user has only `privileges` on the database. With the default ones it is shown
  /// no trigger's body, and on MySQL no trigger.
  static cw::MySql limited(const std::string& privileges = "SELECT, INSERT, UPDATE, DELETE") {
    const std::string user = 'u' + cw::detail::random_token();
    mysql().execute("CREATE USER " + user + "@'127.0.0.1' IDENTIFIED BY 'x'");
    mysql().execute("GRANT " + privileges + " ON shop.* TO " + user + "@'127.0.0.1'");
    return cw::MySql{"mysql://" + user + ":x@127.0.0.1:" + std::to_string(mysql().port()) + "/shop",
                     {.timeout = 20s}};
  }

  const User ada{42, "Ada", 100};
  cw::MySql db = fresh_database();
  Users users{db, "users"};
};

}  // namespace support
