#pragma once

// What operators do to the MySQL servers.

#include <chrono>
#include <string>
#include <thread>
#include <utility>

#include "operations/conductor.hpp"

namespace bench::operations {

/// Makes the replica the primary, and the old primary the `replica`, though it follows nobody.
inline void promote_replica(Conductor& conductor) {
  Deployment& deployment = conductor.deployment;
  deployment.replica->promote();
  std::swap(deployment.primary, deployment.replica);
  // The checker's sessions move first, so they never look for a new write on the old server.
  conductor.board.orders.primary_port = deployment.primary->port();
  deployment.primary_name.point_at(deployment.primary->port());
  conductor.board.history.end_outage();
}

/// The old primary stays up with its connections, and falls behind until the check is over.
inline void switch_over(Conductor& conductor) {
  Deployment& deployment = conductor.deployment;
  conductor.perform("a switchover", [&] {
    deployment.replica->catch_up_with(*deployment.primary);  // So that the outage is short.
    conductor.board.history.begin_outage();
    deployment.primary->demote();
    deployment.replica->catch_up_with(*deployment.primary);
    promote_replica(conductor);
  });
  // Clients clear their caches when they notice, which can hide a consumer that stayed behind.
  for (int half = 0; half < 2; ++half)
    conductor.perform("work after a switchover, with the old primary still up", [] {});
  deployment.replica->follow(*deployment.primary);
}

/// The primary dies with acknowledged, cached writes that its replica never got.
inline void fail_over(Conductor& conductor) {
  Deployment& deployment = conductor.deployment;
  conductor.perform("a failover that loses transactions", [&] {
    deployment.replica->catch_up_with(*deployment.primary);  // So that the pause is short.
    // Between changes, so that the table and its twin lose the same ones.
    conductor.while_writers_pause([&] {
      deployment.replica->catch_up_with(*deployment.primary);
      deployment.replica->execute("STOP REPLICA");
    });
    conductor.let_work();
    conductor.write_other_half();  // So that no later write repairs what the caches now take in.
    conductor.let_work();

    conductor.board.history.begin_outage();
    conductor.board.orders.primary_port = 0;
    deployment.primary->kill();
    // No change may reach the table on one server and the twin on the other.
    conductor.while_writers_pause([&] {
      PlainSql sql = Deployment::administer(*deployment.replica);
      conductor.board.history.roll_back_to(select_items(sql, cached_table));
      promote_replica(conductor);
    });
  });
  deployment.replace_replica();
}

/// Ends the sessions of the workers and of the CDC consumer, idle or not, a few times over.
inline void kill_sessions(Conductor& conductor) {
  conductor.perform("killing MySQL sessions", [&] {
    PlainSql sql = Deployment::administer(*conductor.deployment.primary);
    for (int round = 0; round < 3; ++round) {
      for (const PlainSql::Row& session :
           sql.run("SELECT id FROM information_schema.processlist WHERE user = 'modest'")) {
        try {
          sql.run("KILL " + session.at(0));
        } catch (const SqlError& error) {
          constexpr unsigned no_such_session = 1094;
          if (error.code != no_such_session) throw;
        }
      }
      std::this_thread::sleep_for(std::chrono::milliseconds{150});
    }
  });
}

}  // namespace bench::operations
