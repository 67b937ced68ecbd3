#pragma once

// The engine's ways in for asynchronous calls, and for reads that may end early.

#include "cachewright/engine/async/watched_read.hpp"
#include "cachewright/engine/async/write.hpp"
#include "cachewright/engine/engine.ipp"

namespace cachewright::detail {

CACHEWRIGHT_INLINE AsyncRequest::~AsyncRequest() {
  if (calls_) --calls_->count_of(kind_);
}

CACHEWRIGHT_INLINE void AsyncRequest::run() noexcept {
  std::shared_ptr{calls_}->serve(this);
}

CACHEWRIGHT_INLINE AsyncCalls& Engine::async_calls() {
  require_here();
  return inside_->extensions().get<AsyncCalls>(Extensions::Place::async_calls, *this);
}

CACHEWRIGHT_INLINE AsyncReads& Engine::async_reads() {
  return inside_->extensions().get<AsyncReads>(Extensions::Place::async_reads, *this,
                                               async_calls());
}

CACHEWRIGHT_INLINE void Engine::read_async(AnyKeys keys, const ReadOptions& options,
                                           std::unique_ptr<ReadRequest> request) {
  if (is_stopped_) Call::refuse();
  if (!may_end_early(options))
    return async_reads().add(keys, options.fresh, std::move(request), AsyncRequest::Kind::read);
  AsyncCalls& calls = async_calls();
  calls.admit(*request, AsyncRequest::Kind::read);
  auto watch = std::make_unique<AsyncWatch>(parts(), calls, async_reads(), keys, options,
                                            std::move(request));
  calls.start(watch);
}

CACHEWRIGHT_INLINE void Engine::read_with(AnyKeys keys, const ReadOptions& options,
                                          std::unique_ptr<Source> source,
                                          std::span<Ref<Node>> results) {
  require_here();
  const Pin alive = keep();
  const bool is_nested = thread_context.unit != nullptr || thread_context.enclosing != nullptr;
  if (may_end_early(options) && !is_nested) {
    if (is_stopped_) Call::refuse();
    Call call{options.timeout};
    static_cast<void>(call.deadline());
    WatchedRead read{parts(), async_reads(), keys, options, std::move(source)};
    return read.wait(call, results).check();
  }
  if (options.stop.stop_requested()) throw Cancelled{"the read was cancelled"};
  Call call{std::min(options.timeout, settings_.timeout)};
  read_all(parts(), source ? *source : *source_, {.is_fresh = options.fresh}, call, thread_context,
           keys, results);
}

CACHEWRIGHT_INLINE void Engine::write_async(const WritePlan& plan,
                                            std::unique_ptr<WriteRequest>& request) {
  AsyncCalls& calls = async_calls();
  const bool is_finish = plan.purpose == WritePlan::Purpose::finish;
  calls.admit(*request, is_finish ? AsyncRequest::Kind::finish : AsyncRequest::Kind::write);
  auto& order = inside_->extensions().get<WriteOrder>(Extensions::Place::write_order);
  auto write = std::make_unique<AsyncWrite>(*this, calls, order, plan, *request);
  calls.start(write);
  std::ignore = request.release();
}

}  // namespace cachewright::detail
