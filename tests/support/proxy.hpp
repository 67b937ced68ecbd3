#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace support {

/// A loopback port that nothing is listening on.
std::uint16_t free_port();

/// Relays loopback connections to a server, and breaks them on request.
class Proxy {
 public:
  enum class Mode : std::uint8_t {
    relay,
    stall,       ///< Connections stay open, and nothing moves.
    lose_reply,  ///< The next reply closes its connection instead of arriving.
    refuse,      ///< New connections are closed at once.
  };

  explicit Proxy(std::uint16_t server_port);
  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy();

  [[nodiscard]] std::uint16_t port() const noexcept { return port_; }
  void set(Mode mode);

  /// Sends new connections to another server and keeps the open ones, as a host name that moves.
  void point_at(std::uint16_t server_port) noexcept { server_port_ = server_port; }

  /// Closes every open connection.
  void cut();

 private:
  struct Link {
    int client;
    int server;
  };

  void run();
  void accept_one();
  bool relay(int from, int to, bool is_reply);

  std::atomic<std::uint16_t> server_port_;
  std::uint16_t port_ = 0;
  int listener_;
  std::atomic<bool> is_stopping_{false};
  std::mutex mutex_;  // Guards `mode_` and `links_`.
  Mode mode_ = Mode::relay;
  std::vector<Link> links_;
  std::thread thread_;
};

}  // namespace support
