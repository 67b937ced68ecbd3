#pragma once

#include <memory>
#include <optional>

#include "cachewright/engine/async/calls.hpp"
#include "cachewright/engine/async/write_order.hpp"

namespace cachewright::detail {

/// Runs one asynchronous write, in a unit of work of its own.
class AsyncWrite final : public AsyncCalls::Member {
 public:
  AsyncWrite(Engine& engine, AsyncCalls& calls, WriteOrder& order, const WritePlan& plan,
             WriteRequest& request)
      : Member{calls, AsyncCalls::Share::writers, engine.settings().timeout,
               plan.purpose == Purpose::change},
        engine_{engine},
        calls_{calls},
        purpose_{plan.purpose},
        may_block_{plan.may_block},
        is_in_unit_{plan.is_in_unit},
        request_{request},
        ticket_{order} {
    ticket_.join(plan.ordered);
  }

 private:
  using Purpose = WritePlan::Purpose;

  [[nodiscard]] Context inner_context() noexcept override {
    return {is_in_unit_ ? &*unit_ : nullptr};
  }

  Procedure start() override {
    std::exception_ptr failure;
    try {
      co_await take_place();
      co_await request_.write({engine_, {*this, engine_.reply_limits()}, *unit_, true});
    } catch (...) {
      failure = std::current_exception();
      unit_->note_failure();
    }
    leave_unit();
    try {
      co_await unit_->finish(*this);
    } catch (...) {
      if (!failure) throw;  // The write's own failure matters more; invalidations are retried.
    }
    if (failure) std::rethrow_exception(failure);
  }

  Procedure take_place() {
    try {
      require_not_stopped();
      if (!ticket_.first().is_open()) co_await wait(ticket_.first(), deadline());
      if (!ticket_.first().is_open()) throw Timeout{"timed out behind earlier writes to the key"};
      if (may_block_) co_await take_thread();
    } catch (const Error& error) {
      if (purpose_ == Purpose::change) throw WriteError{Outcome::not_applied, error.what()};
    }
  }

  [[gnu::noinline]] void leave_unit() noexcept {
    is_in_unit_ = false;
    thread_context.unit = nullptr;
  }

  void conclude(const std::exception_ptr& failure) noexcept override {
    if (failure && purpose_ == Purpose::invalidation) engine_.make_up_for(failure);
    ticket_.leave();
    unit_.reset();
    request_.fail(failure);
    calls_.call_back(request_);
  }

  Engine& engine_;
  AsyncCalls& calls_;
  const Purpose purpose_;
  const bool may_block_;
  bool is_in_unit_;
  WriteRequest& request_;
  WriteOrder::Ticket ticket_;
  std::optional<UnitOfWork> unit_{std::in_place};
};

}  // namespace cachewright::detail
