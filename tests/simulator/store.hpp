#pragma once

// One process's way to the database, and the stores that a cache can be given over it.

#include <list>
#include <memory>
#include <stop_token>
#include <vector>

#include "ledger.hpp"

namespace simulator {

/// What all processes of one run share.
struct Deployment {
  cw::Options<Key, Value> options;
  cw::LoadLimitOptions limit;
  bool store_batches;
  bool store_replies;
  std::unique_ptr<TierServer> server;  // Null for a single process without a shared tier.
  Ledger ledger;
};

/// What one call has committed so far.
struct Writing {
  int owner;
  Time began = world->time();
  std::set<std::string>* settled = &world->settled();  // Of the caller, while it waits.
  std::vector<Ledger::Commit*> commits{};
};

using Row = std::optional<Value>;

class Database {
 public:
  explicit Database(Deployment& deployment) : deployment_{deployment} {}

  /// It lasts for the whole run, since a write may land after its call has ended.
  Writing& begin_writing(int owner) { return writings_.emplace_back(owner); }

  /// Counts a load against the limit, until it is destroyed.
  [[nodiscard]] std::shared_ptr<void> count_load() {
    // A transaction's loads and nested ones need no permit.
    if (cw::detail::thread_context.unit != nullptr || hooks_reading > 0) return nullptr;
    world->expect(++loads_ <= deployment_.limit.concurrent,
                  "promise 4: the load limit is exceeded");
    return {nullptr, [this](void*) { --loads_; }};
  }

  std::vector<Row> load(const std::vector<Key>& keys) {
    const InSimulator own;
    const auto counted = count_load();
    return select(keys);
  }

  [[nodiscard]] std::vector<Row> select(const std::vector<Key>& keys) const {
    world->sleep(world->between(0ms, 2ms));
    std::vector<Row> rows;
    rows.reserve(keys.size());
    for (const Key& key : keys) rows.push_back(ledger_.row(key.id));
    world->note("loads key ", keys.front().id, keys.size() > 1 ? " and others" : "");
    misbehave(world->chance(0.2) ? 300ms : 5ms);
    return rows;
  }

  /// A commit inside a write of the library's, which has fenced the key. If the library has given
  /// up, it still lands until `gives_up_at`.
  Row save(const Key& key, bool exists, const Time* gives_up_at = nullptr) {
    const InSimulator own;
    misbehave(5ms);
    if (gives_up_at != nullptr && world->time() > *gives_up_at) throw UserError{};
    Writing& writing = *key.writing;
    TierServer* const server = deployment_.server.get();
    const bool is_fenced = server == nullptr || server->is_fenced(key.id);
    world->expect(
        is_fenced || std::max(process_.troubled_until, server->emptied_at()) + 2s > writing.began,
        "promise 1: a healthy writer has lost its fence on key ", key.id);
    writing.commits.push_back(&ledger_.commit(key.id, exists, writing.owner, is_fenced));
    if (writing.settled != nullptr) writing.settled->clear();
    Row row = ledger_.row(key.id);
    misbehave(5ms);
    if (world->chance(mischief.throws)) throw cw::WriteError{cw::Outcome::unknown, "no reply"};
    return row;
  }

  Row update(const Key& key, const std::function<void(Value&)>& edit,
             const Time* gives_up_at = nullptr) {
    Row row = ledger_.row(key.id);
    if (!row) return row;
    edit(*row);
    return save(key, true, gives_up_at);
  }

  int hooks_reading = 0;

 private:
  Deployment& deployment_;
  Ledger& ledger_ = deployment_.ledger;
  Process& process_ = world->process();
  std::list<Writing> writings_;
  std::size_t loads_ = 0;
};

template <bool Batches>
struct BlockingStore {
  Row load(const Key& key) const { return database->load({key}).front(); }

  std::vector<Row> load_many(const std::vector<Key>& keys) const
    requires Batches
  {
    return database->load(keys);
  }

  Row save(const Key& key, const Value& /*value*/) const { return database->save(key, true); }
  void erase(const Key& key) const { database->save(key, false); }

  Row update(const Key& key, const std::function<void(Value&)>& edit) const {
    return database->update(key, edit);
  }

  Database* database;
};

/// Works on a thread of its own, and now and then drops a read's reply.
template <bool Batches>
struct ReplyingStore {
  void load(const Key& key, const cw::Reply<Value>& reply) const {
    read(reply, [&key, reply, from = database] { reply(from->select({key}).front()); });
  }

  void load_many(const std::vector<Key>& keys, const cw::BatchReply<Value>& reply) const
    requires Batches
  {
    read(reply, [&keys, reply, from = database] { reply(from->select(keys)); });
  }

  void save(const Key& key, const Value& /*value*/, const cw::Reply<Value>& reply) const {
    write(reply, [&key, reply, to = database](Time* end) { reply(to->save(key, true, end)); });
  }

  void erase(const Key& key, const cw::Reply<void>& reply) const {
    write(reply, [&key, reply, to = database](Time* end) {
      to->save(key, false, end);
      reply();
    });
  }

  /// The edit never waits, since it holds a real mutex.
  void update(const Key& key, const std::function<void(Value&)>& edit,
              const cw::Reply<Value>& reply) const {
    write(reply, [&, reply, to = database](Time* end) { reply(to->update(key, edit, end)); });
  }

  template <class AnyReply, class Work>
  void read(const AnyReply& reply, const Work& work) const {
    const InSimulator own;
    if (world->chance(mischief.throws)) return;
    // The load counts until the library stops waiting for it.
    const auto counted = std::make_shared<std::shared_ptr<void>>(database->count_load());
    const auto uncount = [counted] { counted->reset(); };
    const auto on_stop =
        std::make_shared<std::stop_callback<std::function<void()>>>(reply.stop_token(), uncount);
    in_background(reply, [work, uncount, on_stop] {
      const cw::detail::OnExit ending{uncount};
      work();
    });
  }

  template <class AnyReply, class Work>
  static void write(const AnyReply& reply, const Work& work) {
    const InSimulator own;
    const auto gives_up_at = std::make_shared<Time>(Time::max());
    const auto on_stop = std::make_shared<std::stop_callback<std::function<void()>>>(
        reply.stop_token(), [gives_up_at] { *gives_up_at = world->time() + 5s; });
    in_background(reply, [work, gives_up_at, on_stop] { work(gives_up_at.get()); });
  }

  template <class AnyReply, class Work>
  static void in_background(const AnyReply& reply, const Work& work) {
    world->spawn(world->process(), [reply, work] {
      try {
        work();
      } catch (...) {
        reply.fail(std::current_exception());
      }
    });
  }

  Database* database;
};

}  // namespace simulator
