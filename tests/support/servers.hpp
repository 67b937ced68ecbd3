#pragma once

// Real servers on loopback, from the PATH. One that fails to start throws, with its log.

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/process.hpp"
#include "support/proxy.hpp"

namespace support {

class Server {
 public:
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  virtual ~Server() = default;

  [[nodiscard]] std::uint16_t port() const noexcept { return port_; }
  [[nodiscard]] std::filesystem::path file(const std::string& name) const {
    return directory_ / name;
  }
  [[nodiscard]] std::string socket() const { return directory_ / "socket"; }
  [[nodiscard]] std::string url() const { return url_at(port_); }

  /// For going through a proxy.
  [[nodiscard]] virtual std::string url_at(std::uint16_t port) const = 0;

  /// Returns once it answers. After `kill`, it comes back with what it had on disk.
  void start();
  void kill() { process_->kill(); }
  void freeze() { process_->freeze(); }
  void thaw() const { process_->thaw(); }

 protected:
  Server() = default;

  /// Throws `cachewright::Unavailable` until the server is ready.
  virtual void probe() const = 0;

  const TempDir directory_;
  const std::uint16_t port_ = free_port();
  std::vector<std::string> command_;

 private:
  std::optional<Process> process_;
};

/// An authority, and a certificate from it for the name localhost.
class Certificates {
  const TempDir directory_;

 public:
  Certificates();

  const std::string authority = directory_ / "ca.pem";
  const std::string certificate = directory_ / "cert.pem";
  const std::string key = directory_ / "key.pem";
};

struct RedisSetup {
  std::string config{};
  std::string password{};  ///< A random one if empty.
  const Certificates* tls = nullptr;
  bool is_sentinel = false;
};

class RedisServer final : public Server {
 public:
  explicit RedisServer(const RedisSetup& setup = {});

  [[nodiscard]] std::string url_at(std::uint16_t port) const override;

  /// The reply as text; an array's elements are separated by line ends.
  std::string command(std::initializer_list<std::string_view> words) const;

  /// How often the server has run a command since it started.
  [[nodiscard]] std::uint64_t calls_of(const std::string& name) const;

  const std::string password;

 private:
  void probe() const override;

  const Certificates* tls_;
};

/// MariaDB or MySQL, whichever comes first in the PATH, with the binary log and GTIDs on.
class MySqlServer final : public Server {
 public:
  /// With a `primary`, it is that server's replica. `options` override the usual ones.
  explicit MySqlServer(const MySqlServer* primary = nullptr,
                       const std::vector<std::string>& options = {});

  [[nodiscard]] std::string url_at(std::uint16_t port) const override;

  void execute(const std::string& sql) const;

  /// A global status variable.
  [[nodiscard]] std::uint64_t status(const std::string& name) const;

  /// Makes it a replica of `primary`, from what it already has.
  void follow(const MySqlServer& primary) const;
  /// Until it has applied all that `primary` has committed so far.
  void catch_up_with(const MySqlServer& primary) const;
  /// Sets `read_only`, which does not bind the user of `url()`.
  void demote() const;
  /// Ends its replication, and makes it writable.
  void promote() const;

  /// `url_at` for a user who may do anything in `shop`, but cannot write to a read-only server.
  [[nodiscard]] std::string modest_url_at(std::uint16_t port) const;

  /// The same on every server of a process, so that one URL can lead to any of them.
  const std::string password;
  const bool is_mariadb;

 private:
  void probe() const override;
};

}  // namespace support
