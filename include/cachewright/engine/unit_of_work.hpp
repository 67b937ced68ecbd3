#pragma once

#include <cstddef>
#include <exception>
#include <memory>
#include <type_traits>
#include <utility>

#include "cachewright/core/scoped.hpp"
#include "cachewright/core/synchronous.hpp"
#include "cachewright/engine/context.hpp"
#include "cachewright/runtime/procedure.hpp"

namespace cachewright::detail {

/// The writes that one caller is making. Each cache that they touch fences its keys at once, and
/// invalidates them when the outermost unit ends.
class UnitOfWork {
 public:
  /// One cache's part. Parts are destroyed after all of them have finished.
  class Part : public Stocked {
   public:
    /// Whether it is finished, and destroyed, before the parts that do not say so.
    static constexpr bool goes_first = false;

    explicit Part(const void* owner) noexcept : owner_{owner} {}
    Part(const Part&) = delete;
    Part& operator=(const Part&) = delete;
    virtual ~Part() = default;

    virtual Procedure finish(Call& call, const UnitOfWork& unit) = 0;

   private:
    friend UnitOfWork;

    const void* owner_;
    std::unique_ptr<Part> next_;
  };

  [[nodiscard]] static UnitOfWork* current() noexcept { return thread_context.unit; }

  /// Runs `work(unit)` in this thread's unit, or in a new one that ends with it.
  template <class Work>
  static decltype(auto) run(Work&& work) {
    using Result = std::invoke_result_t<Work&, UnitOfWork&>;
    require_finished<Result>();
    UnitOfWork own;
    UnitOfWork& unit = own.enter();
    try {
      if constexpr (std::is_void_v<Result>) {
        work(unit);
        own.leave();
      } else {
        decltype(auto) result = work(unit);
        own.leave();
        return result;
      }
    } catch (...) {
      own.leave_by_exception();
      throw;
    }
  }

  /// The part of `owner`, made from the arguments on first use.
  template <class Made, class... Arguments>
  Made& part_of(const void* owner, Arguments&... arguments) {
    std::unique_ptr<Part>* place = &parts_;
    while (*place && (*place)->owner_ != owner) place = &(*place)->next_;
    if (*place) return static_cast<Made&>(**place);
    if (Made::goes_first) place = &parts_;
    auto* made = new Made{owner, arguments...};
    static_cast<Part*>(made)->next_ = std::exchange(*place, std::unique_ptr<Part>{made});
    return *made;
  }

  /// Whether the user is inside `transaction`, and so may still roll back.
  [[nodiscard]] bool is_transaction() const noexcept { return is_transaction_; }
  /// Whether the unit is ending with an exception.
  [[nodiscard]] bool has_failed() const noexcept { return has_failed_; }
  /// Whether the store could still apply a write that the caller gave up on.
  [[nodiscard]] bool may_land_later() const noexcept { return may_land_later_; }

  /// It is a transaction for as long as the result lives.
  [[nodiscard]] Scoped<bool> as_transaction() noexcept { return {is_transaction_, true}; }
  void note_unknown_outcome() noexcept { may_land_later_ = true; }

  /// These two are for a unit that is not a thread's, and `run` does both. Call the first while
  /// handling the exception that ends the unit. The second finishes every part even if one throws.
  void note_failure() noexcept;
  Procedure finish(Call& call);

 private:
  /// Returns the thread's unit, which is this one if there was none.
  UnitOfWork& enter() noexcept {
    if (thread_context.unit == nullptr) thread_context.unit = this;
    return *thread_context.unit;
  }

  void leave();
  void leave_by_exception() noexcept;
  void note_outcome() noexcept;
  Procedure finish_each(Call& call);

  std::unique_ptr<Part> parts_;
  bool is_transaction_ = false;
  bool has_failed_ = false;
  bool may_land_later_ = false;
};

}  // namespace cachewright::detail
