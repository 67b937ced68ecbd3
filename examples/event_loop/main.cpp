// Cached reads and writes from a single-threaded Asio loop. The service, its upstream and a client
// all run on that one thread, so a call that blocked would stop them all.

#include <cachewright/testing.hpp>

#include "../check.hpp"
#include "service.hpp"

namespace {

asio::awaitable<void> visit(lines::tcp::endpoint service, const int& upstream_calls) {
  check(co_await lines::ask(service, "rename 7 Ada") == "renamed", "a write is awaited");
  check(co_await lines::ask(service, "show 7") == "Ada, rank 7", "a read asks the upstream");
  check(co_await lines::ask(service, "rename 7 Eve") == "renamed", "the profile is written again");
  check(co_await lines::ask(service, "show 7") == "Eve, rank 7", "the next read sees that");
  check(upstream_calls == 1, "the rank came from the cache");
}

}  // namespace

int main() {
  asio::io_context loop{1};
  int upstream_calls = 0;
  const auto upstream = lines::serve(loop, [&](std::string id) -> asio::awaitable<std::string> {
    ++upstream_calls;
    co_return "rank " + id;
  });

  cachewright::testing::MemoryStore<std::uint64_t, event_loop::Profile> store;
  event_loop::Service service{loop, upstream, std::ref(store), nullptr, nullptr};
  const auto address =
      lines::serve(loop, [&](std::string request) { return service.answer(std::move(request)); });

  asio::co_spawn(loop, visit(address, upstream_calls), [&](const std::exception_ptr& error) {
    check(!error, "the client is done");
    loop.stop();
  });
  loop.run();
}
