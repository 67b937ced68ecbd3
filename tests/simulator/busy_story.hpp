#pragma once

// Processes make every kind of call while everything that can fail does. Then all goes quiet.

#include "application.hpp"
#include "mishaps.hpp"

namespace simulator {

class BusyStory {
 public:
  void run() {
    mischief = {world->chance(0.5) ? 0.02 : 0, world->chance(0.3) ? 0.01 : 0, world->chance(0.2)};
    for (int left = deployment_.server ? 2 + world->pick(2) : 1; left > 0; --left) start();
    const Time end = world->time() + world->between(500ms, 3s);
    for (const bool has_mishaps = world->chance(0.8); world->time() < end || calls_left_ > 0;) {
      world->sleep(world->between(10ms, 600ms));
      if (has_mishaps && world->time() < end + 5s) cause_a_mishap();
      world->expect(world->time() < end + 1h, "promise 5: calls do not end");
    }
    come_to_rest();
  }

 private:
  static Deployment choose_deployment() {
    const bool has_tier = world->chance(0.85);
    cw::Options<Key, Value> options;
    options.capacity =
        std::array<std::size_t, 4>{0, 3, 100, 100}[static_cast<std::size_t>(world->pick(4))];
    options.ttl = world->chance(0.4) ? 600ms : 1h;
    options.absent_ttl = world->chance(0.8) ? 1h : 0h;
    options.timeout = world->chance(0.3) ? 310ms : 10s;  // A usual load is just in time.
    options.max_staleness = world->chance(0.3) ? 200ms : 1s;
    if (world->chance(0.4)) options.refresh_ahead = options.ttl * 3 / 4;
    if (world->chance(0.3)) options.stale_if_error = 1min;
    if (world->chance(0.1)) options.double_delete_delay = 200ms;
    options.write_without_remote = has_tier && world->chance(0.3);
    if (world->chance(0.2)) options.weigher = [](auto&&...) { return misbehave(100us), 1U; };
    if (world->chance(0.2))
      options.ttl_for = [](auto&&...) { return maybe_throw(), 400ms * world->pick(4); };
    if (world->chance(0.4)) {
      options.tags_for = [](const Key& key) {
        misbehave(100us);
        return std::vector<cw::Tag>{{"group " + std::to_string(key.id % 3)}};
      };
    }
    const cw::LoadLimitOptions limit{world->chance(0.3) ? 2U : 32U,
                                     world->chance(0.1) ? 200.0 : 0.0};
    const Time max_staleness = options.max_staleness;
    return {std::move(options),
            limit,
            world->chance(0.5),
            world->chance(0.4),
            has_tier ? std::make_unique<TierServer>() : nullptr,
            Ledger{8, has_tier, max_staleness}};
  }

  void start() {
    Process& process = world->add_process();
    world->run_in(process, [&] { applications_.emplace_back(deployment_); });
    Application& application = applications_.back();
    if (application.client() != nullptr && world->chance(0.5))
      application.client()->faults.notice_delay = 80ms;
    if (application.client() != nullptr && world->chance(0.5))
      application.client()->faults.stragglers = 0.2;
    for (int threads = 2 + world->pick(2); threads > 0; --threads) {
      ++running_[&process];
      ++calls_left_;
      world->spawn(process, [this, &application, &process] {
        for (int left = 10 + world->pick(25); left > 0; --left) {
          application.make_a_call();
          world->sleep(world->between(0ms, world->chance(0.2) ? 400ms : 10ms));
        }
        --running_[&process];
        --calls_left_;
      });
    }
  }

  void cause_a_mishap() {
    Application& victim =
        *std::next(applications_.begin(), world->pick(static_cast<int>(applications_.size())));
    if (victim.process().is_dead) return;
    if (!deployment_.server || !world->chance(0.1) || applications_.size() > 4)
      return mishaps_.strike(victim.process(), victim.client(), deployment_.server.get());
    world->note("kills process ", victim.process().number);
    victim.process().is_dead = true;
    calls_left_ -= running_[&victim.process()];
    start();
  }

  void come_to_rest() {
    mischief.throws = mischief.hangs = 0;
    mishaps_.end(deployment_.server.get());
    for (Application& each : applications_)
      world->await("the asynchronous reads", 10min,
                   [&] { return each.process().is_dead || each.is_idle(); });
    world->sleep(16s);  // Fences lapse, and what hangs ends.
    world->note("finds all quiet");
    const auto survives = [&](const Ledger::Commit& commit) {
      return std::ranges::any_of(applications_, [&](const Application& each) {
        return !each.process().is_dead && each.survives(commit);
      });
    };
    for (Application& each : applications_)
      world->run_in(each.process(), [&] { each.check_at_rest(survives); });
    for (Application& each : applications_) world->run_in(each.process(), [&] { each.close(); });
    cw::detail::reclaim_all();
    for (const Application& each : applications_) {
      world->await("the values of destroyed caches", 1min, [&] {
        return each.process().is_dead || mishaps_.has_starved(each.process()) ||
               Value::held_by(each.process()) == 0;
      });
    }
  }

  Deployment deployment_ = choose_deployment();
  std::list<Application> applications_;
  Mishaps mishaps_;
  std::map<const Process*, int> running_;
  int calls_left_ = 0;  // Threads that have some.
};

}  // namespace simulator
