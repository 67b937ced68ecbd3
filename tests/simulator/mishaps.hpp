#pragma once

// What can go wrong around a process, short of its death.

#include <set>

#include "network.hpp"

namespace simulator {

class Mishaps {
 public:
  /// `client` and `server` are null without a shared tier. Each fault ends by itself.
  void strike(Process& process, TierClient* client, TierServer* server) {
    const Time span = world->chance(0.15) ? world->between(3s, 13s) : world->between(20ms, 1500ms);
    const Time end = world->time() + span;
    const int kind = world->pick(client != nullptr ? 10 : 4);
    world->note("strikes process ", process.number, " for ", span / 1ms,
                " ms: ", names.at(static_cast<std::size_t>(kind)));
    last_end_ = std::max(last_end_, end);
    process.troubled_until = std::max(process.troubled_until, end);
    if (kind == 0) process.stopped_until = end;
    if (kind == 1) set_for(span, process.is_out_of_threads, true, false);
    if (kind == 2 || kind == 3) {
      starved_.insert(&process);
      set_for(span, process.allocation_failures, kind == 2 ? 0.02 : 0.3, 0.0);
    }
    if (kind == 4 || kind == 5) {
      client->faults.cut_until = end;
      client->faults.is_refused = kind == 5;
    }
    if (kind == 6) set_for(span, client->faults.lost_replies, 0.2, 0.0);
    if (kind == 7) set_for(span, client->faults.round_trip, Time{400ms}, Time{1ms});
    if (kind == 8) server->empty();
    if (kind == 9) server->tier().set_full(world->chance(0.7));
  }

  /// Returns once every fault is over.
  void end(TierServer* server) {
    world->sleep(std::max<Time>(last_end_ - world->time(), 0ms) + 1ms);
    if (server != nullptr) server->tier().set_full(false);
  }

  /// Without memory, the library may give up on freeing a value.
  [[nodiscard]] bool has_starved(const Process& process) const {
    return starved_.contains(&process);
  }

 private:
  static constexpr std::array names{"stopped",
                                    "no threads",
                                    "some allocations fail",
                                    "many allocations fail",
                                    "cut off",
                                    "refused",
                                    "lost replies",
                                    "slow link",
                                    "the tier is emptied",
                                    "the tier is full"};

  template <class Setting>
  static void set_for(Time span, Setting& setting, Setting during, Setting afterwards) {
    setting = during;
    world->spawn(world->process(), [span, &setting, afterwards] {
      world->sleep(span);
      setting = afterwards;
    });
  }

  std::set<const Process*> starved_;
  Time last_end_{0};
};

}  // namespace simulator
