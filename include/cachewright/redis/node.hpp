#pragma once

// One server's connections. A lone caller uses a socket itself. While the lanes are busy, callers
// queue; the first of them then sends all their commands at once, and hands out the replies. So
// there is no I/O thread, and the more callers there are, the fewer system calls each one costs.

#include <condition_variable>
#include <mutex>
#include <span>

#include "cachewright/core/pool.hpp"
#include "cachewright/redis/batch.hpp"
#include "cachewright/redis/scripts.hpp"
#include "cachewright/redis/throttle.hpp"
#include "cachewright/redis/topology.hpp"

namespace cachewright::detail::redis {

using ScriptHashes = std::array<std::string, script_bodies.size()>;

/// A connection that has the scripts, and carries parcels.
class Carrier : public PrimaryConnection {
 public:
  Carrier(const Address& address, const Endpoint& endpoint, const std::string& ip, Duration timeout)
      : PrimaryConnection{address, endpoint, ip, timeout},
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
  using Loan = Pool<Carrier>::Loan;
  /// Whether a connection leads to this very node, and that is in the client's cluster. Empty for a
  /// server that is in none.
  using IsMember = std::function<bool(const Node&, Connection&)>;

  static constexpr const char* not_a_member =
      "it is not the node that this client knew there, or has left the cluster";

  Node(Address its_address, const Primary& primary, std::size_t connections, Duration timeout,
       IsMember is_member)
      : address{std::move(its_address)},
        endpoint{primary.endpoint},
        cluster_id{primary.id},
        host{endpoint},
        is_member_{std::move(is_member)},
        pool_{name_of(endpoint), connections, timeout, [this, timeout] { return open(timeout); }},
        free_lanes_{std::min(connections, lanes)} {}

  /// Gets the parcel's replies, or throws. The wait is bounded by the timeouts of those ahead.
  void exchange(const Parcel& parcel) {
    const Parcel* const own = &parcel;
    if (parcel.batch->pipeline.bytes().size() > most_shared_bytes) return carry({&own, 1});
    std::unique_lock lock{mutex_};
    if (gathering_) {
      const std::shared_ptr<Convoy> convoy = gathering_;
      convoy->parcels.push_back(own);
      lock.unlock();
      return convoy->await_arrival();
    }
    std::shared_ptr<Convoy> convoy;
    const unsigned timeouts = timeouts_.load();
    if (free_lanes_ == 0) {
      convoy = gathering_ = std::make_shared<Convoy>(own);
      lane_freed_.wait(lock, [&] { return free_lanes_ > 0; });
      gathering_.reset();
    }
    --free_lanes_;
    lock.unlock();
    try {
      // It has waited out one timeout already.
      if (timeouts_.load() != timeouts) throw Timeout{name_of(endpoint) + ": timed out"};
      carry(convoy ? Parcels{convoy->parcels} : Parcels{&own, 1});
    } catch (...) {
      finish(convoy.get(), std::current_exception());
      throw;
    }
    finish(convoy.get(), nullptr);
  }

  /// Closes the connections if they were made to the server as it was before.
  void note(const ServerId& id) {
    resting_until_ = 0;
    std::unique_lock lock{mutex_};
    const ServerId before = std::exchange(id_, id);
    lock.unlock();
    if (before != id && before != ServerId{}) close_connections();
  }

  /// What was last given to `note`.
  [[nodiscard]] ServerId last_server() {
    const std::lock_guard lock{mutex_};
    return id_;
  }

  /// A connection outlasts its server's time in a cluster. So unless that was just confirmed, the
  /// next caller asks first.
  void note_membership() noexcept { member_until_ = after(coarse_now(), membership_span); }

  /// Asks now. Throws if the server is not this node of this cluster.
  void check_membership() {
    member_until_ = 0;
    static_cast<void>(borrow());
  }

  void close_connections() { pool_.close_all(); }

  /// Ends a pause between attempts to connect.
  void allow_connecting() { throttle_.reset(); }

  /// A cluster's node that timed out is left alone for a while, or until it is heard from, so that
  /// the other shards can go on.
  [[nodiscard]] bool is_resting() const noexcept {
    const Instant until = resting_until_.load(std::memory_order_relaxed);
    return until != 0 && coarse_now() < until;
  }

