#pragma once

#include <forward_list>
#include <vector>

#include "cachewright/core/scoped.hpp"
#include "cachewright/engine/key_turns.hpp"
#include "cachewright/engine/unit_turns.hpp"

namespace cachewright::detail {

struct Editing {
  const UnitTurns* turns;
  const AnyKey& key;
  const Editing* outer;
};

class UnitTurns::Held final : public UnitOfWork::Part {
 public:
  /// The turns end before a hook hears of the writes.
  static constexpr bool goes_first = true;

  Held(const void* owner, const std::shared_ptr<KeyTurns>& turns) : Part{owner}, turns_{turns} {}

  [[nodiscard]] static Held& in(UnitOfWork& unit, const std::shared_ptr<KeyTurns>& turns) {
    return unit.part_of<Held>(turns.get(), turns);
  }

  Procedure take(Call& call, AnyKeys keys, bool is_alone, bool is_transaction) {
    std::forward_list<KeyTurns::Turn> one;  // So that a turn that times out ends at once.
    one.emplace_front(*turns_, this, is_transaction || !taken_.empty()).ask_for(keys, is_alone);
    co_await one.front().wait(call);
    taken_.splice_after(taken_.before_begin(), one);
  }

  void unless_undone(std::function<void()> step) { steps_.push_back(std::move(step)); }

  Procedure finish(Call& /*call*/, const UnitOfWork& unit) override {
    if (!unit.has_failed() || unit.may_land_later()) {
      for (const auto& step : steps_) step();
    }
    return {};
  }

 private:
  const std::shared_ptr<KeyTurns> turns_;
  std::forward_list<KeyTurns::Turn> taken_;
  std::vector<std::function<void()>> steps_;
};

CACHEWRIGHT_INLINE UnitTurns::UnitTurns(const KeyType& type)
    : type_{type}, turns_{std::make_shared<KeyTurns>()} {}

CACHEWRIGHT_INLINE Procedure UnitTurns::take(Call& call, UnitOfWork& unit, AnyKeys keys,
                                             bool is_alone) {
  refuse_edited(keys);
  return Held::in(unit, turns_).take(call, keys, is_alone, unit.is_transaction());
}

CACHEWRIGHT_INLINE void UnitTurns::edit(const AnyKey& key, FunctionRef<void()> work) {
  const Editing innermost{this, key, thread_context.editing};
  const Scoped editing{thread_context.editing, &innermost};
  work();
}

CACHEWRIGHT_INLINE void UnitTurns::refuse_edited(AnyKeys keys) const {
  for (const Editing* each = thread_context.editing; each != nullptr; each = each->outer) {
    for (const AnyKey& key : each->turns == this ? keys : AnyKeys{}) {
      require(!type_.are_equal(key, each->key),
              "an update's function cannot write to its own key, since its result would undo that");
    }
  }
}

CACHEWRIGHT_INLINE void UnitTurns::unless_undone(UnitOfWork& unit, std::function<void()> step) {
  Held::in(unit, turns_).unless_undone(std::move(step));
}

}  // namespace cachewright::detail
