#pragma once

#include <array>
#include <memory>
#include <mutex>

#include "cachewright/engine/async/call.hpp"
#include "cachewright/engine/engine.hpp"
#include "cachewright/engine/leader.hpp"

namespace cachewright::detail {

/// One cache's calls in the background, their callbacks, and its share of the threads. Thread-safe.
///
/// A callback may outlive the cache, or destroy it. So this lives apart from the engine, and a call
/// uses the engine only while it is listed here, which the cache's destructor waits out.
class AsyncCalls : public std::enable_shared_from_this<AsyncCalls> {
 public:
  /// The threads on which a call may block.
  enum class Share : std::uint8_t { loaders, writers };

  /// A call that keeps the engine alive, and destroys itself at its end.
  class Member : public AsyncCall, public Listed<Member> {
   public:
    /// One that `is_stoppable` gives up its waits when the cache is being destroyed.
    Member(AsyncCalls& all, Share share, Duration timeout, bool is_stoppable = true) noexcept
        : AsyncCall{timeout, is_stoppable ? &all.is_stopped_ : nullptr, *all.queue_, all.alarms_,
                    share == Share::loaders ? all.loaders_ : all.writers_},
          all_{all.shared_from_this()},
          engine_{all.engine_.keep()} {}

   private:
    /// Gets the procedure's failure, if any.
    virtual void conclude(const std::exception_ptr& failure) noexcept = 0;

    void finish(const std::exception_ptr& failure) noexcept final {
      conclude(failure);
      std::shared_ptr{all_}->remove(this);
    }

    const std::shared_ptr<AsyncCalls> all_;
    const Pin engine_;
  };

  explicit AsyncCalls(const Engine& engine) : engine_{engine} {}

  /// Counts the request for as long as it lives. Throws `Overloaded` if there are too many.
  void admit(AsyncRequest& request, AsyncRequest::Kind kind) {
    request.kind_ = kind;
    request.calls_ = shared_from_this();
    if (++count_of(kind) <= most_requests || kind == AsyncRequest::Kind::finish) return;
    throw Overloaded{kind == AsyncRequest::Kind::write
                         ? "too many writes: 65,536 asynchronous writes are waiting"
                         : "too many loads: 65,536 asynchronous reads are waiting"};
  }

  /// Takes the call over, unless it throws because the cache is being destroyed.
  template <std::derived_from<Member> Made>
  void start(std::unique_ptr<Made>& call) {
    const std::scoped_lock lock{mutex_};
    if (is_stopped_) Call::refuse();
    members_.push_back(*call);
    ++listed_;
    queue_->post(*call.release());
  }

  /// Takes requests that have their answers.
  void call_back(AsyncRequest& request) noexcept { queue_->post(request); }
  void call_back(LinkedList<WorkItem>& requests) noexcept { queue_->post(requests); }

  /// Waits for the loads and writes under way, and fails the other calls on this thread.
  void stop() noexcept {
    std::size_t own = 0;  // A loader or a store may call `exit`.
    std::unique_lock lock{mutex_};
    is_stopped_ = true;
    queue_->close();
    for (Member* call = members_.first(); call != nullptr; call = members_.after(*call)) {
      own += call->is_running_here() ? 1 : 0;
      call->interrupt();
    }
    lock.unlock();
    queue_->finish_here([&] { return listed_ == own; });
  }

 private:
  friend AsyncRequest;

  static constexpr std::size_t most_requests = 65'536;  // Of each kind.
  static constexpr std::size_t most_of_a_share = 32;
  static constexpr std::size_t most_callbacks = 64;
  /// Some are always left to move calls on, since a loader or a callback may be waiting for one.
  static constexpr std::size_t most_threads = 2 * most_of_a_share + most_callbacks + 8;

  std::atomic<std::size_t>& count_of(AsyncRequest::Kind kind) noexcept {
    return counts_[std::to_underlying(kind)];
  }

  void remove(Member* call) noexcept {
    {
      const std::scoped_lock lock{mutex_};
      members_.remove(*call);
    }
    delete call;
    --listed_;
    if (is_stopped_) queue_->notify();
  }

  /// On this thread, unless too many are in callbacks: then the next of those to return does it.
  void serve(AsyncRequest* request) noexcept {
    if (request->kind_ == AsyncRequest::Kind::watched_read) return answer(request);
    std::unique_lock lock{mutex_};
    if (callbacks_ >= most_callbacks) return answered_.push_back(*request);
    for (++callbacks_; request != nullptr;) {
      lock.unlock();
      answer(request);
      lock.lock();
      request = static_cast<AsyncRequest*>(answered_.pop_front());
    }
    --callbacks_;
  }

  void answer(AsyncRequest* request) noexcept {
    const std::unique_ptr<AsyncRequest> owned{request};
    try {
      request->call_back(std::move(request->error_));
    } catch (...) {
      report_failed_callback();
    }
  }

  /// Unless the cache is gone.
  void report_failed_callback() noexcept {
    std::unique_lock lock{mutex_};
    if (is_stopped_) return;
    const Pin alive = engine_.keep();
    lock.unlock();
    report_current_error(engine_.parts().monitor.problems());
  }

  const Engine& engine_;
  const std::shared_ptr<WorkQueue> queue_ = std::make_shared<WorkQueue>(most_threads);
  Alarms alarms_;
  Permits loaders_{{.concurrent = most_of_a_share, .queue = 4 * most_requests}};
  Permits writers_{{.concurrent = most_of_a_share, .queue = 4 * most_requests}};
  std::array<std::atomic<std::size_t>, 4> counts_{};
  std::atomic<bool> is_stopped_{false};
  std::atomic<std::size_t> listed_{0};  // Falls only once a call has let go of the engine.
  std::mutex mutex_;                    // Guards all below.
  LinkedList<Member> members_;
  std::size_t callbacks_ = 0;
  LinkedList<WorkItem> answered_;  // Requests that are waiting to call back.
};

}  // namespace cachewright::detail
