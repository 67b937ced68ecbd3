#pragma once

#include <condition_variable>
#include <deque>
#include <future>

#include "support/fixtures.hpp"

namespace support {

/// A coroutine that a test may destroy while it waits.
class Task {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language's name for it.
    Task get_return_object() { return Task{*this}; }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() { ended.set_value(); }
    void unhandled_exception() { ended.set_exception(std::current_exception()); }

    std::promise<void> ended;
  };

  Task start() && {
    handle_.resume();
    return std::move(*this);
  }

  /// Throws what it threw.
  void join() { ended_.get(); }
  [[nodiscard]] bool has_ended() const { return ended_.wait_for(0s) == std::future_status::ready; }
  void destroy() const { handle_.destroy(); }

 private:
  explicit Task(promise_type& promise)
      : handle_{std::coroutine_handle<promise_type>::from_promise(promise)},
        ended_{promise.ended.get_future()} {}

  std::coroutine_handle<> handle_;
  std::future<void> ended_;
};

/// Awaits the call, and blocks until then.
template <class Result>
Result result_of(cw::Async<Result> call) {
  if constexpr (std::is_void_v<Result>) {
    [](cw::Async<void> begun) -> Task { co_await begun; }(std::move(call)).start().join();
  } else {
    Result result;
    [](cw::Async<Result> begun,
       Result& out) -> Task { out = co_await begun; }(std::move(call), result).start().join();
    return result;
  }
}

/// Hands items from the library's threads to the test's.
template <class Item>
class Inbox {
 public:
  void add(Item item) {
    const std::scoped_lock lock{mutex_};
    items_.push_back(std::move(item));
    added_.notify_all();
  }

  Item take() {
    std::unique_lock lock{mutex_};
    added_.wait(lock, [&] { return !items_.empty(); });
    Item item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

  [[nodiscard]] bool empty() const {
    const std::scoped_lock lock{mutex_};
    return items_.empty();
  }

 private:
  mutable std::mutex mutex_;
  std::condition_variable added_;
  std::deque<Item> items_;
};

/// An asynchronous store that answers a call at once or, while it `holds`, when the test takes it.
class ReplyingStore {
 public:
  struct Call {
    std::function<void()> answer;
    std::stop_token stop;
  };

  void load(int key, const cw::Reply<std::string>& reply) {
    serve(reply, [=, this] { reply(rows.load(key)); });
  }

  void save(int key, const std::string& value, const cw::Reply<void>& reply) {
    serve(reply, [=, this, &value] {
      rows.save(key, value);
      reply();
    });
  }

  void erase(int key, const cw::Reply<void>& reply) {
    serve(reply, [=, this] {
      rows.erase(key);
      reply();
    });
  }

  MemoryStore rows;
  std::atomic<bool> holds{false};
  Inbox<Call> held;

 protected:
  template <class AnyReply>
  void serve(const AnyReply& reply, const std::function<void()>& work) {
    const auto answer = [=] {
      try {
        work();
      } catch (...) {
        reply.fail(std::current_exception());
      }
    };
    holds ? held.add({answer, reply.stop_token()}) : answer();
  }
};

}  // namespace support
