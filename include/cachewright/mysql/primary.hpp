#pragma once

// A switchover moves a host name to another server, and leaves the old one up and read-only, with
// every connection to it still open. So the primary is whichever server a new connection finds
// writable. `note` is called whenever a server's role is seen: on a new connection, in a table's
// rows, or by a thread that polls.

#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "cachewright/mysql/server.hpp"
#include "cachewright/ports/store_notices.hpp"

namespace cachewright::detail::mysql {

/// The server that a client's URL leads to, wherever that is by now. Thread-safe.
class Primary {
 public:
  /// `clear_tables` runs on the polling thread when another server has taken over, since that one
  /// may lack the last transactions. Throws `Failure`.
  Primary(Address address, std::size_t connections, Duration timeout, EventHook on_event,
          std::function<void()> clear_tables)
      : server{address, connections, timeout, [this](const ServerInfo& info) { note_new(info); }},
        address_{std::move(address)},
        poll_timeout_{std::min(timeout, Duration{2000})},
        on_event_{std::move(on_event)},
        clear_tables_{std::move(clear_tables)} {
    must_be_writable_ = !server.borrow()->info().role.is_read_only;
    const std::scoped_lock lock{mutex_};
    has_connected_ = true;
  }

  Primary(const Primary&) = delete;
  Primary& operator=(const Primary&) = delete;

  ~Primary() {
    {
      const std::scoped_lock lock{mutex_};
      is_stopping_ = true;
    }
    changed_.notify_all();
    if (poller_.joinable()) poller_.join();
  }

  [[nodiscard]] bool is_mariadb() const noexcept { return is_mariadb_; }
  [[nodiscard]] unsigned long version() const noexcept { return version_; }
  /// How often another server has taken over.
  [[nodiscard]] std::uint64_t takeovers() const noexcept { return takeovers_; }

  /// Whether a connection's server is known to be demoted. `role` is what the connection found when
  /// it was made.
  [[nodiscard]] bool is_demoted(const ServerRole& role) {
    if (role.is_read_only) return must_be_writable_;
    const std::scoped_lock lock{mutex_};
    return is_demoted_ && role.name == latest_;
  }

  /// Polls from now on. Call it once something may be cached.
  void start_polling() {
    home_.require_here("this MySQL client");
    std::call_once(is_polling_, [this] { poller_ = std::thread{[this] { keep_polling(); }}; });
  }

  /// Only the poll tells whether the user's own statements have read a demoted server.
  void note_users_query() {
    if (!has_users_queries_.load(std::memory_order_relaxed)) has_users_queries_ = true;
    start_polling();
  }

  /// A URL that first led to a replica may be read while it is read-only. That ends with the first
  /// write, which shows that the URL now leads to a primary.
  void note_write(const Connection& connection) noexcept {
    if (!must_be_writable_ && !connection.info().role.is_read_only) must_be_writable_ = true;
  }

  /// Throws `Failure` if the connection's server was found demoted when it was made, or
  /// `is_read_only` now.
  void require_current(const Connection& connection, bool is_read_only) {
    const ServerRole& at_first = connection.info().role;
    if (at_first.is_read_only ? !must_be_writable_ : !is_read_only) return;
    if (!at_first.is_read_only) note({at_first.name, true});
    throw Failure{Failure::Kind::read_only,
                  address_.name() +
                      ": it has become read-only, so another server may have taken "
                      "over, and its rows may be old"};
  }

  Server server;

