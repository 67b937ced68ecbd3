#pragma once

#include "support/mysql_fixture.hpp"

namespace support {

/// A primary with a table `users`, its replica, and a name that leads to the primary. The tests
/// share the two servers, and each leaves them in any state.
class WithMySqlPair : public testing::Test {
 protected:
  WithMySqlPair() {
    for (const MySqlServer* server : {&first, &second}) {
      server->promote();
      server->execute("DROP TABLE IF EXISTS users");
      server->execute(server->is_mariadb ? "RESET MASTER" : "RESET BINARY LOGS AND GTIDS");
    }
    second.follow(first);
    first.execute(
        "CREATE TABLE users (id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(20), balance BIGINT)");
    first.execute("INSERT INTO users VALUES (1, 'Ada', 1)");
    second.catch_up_with(first);
    second.demote();
  }

  /// The old primary stays up, and hears nothing of its successor.
  void switch_over() const {
    first.demote();
    second.catch_up_with(first);
    second.promote();
  }

  static void set_balance(const MySqlServer& server, int balance) {
    server.execute("UPDATE users SET balance = " + std::to_string(balance));
  }

  /// Nothing if the read fails.
  template <class Cache>
  static std::optional<std::int64_t> balance_in(Cache& cache) try {
    return cache.get(1)->balance;
  } catch (const cw::Unavailable&) {
    return std::nullopt;
  }

  [[nodiscard]] cw::MySql connect(const cw::MySqlOptions& options = {}) const {
    return cw::MySql{first.modest_url_at(name.port()), options};
  }

  template <int Index>
  static MySqlServer& shared_server() {
    static MySqlServer server;
    return server;
  }

  MySqlServer& first = shared_server<0>();
  MySqlServer& second = shared_server<1>();
  Proxy name{first.port()};
};

}  // namespace support
