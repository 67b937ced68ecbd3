#pragma once

#include "cachewright/core/linked_list.hpp"

namespace cachewright::detail {

/// Something for a `WorkQueue` to run.
class WorkItem : public Listed<WorkItem> {
 public:
  virtual void run() noexcept = 0;

 protected:
  ~WorkItem() = default;
};

}  // namespace cachewright::detail
