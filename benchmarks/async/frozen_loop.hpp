#pragma once

#include <format>
#include <print>

#include "common/measure.hpp"
#include "common/scratch.hpp"
#include "event_loop/service.hpp"

namespace bench {

/// The event-loop example under 256 busy clients, while its own Redis and MySQL freeze and thaw.
class FrozenLoop {
 public:
  void run() {
    for (int client = 0; client < 256; ++client) asio::co_spawn(loop_, visit(), asio::detached);
    run_for(std::chrono::seconds{2});
    redis_.freeze();
    mysql_.freeze();
    run_for(std::chrono::seconds{10});
    redis_.thaw();
    mysql_.thaw();
    run_for(std::chrono::seconds{4});
    std::println(
        "| The example's loop in an outage: its longest step, read and write | {:.1f} ms, {:.0f} "
        "ms, "
        "{:.0f} ms; {} of {} requests failed |",
        longest_step_, longest_read_, longest_write_, failed_, requests_);
  }

 private:
  using Profiles = cw::MySqlTable<&event_loop::Profile::id>;

  Profiles create_profiles() const {
    const cw::MySql database{mysql_.url(), {.timeout = std::chrono::seconds{1}}};
    database.execute(
        "CREATE TABLE profiles (id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(40) NOT NULL)");
    return {database, "profiles"};
  }

  /// A step is one handler.
  void run_for(Clock::duration span) {
    for (const auto end = Clock::now() + span; Clock::now() < end;) {
      const auto start = Clock::now();
      if (loop_.poll_one() == 0) {
        std::this_thread::sleep_for(std::chrono::microseconds{100});
      } else {
        longest_step_ = std::max(longest_step_, seconds_since(start) * 1000);
      }
    }
  }

  asio::awaitable<void> visit() {
    for (asio::steady_timer pause{loop_};; ++requests_) {
      const std::uint64_t dice = cw::detail::random_word();
      pause.expires_after(std::chrono::milliseconds{50 + dice % 100});
      co_await pause.async_wait(asio::use_awaitable);
      const bool is_write = dice / 100 % 10 == 0;
      const auto start = Clock::now();
      const std::string reply = co_await service_.answer(
          std::format("{} {} Ada", is_write ? "rename" : "show", dice / 1000 % 2000));
      double& longest = is_write ? longest_write_ : longest_read_;
      longest = std::max(longest, seconds_since(start) * 1000);
      failed_ += reply.starts_with("error") ? 1 : 0;
    }
  }

  static asio::awaitable<std::string> rank_of(std::string id) { co_return "rank " + id; }

  support::RedisServer redis_;
  support::MySqlServer mysql_;
  const cw::Redis client_{redis_.url()};
  asio::io_context loop_{1};
  event_loop::Service service_{loop_, lines::serve(loop_, rank_of), create_profiles(),
                               client_.tier("profiles"), client_.tier("ranks")};
  double longest_step_ = 0;
  double longest_read_ = 0;
  double longest_write_ = 0;
  std::size_t requests_ = 0;
  std::size_t failed_ = 0;
};

}  // namespace bench
