#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "cachewright/engine/async/reads.hpp"

namespace cachewright::detail {

/// A read with a timeout or a stop token. It runs in the background, so that its caller, with a
/// thread or without one, can stop waiting while the load goes on.
class WatchedRead {
 public:
  /// Starts the read. `source` is null for the cache's own.
  WatchedRead(const Parts& parts, AsyncReads& reads, AnyKeys keys, const ReadOptions& options,
              std::unique_ptr<Source> source)
      : parts_{parts}, stop_{options.stop}, outcome_{std::make_shared<Outcome>(keys.size())} {
    if (stop_.stop_requested()) return;
    if (parts.settings.stale_if_error > Duration{0} && !options.fresh)
      stale_keys_.emplace(*parts.settings.key_type, Targets{keys});
    auto request = std::make_unique<Request>(outcome_);
    request->source = std::move(source);
    request->unwanted = leaving_.get_token();
    reads.add(keys, options.fresh, std::move(request), AsyncRequest::Kind::watched_read);
  }

  /// Waits until the call's deadline. Sets the results, or throws.
  Procedure wait(Call& call, std::span<Ref<Node>> results) {
    const std::stop_callback on_stop{stop_, [&] { outcome_->ended.open(); }};
    co_await call.wait(outcome_->ended, call.deadline());
    if (outcome_->is_known) {
      if (outcome_->error) std::rethrow_exception(outcome_->error);
      std::ranges::move(outcome_->results, results.begin());
      co_return;
    }
    leaving_.request_stop();
    if (stop_.stop_requested()) throw Cancelled{"the read was cancelled"};
    if (!answer_as_stale(results)) throw Timeout{"the read timed out"};
  }

 private:
  struct Outcome {
    explicit Outcome(std::size_t keys) : results(keys) {}

    std::vector<Ref<Node>> results;
    std::exception_ptr error;
    std::atomic<bool> is_known{false};
    Latch ended;
  };

  class Request final : public ReadRequest {
   public:
    explicit Request(const std::shared_ptr<Outcome>& outcome) noexcept : outcome_{outcome} {
      results = outcome->results;
    }

   private:
    void call_back(std::exception_ptr error) override {
      outcome_->error = std::move(error);
      outcome_->is_known = true;
      outcome_->ended.open();
    }

    const std::shared_ptr<Outcome> outcome_;
  };

  /// Succeeds if every key has been loaded meanwhile, or has a value that has merely expired.
  bool answer_as_stale(std::span<Ref<Node>> results) const {
    LocalState& local = parts_.local;
    const Instant now = local.clock().now();
    if (!stale_keys_ || !local.is_trusted(now)) return false;
    auto result = results.begin();
    for (const AnyKey& key : stale_keys_->get().keys) {
      Miss miss{key};
      miss.is_counted = true;
      const std::optional<LocalState::Glimpse> loaded = local.glimpse(key);
      *result = loaded ? loaded->value : local.find_stale(miss, now);
      if (!loaded && !*result) return false;
      ++result;
    }
    return true;
  }

  const Parts& parts_;
  const std::stop_token stop_;
  std::stop_source leaving_;
  const std::shared_ptr<Outcome> outcome_;
  std::optional<OwnedTargets> stale_keys_;
};

/// The wait of an asynchronous caller.
class AsyncWatch final : public AsyncCalls::Member {
 public:
  AsyncWatch(const Parts& parts, AsyncCalls& calls, AsyncReads& reads, AnyKeys keys,
             const ReadOptions& options, std::unique_ptr<ReadRequest> request)
      : Member{calls, AsyncCalls::Share::loaders, options.timeout},
        calls_{calls},
        request_{std::move(request)},
        read_{parts, reads, keys, options, std::move(request_->source)} {}

 private:
  Procedure start() override { return read_.wait(*this, request_->results); }

  void conclude(const std::exception_ptr& failure) noexcept override {
    request_->fail(failure);
    calls_.call_back(*request_.release());
  }

  AsyncCalls& calls_;
  std::unique_ptr<ReadRequest> request_;
  WatchedRead read_;
};

}  // namespace cachewright::detail
