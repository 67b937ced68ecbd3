#pragma once

// Hears other processes' notices, on a connection and a thread of its own.
//
// Redis answers a connection in order. So when a PING is answered, every notice published before
// it was sent has been delivered, and that is the heartbeat. After a reconnection some may be lost,
// so listeners are emptied before their next heartbeat.

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "cachewright/redis/audience.hpp"
#include "cachewright/redis/connection.hpp"
#include "cachewright/redis/formats.hpp"

namespace cachewright::detail::redis {

/// Wakes a thread that is waiting on a socket.
class Doorbell {
 public:
  Doorbell() {
    if (pipe(ends_.data()) != 0) throw Unavailable{"out of file descriptors"};
    for (const int end : ends_) {
      fcntl(end, F_SETFD, FD_CLOEXEC);
      fcntl(end, F_SETFL, O_NONBLOCK);
    }
  }
  Doorbell(const Doorbell&) = delete;
  Doorbell& operator=(const Doorbell&) = delete;
  ~Doorbell() {
    for (const int end : ends_) close(end);
  }

  void ring() const noexcept { [[maybe_unused]] const auto written = write(ends_[1], "!", 1); }

  /// Returns whether `socket`, which may be -1, has something to read.
  [[nodiscard]] bool wait(int socket, Duration timeout) const noexcept {
    std::array<pollfd, 2> watched{{{socket, POLLIN, 0}, {ends_[0], POLLIN, 0}}};
    poll(watched.data(), watched.size(),
         static_cast<int>(std::max<Duration::rep>(timeout.count(), 0)));
    std::array<char, 64> rings{};
    if (watched[1].revents != 0) {
      [[maybe_unused]] const auto drained = read(ends_[0], rings.data(), rings.size());
    }
    return watched[0].revents != 0;
  }

 private:
  std::array<int, 2> ends_{};
};

class Subscriber {
 public:
  /// `on_lost` runs whenever the server turns out to be gone, or no longer the primary.
  Subscriber(Address address, Duration timeout, std::function<void()> on_lost)
      : address_{std::move(address)}, timeout_{timeout}, on_lost_{std::move(on_lost)} {}
  Subscriber(const Subscriber&) = delete;
  Subscriber& operator=(const Subscriber&) = delete;

  ~Subscriber() {
    is_stopping_ = true;
    doorbell_.ring();
    if (thread_.joinable()) thread_.join();
  }

  /// Throws if the server refuses; if it is only unreachable, the listener is subscribed later.
  [[nodiscard]] Audience::Seat add(TierListener& listener, std::string channel, Duration period) {
    std::call_once(started_, [&] { thread_ = std::thread{[this] { run(); }}; });
    const auto seat = audience.join(listener, std::move(channel), period);
    doorbell_.ring();
    try {
      audience.await_answer(seat, deadline_in(timeout_));
    } catch (...) {
      audience.leave(seat);
      throw;
    }
    return seat;
  }

  /// Marks this client's own notices; its listeners get those directly.
  const std::string origin = random_token();
  Audience audience;

 private:
  using Member = Audience::Member;

  static constexpr std::string_view flush_channel = "__redis__:invalidate";
  static constexpr Duration reconnect_pause{100};

  void run() noexcept {
    while (!is_stopping_) {
      std::exception_ptr refusal;
      ++connection_number_;
      try {
        Connection connection{address_, timeout_};
        watch_flushes(connection);
        serve(connection);
      } catch (const InvalidArgument& error) {
        refusal = std::make_exception_ptr(InvalidArgument{std::string{error.what()}});
      } catch (...) {  // NOLINT(bugprone-empty-catch): the heartbeats stop, which is the report.
      }
      on_lost_();
      audience.for_each([&](Member& member) { audience.answer(member, refusal); });
      if (!is_stopping_) static_cast<void>(doorbell_.wait(-1, reconnect_pause));
    }
  }

  /// Tracking a prefix that no key has reports nothing but FLUSHALL and FLUSHDB.
  static void watch_flushes(Connection& connection) {
    const auto id =
        std::to_string(connection.run(Pipeline{}.command({"CLIENT", "ID"})).front()->integer);
    connection.run(
        Pipeline{}
            .command({"CLIENT", "TRACKING", "ON", "REDIRECT", id, "BCAST", "PREFIX", "cw-none:"})
            .command({"SUBSCRIBE", flush_channel}));
  }

  void serve(Connection& connection) {
    // A demoted primary keeps its clients and answers PING, and a subscriber may not ask its role.
    Connection inquirer{address_, timeout_};
    std::optional<Instant> awaited;  // When the PING that is on its way was sent.
    Instant last_ping = 0;
    while (!is_stopping_) {
      Duration period{1000};
      if (!awaited && ping_if_due(connection, last_ping, period)) awaited = last_ping;
      const Instant until = awaited ? after(*awaited, timeout_) : after(last_ping, period);
      const Duration left = std::min(Duration{until - precise_now()}, Duration{1000});
      if (doorbell_.wait(connection.socket(), left)) {
        connection.receive();
      } else if (awaited && left <= Duration{0}) {
        connection.fail<Timeout>("timed out");
      }
      while (const Reply reply = connection.next_reply()) {
        connection.check(*reply);
        const auto parts = elements_of(*reply);
        if (parts.size() == 3 && text_of(*parts[0]) == "message") {
          deliver(text_of(*parts[1]), text_of(*parts[2]));
        } else if (awaited && !parts.empty() && text_of(*parts[0]) == "pong") {
          inquirer.require_primary();
          beat(*std::exchange(awaited, std::nullopt));
        }
      }
    }
  }

  /// Subscribes new members on the way, and lowers `period` to the shortest that any wants.
  bool ping_if_due(Connection& connection, Instant& last_ping, Duration& period) {
    Pipeline pipeline;
    audience.for_each([&](Member& member) {
      period = std::min(period, member.period);
      if (std::exchange(member.requested_on, connection_number_) != connection_number_) {
        pipeline.command({"SUBSCRIBE", member.channel});
      }
    });
    if (pipeline.commands() == 0 && precise_now() < after(last_ping, period)) return false;
    last_ping = precise_now();
    connection.send(pipeline.command({"PING"}), deadline_in(timeout_));
    return true;
  }

  void beat(Instant sent) {
    audience.for_each([&](Member& member) {
      if (member.requested_on != connection_number_) return;
      if (std::exchange(member.subscribed_on, connection_number_) != connection_number_) {
        member.listener.on_invalidated({.everything = true});
      }
      member.listener.on_heartbeat(sent);
      audience.answer(member, nullptr);
    });
  }

  void deliver(std::string_view channel, std::string_view notice) {
    if (channel == flush_channel) {
      audience.for_each(
          [](const Member& member) { member.listener.on_invalidated({.everything = true}); });
    } else if (notice.empty()) {
      audience.for_each([&](const Member& member) {
        if (member.channel == channel) member.listener.on_filled();
      });
    } else if (const TierTargets targets = read_notice(notice, origin); !targets.empty()) {
      audience.tell(channel, targets, nullptr);
    }
  }

  const Address address_;
  const Duration timeout_;
  const std::function<void()> on_lost_;
  Doorbell doorbell_;
  std::atomic<bool> is_stopping_{false};
  unsigned connection_number_ = 0;  // The thread's own.
  std::once_flag started_;
  std::thread thread_;
};

}  // namespace cachewright::detail::redis
