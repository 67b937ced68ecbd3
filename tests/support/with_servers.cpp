// Runs a command with a throwaway Redis and MySQL, whose URLs it finds in the environment.

#include <cstdlib>
#include <exception>
#include <iostream>

#include "support/servers.hpp"

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error{"usage: with-servers COMMAND [ARGUMENT...]"};
  const support::RedisServer redis;
  const support::MySqlServer mysql;
  setenv("CACHEWRIGHT_REDIS_URL", redis.url().c_str(), 1);
  setenv("CACHEWRIGHT_MYSQL_URL", mysql.url().c_str(), 1);
  return support::Process{{argv + 1, argv + argc}}.wait();
} catch (const std::exception& error) {
  std::cerr << "with-servers: " << error.what() << '\n';
  return 1;
}
