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
    for (const Edit* each = edit_; each != nullptr; each = each->outer) {
      require(
          std::ranges::none_of(keys, [&](const Key& key) { return KeyEqual{}(key, each->key); }),
          "an update's function cannot write to its own key, since its result would undo that");
    }
    std::erase_if(keys, [&](const Key& key) { return keys_.contains(key); });
    held_.emplace_back(*turns_, keys, alone, deadline);
    keys_.insert(keys.begin(), keys.end());
  }

  /// Runs `work`, which computes the key's next value, in this thread's unit if there is one.
  template <class Work>
  static void edit(const std::shared_ptr<KeyTurns<Key>>& turns, const Key& key, Work work) {
    UnitOfWork* unit = UnitOfWork::current();
    if (unit == nullptr) return work();
    HeldTurns& held = in(*unit, turns);
    const Edit innermost{key, held.edit_};
    const Scoped editing{held.edit_, &innermost};
    work();
  }

  void finish(bool /*may_land_later*/) override {
    if (unit_.has_failed && !unit_.may_land_later) return;
    for (const auto& step : unless_undone) step();
  }

  /// These run at the end, while the turns are still held, unless the unit has failed for sure.
  std::vector<std::function<void()>> unless_undone;

 private:
  struct Edit {
    const Key& key;
    const Edit* outer;
  };

  const UnitOfWork& unit_;
  const Edit* edit_ = nullptr;  // The innermost.
  const std::shared_ptr<KeyTurns<Key>> turns_;
  std::list<typename KeyTurns<Key>::Turn> held_;
  std::unordered_set<Key, KeyHash, KeyEqual> keys_;
};

}  // namespace cachewright::detail
