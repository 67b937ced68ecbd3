#pragma once

// The simulated system. Every thread of every process is a fiber of one real thread, and time moves
// only when all of them wait. One seed decides which runs next, and every other choice.

#include <ucontext.h>

#include <functional>
#include <list>
#include <random>
#include <set>
#include <string>

#include "cachewright/cachewright.hpp"
#include "cachewright/engine/context.hpp"
#include "cachewright/runtime/system.hpp"
#include "cachewright/runtime/thread_state.hpp"

namespace cw = cachewright;
using namespace std::chrono_literals;

namespace simulator {

using Time = std::chrono::microseconds;

struct Process {
  unsigned number;
  bool is_dead = false;
  Time stopped_until{0};
  double allocation_failures = 0;  // The share of the library's that fail.
  bool is_out_of_threads = false;
  /// Until then it had a fault of its own, which excuses its being late.
  Time troubled_until{-1h};
};

class World final : public cw::detail::System {
 public:
  /// Becomes the library's system, for good. With `tells`, it prints the history.
  World(std::uint64_t seed, bool tells);

  /// Runs `story` on a fiber of a process that never fails, until it ends.
  void run(const std::function<void()>& story);

  [[nodiscard]] Process& add_process();
  [[nodiscard]] Process& process() const noexcept { return *running_->process; }
  void spawn(Process& process, std::function<void()> work);

  /// Runs `work` on a fiber of `process`, and waits until it has ended or the process has died.
  void run_in(Process& process, const std::function<void()>& work);

  [[nodiscard]] Time time() const noexcept { return time_; }
  void sleep(Time span);

  /// Fails the run unless `is_over` comes to hold within `limit`.
  void await(const std::string& what, Time limit, const std::function<bool()>& is_over);

  [[nodiscard]] bool chance(double odds) {
    return static_cast<double>(random_() >> 11) < odds * 0x1p53;
  }
  [[nodiscard]] int pick(int count) {
    return static_cast<int>(random_() % static_cast<unsigned>(count));
  }
  [[nodiscard]] Time between(Time least, Time most) {
    return least + Time{random_() % static_cast<std::uint64_t>((most - least).count() + 1)};
  }

  /// Adds a line to the history.
  template <class... Parts>
  void note(const Parts&... parts) {
    if (tells_) tell([&] { return (text_of(parts) + ...); });
  }

  /// Ends the run, with what was broken, unless `holds`.
  template <class... Parts>
  void expect(bool holds, const Parts&... parts) {
    if (!holds) fail([&] { return (text_of(parts) + ...); });
  }

  /// Whether this fiber is in the library's code, where allocations may fail.
  [[nodiscard]] bool& is_in_library() const noexcept { return running_->is_in_library; }
  [[nodiscard]] bool fails_allocation();

  /// The keys, tags and `*` whose invalidation this fiber has got through to the shared tier.
  [[nodiscard]] std::set<std::string>& settled() const noexcept { return running_->settled; }

  cw::detail::Deadline now() noexcept override { return cw::detail::Deadline{time_}; }
  const std::atomic<cw::Instant>* stored_time() noexcept override { return &milliseconds_; }
  std::uint64_t random_seed() override { return random_(); }
  void start_thread(void (*work)(void*), void* argument) override;
  void wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
            cw::detail::Deadline deadline) noexcept override;
  void notify(std::condition_variable& changed, bool all) noexcept override;

 private:
  /// The C++ runtime's record of the exceptions in flight on a thread.
  struct Exceptions {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  struct Fiber {
    Process* process = nullptr;
    int number = 0;
    std::function<void()> work;
    ucontext_t context{};
    void* stack = nullptr;
    Time wakes_at{0};
    const void* awaits = nullptr;
    bool has_ended = false;
    bool is_in_library = false;
    std::set<std::string> settled;

    // What a thread would keep in thread-local variables.
    cw::detail::ThreadState state;
    cw::detail::Context call_context;
    Exceptions exceptions;
  };

  template <class Part>
  static std::string text_of(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part>) {
      return std::to_string(part);
    } else {
      return std::string{part};
    }
  }

  using Text = cw::detail::FunctionRef<std::string()>;

  void tell(Text text);
  [[noreturn]] void fail(Text text);
  Fiber& next_fiber();
  void resume(Fiber& fiber);
  void suspend();

  const bool tells_;
  std::mt19937_64 random_;
  Time time_{1h};
  std::atomic<cw::Instant> milliseconds_{0};
  std::list<Process> processes_;
  std::list<Fiber> fibers_;
  std::vector<Fiber*> ready_;
  std::vector<void*> spare_stacks_;
  int fibers_made_ = 0;
  bool is_over_ = false;
  Fiber outside_;  // The real thread, between fibers.
  Fiber* running_ = &outside_;
};

/// The one of this real process.
inline World* world = nullptr;

/// Marks a scope as the library's code, or as the simulator's own.
struct InLibrary : cw::detail::Scoped<bool> {
  explicit InLibrary(bool is_inside = true) : Scoped{world->is_in_library(), is_inside} {}
};

struct InSimulator : InLibrary {
  InSimulator() : InLibrary{false} {}
};

}  // namespace simulator
