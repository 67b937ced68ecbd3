#include "world.hpp"

#include <cxxabi.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <print>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#endif

namespace simulator {
namespace {

constexpr std::size_t stack_size = std::size_t{1} << 19;

/// Tells AddressSanitizer which stack is in use. A null one is the real thread's.
void switch_stack(ucontext_t& from, const ucontext_t& to, [[maybe_unused]] const void* stack) {
#if defined(__SANITIZE_ADDRESS__)
  static const std::pair<void*, std::size_t> real = [] {
    pthread_attr_t attributes;
    std::pair<void*, std::size_t> found;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &found.first, &found.second);
    return found;
  }();
  void* saved = nullptr;
  __sanitizer_start_switch_fiber(&saved, stack != nullptr ? stack : real.first,
                                 stack != nullptr ? stack_size : real.second);
  swapcontext(&from, &to);
  __sanitizer_finish_switch_fiber(saved, nullptr, nullptr);
#else
  swapcontext(&from, &to);
#endif
}

}  // namespace

World::World(std::uint64_t seed, bool tells) : tells_{tells}, random_{seed} {
  outside_.process = &add_process();
  world = this;
  cw::detail::current_system = this;
}

void World::run(const std::function<void()>& story) {
  spawn(*outside_.process, [&] {
    story();
    is_over_ = true;
  });
  Time last = time_;
  for (int steps = 0; !is_over_; steps = std::exchange(last, time_) == time_ ? steps + 1 : 0) {
    expect(steps < 1'000'000, "promise 5: threads keep running while no time passes");
    resume(next_fiber());
  }
}

Process& World::add_process() {
  return processes_.emplace_back(Process{static_cast<unsigned>(processes_.size())});
}

void World::spawn(Process& process, std::function<void()> work) {
  const InSimulator own;
  Fiber& fiber = fibers_.emplace_back();
  fiber.process = &process;
  fiber.number = ++fibers_made_;
  fiber.work = std::move(work);
  if (spare_stacks_.empty()) {
    spare_stacks_.push_back(mmap(nullptr, stack_size, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  }
  fiber.stack = spare_stacks_.back();
  spare_stacks_.pop_back();
  getcontext(&fiber.context);
  fiber.context.uc_stack = {fiber.stack, 0, stack_size};
  makecontext(
      &fiber.context,
      [] {
#if defined(__SANITIZE_ADDRESS__)
        __sanitizer_finish_switch_fiber(nullptr, nullptr, nullptr);
#endif
        std::exchange(world->running_->work, {})();
        world->running_->has_ended = true;
        world->suspend();
      },
      0);
}

void World::run_in(Process& process, const std::function<void()>& work) {
  bool has_ended = false;
  spawn(process, [&] {
    work();
    has_ended = true;
  });
  await("a call", 1h, [&] { return has_ended || process.is_dead; });
}

void World::sleep(Time span) {
  running_->wakes_at = time_ + span;
  suspend();
}

void World::await(const std::string& what, Time limit, const std::function<bool()>& is_over) {
  const Time start = time_;
  for (; !is_over(); sleep(std::clamp<Time>((time_ - start) / 8, 1ms, 200ms)))
    expect(time_ < start + limit, "promise 5: there is no end to ", what);
}

bool World::fails_allocation() {
  return is_in_library() && process().allocation_failures > 0 &&
         chance(process().allocation_failures);
}

void World::start_thread(void (*work)(void*), void* argument) {
  if (process().is_out_of_threads) throw std::system_error{EAGAIN, std::generic_category()};
  const InSimulator own;
  spawn(process(), [work, argument] {
    const InLibrary inside;
    work(argument);
  });
}

void World::wait(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                 cw::detail::Deadline deadline) noexcept {
  running_->awaits = &changed;
  running_->wakes_at = std::chrono::ceil<Time>(
      std::min<std::chrono::nanoseconds>(deadline.time_since_epoch(), 100'000h));
  lock.unlock();
  suspend();
  running_->awaits = nullptr;
  lock.lock();
}

void World::notify(std::condition_variable& changed, bool all) noexcept {
  for (Fiber& fiber : fibers_) {
    if (fiber.awaits != &changed || fiber.process->is_dead) continue;
    fiber.awaits = nullptr;
    fiber.wakes_at = time_;
    if (!all) return;
  }
}

void World::tell(Text text) {
  const InSimulator own;
  std::println("{:11.6f}  process {}, thread {}: {}",
               std::chrono::duration<double>{time_ - 1h}.count(), process().number,
               running_->number, text());
  std::fflush(stdout);
}

void World::fail(Text text) {
  if (tells_) tell(text);
  _exit(1);
}

World::Fiber& World::next_fiber() {
  Time soonest = Time::max();
  for (auto fiber = fibers_.begin(); fiber != fibers_.end();) {
    if (fiber->has_ended && !cw::detail::address_sanitizer) spare_stacks_.push_back(fiber->stack);
    if (fiber->has_ended) {
      fiber = fibers_.erase(fiber);
      continue;
    }
    const Time due = std::max({time_, fiber->wakes_at, fiber->process->stopped_until});
    if (!fiber->process->is_dead && due <= soonest) {
      if (due < std::exchange(soonest, due)) ready_.clear();
      ready_.push_back(&*fiber);
    }
    ++fiber;
  }
  time_ = soonest;
  milliseconds_ = time_ / 1ms;
  return *ready_[static_cast<std::size_t>(pick(static_cast<int>(ready_.size())))];
}

void World::resume(Fiber& fiber) {
  const auto swap_thread_locals = [&] {
    std::swap(fiber.state, cw::detail::this_thread);
    std::swap(fiber.call_context, cw::detail::thread_context);
    std::swap(fiber.exceptions, *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals()));
  };
  running_ = &fiber;
  cw::detail::current_process = fiber.process->number;
  swap_thread_locals();
  switch_stack(outside_.context, fiber.context, fiber.stack);
  swap_thread_locals();
  running_ = &outside_;
}

void World::suspend() {
  switch_stack(running_->context, outside_.context, nullptr);
}

}  // namespace simulator
