#pragma once

#include "cachewright/core/error.hpp"
#include "cachewright/engine/unit_of_work.hpp"
#include "cachewright/runtime/call.hpp"

namespace cachewright::detail {

[[gnu::noinline]] CACHEWRIGHT_INLINE void UnitOfWork::leave() {
  if (current() != this) return;
  thread_context.unit = nullptr;
  Call call{never};
  finish(call).check();
}

[[gnu::cold]] CACHEWRIGHT_INLINE void UnitOfWork::leave_by_exception() noexcept {
  if (current() == nullptr) return;  // The exception is from `leave`.
  current()->note_outcome();
  has_failed_ = true;
  try {
    leave();
  } catch (...) {  // NOLINT(bugprone-empty-catch): the caller's own matters more.
  }
}

[[gnu::cold]] CACHEWRIGHT_INLINE void UnitOfWork::note_failure() noexcept {
  note_outcome();
  has_failed_ = true;
}

[[gnu::cold]] CACHEWRIGHT_INLINE void UnitOfWork::note_outcome() noexcept {
  try {
    throw;
  } catch (const WriteError& error) {
    if (error.outcome() == Outcome::unknown) note_unknown_outcome();
  } catch (...) {  // NOLINT(bugprone-empty-catch): no other says that the write may yet land.
  }
}

CACHEWRIGHT_INLINE Procedure UnitOfWork::finish(Call& call) {
  if (!parts_) return {};
  return parts_->next_ ? finish_each(call) : parts_->finish(call, *this);
}

CACHEWRIGHT_INLINE Procedure UnitOfWork::finish_each(Call& call) {
  std::exception_ptr failure;
  for (Part* part = parts_.get(); part != nullptr; part = part->next_.get()) {
    try {
      co_await part->finish(call, *this);
    } catch (...) {
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cachewright::detail
