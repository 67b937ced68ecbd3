#pragma once

#include <functional>
#include <vector>

#include "store.hpp"

namespace simulator {

using Through = cw::WriteThrough<Key, Value>;

struct Caches {
  int number;
  Through through;
  cw::CacheAside<Key, Value> aside;  // Used only over a shared tier, where it is a neighbour.
};

template <std::invocable Call>
std::invoke_result_t<Call> in_library(Call call) {
  const InLibrary inside;
  return call();
}

inline int any_key(const Ledger& ledger) {
  return world->pick(world->chance(0.5) ? 3 : ledger.keys());
}

/// What one call of a process works with.
struct Caller {
  [[nodiscard]] std::vector<Key> some_keys(Writing* writing = nullptr) const {
    std::vector<Key> keys;
    for (int left = 1 + world->pick(5); left > 0; --left)
      keys.push_back({any_key(ledger), writing});
    return keys;
  }

  /// Whether to use the neighbour.
  [[nodiscard]] bool picks_aside() const { return deployment.server && world->chance(0.3); }

  Deployment& deployment;
  Database& database;
  Caches& caches;
  int& unanswered;
  const std::function<void()>& close;
  Ledger& ledger = deployment.ledger;
};

}  // namespace simulator
