#pragma once

// What the policies hand to the engine for an asynchronous call.

#include <atomic>
#include <cstdint>
#include <exception>
#include <memory>
#include <span>

#include "cachewright/ports/rows.hpp"
#include "cachewright/runtime/work_item.hpp"

namespace cachewright::detail {

class AsyncCalls;
class Engine;

/// The caller's side of an asynchronous call. Once it has its answer it is posted, calls back, and
/// destroys itself. That may be after the cache is gone.
class AsyncRequest : public WorkItem {
 public:
  /// Each kind has a limit of its own.
  enum class Kind : std::uint8_t {
    read,
    watched_read,  // Its callback is the library's: see `WatchedRead`.
    write,
    finish,  // Of a write that has begun, so it has no limit.
  };

  AsyncRequest() = default;
  AsyncRequest(const AsyncRequest&) = delete;
  AsyncRequest& operator=(const AsyncRequest&) = delete;
  virtual ~AsyncRequest();

  /// Keeps the first that is not null. Thread-safe.
  void fail(const std::exception_ptr& error) noexcept {
    if (error && !has_failed_.exchange(true)) error_ = error;
  }

 private:
  friend AsyncCalls;

  void run() noexcept final;
  virtual void call_back(std::exception_ptr error) = 0;

  std::shared_ptr<AsyncCalls> calls_;  // Null until it is admitted.
  Kind kind_ = Kind::read;
  std::atomic<bool> has_failed_{false};
  std::exception_ptr error_;
};

struct ReadRequest : AsyncRequest {
  std::unique_ptr<Source> source;  // Null for the cache's own.
  std::span<Ref<Node>> results;    // A place for each key.
  std::stop_token unwanted;        // Fires if the caller stops waiting.
  std::atomic<std::size_t> unanswered{0};
};

/// What the steps of one write work with, whether its caller blocks or not.
struct Writing {
  Engine& engine;
  Waiting waiting;
  UnitOfWork& unit;
  bool is_whole_unit;  // The unit ends with this write.
};

struct WriteRequest : AsyncRequest {
  virtual Procedure write(Writing writing) = 0;
};

/// How the engine is to run a `WriteRequest`.
struct WritePlan {
  enum class Purpose : std::uint8_t {
    change,        // It may be refused.
    invalidation,  // The store has changed, so it runs whatever happens.
    finish,        // The same, for a write that has begun.
  };

  Purpose purpose = Purpose::change;
  AnyKeys ordered{};        // It waits for the earlier requests with one of these keys.
  bool may_block = false;   // It takes one of the cache's threads first.
  bool is_in_unit = false;  // Blocking calls that it makes join its unit.
};

}  // namespace cachewright::detail
