// Cache-aside: bring a loader to each read, and wrap each write.

#include <cachewright/cachewright.hpp>
#include <map>

#include "check.hpp"

namespace cw = cachewright;

int main() {
  std::map<int, std::string> database{{42, "Ada"}};
  int queries = 0;
  const auto find_name = [&](int id) -> std::optional<std::string> {
    ++queries;
    if (!database.contains(id)) return std::nullopt;
    return database.at(id);
  };

  cw::CacheAside<int, std::string> names{{.capacity = 10'000}};

  check(*names.get(42, find_name) == "Ada", "a miss calls the loader");
  check(*names.get(42, find_name) == "Ada" && queries == 1, "a hit does not");
  check(!names.get(7, find_name) && !names.get(7, find_name) && queries == 2,
        "absence is cached too");

  names.write(42, [&] { database[42] = "Eve"; });
  check(*names.get(42, find_name) == "Eve", "a write invalidates");
}
