// Read-through: the cache owns the loader. Here it loads in batches, on a clock that we drive.

#include <cachewright/cachewright.hpp>

#include "check.hpp"

namespace cw = cachewright;
using namespace std::chrono_literals;

int main() {
  int queries = 0;
  const auto find_prices = [&](const std::vector<int>& ids) {
    ++queries;
    std::vector<std::optional<int>> prices;
    prices.reserve(ids.size());
    for (const int id : ids) prices.emplace_back(id * 100);
    return prices;
  };

  cw::ManualClock clock;
  cw::ReadThrough<int, int> prices{find_prices, {.ttl = 5min, .clock = &clock}};

  const std::vector<cw::Ref<int>> basket = prices.get_many({3, 1, 2});
  check(*basket[0] == 300 && *basket[2] == 200, "results come in the order of the keys");
  check(*prices.get(1) == 100 && queries == 1, "one query served them all");

  clock.advance(5min);
  check(*prices.get(1) == 100 && queries == 2, "an expired entry is loaded again");
  check(*basket[0] == 300, "a handle outlives its entry");
}
