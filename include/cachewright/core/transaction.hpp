#pragma once

#include <concepts>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/core/platform.hpp"
#include "cachewright/core/scoped.hpp"
#include "cachewright/core/synchronous.hpp"

namespace cachewright {
namespace detail {

/// The writes that one thread is making. Each cache that they touch fences its keys at once, and
/// invalidates them when the outermost unit ends.
class CACHEWRIGHT_PROCESS_WIDE UnitOfWork {
 public:
  /// One cache's part.
  class Part {
   public:
    virtual ~Part() = default;

    /// With `may_land_later`, the store could still apply a write that the caller gave up on.
    virtual void finish(bool may_land_later) = 0;
  };

  [[nodiscard]] static UnitOfWork* current() noexcept { return current_; }

  /// Runs `work(unit)` in this thread's unit, or in a new one that ends with it.
  template <class Work>
  static decltype(auto) run(Work&& work) {
    require_finished<std::invoke_result_t<Work&, UnitOfWork&>>();
    if (current_ != nullptr) return current_->watch(work);
    UnitOfWork unit;
    if constexpr (std::is_void_v<std::invoke_result_t<Work&, UnitOfWork&>>) {
      unit.lead(work);
      unit.finish();
    } else {
      decltype(auto) result = unit.lead(work);
      unit.finish();
      return result;
    }
  }

  /// The part of `cache`, made by `make()` on first use.
  template <class Make>
  auto& part_of(const void* cache, Make make) {
    using Made = typename std::invoke_result_t<Make>::element_type;
    for (const auto& [owner, part] : parts_) {
      if (owner == cache) return static_cast<Made&>(*part);
    }
    return static_cast<Made&>(*parts_.emplace_back(cache, make()).second);
  }

  /// Whether the user is inside `transaction`, and so may still roll back.
  bool is_transaction = false;
  /// Whether the unit is ending with an exception.
  bool has_failed = false;
  /// Whether one of its writes had an unknown outcome.
  bool may_land_later = false;

 private:
  template <class Work>
  decltype(auto) watch(Work& work) {
    try {
      return work(*this);
    } catch (const WriteError& error) {
      may_land_later = may_land_later || error.outcome() == Outcome::unknown;
      throw;
    }
  }

  template <class Work>
  decltype(auto) lead(Work& work) {
    current_ = this;
    try {
      return watch(work);
    } catch (...) {
      has_failed = true;
      finish_parts();  // The caller's own exception matters more; invalidations are retried.
      throw;
    }
  }

  std::exception_ptr finish_parts() noexcept {
    current_ = nullptr;
    std::exception_ptr failure;
    for (const auto& [owner, part] : parts_) {
      try {
        part->finish(may_land_later);
      } catch (...) {
        failure = std::current_exception();
      }
    }
    return failure;
  }

  void finish() {
    if (const std::exception_ptr failure = finish_parts()) std::rethrow_exception(failure);
  }

  static inline constinit thread_local UnitOfWork* current_ = nullptr;

  std::vector<std::pair<const void*, std::unique_ptr<Part>>> parts_;
};

}  // namespace detail

/// Runs `work`, which begins and ends a database transaction, and returns its result.
///
/// Every key or tag that `work` writes or invalidates on this thread, in any cache, is fenced at
/// once and invalidated when `work` ends, however it ends. No value is published. A miss inside
/// `work` goes to the store and is neither cached nor shared, so it sees the transaction's own
/// writes, and its snapshot reaches no one else. Nested calls join the outermost.
///
/// Throws what `work` throws, or `WriteError` (`applied`) if an invalidation is being retried.
template <std::invocable Work>
decltype(auto) transaction(Work&& work) {
  return detail::UnitOfWork::run([&](detail::UnitOfWork& unit) -> decltype(auto) {
    const detail::Scoped marked{unit.is_transaction, true};
    return work();
  });
}

}  // namespace cachewright
