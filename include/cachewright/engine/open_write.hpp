#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "cachewright/engine/engine.hpp"

namespace cachewright::detail {

/// Takes the keys' turns, and fences the targets.
inline Procedure begin_change(Engine& engine, Call& call, UnitOfWork& unit, Targets targets) {
  engine.require_here();
  if (Source* source = engine.source()) co_await source->before_write(call, unit, targets.keys);
  co_await engine.add_to_write(call, unit, targets, When::before_change);
}

/// The steps of a `write` whose caller does not block.
inline Procedure write_around(Writing writing, AnyKeys keys, std::function<void()> change) {
  co_await begin_change(writing.engine, writing.waiting.call, writing.unit, {keys});
  change();
  writing.engine.end_write(writing.unit, keys);
}

/// One cache's part of a `PendingWrite`: a unit of work that belongs to no thread. If it is
/// destroyed unfinished, its `Write` still invalidates.
class OpenWrite {
 public:
  OpenWrite(Engine& engine, const Targets& targets)
      : engine_{engine}, targets_{*engine.settings().key_type, targets} {}

  [[nodiscard]] Engine& engine() const noexcept { return engine_; }
  [[nodiscard]] Targets targets() const noexcept { return targets_.get(); }

  Procedure begin(Call& call) {
    const auto joinable = unit_.as_transaction();  // Its caller may hold other turns.
    co_await begin_change(engine_, call, unit_, targets());
  }

  /// Finishes each, even if one throws. They are gone by the time that it ends.
  static Procedure finish(Call& call, std::vector<std::unique_ptr<OpenWrite>> writes) {
    std::exception_ptr failure;
    for (std::unique_ptr<OpenWrite>& write : writes) {
      try {
        write->engine_.require_here();
        write->engine_.end_write(write->unit_, write->targets().keys);
        co_await write->unit_.finish(call);
      } catch (...) {
        failure = std::current_exception();
      }
      write.reset();
    }
    if (failure) std::rethrow_exception(failure);
  }

 private:
  Engine& engine_;
  const Pin alive_ = engine_.keep();
  const OwnedTargets targets_;
  UnitOfWork unit_;
};

}  // namespace cachewright::detail
