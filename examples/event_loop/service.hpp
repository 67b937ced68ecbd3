#pragma once

// Profiles from a blocking store, and ranks from another service, both cached, on one thread.

#include <cachewright/asio.hpp>
#include <sstream>
#include <string>
#include <utility>

#include "lines.hpp"

namespace event_loop {

namespace cw = cachewright;
using namespace std::chrono_literals;

struct Profile {
  std::uint64_t id = 0;
  std::string name;
};
CACHEWRIGHT_FIELDS(Profile, id, name)

class Service {
 public:
  static constexpr cw::Duration read_timeout = 500ms;

  /// The tiers may be null. The store's calls run on the cache's threads, and the upstream's on the
  /// loop.
  template <cw::StoreOf<std::uint64_t, Profile> Store>
  Service(asio::io_context& loop, const lines::tcp::endpoint& upstream, Store store,
          const std::shared_ptr<cw::SharedTier>& profile_tier,
          const std::shared_ptr<cw::SharedTier>& rank_tier)
      : profiles_{std::move(store), {.remote = profile_tier, .timeout = 1s}},
        ranks_{
            cw::AwaitableLoader{loop.get_executor(),
                                [upstream](std::uint64_t id) { return fetch_rank(upstream, id); }},
            {.remote = rank_tier, .timeout = 1s}} {}

  /// Takes `show ID` or `rename ID NAME`.
  asio::awaitable<std::string> answer(std::string request) {
    std::string verb;
    Profile profile;
    std::istringstream{request} >> verb >> profile.id >> profile.name;
    try {
      if (verb == "show") co_return co_await show(profile.id);
      if (verb != "rename") co_return "error: no such request";
      co_await cw::async_wait(profiles_.put_async(profile.id, profile));
      co_return "renamed";
    } catch (const std::exception& error) {
      co_return std::string{"error: "} + error.what();
    }
  }

 private:
  static asio::awaitable<std::optional<std::string>> fetch_rank(lines::tcp::endpoint upstream,
                                                                std::uint64_t id) {
    co_return co_await lines::ask(upstream, std::to_string(id));
  }

  asio::awaitable<std::string> show(std::uint64_t id) {
    // Both reads are under way before either is awaited.
    auto profile_read = profiles_.get_async(id, {.timeout = read_timeout});
    auto rank_read = ranks_.get_async(id, {.timeout = read_timeout});
    const cw::Ref<Profile> profile = co_await cw::async_wait(std::move(profile_read));
    const cw::Ref<std::string> rank = co_await cw::async_wait(std::move(rank_read));
    co_return profile ? profile->name + ", " + *rank : "nobody";
  }

  cw::WriteThrough<std::uint64_t, Profile> profiles_;
  cw::ReadThrough<std::uint64_t, std::string> ranks_;
};

}  // namespace event_loop
