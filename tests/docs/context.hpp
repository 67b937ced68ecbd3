#pragma once

// What the manual's snippets take for granted. They are only compiled, so nothing is defined.

#include <cachewright/cdc/kafka.hpp>
#include <cachewright/cdc/rabbitmq.hpp>
#include <cachewright/journal.hpp>
#include <cachewright/redis.hpp>
#include <cachewright/testing.hpp>
#include <cassert>
#include <fstream>
#include <iostream>

namespace cw = cachewright;

struct Money {
  [[nodiscard]] std::string to_string() const;
  static std::optional<Money> parse(std::string_view text);
};

namespace manual {

using namespace std::chrono_literals;

struct User {
  std::uint64_t id;
  std::string name;
  std::int64_t balance;
  bool operator==(const User&) const = default;
};
CACHEWRIGHT_FIELDS(User, id, name, balance)

struct Order {
  std::uint64_t id;
  std::uint64_t user_id;
};
CACHEWRIGHT_FIELDS(Order, id, user_id)

struct Page {
  std::string html;
};

struct Repository {
  void begin();
  void commit();
  void rename(std::uint64_t id, const std::string& name);
  void transfer(std::uint64_t from, std::uint64_t to, int amount);
  std::uint64_t insert(const std::string& name);
  std::vector<std::uint64_t> all_ids();
};

struct Task {
  struct promise_type {
    Task get_return_object();
    std::suspend_never initial_suspend();
    std::suspend_never final_suspend() noexcept;
    void return_void();
    void unhandled_exception();
  };
};

struct Client {
  void fetch(std::uint64_t id, std::stop_token stop, std::function<void(std::optional<User>)> done);
  std::suspend_always transfer_and_commit(std::uint64_t from, const Order& order);
};

std::optional<User> find_user(std::uint64_t id);
std::vector<Order> orders_of_user(std::uint64_t id);
void greet(const std::string& name);
void send(const std::string& text);
void log(std::size_t number);
void post_to_loop(const std::function<void()>& work);
void reply(const cw::Ref<User>& user, const std::exception_ptr& error = {});

extern Repository repository;
extern Client client;
extern User ada;
extern Order order;
extern Page home, news;
extern std::string name, message;
extern std::vector<std::uint64_t> ids, popular_ids;
extern std::stop_token stop_token;
extern cw::Redis redis;
extern cw::MySql db;
extern cw::MySqlTable<&User::id> table, user_table;
extern cw::MySqlTable<&Order::id> order_table;
extern cw::WriteThrough<std::uint64_t, User> users, teams;
extern cw::WriteThrough<std::uint64_t, Order> orders;
extern cw::ReadThrough<std::uint64_t, std::vector<Order>> lists;
extern cw::WriteBehind<std::uint64_t, User> counters;
extern cw::Cdc cdc;

}  // namespace manual
