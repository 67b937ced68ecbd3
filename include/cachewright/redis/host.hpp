#pragma once

#include <netdb.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cachewright/redis/address.hpp"
#include "cachewright/redis/failures.hpp"

namespace cachewright::detail::redis {

/// The host's IP addresses, with IPv4 first, or a socket's path. Throws if there are none.
[[nodiscard]] inline std::vector<std::string> resolve(const Endpoint& endpoint) {
  if (endpoint.port == 0) return {endpoint.host};
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(endpoint.host.c_str(), nullptr, &hints, &first); error != 0)
    throw Unreachable{name_of(endpoint) + ": cannot connect: " + gai_strerror(error)};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner{first, freeaddrinfo};
  std::vector<std::string> ips;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
      std::array<char, NI_MAXHOST> ip{};
      if (each->ai_family == family &&
          getnameinfo(each->ai_addr, each->ai_addrlen, ip.data(), ip.size(), nullptr, 0,
                      NI_NUMERICHOST) == 0 &&
          std::ranges::count(ips, std::string_view{ip.data()}) == 0) {
        ips.emplace_back(ip.data());
      }
    }
  }
  if (ips.empty()) throw Unreachable{name_of(endpoint) + ": cannot connect: it has no address"};
  return ips;
}

/// An endpoint whose name may have several addresses. Thread-safe.
class Host {
 public:
  explicit Host(Endpoint endpoint) : endpoint_{std::move(endpoint)} {}

  /// Returns the first `open(ip)` that does not throw. The address that worked last goes first, so
  /// a silent one is waited for only once, and all connections go to one server.
  template <class Open>
  auto connect(Open open) {
    std::vector<std::string> ips = resolve(endpoint_);
    std::unique_lock lock{mutex_};
    std::rotate(ips.begin(), std::ranges::find(ips, last_good_), ips.end());
    lock.unlock();
    BestFailure failure;
    for (const std::string& ip : ips) {
      try {
        auto connection = open(ip);
        lock.lock();
        last_good_ = ip;
        return connection;
      } catch (const Error& error) {
        failure.note(error);
      }
    }
    failure.rethrow();
  }

 private:
  const Endpoint endpoint_;
  std::mutex mutex_;
  std::string last_good_;  // Guarded by `mutex_`.
};

}  // namespace cachewright::detail::redis
