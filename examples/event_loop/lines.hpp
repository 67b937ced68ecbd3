#pragma once

// A protocol of one line each way, over loopback. The service speaks it, and so does its upstream.

#include <cachewright/asio.hpp>
#include <functional>
#include <string>
#include <utility>

namespace lines {

using asio::ip::tcp;
using Answer = std::function<asio::awaitable<std::string>(std::string request)>;

inline asio::awaitable<std::string> receive(tcp::socket& socket) {
  std::string line;
  const std::size_t size = co_await asio::async_read_until(socket, asio::dynamic_buffer(line, 4096),
                                                           '\n', asio::use_awaitable);
  co_return line.substr(0, size - 1);
}

inline asio::awaitable<void> send(tcp::socket& socket, std::string line) {
  line += '\n';
  co_await asio::async_write(socket, asio::buffer(line), asio::use_awaitable);
}

inline asio::awaitable<std::string> ask(tcp::endpoint server, std::string request) {
  tcp::socket socket{co_await asio::this_coro::executor};
  co_await socket.async_connect(server, asio::use_awaitable);
  co_await send(socket, std::move(request));
  co_return co_await receive(socket);
}

inline asio::awaitable<void> answer_one(tcp::socket socket, Answer answer) {
  std::string reply = co_await answer(co_await receive(socket));
  co_await send(socket, std::move(reply));
}

inline asio::awaitable<void> accept_all(tcp::acceptor acceptor, Answer answer) {
  for (;;) {
    tcp::socket socket = co_await acceptor.async_accept(asio::use_awaitable);
    asio::co_spawn(acceptor.get_executor(), answer_one(std::move(socket), answer), asio::detached);
  }
}

/// Serves until the loop is stopped, and returns where.
inline tcp::endpoint serve(asio::io_context& loop, Answer answer) {
  tcp::acceptor acceptor{loop, {asio::ip::address_v4::loopback(), 0}};
  const tcp::endpoint address = acceptor.local_endpoint();
  asio::co_spawn(loop, accept_all(std::move(acceptor), std::move(answer)), asio::detached);
  return address;
}

}  // namespace lines
