#pragma once

// Misses that are finished in the background. They take the usual read path, so they share loads
// with blocking callers. Requests for one key wait together; those that come while it is being read
// wait for the next read, since that one may have begun before an invalidation.
//
// A callback may outlive the cache, or destroy it. So the queue lives apart from the engine, and
// touches it only in a visit, which the cache's destructor waits for.

#include <deque>
#include <unordered_map>

#include "cachewright/policy/read.hpp"

namespace cachewright {

/// Gets the result of `get_async`: a value, no row, or else what `get` would have thrown.
template <class Value>
using ReadCallback = std::function<void(Ref<Value> value, std::exception_ptr error)>;

namespace detail {

/// Apart from the other background work, which must not wait behind slow loaders.
struct ReadPool : Agenda {
  ReadPool() : Agenda{64} {}
};

template <class EngineType>
class ReadQueue : public std::enable_shared_from_this<ReadQueue<EngineType>> {
 public:
  using Key = typename EngineType::Key;
  using Value = typename EngineType::Value;

  struct Request {
    std::shared_ptr<Source<Key, Value>> source;  // Null for the cache's own.
    ReadCallback<Value> done;
    Deadline deadline;
  };

  explicit ReadQueue(const std::shared_ptr<EngineType>& engine) : engine_{engine} {}

  /// Throws `Overloaded` if too many are waiting.
  void add(const Key& key, Request request) {
    const std::lock_guard lock{mutex_};
    if (is_stopped_) throw Error{"the cache is being destroyed"};
    if (std::max(waiting_, ready_.size()) >= most_waiting) {
      throw Overloaded{"too many loads: 65,536 asynchronous reads are waiting"};
    }
    if (waiting_ == 0) watchdog_.run_by(after(precise_now(), watch_period));
    hire(1);
    const auto [requests, is_new] = requests_.try_emplace(key);
    if (is_new) ready_.push_back(key);
    requests->second.push_back(std::move(request));
    ++waiting_;
  }

  void stop() noexcept {
    watchdog_.cancel();
    std::unique_lock lock{mutex_};
    is_stopped_ = true;
    const Requests unanswered = take_due(Deadline::max());
    visit_ended_.wait(lock, [&] {
      return std::ranges::all_of(visitors_,
                                 [](auto id) { return id == std::this_thread::get_id(); });
    });
    lock.unlock();
    answer(unanswered, {}, std::make_exception_ptr(Error{"the cache was destroyed"}));
  }

 private:
  using Requests = std::vector<Request>;
  static constexpr std::size_t most_waiting = 65'536;
  static constexpr std::size_t most_readers = 32;
  static constexpr Duration watch_period{100};

  /// One at a time: each reader hires the next if there is more to do, so quick loads wake few
  /// threads.
  void hire(std::size_t coming) {
    if (is_hiring_ || ready_.size() + coming == 0 || reading_ >= most_readers) return;
    per_process<ReadPool>().post([self = this->shared_from_this()] {
      // It ends after a while, so that caches take turns on the pool.
      for (int turn = 0; turn < 16 && self->read_one(turn == 0); ++turn) {
      }
    });
    is_hiring_ = true;
  }

  bool read_one(bool is_newly_hired) noexcept {
    std::unique_lock lock{mutex_};
    if (is_newly_hired) is_hiring_ = false;
    if (ready_.empty() || reading_ >= most_readers) return false;
    const Key key = std::move(ready_.front());
    ready_.pop_front();
    const Requests requests = std::exchange(requests_.at(key), {});
    waiting_ -= requests.size();
    ++reading_;
    hire(0);
    lock.unlock();
    Ref<Value> value;
    std::exception_ptr error;
    try {
      if (!requests.empty() &&
          !visit([&](EngineType& engine) { value = read(engine, key, requests); })) {
        throw Error{"the cache was destroyed"};
      }
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    --reading_;
    if (requests_.at(key).empty()) {
      requests_.erase(key);
    } else {
      ready_.push_back(key);
    }
    hire(0);
    lock.unlock();
    answer(requests, value, error);
    return true;
  }

  static Ref<Value> read(EngineType& engine, const Key& key, const Requests& requests) {
    engine.monitor.add(Tally::local_miss, requests.size() - 1);
    engine.monitor.add(Tally::shared_load, requests.size() - 1);
    auto& source = requests.front().source ? *requests.front().source : *engine.source;
    return Read<EngineType>{engine, source, {}, engine.local.clock().now()}.one(key, hash_key(key));
  }

  /// Returns false if the cache is gone.
  template <class Work>
  bool visit(Work work) {
    std::unique_lock lock{mutex_};
    if (is_stopped_) return false;
    visitors_.push_back(std::this_thread::get_id());
    lock.unlock();
    const auto leave = [](ReadQueue* self) {
      const std::lock_guard relock{self->mutex_};
      std::erase(self->visitors_, std::this_thread::get_id());
      self->visit_ended_.notify_all();
    };
    const std::unique_ptr<ReadQueue, decltype(leave)> leaving{this};
    work(*engine_.lock());
    return true;
  }

  Requests take_due(Deadline now) {
    Requests due;
    for (auto& [key, requests] : requests_) {
      const auto end =
          std::ranges::find_if(requests, [&](const Request& each) { return each.deadline > now; });
      std::move(requests.begin(), end, std::back_inserter(due));
      requests.erase(requests.begin(), end);
    }
    waiting_ -= due.size();
    return due;
  }

  Instant expire() {
    const std::lock_guard lock{mutex_};
    if (Requests late = take_due(deadline_in(Duration{0})); !late.empty()) {
      per_process<Agenda>().post([self = this->shared_from_this(), late = std::move(late)] {
        self->visit(
            [&](EngineType& engine) { engine.monitor.add(Tally::local_miss, late.size()); });
        self->answer(
            late, {},
            std::make_exception_ptr(Timeout{"timed out waiting behind other asynchronous reads"}));
      });
    }
    return waiting_ > 0 ? after(precise_now(), watch_period) : end_of_time;
  }

  void answer(const Requests& requests, const Ref<Value>& value,
              const std::exception_ptr& error) noexcept {
    for (const Request& request : requests) {
      try {
        request.done(value, error);
      } catch (...) {
        visit([](EngineType& engine) { report_current_error(engine.options.on_event); });
      }
    }
  }

  const std::weak_ptr<EngineType> engine_;
  std::mutex mutex_;                                               // Guards all below.
  std::unordered_map<Key, Requests, KeyHash, KeyEqual> requests_;  // Also the keys being read.
  std::deque<Key> ready_;
  std::size_t waiting_ = 0;
  bool is_hiring_ = false;
  std::size_t reading_ = 0;
  std::vector<std::thread::id> visitors_;
  std::condition_variable visit_ended_;
  bool is_stopped_ = false;
  Job watchdog_{Clock{nullptr}, [this] { return expire(); }};
};

template <class EngineType>
struct AsyncReads final : Extension<typename EngineType::Key> {
  static constexpr std::size_t place = 0;

  explicit AsyncReads(const std::shared_ptr<EngineType>& engine)
      : queue{std::make_shared<ReadQueue<EngineType>>(engine)} {}

  void stop() noexcept override { queue->stop(); }

  const std::shared_ptr<ReadQueue<EngineType>> queue;
};

}  // namespace detail
}  // namespace cachewright
