#pragma once

#include "cachewright/redis.hpp"
#include "support/fixtures.hpp"
#include "support/servers.hpp"

namespace support {

/// Each test has its own server. Two `cw::Redis` clients share nothing, as two processes would not.
class WithRedis : public testing::Test {
 protected:
  WithRedis() { store.set(1, "old"); }

  /// `options`, on a client of its own.
  [[nodiscard]] static Options via(const std::string& url, Options options = {},
                                   cw::Duration timeout = 20s) {
    options.remote = cw::Redis{url, {.timeout = timeout}}.tier("t");
    return options;
  }

  [[nodiscard]] Options shared(Options options = {}) const {
    // Generous, so that a busy machine does not turn expected hits into misses.
    if (options.max_staleness == Options{}.max_staleness) options.max_staleness = 1min;
    return via(server.url(), std::move(options));
  }

  [[nodiscard]] static bool comes_to(Reading& cache, int key, const Row& row) {
    return eventually([&] { return copy_of(cache.get(key)) == row; });
  }

  /// Whether the key comes to be served from the in-process tier.
  [[nodiscard]] static bool comes_to_hit(Reading& cache, int key) {
    return eventually([&] {
      const auto before = cache.stats().local_hits;
      static_cast<void>(cache.get(key));
      return cache.stats().local_hits > before;
    });
  }

  /// A number from INFO.
  [[nodiscard]] static long info_of(const RedisServer& redis, const std::string& field) {
    const std::string info = redis.command({"INFO"});
    return std::stol(info.substr(info.find('\n' + field + ':') + field.size() + 2));
  }

  /// `url` with its first `from` replaced.
  [[nodiscard]] static std::string with(std::string url, const std::string& from,
                                        const std::string& to) {
    return url.replace(url.find(from), from.size(), to);
  }

  RedisServer server;
  MemoryStore store;
};

}  // namespace support
