#pragma once

#include <utility>

#include "cachewright/engine/engine.hpp"
#include "cachewright/engine/write.hpp"

namespace cachewright::detail {

/// A cache's part in a unit of work.
class WriteInUnit final : public UnitOfWork::Part {
 public:
  WriteInUnit(const void* owner, const Engine& engine)
      : Part{owner}, engine_{engine.keep()}, write_{engine.parts()} {}

  [[nodiscard, gnu::noinline]] static WriteInUnit& of(UnitOfWork& unit, const Engine& engine) {
    engine.require_here();
    return unit.part_of<WriteInUnit>(&engine, engine);
  }

  [[gnu::noinline]] Procedure add(Call& call, const Targets& targets, When when) {
    return write_.add(call, targets, when);
  }

  Ref<Node> offer(const AnyKey& key, OwnedNode row, bool may_cache) {
    return write_.offer(key, std::move(row), may_cache);
  }

  Procedure finish(Call& call, const UnitOfWork& unit) override {
    return write_.finish(call, unit.may_land_later());
  }

 private:
  const Pin engine_;
  Write write_;
};

}  // namespace cachewright::detail
