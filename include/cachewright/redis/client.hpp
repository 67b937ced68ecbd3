#pragma once

#include <array>
#include <memory>
#include <string>
#include <utility>

#include "cachewright/core/pool.hpp"
#include "cachewright/core/random.hpp"
#include "cachewright/redis/connection.hpp"
#include "cachewright/redis/scripts.hpp"
#include "cachewright/redis/subscriber.hpp"

namespace cachewright::detail::redis {

/// A connection to a primary that has the scripts. A restart breaks the connection, so the run id
/// that it saw is the server's for as long as it lives.
class ScriptedConnection : public Connection {
 public:
  ScriptedConnection(const Address& address, Duration timeout) : Connection{address, timeout} {
    Pipeline setup;
    setup.command({"INFO", "server"});
    for (const std::string_view body : script_bodies) {
      setup.begin(3).word("SCRIPT").word("LOAD").word(script_prelude, body);
    }
    const std::vector<Reply> replies = run(setup);
    run_id_ = info_field(*replies[0], "run_id").substr(0, token_size);
    if (run_id_.size() != token_size) fail<InvalidArgument>("its INFO has no run_id");
    if (info_field(*replies[0], "redis_mode") == "cluster" ||
        info_field(*replies[0], "server_mode") == "cluster") {
      fail<InvalidArgument>("it is a cluster node, which redis:// does not support");
    }
    require_primary();
    for (std::size_t at = 0; at < hashes_.size(); ++at) hashes_[at] = text_of(*replies[at + 1]);
  }

  [[nodiscard]] const std::string& run_id() const noexcept { return run_id_; }

  [[nodiscard]] const std::string& hash_of(Script script) const noexcept {
    return hashes_[static_cast<std::size_t>(script)];
  }

 private:
  std::string run_id_;
  std::array<std::string, script_bodies.size()> hashes_;
};

/// What the tiers of one `Redis` share.
class Client {
 public:
  Client(const Address& address, std::size_t connections, Duration timeout)
      : database{address.database},
        pool_{address.name(), connections, timeout,
              [=] { return std::make_unique<ScriptedConnection>(address, timeout); }},
        subscriber_{address, timeout, [this] { pool_.close_all(); }} {
    static_cast<void>(pool_.borrow());
  }

  /// Calls `use(connection)`, and once more on a new connection if the first turns out to be dead.
  template <class Use>
  void with_connection(Use use) {
    for (bool is_retry = false;; is_retry = true) {
      const auto connection = pool_.borrow();
      try {
        return use(*connection);
      } catch (const Timeout&) {
        pool_.close_all();
        throw;
      } catch (const Unavailable&) {
        if (is_retry || connection->is_usable()) throw;
        pool_.close_all();
      }
    }
  }

  [[nodiscard]] Subscriber& subscriber() noexcept { return subscriber_; }

  const HomeProcess home;
  const std::uint16_t database;

 private:
  Pool<ScriptedConnection> pool_;
  Subscriber subscriber_;
};

}  // namespace cachewright::detail::redis