  void require_rested() const {
    if (is_resting()) throw Unavailable{name_of(endpoint) + ": it is not answering"};
  }

  /// A connection for the caller alone, to be used inside `use`.
  [[nodiscard]] Loan borrow() {
    Loan connection;
    try {
      connection = pool_.borrow();
    } catch (const Timeout& error) {
      time_out(error);
    }
    if (is_member_ && coarse_now() >= member_until_.load(std::memory_order_relaxed))
      use([&] { require_membership(*connection); });
    return connection;
  }

  /// Runs a step on a borrowed connection. If that turns out dead, so are the others, usually.
  template <class Step>
  void use(Step step) {
    try {
      step();
    } catch (const Timeout& error) {
      time_out(error);
    } catch (const Unavailable& error) {
      if (!is_a<Refusal>(error)) close_connections();
      throw;
    }
  }

  const Address address;
  const Endpoint endpoint;
  const std::string cluster_id;  // Empty if it has none, or is known only from a redirection.
  Host host;

 private:
  /// A little more than the longest time between heartbeats.
  static constexpr Duration membership_span{1500};
  /// With two, the server works on one pipeline while the next is gathered.
  static constexpr std::size_t lanes = 2;
  static constexpr std::size_t most_shared_bytes = 65'536;

  using Parcels = std::span<const Parcel* const>;

  /// Callers that wait together, and are woken by one system call. The first does the work.
  class Convoy {
   public:
    explicit Convoy(const Parcel* first) {
      parcels.reserve(32);
      parcels.push_back(first);
    }

    void arrive(const std::exception_ptr& failure) noexcept {
      {
        const std::lock_guard lock{mutex_};
        failure_ = failure;
        has_arrived_ = true;
      }
      arrived_.notify_all();
    }

    void await_arrival() {
      std::unique_lock lock{mutex_};
      arrived_.wait(lock, [&] { return has_arrived_; });
      if (failure_) std::rethrow_exception(failure_);
    }

    std::vector<const Parcel*> parcels;  // Guarded by the node's mutex while it gathers.

   private:
    std::mutex mutex_;
    std::condition_variable arrived_;
    bool has_arrived_ = false;
    std::exception_ptr failure_;
  };

  std::unique_ptr<Carrier> open(Duration timeout) {
    auto connection = throttle_.run([&] {
      return host.connect([&](const std::string& ip) {
        auto carrier = std::make_unique<Carrier>(address, endpoint, ip, timeout);
        if (is_member_) require_membership(*carrier);
        return carrier;
      });
    });
    note(connection->id());
    return connection;
  }

  void require_membership(Connection& connection) {
    if (!is_member_(*this, connection)) connection.fail<Unavailable>(not_a_member);
    note_membership();
  }

  /// Call it while handling the failure.
  [[noreturn]] void time_out(const Timeout& error) {
    close_connections();
    if (address.mode != Address::Mode::cluster) {
      ++timeouts_;
      throw;
    }
    resting_until_ = after(coarse_now(), Duration{5000});
    throw Unavailable{error.what()};
  }

  void carry(Parcels parcels) {
    require_rested();
    const Loan connection = borrow();
    use([&] {
      for (const Parcel* parcel : parcels) connection->load(*parcel);
      connection->depart();
      for (const Parcel* parcel : parcels) connection->unload(*parcel);
    });
  }

  void finish(Convoy* convoy, const std::exception_ptr& failure) noexcept {
    {
      const std::lock_guard lock{mutex_};
      ++free_lanes_;
    }
    lane_freed_.notify_one();
    if (convoy != nullptr) convoy->arrive(failure);
  }

  const IsMember is_member_;
  // Where nothing listens no connection opens, and a restart should be noticed soon.
  Throttle throttle_{16, Duration{100}};
  Pool<Carrier> pool_;
  std::atomic<Instant> member_until_{0};
  std::atomic<Instant> resting_until_{0};
  std::atomic<unsigned> timeouts_{0};
  std::mutex mutex_;  // Guards all below.
  std::size_t free_lanes_;
  std::condition_variable lane_freed_;
  std::shared_ptr<Convoy> gathering_;
  ServerId id_;
};

}  // namespace cachewright::detail::redis
