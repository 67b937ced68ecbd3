#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "cachewright/cdc/binlog/dump.hpp"

namespace cachewright::detail::cdc {

/// Reads ahead on a thread of its own: the client libraries cannot say whether an event is waiting.
class BinlogReader {
 public:
  /// Throws as `BinlogDump`, also if the server refuses the position or the user.
  BinlogReader(const mysql::Address& address, Duration timeout, const Position& from)
      : dump_{address, timeout, from}, thread_{[this] { run(); }} {
    std::unique_lock lock{mutex_};
    changed_.wait_until(lock, deadline_in(timeout), [&] { return !events_.empty() || failure_; });
    if (!failure_ || !events_.empty()) return;
    lock.unlock();
    thread_.join();
    std::rethrow_exception(failure_);
  }

  BinlogReader(const BinlogReader&) = delete;
  BinlogReader& operator=(const BinlogReader&) = delete;

  ~BinlogReader() {
    {
      const std::scoped_lock lock{mutex_};
      is_stopping_ = true;
    }
    changed_.notify_all();
    dump_.interrupt();
    thread_.join();
  }

  [[nodiscard]] const mysql::ServerRole& role() const noexcept { return dump_.role(); }
  [[nodiscard]] bool has_checksums() const noexcept { return dump_.has_checksums(); }

  /// Replaces `events` by those that have come. After the last, throws what ended the stream.
  void take(std::string& events, Duration wait) {
    events.clear();
    if (events.capacity() > 4 * read_ahead) events.shrink_to_fit();
    std::unique_lock lock{mutex_};
    if (wait > Duration{0})
      changed_.wait_for(lock, wait, [&] { return !events_.empty() || failure_; });
    if (events_.empty() && failure_) std::rethrow_exception(failure_);
    if (!events_.empty()) last_heard_ = coarse_now();
    if (has_heartbeats_ && coarse_now() > after(last_heard_, longest_silence)) {
      throw Timeout{"the binlog has been silent for 15 s"};
    }
    events.swap(events_);
    changed_.notify_all();
  }

 private:
  static constexpr std::size_t read_ahead = std::size_t{1} << 19;

  static constexpr Duration longest_silence{15'000};

  void run() noexcept {
    try {
      for (;;) {
        const std::string_view event = dump_.next();
        std::unique_lock lock{mutex_};
        changed_.wait(lock, [&] { return events_.size() < read_ahead || is_stopping_; });
        if (is_stopping_) return;
        const bool was_empty = events_.empty();
        has_heartbeats_ = has_heartbeats_ || event[4] == 27 || event[4] == 41;
        events_ += event;
        lock.unlock();
        if (was_empty) changed_.notify_all();
      }
    } catch (...) {
      const std::scoped_lock lock{mutex_};
      failure_ = std::current_exception();
      changed_.notify_all();
    }
  }

  BinlogDump dump_;
  std::mutex mutex_;  // Guards all below but the thread.
  std::condition_variable changed_;
  std::string events_;
  std::exception_ptr failure_;
  bool is_stopping_ = false;
  bool has_heartbeats_ = false;
  Instant last_heard_ = 0;
  std::thread thread_;
};

}  // namespace cachewright::detail::cdc
