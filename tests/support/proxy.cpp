#include "support/proxy.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <stdexcept>

namespace support {
namespace {

sockaddr_in loopback(std::uint16_t port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(port);
  return address;
}

int bind_any(std::uint16_t& port) {
  const int bound = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_in address = loopback(0);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(bound, generic, size) != 0 || getsockname(bound, generic, &size) != 0) {
    throw std::runtime_error{"cannot bind a loopback port"};
  }
  port = ntohs(address.sin_port);
  return bound;
}

}  // namespace

std::uint16_t free_port() {
  std::uint16_t port = 0;
  close(bind_any(port));
  return port;
}

Proxy::Proxy(std::uint16_t server_port) : server_port_{server_port}, listener_{bind_any(port_)} {
  listen(listener_, SOMAXCONN);
  thread_ = std::thread{[this] { run(); }};
}

Proxy::~Proxy() {
  is_stopping_ = true;
  thread_.join();
  close(listener_);
  for (const Link& link : links_) {
    close(link.client);
    close(link.server);
  }
}

void Proxy::set(Mode mode) {
  const std::scoped_lock lock{mutex_};
  mode_ = mode;
}

void Proxy::delay_replies(std::chrono::microseconds delay) {
  const std::scoped_lock lock{mutex_};
  delay_ = delay;
}

void Proxy::cut() {
  const std::scoped_lock lock{mutex_};
  for (const Link& link : links_) shutdown(link.client, SHUT_RDWR);
}

void Proxy::run() {
  while (!is_stopping_) {
    std::unique_lock lock{mutex_};
    std::vector<pollfd> watched{{listener_, POLLIN, 0}};
    for (const Link& link : mode_ == Mode::stall ? std::vector<Link>{} : links_) {
      watched.insert(watched.end(), {{link.client, POLLIN, 0}, {link.server, POLLIN, 0}});
    }
    const timespec wait{0, send_late_replies().count()};
    lock.unlock();
    ppoll(watched.data(), watched.size(), &wait, nullptr);
    lock.lock();
    for (std::size_t at = mode_ == Mode::stall ? 0 : watched.size() / 2; at-- > 0;) {
      const Link link = links_[at];
      if ((watched[2 * at + 1].revents == 0 || relay(link.client, link.server, false)) &&
          (watched[2 * at + 2].revents == 0 || relay(link.server, link.client, true))) {
        continue;
      }
      for (const int end : {link.client, link.server}) {
        shutdown(end, SHUT_RDWR);  // A forked child may hold a copy.
        close(end);
      }
      std::erase_if(late_replies_,
                    [&](const LateReply& each) { return each.client == link.client; });
      links_.erase(links_.begin() + static_cast<std::ptrdiff_t>(at));
    }
    if (watched[0].revents != 0) accept_one();
  }
}

std::chrono::nanoseconds Proxy::send_late_replies() {
  constexpr std::chrono::nanoseconds longest_wait = std::chrono::milliseconds{5};
  for (; !late_replies_.empty(); late_replies_.pop_front()) {
    const LateReply& reply = late_replies_.front();
    const auto left = reply.due - std::chrono::steady_clock::now();
    if (left.count() > 0) return std::min(left, longest_wait);
    send(reply.client, reply.bytes.data(), reply.bytes.size(), MSG_NOSIGNAL);
  }
  return longest_wait;
}

void Proxy::accept_one() {
  const Link link{accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC),
                  socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const sockaddr_in address = loopback(server_port_);
  if (mode_ == Mode::refuse ||
      connect(link.server, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    close(link.client);
    close(link.server);
    return;
  }
  const int on = 1;
  for (const int end : {link.client, link.server})
    setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  links_.push_back(link);
}

bool Proxy::relay(int from, int to, bool is_reply) {
  std::array<char, 65'536> buffer;
  const ssize_t size = recv(from, buffer.data(), buffer.size(), 0);
  if (is_reply && mode_ == Mode::lose_reply) {
    mode_ = Mode::relay;
    return false;
  }
  if (is_reply && size > 0 && delay_.count() > 0) {
    late_replies_.push_back({std::chrono::steady_clock::now() + delay_, to,
                             std::string{buffer.data(), static_cast<std::size_t>(size)}});
    return true;
  }
  return size > 0 && send(to, buffer.data(), static_cast<std::size_t>(size), MSG_NOSIGNAL) == size;
}

}  // namespace support
