// Runs the library's real engine in a simulated world, and checks its promises.
//
//   simulator FIRST COUNT   runs so many seeds, and prints the history of the first that fails
//   simulator SEED          prints that seed's history
//
// Each seed has a real process of its own, so an abort or a deadlock fails it too.

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <print>

#include "behind_story.hpp"
#include "busy_story.hpp"
#include "calm_stories.hpp"
#include "support/failing_new.hpp"

namespace simulator {
namespace {

/// The stories are never destroyed, since dead processes and hung threads stand inside them.
void tell_a_story(const std::filesystem::path& directory) {
  const int choice = world->pick(100);
  if (choice < 72) return (new BusyStory)->run();
  if (choice < 87) return (new BehindStory{directory})->run();
  CalmStories& calm = *new CalmStories;
  if (choice < 90) return calm.beside_stuck_caches();
  if (choice < 91) return calm.large_transaction();
  if (choice < 92) return calm.replay_after_outage();
  if (choice < 97) return calm.beside_a_long_batch();
  calm.troubled_refreshes();
}

bool passes(std::uint64_t seed, bool tells) {
  std::string directory = std::filesystem::temp_directory_path() / "cachewright-XXXXXX";
  if (mkdtemp(directory.data()) == nullptr) return false;
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    world = new World{seed, tells};
    support::fails_allocation = [] { return world->fails_allocation(); };
    world->run([&] { tell_a_story(directory); });
    _exit(0);
  }
  int status = 1;
  waitpid(child, &status, 0);
  std::filesystem::remove_all(directory);
  if (WIFSIGNALED(status) && tells)
    std::println("promise 5: {}", WTERMSIG(status) == SIGALRM ? "it hangs" : "it aborts");
  return status == 0;
}

}  // namespace
}  // namespace simulator

int main(int count, char** arguments) {
  if (count != 2 && count != 3) {
    std::println("usage: simulator FIRST-SEED COUNT, or simulator SEED");
    return 2;
  }
  const std::uint64_t first = std::stoull(arguments[1]);
  if (count == 2) return simulator::passes(first, true) ? 0 : 1;
  const std::uint64_t end = first + std::stoull(arguments[2]);
  for (std::uint64_t seed = first; seed < end; ++seed) {
    if (simulator::passes(seed, false)) continue;
    const bool is_replayed = !simulator::passes(seed, true);
    std::println("seed {} fails{}", std::to_string(seed),
                 is_replayed ? "" : ", but not when replayed");
    return 1;
  }
  std::println("{} seeds pass", arguments[2]);
}
