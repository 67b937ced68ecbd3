#pragma once

// One server's connections. A lone caller uses a socket itself. While two pipelines are busy,
// callers queue; the first of them then sends all their commands at once, and hands out the
// replies. So there is no I/O thread, and the more callers there are, the fewer system calls each
// one costs.

#include <condition_variable>
#include <mutex>
#include <span>

#include "cachewright/redis/batch.hpp"
#include "cachewright/redis/scripts.hpp"
#include "cachewright/redis/throttle.hpp"
#include "cachewright/redis/topology.hpp"
#include "cachewright/runtime/pool.hpp"

namespace cachewright::detail::redis {

using ScriptHashes = std::array<std::string, script_bodies.size()>;

/// A connection that has the scripts, and sends commands in pipelines.
class CommandConnection : public PrimaryConnection {
 public:
  CommandConnection(const Address& address, const Endpoint& endpoint, const std::string& ip,
                    Duration timeout)
      : PrimaryConnection{address, endpoint, ip, timeout},
        is_cluster_{address.mode == Address::Mode::cluster} {
    Pipeline setup;
    for (const std::string_view body : script_bodies) {
      setup.begin(3).word("SCRIPT").word("LOAD").word(script_prelude, body);
    }
    std::ranges::transform(run(setup), hashes.begin(),
                           [](const Reply& reply) { return text_of(*reply); });
  }

  void queue(const NodeCommands& part) {
    for (const Batch::Command* command : part.commands)
      queued_ += part.batch->write(*command, id(), is_cluster_, out_);
  }

  void send_queued() {
    request(out_, std::exchange(queued_, 0));
    out_.clear();
    if (out_.capacity() > std::size_t{1} << 21) out_.shrink_to_fit();
  }

  void take_replies(const NodeCommands& part) {
    for (Batch::Command* command : part.commands) {
      if (command->is_asked) static_cast<void>(await_reply());
      command->reply = await_reply();
      command->server = id();
    }
  }

  [[nodiscard]] bool is_usable() const noexcept { return out_.empty() && Connection::is_usable(); }

  ScriptHashes hashes;

 private:
  bool is_cluster_;
  std::string out_;
  std::size_t queued_ = 0;
};

class Node {
 public:
  using Loan = Pool<CommandConnection>::Loan;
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
        free_pipelines_{std::min(connections, most_pipelines)} {}

  /// Gets the commands' replies, or throws. The wait is bounded by the timeouts of those ahead.
  void exchange(const NodeCommands& part) {
    const NodeCommands* const own = &part;
    if (part.batch->pipeline.bytes().size() > most_shared_bytes) return send_all({&own, 1});
    std::unique_lock lock{mutex_};
    if (gathering_) {
      const std::shared_ptr<SharedPipeline> pipeline = gathering_;
      pipeline->callers.push_back(own);
      lock.unlock();
      return pipeline->await_replies();
    }
    std::shared_ptr<SharedPipeline> pipeline;
    const unsigned timeouts = timeouts_.load();
    if (free_pipelines_ == 0) {
      pipeline = gathering_ = std::make_shared<SharedPipeline>(own);
      pipeline_freed_.wait(lock, [&] { return free_pipelines_ > 0; });
      gathering_.reset();
    }
    --free_pipelines_;
    lock.unlock();
    try {
      // A pipeline ahead timed out while this one was queued, so it does not wait a second time.
      if (timeouts_.load() != timeouts) throw Timeout{name_of(endpoint) + ": timed out"};
      send_all(pipeline ? AllCommands{pipeline->callers} : AllCommands{&own, 1});
    } catch (...) {
      finish(pipeline.get(), std::current_exception());
      throw;
    }
    finish(pipeline.get(), nullptr);
  }

  /// Records the server's id. If that has changed, closes the connections, which have the old one.
  void note(const ServerId& id) {
    resting_until_ = 0;
    std::unique_lock lock{mutex_};
    const ServerId before = std::exchange(id_, id);
    lock.unlock();
    if (before != id && before != ServerId{}) close_connections();
  }

  /// What was last given to `note`.
  [[nodiscard]] ServerId last_server() {
    const std::scoped_lock lock{mutex_};
    return id_;
  }

  /// Records that the server was just confirmed to be in the cluster. A connection stays open when
  /// its server leaves, so once the confirmation expires, `borrow` checks again.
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
  static constexpr std::size_t most_pipelines = 2;
  static constexpr std::size_t most_shared_bytes = 65'536;

  using AllCommands = std::span<const NodeCommands* const>;

  /// Callers that wait together, and are woken by one system call. The first does the work.
  class SharedPipeline {
   public:
    explicit SharedPipeline(const NodeCommands* first) {
      callers.reserve(32);
      callers.push_back(first);
    }

    void publish(const std::exception_ptr& failure) noexcept {
      {
        const std::scoped_lock lock{mutex_};
        failure_ = failure;
        is_answered_ = true;
      }
      answered_.notify_all();
    }

    void await_replies() {
      std::unique_lock lock{mutex_};
      answered_.wait(lock, [&] { return is_answered_; });
      if (failure_) std::rethrow_exception(failure_);
    }

    std::vector<const NodeCommands*> callers;  // Guarded by the node's mutex while it gathers.

   private:
    std::mutex mutex_;
    std::condition_variable answered_;
    bool is_answered_ = false;
    std::exception_ptr failure_;
  };

  std::unique_ptr<CommandConnection> open(Duration timeout) {
    auto connection = throttle_.run([&] {
      return host.connect([&](const std::string& ip) {
        auto made = std::make_unique<CommandConnection>(address, endpoint, ip, timeout);
        if (is_member_) require_membership(*made);
        return made;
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

  void send_all(AllCommands callers) {
    require_rested();
    const Loan connection = borrow();
    use([&] {
      for (const NodeCommands* part : callers) connection->queue(*part);
      connection->send_queued();
      for (const NodeCommands* part : callers) connection->take_replies(*part);
    });
  }

  void finish(SharedPipeline* pipeline, const std::exception_ptr& failure) noexcept {
    {
      const std::scoped_lock lock{mutex_};
      ++free_pipelines_;
    }
    pipeline_freed_.notify_one();
    if (pipeline != nullptr) pipeline->publish(failure);
  }

  const IsMember is_member_;
  // Quick retries are cheap while nothing listens on the port, and notice a restart soon.
  Throttle throttle_{16, Duration{100}};
  Pool<CommandConnection> pool_;
  std::atomic<Instant> member_until_{0};
  std::atomic<Instant> resting_until_{0};
  std::atomic<unsigned> timeouts_{0};
  std::mutex mutex_;  // Guards all below.
  std::size_t free_pipelines_;
  std::condition_variable pipeline_freed_;
  std::shared_ptr<SharedPipeline> gathering_;
  ServerId id_;
};

}  // namespace cachewright::detail::redis
