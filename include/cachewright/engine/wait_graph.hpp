#pragma once

#include <mutex>

#include "cachewright/engine/miss.hpp"
#include "cachewright/runtime/process.hpp"

namespace cachewright::detail {

/// Says that a caller, which may lead loads of its own, waits for another's. Together these show a
/// wait that could never end, through any chain of loads in any caches.
class WaitEdge : public Listed<WaitEdge> {
 public:
  WaitEdge() = default;
  WaitEdge(const WaitEdge&) = delete;
  WaitEdge& operator=(const WaitEdge&) = delete;

  ~WaitEdge() {
    if (graph_ != nullptr) leave();
  }

  /// Returns false, and does nothing, if the load's leader is waiting for `caller`.
  [[nodiscard, gnu::noinline]] bool enter(const void* caller, const SharedLoad& load) {
    auto& graph = per_process<Graph>();
    const std::scoped_lock lock{graph.mutex};
    for (const SharedLoad* next = &load; next != nullptr && !next->ended.is_open();) {
      if (next->caller == caller) return false;
      WaitEdge* edge = graph.edges.first();
      while (edge != nullptr && edge->caller_ != next->caller) edge = graph.edges.after(*edge);
      next = edge != nullptr ? edge->load_ : nullptr;
    }
    graph_ = &graph;
    caller_ = caller;
    load_ = &load;
    graph.edges.push_back(*this);
    return true;
  }

 private:
  struct Graph {
    std::mutex mutex;
    LinkedList<WaitEdge> edges;
  };

  [[gnu::noinline]] void leave() noexcept {
    const std::scoped_lock lock{graph_->mutex};
    graph_->edges.remove(*this);
  }

  Graph* graph_ = nullptr;
  const void* caller_ = nullptr;
  const SharedLoad* load_ = nullptr;
};

}  // namespace cachewright::detail
