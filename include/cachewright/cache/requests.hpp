#pragma once

// The typed side of the engine's asynchronous requests.

#include <memory>
#include <utility>
#include <vector>

#include "cachewright/cache/async.hpp"
#include "cachewright/engine/engine.hpp"

namespace cachewright::detail {

template <class Key, class Value, class Done>
class OneKeyRequest final : public ReadRequest {
 public:
  explicit OneKeyRequest(Done&& done) : done_{std::move(done)} { results = {&node_, 1}; }

 private:
  void call_back(std::exception_ptr error) override {
    call_back_with<Ref<Value>>(done_, TypedNode<Key, Value>::value_of(std::move(node_)),
                               std::move(error));
  }

  Done done_;
  Ref<Node> node_;
};

/// A read of several keys, of which the in-process tier may have answered some.
template <class Key, class Value>
struct PartlyRead {
  /// Once `nodes` are set.
  [[nodiscard]] std::vector<Ref<Value>> finish() noexcept {
    for (std::size_t at = 0; at < places.size(); ++at)
      values[places[at]] = TypedNode<Key, Value>::value_of(std::move(nodes[at]));
    return std::move(values);
  }

  std::vector<Ref<Value>> values;
  // These three have an item for each key that is still to be read.
  std::vector<AnyKey> keys;
  std::vector<std::size_t> places;
  std::vector<Ref<Node>> nodes;
};

template <class Key, class Value, class Done>
class ManyKeysRequest final : public ReadRequest {
 public:
  ManyKeysRequest(Done&& done, PartlyRead<Key, Value>&& read)
      : done_{std::move(done)}, read_{std::move(read)} {
    results = read_.nodes;
  }

 private:
  void call_back(std::exception_ptr error) override {
    call_back_with<std::vector<Ref<Value>>>(done_, read_.finish(), std::move(error));
  }

  Done done_;
  PartlyRead<Key, Value> read_;
};

/// `Steps` takes a `Writing` and a place for the result, and returns a procedure.
template <class Result, class Done, class Steps>
class TypedWriteRequest final : public WriteRequest {
 public:
  TypedWriteRequest(Done&& done, Steps&& steps)
      : done_{std::move(done)}, steps_{std::move(steps)} {}

 private:
  Procedure write(Writing writing) override { return steps_(writing, result_); }

  void call_back(std::exception_ptr error) override {
    call_back_with<Result>(done_, std::move(result_), std::move(error));
  }

  Done done_;
  Steps steps_;
  Stored<Result> result_{};
};

template <class Result, class Done, class Steps>
auto begin_write_call(Engine& engine, const WritePlan& plan, Done& done, Steps steps) {
  return begin_call<Result>(done, [&]<class Callback>(Callback callback) {
    std::unique_ptr<WriteRequest> request{
        new TypedWriteRequest<Result, Callback, Steps>{std::move(callback), std::move(steps)}};
    engine.write_async(plan, request);
  });
}

template <class Done>
auto invalidate_async(Engine& engine, const Targets& targets, Done& done) {
  try {
    engine.repeat_at_end_of_unit(targets);
    auto steps = [owned = OwnedTargets{*engine.settings().key_type, targets}](Writing writing,
                                                                              auto& /*result*/) {
      return writing.engine.add_to_write(writing.waiting.call, writing.unit, owned.get(),
                                         When::at_end);
    };
    const WritePlan plan{.purpose = WritePlan::Purpose::invalidation,
                         .may_block = engine.may_block_on_keys()};
    return begin_write_call<void>(engine, plan, done, std::move(steps));
  } catch (...) {
    engine.make_up_for(std::current_exception());
    throw;
  }
}

}  // namespace cachewright::detail
