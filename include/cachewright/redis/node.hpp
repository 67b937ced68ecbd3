#pragma once

// One server's connections. A lone caller uses a socket itself. While the lanes are busy, callers
// queue; the first of them then sends all their commands at once, and hands out the replies. So
// there is no I/O thread, and the more callers there are, the fewer system calls each one costs.

#include <semaphore.h>

#include <mutex>
#include <span>

#include "cachewright/core/pool.hpp"
#include "cachewright/redis/batch.hpp"
#include "cachewright/redis/scripts.hpp"

namespace cachewright::detail::redis {

using ScriptHashes = std::array<std::string, script_bodies.size()>;

/// A connection that has the scripts, and carries parcels.
class Carrier : public PrimaryConnection {
 public:
  Carrier(const Address& address, const Endpoint& endpoint, Duration timeout)
      : PrimaryConnection{address, endpoint, timeout},
        is_cluster_{address.mode == Address::Mode::cluster} {
    Pipeline setup;
    for (const std::string_view body : script_bodies) {
      setup.begin(3).word("SCRIPT").word("LOAD").word(script_prelude, body);
    }
    std::ranges::transform(run(setup), hashes.begin(),
                           [](const Reply& reply) { return text_of(*reply); });
  }

  void load(const Parcel& parcel) {
    for (const Batch::Command* command : parcel.commands)
      loaded_ += parcel.batch->write(*command, id(), is_cluster_, out_);
  }

  void depart() {
    request(out_, std::exchange(loaded_, 0));
    out_.clear();
    if (out_.capacity() > std::size_t{1} << 21) out_.shrink_to_fit();
  }

  void unload(const Parcel& parcel) {
    for (Batch::Command* command : parcel.commands) {
      if (command->is_asked) static_cast<void>(await_reply());
      command->reply = await_reply();
      command->server = id();
    }
  }

  [[nodiscard]] bool is_usable() const noexcept { return loaded_ == 0 && Connection::is_usable(); }

  ScriptHashes hashes;

 private:
  bool is_cluster_;
  std::string out_;
  std::size_t loaded_ = 0;
};

class Node {
 public:
  Node(Address its_address, Endpoint its_endpoint, std::size_t connections, Duration timeout)
      : address{std::move(its_address)},
        endpoint{std::move(its_endpoint)},
        pool{name_of(endpoint), connections, timeout,
             [this, timeout] {
               auto connection = std::make_unique<Carrier>(address, endpoint, timeout);
               note(connection->id());
               return connection;
             }},
        free_lanes_{std::min(connections, lanes)} {}

  /// Gets the parcel's replies, or throws. The wait is bounded by the timeouts of those ahead.
  void exchange(const Parcel& parcel) {
    Caller self{parcel};
    Caller* group = &self;
    if (parcel.batch->pipeline.bytes().size() > most_shared_bytes) return carry(group);
    if (!take_lane_or_queue(self)) {
      self.wait();
      if (self.failure) std::rethrow_exception(self.failure);
      if (!self.leads) return;
      const std::lock_guard lock{mutex_};
      self.next = std::exchange(first_, nullptr);
    }
    try {
      carry(group);
    } catch (...) {
      for (Caller* each = self.next; each != nullptr; each = each->next)
        each->failure = copy_of_current_error();
      finish(self.next);
      throw;
    }
    finish(self.next);
  }

  /// Closes the connections if they were made to the server as it was before.
  void note(const ServerId& id) {
    resting_until_ = 0;
    std::unique_lock lock{mutex_};
    const ServerId before = std::exchange(id_, id);
    lock.unlock();
    if (before != id && before != ServerId{}) pool.close_all();
  }

  /// A cluster's node that timed out is left alone for a while, or until it is heard from, so that
  /// the other shards can go on.
  void require_rested() const {
    const Instant until = resting_until_.load(std::memory_order_relaxed);
    if (until != 0 && coarse_now() < until)
      throw Unavailable{name_of(endpoint) + ": it is not answering"};
  }

  /// Call it while handling the failure.
  [[noreturn]] void fail(const Unavailable& error) {
    pool.close_all();
    if (address.mode != Address::Mode::cluster || dynamic_cast<const Timeout*>(&error) == nullptr)
      throw;
    resting_until_ = after(coarse_now(), Duration{5000});
    throw Unavailable{error.what()};
  }

  const Address address;
  const Endpoint endpoint;
  Pool<Carrier> pool;

 private:
  /// With two, the server works on one pipeline while the next is gathered.
  static constexpr std::size_t lanes = 2;
  static constexpr std::size_t most_shared_bytes = 65'536;

  /// A POSIX semaphore, since unlike the standard one it may be destroyed as soon as it wakes.
  struct Caller {
    explicit Caller(const Parcel& its_parcel) noexcept : parcel{its_parcel} {
      sem_init(&signal, 0, 0);
    }
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;
    ~Caller() { sem_destroy(&signal); }

    void wait() noexcept {
      while (sem_wait(&signal) != 0) {
      }
    }

    const Parcel& parcel;
    Caller* next = nullptr;
    bool leads = false;
    std::exception_ptr failure;
    sem_t signal{};
  };

  /// Each thread gets an exception of its own.
  static std::exception_ptr copy_of_current_error() noexcept {
    try {
      throw;
    } catch (const Timeout& error) {
      return std::make_exception_ptr(Timeout{error.what()});
    } catch (const Unavailable& error) {
      return std::make_exception_ptr(Unavailable{error.what()});
    } catch (const InvalidArgument& error) {
      return std::make_exception_ptr(InvalidArgument{error.what()});
    } catch (...) {
      return std::current_exception();
    }
  }

  bool take_lane_or_queue(Caller& caller) {
    const std::lock_guard lock{mutex_};
    if (free_lanes_ > 0) {
      --free_lanes_;
      return true;
    }
    (first_ == nullptr ? first_ : last_->next) = &caller;
    last_ = &caller;
    return false;
  }

  void carry(const Caller* group) {
    require_rested();
    try {
      const auto connection = pool.borrow();
      for (const Caller* each = group; each != nullptr; each = each->next)
        connection->load(each->parcel);
      connection->depart();
      for (const Caller* each = group; each != nullptr; each = each->next)
        connection->unload(each->parcel);
    } catch (const Unavailable& error) {
      fail(error);
    }
  }

  /// Passes the lane on, and wakes the callers that were served.
  void finish(Caller* served) noexcept {
    std::unique_lock lock{mutex_};
    Caller* successor = first_;
    if (successor != nullptr) {
      first_ = successor->next;
      successor->leads = true;
      successor->next = served;
    } else {
      ++free_lanes_;
    }
    lock.unlock();
    for (Caller* each = successor != nullptr ? successor : served; each != nullptr;) {
      sem_post(&std::exchange(each, each->next)->signal);
    }
  }

  std::atomic<Instant> resting_until_{0};
  std::mutex mutex_;  // Guards all below.
  std::size_t free_lanes_;
  Caller* first_ = nullptr;
  Caller* last_ = nullptr;
  ServerId id_;
};

}  // namespace cachewright::detail::redis
