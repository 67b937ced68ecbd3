#pragma once

#include "cachewright/core/error.hpp"
#include "cachewright/engine/unit_of_work.hpp"

namespace cachewright::detail {

[[gnu::noinline]] CACHEWRIGHT_INLINE void UnitOfWork::leave() {
  if (const std::exception_ptr failure = finish_parts()) std::rethrow_exception(failure);
}

[[gnu::cold]] CACHEWRIGHT_INLINE void UnitOfWork::leave_by_exception() noexcept {
  if (current() == nullptr) return;  // The exception is from `leave`.
  try {
    throw;
  } catch (const WriteError& error) {
    if (error.outcome() == Outcome::unknown) current()->note_unknown_outcome();
  } catch (...) {  // NOLINT(bugprone-empty-catch): no other says that the write may yet land.
  }
  has_failed_ = true;
  finish_parts();  // The caller's own exception matters more; invalidations are retried.
}

[[gnu::noinline]] CACHEWRIGHT_INLINE std::exception_ptr UnitOfWork::finish_parts() noexcept {
  if (current() != this) return nullptr;
  thread_context.unit = nullptr;
  std::exception_ptr failure;
  for (Part* part = parts_.get(); part != nullptr; part = part->next_.get()) {
    try {
      part->finish(*this);
    } catch (...) {
      failure = std::current_exception();
    }
  }
  return failure;
}

}  // namespace cachewright::detail