 private:
  static constexpr Duration longest_pause{250};
  /// A new connection shows where the host name leads now.
  static constexpr Duration connection_life{5000};
  /// For this long, a read-only server may be one that the name is about to leave.
  static constexpr Duration switchover_time{60'000};

  /// What the polling thread has yet to act on.
  struct RoleChanges {
    bool was_demoted = false;
    bool is_writable = false;
    bool was_replaced = false;
  };

  void note_new(const ServerInfo& info) {
    is_mariadb_ = info.is_mariadb;
    version_ = info.version;
    note(info.role);
  }

  /// Several servers may be writable at once behind a load balancer. Each counts as a change only
  /// the first time that it is seen.
  void note(const ServerRole& seen) {
    {
      const std::scoped_lock lock{mutex_};
      if (seen.is_read_only) {
        if (!writable_.contains(seen.name) && (is_demoted_ || seen.name != latest_)) return;
        writable_.clear();
        read_only_since_ = precise_now();
        is_demoted_ = changes_.was_demoted = true;
      } else {
        if (!writable_.insert(seen.name).second || (!is_demoted_ && seen.name == latest_)) return;
        const bool is_another = std::exchange(latest_, seen.name) != seen.name;
        if (!has_connected_) return;
        takeovers_ += is_another ? 1 : 0;
        changes_.was_replaced = changes_.was_replaced || is_another;
        changes_.is_writable = true;
        is_demoted_ = false;
      }
      server.close_all();
    }
    changed_.notify_all();
  }

  void keep_polling() noexcept {
    std::optional<Connection> connection;
    Instant renew_at = 0;
    while (const std::optional<RoleChanges> changes = await_changes(pause())) {
      if (changes->was_demoted || changes->is_writable || precise_now() >= renew_at) {
        connection.reset();
        renew_at = after(precise_now(), connection_life);
      }
      act_on(*changes);
      poll(connection);
    }
  }

  [[nodiscard]] Duration pause() const {
    Duration pause = longest_pause;
    if (!has_users_queries_) return pause;
    caches_of_unknown_source().for_each([&](const CacheOfUnknownSource& cache) {
      pause = std::min(pause, cache.max_staleness / 4);
    });
    return pause;
  }

  /// Nothing once the client is being destroyed.
  std::optional<RoleChanges> await_changes(Duration pause) {
    std::unique_lock lock{mutex_};
    changed_.wait_for(lock, pause,
                      [&] { return is_stopping_ || changes_.was_demoted || changes_.is_writable; });
    return is_stopping_ ? std::nullopt : std::optional{std::exchange(changes_, {})};
  }

  void poll(std::optional<Connection>& connection) {
    try {
      const bool is_new = !connection;
      if (is_new) note_new(connection.emplace(address_, poll_timeout_).info());
      const ServerRole role = is_new ? connection->info().role : connection->ask_role();
      note(role);
      if (role.is_read_only && precise_now() < after(read_only_since_, switchover_time))
        connection.reset();
    } catch (const std::exception&) {  // Callers meet the outage themselves, and report it.
      connection.reset();
      const std::scoped_lock lock{mutex_};
      writable_.clear();
    }
  }

  void act_on(const RoleChanges& changes) {
    if (changes.was_demoted) warn("it has become read-only");
    if (changes.was_replaced) {
      warn("another server has taken over, so the caches are cleared");
      clear_tables_();
    }
    if (!changes.was_replaced &&
        !(has_users_queries_ && (changes.was_demoted || changes.is_writable)))
      return;
    caches_of_unknown_source().for_each([&](const CacheOfUnknownSource& cache) {
      try {
        cache.clear();
      } catch (...) {  // The cache goes on trying by itself.
        report_current_error(on_event_);
      }
    });
  }

  void warn(const char* text) const {
    report(on_event_, {Event::Kind::warning, address_.name() + ": " + text});
  }

  const HomeProcess home_;
  const Address address_;
  const Duration poll_timeout_;
  const EventHook on_event_;
  const std::function<void()> clear_tables_;
  std::atomic<bool> is_mariadb_{false};
  std::atomic<unsigned long> version_{0};
  std::atomic<bool> must_be_writable_{false};
  std::atomic<bool> has_users_queries_{false};
  std::atomic<std::uint64_t> takeovers_{0};
  std::atomic<Instant> read_only_since_{precise_now()};

  std::mutex mutex_;  // Guards from here to `is_stopping_`.
  std::condition_variable changed_;
  std::set<std::string> writable_;  // Seen writable since the last demotion or outage.
  std::string latest_;              // The last server to join those.
  bool is_demoted_ = false;
  RoleChanges changes_;
  bool has_connected_ = false;
  bool is_stopping_ = false;

  std::once_flag is_polling_;
  std::thread poller_;
};

}  // namespace cachewright::detail::mysql
