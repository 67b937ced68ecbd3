#pragma once

#include <coroutine>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>

#include "cachewright/asio/library.hpp"
#include "cachewright/cache/async.hpp"
#include "cachewright/core/linked_list.hpp"

namespace cachewright {
namespace detail {

/// The handlers of one execution context that are waiting for caches. As Asio's own operations do,
/// it destroys them when the context shuts down, and nothing is posted to it after that.
class WaitingHandlers final : public net::execution_context::service {
 public:
  class Waiter : public Listed<Waiter> {
   public:
    virtual ~Waiter() = default;
  };

  /// Outlives the context, for the calls that are still under way.
  struct List {
    std::mutex mutex;            // Guards all below.
    LinkedList<Waiter> waiters;  // Owned.
    bool is_shut_down = false;
  };

  using key_type = WaitingHandlers;
  static inline net::execution_context::id id;

  explicit WaitingHandlers(net::execution_context& owner) : service{owner} {}

  template <class Executor>
  [[nodiscard]] static std::shared_ptr<List> list_of(const Executor& executor) {
    if constexpr (net::can_query_v<Executor, net::execution::context_t>) {
      net::execution_context& owner = net::query(executor, net::execution::context);
      return net::use_service<WaitingHandlers>(owner).list_;
    } else {
      return std::make_shared<List>();
    }
  }

 private:
  void shutdown() override {
    std::unique_lock lock{list_->mutex};
    list_->is_shut_down = true;
    LinkedList<Waiter> waiters = std::exchange(list_->waiters, {});
    lock.unlock();
    while (Waiter* waiter = waiters.pop_front()) delete waiter;
  }

  const std::shared_ptr<List> list_ = std::make_shared<List>();
};

/// A wait, which the call's end or a cancellation ends, whichever comes first.
template <class Result>
class WaitFor {
 public:
  virtual ~WaitFor() = default;
  virtual void end(std::exception_ptr error, Stored<Result> result) = 0;
};

template <class Result, class Handler>
class HandlerWait final : public WaitFor<Result> {
 public:
  explicit HandlerWait(Handler&& handler)
      : list_{WaitingHandlers::list_of(net::get_associated_executor(handler))},
        waiter_{new Waiter{std::move(handler)}} {
    const std::scoped_lock lock{list_->mutex};
    list_->waiters.push_back(*waiter_);
  }

  void end(std::exception_ptr error, Stored<Result> result) override {
    const std::scoped_lock lock{list_->mutex};
    if (waiter_ == nullptr || list_->is_shut_down) return;
    list_->waiters.remove(*waiter_);
    std::unique_ptr<Waiter> waiter{std::exchange(waiter_, nullptr)};
    const auto executor = waiter->work.get_executor();
    net::post(executor, [waiter = std::move(waiter), error = std::move(error),
                         result = std::move(result)]() mutable {
      net::get_associated_cancellation_slot(waiter->handler).clear();
      if constexpr (std::is_void_v<Result>) {
        static_cast<void>(result);
        std::move(waiter->handler)(error);
      } else {
        std::move(waiter->handler)(error, std::move(result));
      }
    });
  }

 private:
  struct Waiter final : WaitingHandlers::Waiter {
    explicit Waiter(Handler&& its_handler) : handler{std::move(its_handler)} {}

    Handler handler;
    net::executor_work_guard<net::associated_executor_t<Handler>> work{
        net::get_associated_executor(handler)};
  };

  const std::shared_ptr<WaitingHandlers::List> list_;
  Waiter* waiter_;  // The list owns it. Null once the wait has ended.
};

/// A coroutine that nobody awaits. Under GCC 16, one that started by itself would still be using
/// its frame when another thread resumed it.
struct [[nodiscard]] Detached {
  struct promise_type {  // NOLINT(readability-identifier-naming): the language's name for it.
    Detached get_return_object() noexcept {
      return {std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() noexcept {}
    void unhandled_exception() noexcept {}  // There was no memory to post the handler.
  };

  void start() const { coroutine.resume(); }

  std::coroutine_handle<> coroutine;
};

template <class Result>
Detached end_with(Async<Result> call, std::shared_ptr<WaitFor<Result>> wait) {
  Stored<Result> result{};
  std::exception_ptr error;
  try {
    if constexpr (std::is_void_v<Result>) {
      co_await call;
    } else {
      result = co_await call;
    }
  } catch (...) {
    error = std::current_exception();
  }
  wait->end(std::move(error), std::move(result));
}

template <class Result>
struct WaitSignature {
  using Type = void(std::exception_ptr, Result);
};

template <>
struct WaitSignature<void> {
  using Type = void(std::exception_ptr);
};

}  // namespace detail

/// Waits for any `_async` call of a cache, as an Asio operation. Its signature is
/// `void(std::exception_ptr, Result)`, or has only the error if there is no result.
///
/// The handler is posted to its own executor, which has work until then. Any cancellation ends the
/// wait with `operation_aborted`; the load or the write goes on.
template <class Result,
          detail::net::completion_token_for<typename detail::WaitSignature<Result>::Type> Token =
              detail::net::use_awaitable_t<>>
auto async_wait(Async<Result> call, Token&& token = {}) {
  namespace net = detail::net;
  const auto begin = []<class Handler>(Handler handler, Async<Result> begun) {
    auto slot = net::get_associated_cancellation_slot(handler);
    auto wait = std::make_shared<detail::HandlerWait<Result, Handler>>(std::move(handler));
    if (slot.is_connected()) {
      slot.assign([wait](net::cancellation_type /*any*/) {
        wait->end(std::make_exception_ptr(detail::NetError{net::error::operation_aborted}), {});
      });
    }
    detail::end_with<Result>(std::move(begun), std::move(wait)).start();
  };
  return net::async_initiate<Token, typename detail::WaitSignature<Result>::Type>(begin, token,
                                                                                  std::move(call));
}

}  // namespace cachewright
