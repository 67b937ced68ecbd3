#pragma once

#include <algorithm>
#include <iterator>
#include <memory>
#include <utility>
#include <vector>

#include "cachewright/cache/requests.hpp"
#include "cachewright/engine/open_write.hpp"
#include "cachewright/runtime/call.hpp"

namespace cachewright {

/// A write that `begin_write` has fenced: make the change, commit it, and then `finish`. Until then
/// its keys and tags are read from the store, and not cached.
///
/// It belongs to no thread, and may outlive its cache. If it is destroyed unfinished, its change
/// may yet land, so it leaves its targets uncached for 10 s and then invalidates them.
class [[nodiscard]] PendingWrite {
 public:
  /// One that covers nothing.
  PendingWrite() = default;

  /// For the library.
  explicit PendingWrite(std::unique_ptr<detail::OpenWrite> write) {
    writes_.push_back(std::move(write));
  }

  /// Takes over another, of any cache, to finish both together.
  void join(PendingWrite other) {
    writes_.reserve(writes_.size() + other.writes_.size());
    std::ranges::move(other.writes_, std::back_inserter(writes_));
  }

  /// Invalidates the targets, lifts the fences, and leaves this empty. Throws `WriteError`
  /// (`applied`) if an invalidation is being retried.
  void finish() { finish_here(take_writes()); }

  /// The same without blocking, unless the cache that began it has been destroyed.
  template <CompletionFor<void> Done = Awaited>
  auto finish_async(Done done = {}) {
    return detail::begin_call<void>(done, [&]<class Callback>(Callback callback) {
      auto* finishing = new Request<Callback>{take_writes(), std::move(callback)};
      std::unique_ptr<detail::WriteRequest> request{finishing};
      if (!try_start(finishing->writes, request)) finishing->run_here();
    });
  }

 private:
  using Writes = std::vector<std::unique_ptr<detail::OpenWrite>>;

  template <class Callback>
  struct Request final : detail::WriteRequest {
    Request(Writes&& its_writes, Callback&& its_callback)
        : writes{std::move(its_writes)}, callback{std::move(its_callback)} {}

    detail::Procedure write(detail::Writing writing) override {
      return detail::OpenWrite::finish(writing.waiting.call, std::move(writes));
    }

    void call_back(std::exception_ptr error) override {
      writes.clear();
      callback(std::move(error));
    }

    void run_here() {
      std::exception_ptr error;
      try {
        finish_here(std::move(writes));
      } catch (...) {
        error = std::current_exception();
      }
      call_back(error);
    }

    Writes writes;
    Callback callback;
  };

  Writes take_writes() {
    Writes writes = std::exchange(writes_, {});
    for (const auto& write : writes) write->engine().repeat_at_end_of_unit(write->targets());
    return writes;
  }

  static void finish_here(Writes writes) {
    detail::Call call{never};
    detail::OpenWrite::finish(call, std::move(writes)).check();
  }

  static bool try_start(const Writes& writes, std::unique_ptr<detail::WriteRequest>& request) {
    if (writes.empty()) return false;
    detail::Engine& engine = writes.front()->engine();
    const detail::Pin alive = engine.keep();
    const auto may_block = [](const auto& write) { return write->engine().may_block_on_keys(); };
    try {
      engine.write_async({.purpose = detail::WritePlan::Purpose::finish,
                          .may_block = std::ranges::any_of(writes, may_block)},
                         request);
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  Writes writes_;
};

namespace detail {

inline PendingWrite begin_write(Engine& engine, const Targets& targets) {
  auto write = std::make_unique<OpenWrite>(engine, targets);
  Call call{engine.settings().timeout};
  write->begin(call).check();
  return PendingWrite{std::move(write)};
}

inline Procedure begin_write(Writing writing, const OwnedTargets& targets, PendingWrite& begun) {
  auto write = std::make_unique<OpenWrite>(writing.engine, targets.get());
  co_await write->begin(writing.waiting.call);
  begun = PendingWrite{std::move(write)};
}

template <class Done>
auto begin_write_async(Engine& engine, const Targets& targets, Done& done) {
  return begin_write_call<PendingWrite>(
      engine, {.may_block = engine.may_block_on_keys()}, done,
      [owned = OwnedTargets{*engine.settings().key_type, targets}](
          Writing writing, PendingWrite& begun) { return begin_write(writing, owned, begun); });
}

}  // namespace detail

}  // namespace cachewright
