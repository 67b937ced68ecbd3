#pragma once

#include <memory>
#include <utility>

#include "cachewright/runtime/latch.hpp"

namespace cachewright::detail {

/// What a condition variable is to threads, this is to procedures. Its owner's lock guards it.
class Signal {
 public:
  /// Opens at the next `notify`. Wait for it without the lock.
  [[nodiscard]] std::shared_ptr<Latch> next() {
    if (!next_) next_ = std::make_shared<Latch>();
    return next_;
  }

  void notify() noexcept {
    if (next_) std::exchange(next_, nullptr)->open();
  }

 private:
  std::shared_ptr<Latch> next_;
};

}  // namespace cachewright::detail
