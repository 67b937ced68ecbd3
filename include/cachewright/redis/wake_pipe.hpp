#pragma once

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "cachewright/core/error.hpp"
#include "cachewright/core/time.hpp"

namespace cachewright::detail::redis {

/// Wakes a thread that is waiting on sockets.
class WakePipe {
 public:
  WakePipe() {
    if (pipe(ends_.data()) != 0) throw Unavailable{"out of file descriptors"};
    for (const int end : ends_) {
      fcntl(end, F_SETFD, FD_CLOEXEC);
      fcntl(end, F_SETFL, O_NONBLOCK);
    }
  }

  WakePipe(const WakePipe&) = delete;
  WakePipe& operator=(const WakePipe&) = delete;

  ~WakePipe() {
    for (const int end : ends_) close(end);
  }

  void wake() const noexcept { [[maybe_unused]] const auto written = write(ends_[1], "!", 1); }

  /// Returns `sockets` with their events set.
  std::vector<pollfd> wait(std::vector<pollfd> sockets, Duration timeout) const {
    sockets.push_back({ends_[0], POLLIN, 0});
    poll(sockets.data(), sockets.size(),
         static_cast<int>(std::max<Duration::rep>(timeout.count(), 0)));
    if (std::array<char, 64> wakings{}; sockets.back().revents != 0) {
      [[maybe_unused]] const auto drained = read(ends_[0], wakings.data(), wakings.size());
    }
    sockets.pop_back();
    return sockets;
  }

 private:
  std::array<int, 2> ends_{};
};

}  // namespace cachewright::detail::redis
