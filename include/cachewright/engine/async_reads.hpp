#pragma once

#include <memory>
#include <mutex>

#include "cachewright/engine/async_call.hpp"
#include "cachewright/engine/engine.hpp"
#include "cachewright/engine/read.hpp"

namespace cachewright::detail {

/// One cache's reads in the background, and its share of the threads. Thread-safe.
///
/// A callback may outlive the cache, or destroy it. So this lives apart from the engine, and a read
/// uses the engine only while it is listed here, which the cache's destructor waits out.
class AsyncReads : public std::enable_shared_from_this<AsyncReads> {
 public:
  AsyncReads(const Engine& engine, const Parts& parts) : engine_{engine}, parts_{parts} {}

  /// Throws `Overloaded` if too many are under way.
  void add(const AnyKey& key, Source& source, std::unique_ptr<AsyncRequest> request) {
    auto read = std::make_unique<AsyncRead>(*this, parts_.settings.key_type->copy(key), source,
                                            std::move(request));
    const std::scoped_lock lock{mutex_};
    read->require_not_stopped();
    if (reads_.size() + answered_.size() >= most_reads)
      throw Overloaded{"too many loads: 65,536 asynchronous reads are waiting"};
    reads_.push_back(*read);
    ++listed_;
    queue_->post(*read.release());
  }

  /// Waits for the loads under way, and fails the other reads on this thread.
  void stop() noexcept {
    std::size_t own = 0;  // A loader may call `exit`.
    const Leader* caller = thread_context.enclosing;
    std::unique_lock lock{mutex_};
    is_stopped_ = true;
    queue_->close();
    for (AsyncRead* read = reads_.first(); read != nullptr; read = reads_.after(*read)) {
      own += caller != nullptr && read->inner_context().enclosing == caller->outermost() ? 1 : 0;
      read->interrupt();
    }
    lock.unlock();
    queue_->finish_here([&] { return listed_ == own; });
  }

 private:
  static constexpr std::size_t most_reads = 65'536;
  static constexpr std::size_t most_loaders = 32;
  static constexpr std::size_t most_callbacks = 64;
  /// Some are always left to move reads on, since a loader or a callback may be waiting for one.
  static constexpr std::size_t most_threads = most_loaders + most_callbacks + 8;

  class AsyncRead final : public AsyncCall, public Listed<AsyncRead> {
   public:
    AsyncRead(AsyncReads& all, OwnedKey key, Source& source, std::unique_ptr<AsyncRequest> request)
        : AsyncCall{all.parts_.settings.timeout, all.is_stopped_, *all.queue_, all.loaders_},
          all_{all.shared_from_this()},
          request_{std::move(request)},
          engine_{all.engine_.keep()},
          key_{std::move(key)},
          miss_{key_.get()},
          read_{all.parts_, source, plain_read, *this, {}, 0} {}

    [[nodiscard]] Context inner_context() noexcept override { return {nullptr, &read_.leader()}; }

   private:
    Procedure start() override {
      read_.leader().look_at_clock();
      return read_.run({&only_, 1});
    }

    void finish(const std::exception_ptr& failure) noexcept override {
      const std::shared_ptr<AsyncReads> all = all_;
      std::unique_ptr<AsyncRequest> request = std::move(request_);
      request->set_result(failure ? Ref<Node>{} : std::move(miss_.result), failure);
      all->remove(this);
      all->call_back(std::move(request));
    }

    const std::shared_ptr<AsyncReads> all_;
    std::unique_ptr<AsyncRequest> request_;
    const Pin engine_;
    const OwnedKey key_;
    Miss miss_;
    Miss* only_ = &miss_;
    Read read_;
  };

  void remove(AsyncRead* read) noexcept {
    {
      const std::scoped_lock lock{mutex_};
      reads_.remove(*read);
    }
    delete read;
    --listed_;
    if (is_stopped_) queue_->notify();
  }

  /// On this thread, unless too many are in callbacks: then the next of those to return does it.
  void call_back(std::unique_ptr<AsyncRequest> request) noexcept {
    std::unique_lock lock{mutex_};
    if (callbacks_ >= most_callbacks) return answered_.push_back(*request.release());
    for (++callbacks_; request; request.reset(answered_.pop_front())) {
      lock.unlock();
      try {
        request->call_back();
      } catch (...) {
        report_failed_callback();
      }
      request.reset();
      lock.lock();
    }
    --callbacks_;
  }

  /// Unless the cache is gone.
  void report_failed_callback() noexcept {
    std::unique_lock lock{mutex_};
    if (is_stopped_) return;
    const Pin alive = engine_.keep();
    lock.unlock();
    report_current_error(parts_.monitor.problems());
  }

  const Engine& engine_;
  const Parts& parts_;
  const std::shared_ptr<WorkQueue> queue_ = std::make_shared<WorkQueue>(most_threads);
  Permits loaders_{{.concurrent = most_loaders, .queue = most_reads}};
  std::atomic<bool> is_stopped_{false};
  std::atomic<std::size_t> listed_{0};  // Falls only once a read has let go of the engine.
  std::mutex mutex_;                    // Guards all below.
  LinkedList<AsyncRead> reads_;
  std::size_t callbacks_ = 0;
  LinkedList<AsyncRequest> answered_;  // Owned, and waiting for their callbacks.
};

}  // namespace cachewright::detail
