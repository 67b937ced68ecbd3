#pragma once

#include <forward_list>
#include <vector>

#include "cachewright/core/scoped.hpp"
#include "cachewright/engine/key_turns.hpp"
#include "cachewright/engine/unit_turns.hpp"

namespace cachewright::detail {

class UnitTurns::Held final : public UnitOfWork::Part {
 public:
  Held(const void* owner, const std::shared_ptr<KeyTurns>& turns) : Part{owner}, turns_{turns} {}

  [[nodiscard]] static Held& in(UnitOfWork& unit, const std::shared_ptr<KeyTurns>& turns) {
    return unit.part_of<Held>(turns.get(), turns);
  }

  void take(AnyKeys keys, bool is_alone, Duration timeout) {
    for (const Edit* each = edit_; each != nullptr; each = each->outer) {
      for (const AnyKey& key : keys) {
        require(
            !turns_->type().are_equal(key, each->key),
            "an update's function cannot write to its own key, since its result would undo that");
      }
    }
    std::forward_list<KeyTurns::Turn> one;  // So that a turn that times out ends at once.
    one.emplace_front(*turns_).take_copies(keys, this, is_alone, timeout);
    taken_.splice_after(taken_.before_begin(), one);
  }

  void edit(const AnyKey& key, FunctionRef<void()> work) {
    const Edit innermost{key, edit_};
    const Scoped editing{edit_, &innermost};
    work();
  }

  void unless_undone(std::function<void()> step) { steps_.push_back(std::move(step)); }

  void finish(const UnitOfWork& unit) override {
    if (unit.has_failed() && !unit.may_land_later()) return;
    for (const auto& step : steps_) step();
  }

 private:
  struct Edit {
    const AnyKey& key;
    const Edit* outer;
  };

  const std::shared_ptr<KeyTurns> turns_;
  const Edit* edit_ = nullptr;  // The innermost.
  std::forward_list<KeyTurns::Turn> taken_;
  std::vector<std::function<void()>> steps_;
};

CACHEWRIGHT_INLINE UnitTurns::UnitTurns(const KeyType& type)
    : turns_{std::make_shared<KeyTurns>(type)} {}

CACHEWRIGHT_INLINE void UnitTurns::take(UnitOfWork& unit, AnyKeys keys, bool is_alone,
                                        Duration timeout) {
  Held::in(unit, turns_).take(keys, is_alone, timeout);
}

CACHEWRIGHT_INLINE void UnitTurns::edit(const AnyKey& key, FunctionRef<void()> work) {
  UnitOfWork* unit = UnitOfWork::current();
  if (unit == nullptr) return work();
  Held::in(*unit, turns_).edit(key, work);
}

CACHEWRIGHT_INLINE void UnitTurns::unless_undone(UnitOfWork& unit, std::function<void()> step) {
  Held::in(unit, turns_).unless_undone(std::move(step));
}

}  // namespace cachewright::detail
