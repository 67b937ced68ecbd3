#pragma once

#include <functional>
#include <memory>

#include "cachewright/core/any_key.hpp"
#include "cachewright/core/function_ref.hpp"
#include "cachewright/core/time.hpp"
#include "cachewright/engine/unit_of_work.hpp"

namespace cachewright::detail {

class KeyTurns;

/// One cache's `KeyTurns`, as units of work take them. A unit keeps its turns until it has ended,
/// since its writes may be committed only then.
class UnitTurns {
 public:
  explicit UnitTurns(const KeyType& type);

  /// Without `is_alone`, the turn may overlap others that are not. Throws `WriteError` at the
  /// call's deadline.
  Procedure take(Call& call, UnitOfWork& unit, AnyKeys keys, bool is_alone);

  /// Runs `work`, which computes the key's next value, and so must not write to the key.
  void edit(const AnyKey& key, FunctionRef<void()> work);

  /// Throws `InvalidArgument` if this thread is inside the `edit` of one of the keys.
  void refuse_edited(AnyKeys keys) const;

  /// `step` runs at the unit's end, while its turns are held, unless it has failed for sure.
  void unless_undone(UnitOfWork& unit, std::function<void()> step);

  /// For a write outside any unit.
  [[nodiscard]] KeyTurns& plain() const noexcept { return *turns_; }

 private:
  class Held;

  const KeyType& type_;
  std::shared_ptr<KeyTurns> turns_;
};

}  // namespace cachewright::detail
