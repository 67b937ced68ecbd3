#pragma once

#include "cachewright/core/platform.hpp"

namespace cachewright::detail {

class Call;
struct Editing;
class Leader;
class UnitOfWork;

/// What a call is made inside of. The engine gets it as an argument.
struct Context {
  UnitOfWork* unit = nullptr;
  Leader* enclosing = nullptr;       // The read whose loader or hook makes the call.
  const Editing* editing = nullptr;  // The innermost update whose function makes it.
  const Call* call = nullptr;        // The asynchronous call whose step makes it.
};

/// How a blocking call finds its context, since user code lies between it and the call around it.
CACHEWRIGHT_PROCESS_WIDE inline constinit thread_local Context thread_context{};

/// Whether this thread is inside a loader.
[[nodiscard]] bool is_in_a_loader() noexcept;

}  // namespace cachewright::detail
