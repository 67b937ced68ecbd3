#pragma once

#include <concepts>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "cachewright/asio/library.hpp"
#include "cachewright/ports/reply.hpp"

namespace cachewright {

/// Runs an `awaitable`, or a function that returns one, on a strand of `executor`, and gives
/// `reply` its result or its exception. It is cancelled if the reply's stop token fires.
template <class Executor, class Work, class AnyReply>
  requires requires(const AnyReply& reply) { reply.stop_token(); }
void spawn_reply(const Executor& executor, Work work, AnyReply reply) {
  namespace net = detail::net;
  struct Cancelling {
    net::cancellation_signal signal;
    std::optional<std::stop_callback<std::function<void()>>> on_stop;
  };
  const auto strand = net::make_strand(executor);
  const auto cancelling = std::make_shared<Cancelling>();
  const std::stop_token stop = reply.stop_token();
  auto answer = [reply = std::move(reply), cancelling](const std::exception_ptr& error,
                                                       auto&&... result) {
    error ? reply.fail(error) : reply(std::forward<decltype(result)>(result)...);
  };
  net::co_spawn(strand, std::move(work),
                net::bind_cancellation_slot(cancelling->signal.slot(), std::move(answer)));
  cancelling->on_stop.emplace(stop, [strand, watched = std::weak_ptr{cancelling}] {
    net::post(strand, [watched] {
      if (const auto running = watched.lock()) running->signal.emit(net::cancellation_type::all);
    });
  });
}

/// An asynchronous loader, made of a function from a key to an `awaitable<std::optional<Value>>`,
/// or from a vector of keys to an `awaitable` vector of those. The executor's context must outlive
/// the cache, and a blocking read must not be made on its only thread.
template <class Executor, class Load>
class AwaitableLoader {
 public:
  AwaitableLoader(Executor executor, Load load)
      : executor_{std::move(executor)}, load_{std::make_shared<Load>(std::move(load))} {}

  /// The keys live as long as the reply.
  template <class Keys, class AnyReply>
    requires std::invocable<AnyReply, typename std::invoke_result_t<Load&, const Keys&>::value_type>
  void operator()(const Keys& keys, AnyReply reply) const {
    spawn_reply(executor_, [load = load_, &keys] { return (*load)(keys); }, std::move(reply));
  }

 private:
  Executor executor_;
  std::shared_ptr<Load> load_;  // A load may outlive the cache.
};

}  // namespace cachewright
