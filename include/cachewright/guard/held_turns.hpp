#pragma once

#include <functional>
#include <list>
#include <memory>
#include <unordered_set>
#include <vector>

#include "cachewright/core/transaction.hpp"
#include "cachewright/guard/key_turns.hpp"

namespace cachewright::detail {

/// The turns of a unit of work in one cache. They last until the unit has ended, since its writes
/// may be committed only then.
template <class Key>
class HeldTurns final : public UnitOfWork::Part {
 public:
  HeldTurns(const UnitOfWork& unit, std::shared_ptr<KeyTurns<Key>> turns)
      : unit_{unit}, turns_{std::move(turns)} {}

  [[nodiscard]] static HeldTurns& in(UnitOfWork& unit,
                                     const std::shared_ptr<KeyTurns<Key>>& turns) {
    return unit.part_of(turns.get(), [&] { return std::make_unique<HeldTurns>(unit, turns); });
  }

  /// Skips the keys that the unit has already. Throws `WriteError` at the deadline.
  void take(std::vector<Key> keys, bool alone, Deadline deadline) {
    std::erase_if(keys, [&](const Key& key) { return keys_.contains(key); });
    held_.emplace_back(*turns_, keys, alone, deadline);
    keys_.insert(keys.begin(), keys.end());
  }

  void finish(bool /*may_land_later*/) override {
    if (unit_.has_failed && !unit_.may_land_later) return;
    for (const auto& step : unless_undone) step();
  }

  /// These run at the end, while the turns are still held, unless the unit has failed for sure.
  std::vector<std::function<void()>> unless_undone;

 private:
  const UnitOfWork& unit_;
  const std::shared_ptr<KeyTurns<Key>> turns_;
  std::list<typename KeyTurns<Key>::Turn> held_;
  std::unordered_set<Key, KeyHash, KeyEqual> keys_;
};

}  // namespace cachewright::detail
