#pragma once

#include <utility>

#include "cachewright/engine/engine.hpp"
#include "cachewright/engine/write.hpp"

namespace cachewright::detail {

/// A cache's part in a unit of work.
class WriteInUnit final : public UnitOfWork::Part {
 public:
  WriteInUnit(const void* owner, const Engine& engine)
      : Part{owner},
        engine_{engine.keep()},
        call_{engine.settings().timeout},
        write_{engine.parts()} {}

  [[nodiscard, gnu::noinline]] static WriteInUnit& of(UnitOfWork& unit, const Engine& engine) {
    engine.require_here();
    return unit.part_of<WriteInUnit>(&engine, engine);
  }

  [[gnu::noinline]] void add(const Targets& targets, Write::When when) {
    write_.add(call_, targets, when).check();
  }

  Ref<Node> offer(const AnyKey& key, OwnedNode row, bool may_cache) {
    return write_.offer(key, std::move(row), may_cache);
  }

  void finish(const UnitOfWork& unit) override {
    write_.finish(call_, unit.may_land_later()).check();
  }

 private:
  const Pin engine_;
  Call call_;
  Write write_;
};

}  // namespace cachewright::detail
