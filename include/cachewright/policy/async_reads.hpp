#pragma once

// Misses that are finished in the background. They take the usual read path, so they share loads
// with blocking callers. Requests for one key wait together; those that come while it is being read
// wait for the next read, since that one may have begun before an invalidation.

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
class AsyncReads final : public Extension<typename EngineType::Key> {
 public:
  using Key = typename EngineType::Key;
  using Value = typename EngineType::Value;
  using OwnSource = std::shared_ptr<Source<Key, Value>>;  // Null for the cache's.
  static constexpr std::size_t place = 0;

  explicit AsyncReads(EngineType& engine) noexcept : engine_{engine} {}

  /// Throws `Overloaded` if too many are waiting.
  void add(const std::shared_ptr<EngineType>& owner, const Key& key, OwnSource source,
           ReadCallback<Value> done) {
    const std::lock_guard lock{mutex_};
    if (waiting_ >= most_waiting)
      throw Overloaded{"too many loads: 65,536 asynchronous reads are waiting"};
    if (workers_ < most_workers && workers_ <= ready_.size() + reading_) {
      per_process<ReadPool>().post([this, owner] { work(); });
      ++workers_;
    }
    const auto [wish, is_new] = wishes_.try_emplace(key);
    if (wish->second.callbacks.empty()) {
      wish->second.source.swap(source);
      wish->second.deadline = deadline_in(engine_.options.timeout);
    }
    wish->second.callbacks.push_back(std::move(done));
    ++waiting_;
    if (is_new) ready_.push_back(key);
  }

  void stop() noexcept override {
    std::unique_lock lock{mutex_};
    is_stopped_ = true;
    read_ended_.wait(lock, [&] { return reading_ == 0; });
  }

 private:
  static constexpr std::size_t most_waiting = 65'536;
  static constexpr std::size_t most_workers = 32;
  static constexpr std::size_t most_in_a_batch = 256;

  struct Wish {
    OwnSource source;
    Deadline deadline;
    std::vector<ReadCallback<Value>> callbacks;
  };

  struct Round {
    std::vector<Key> keys;
    std::vector<Wish> wishes;
    std::vector<Ref<Value>> values;
    std::exception_ptr error;
  };

  void work() noexcept {
    for (;;) {
      Round round;
      std::unique_lock lock{mutex_};
      if (ready_.empty()) return static_cast<void>(--workers_);
      take(round);
      const bool may_read = !is_stopped_;
      ++reading_;
      lock.unlock();
      read(round, may_read);
      lock.lock();
      for (const Key& key : round.keys) {
        const auto next = wishes_.find(key);
        next->second.callbacks.empty() ? static_cast<void>(wishes_.erase(next))
                                       : ready_.push_back(key);
      }
      if (--reading_ == 0) read_ended_.notify_all();
      lock.unlock();
      answer(round);  // Last, since a callback may destroy the cache.
    }
  }

  void take(Round& round) {
    const bool can_batch = engine_.source && engine_.source->can_batch();
    do {
      Wish& wish = wishes_.find(ready_.front())->second;
      if (!round.keys.empty() &&
          has_passed(wish.deadline) != has_passed(round.wishes.front().deadline))
        break;
      waiting_ -= wish.callbacks.size();
      round.wishes.push_back(std::exchange(wish, {}));
      round.keys.push_back(std::move(ready_.front()));
      ready_.pop_front();
    } while (can_batch && !ready_.empty() && round.keys.size() < most_in_a_batch);
    round.values.resize(round.keys.size());
  }

  void read(Round& round, bool may_read) noexcept {
    const Wish& first = round.wishes.front();
    try {
      if (!may_read) throw Error{"the cache was destroyed"};
      if (has_passed(first.deadline))
        throw Timeout{"timed out waiting behind other asynchronous reads"};
      Read<EngineType>::run_many(engine_, first.source ? *first.source : *engine_.source, {},
                                 round.keys, round.values);
    } catch (...) {
      round.error = std::current_exception();
    }
  }

  void answer(const Round& round) const noexcept {
    for (std::size_t at = 0; at < round.keys.size(); ++at) {
      for (const ReadCallback<Value>& done : round.wishes[at].callbacks) {
        try {
          done(round.values[at], round.error);
        } catch (...) {
          report_current_error(engine_.options.on_event);
        }
      }
    }
  }

  EngineType& engine_;  // Each worker keeps it alive.
  std::mutex mutex_;    // Guards all below.
  std::condition_variable read_ended_;
  std::unordered_map<Key, Wish, KeyHash, KeyEqual> wishes_;  // Also the keys that are being read.
  std::deque<Key> ready_;
  std::size_t waiting_ = 0;
  std::size_t workers_ = 0;
  std::size_t reading_ = 0;
  bool is_stopped_ = false;
};

}  // namespace detail
}  // namespace cachewright
