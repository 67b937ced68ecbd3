#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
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

  /// Each reply arrives this much later, as from a server that is far away.
  void delay_replies(std::chrono::microseconds delay);

  /// Closes every open connection.
  void cut();

 private:
  struct Link {
    int client;
    int server;
  };

  struct LateReply {
    std::chrono::steady_clock::time_point due;
    int client;
    std::string bytes;
  };

  void run();
  /// Returns how long until the next is due.
  std::chrono::nanoseconds send_late_replies();
  void accept_one();
  bool relay(int from, int to, bool is_reply);

  std::atomic<std::uint16_t> server_port_;
  std::uint16_t port_ = 0;
  int listener_;
  std::atomic<bool> is_stopping_{false};
  std::mutex mutex_;  // Guards all below but the thread.
  Mode mode_ = Mode::relay;
  std::vector<Link> links_;
  std::chrono::microseconds delay_{0};
  std::deque<LateReply> late_replies_;
  std::thread thread_;
};

}  // namespace support
