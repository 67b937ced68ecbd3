// A shop that puts a cache in front of its own repository class, and measures the difference.
// With --servers it uses CACHEWRIGHT_REDIS_URL and the empty database at CACHEWRIGHT_MYSQL_URL.

#include <algorithm>
#include <cachewright/redis.hpp>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <print>
#include <random>

#include "../check.hpp"
#include "repository.hpp"

namespace cw = cachewright;

namespace {

/// All that the cache adds to the shop.
class Catalogue {
 public:
  Catalogue(ProductRepository& repository, std::shared_ptr<cw::SharedTier> remote)
      : repository_{repository},
        cache_{[&](std::int64_t id) { return repository.find(id); },
               {.capacity = 2000, .remote = std::move(remote)}} {}

  cw::Ref<Product> find(std::int64_t id) { return cache_.get(id); }

  void set_price(std::int64_t id, std::int64_t cents) {
    cache_.write(id, [&] { repository_.set_price(id, cents); });
  }

  [[nodiscard]] std::uint64_t queries() const { return cache_.stats().queries; }

 private:
  ProductRepository& repository_;
  cw::ReadThrough<std::int64_t, Product> cache_;
};

constexpr std::size_t views = 50'000;

struct Day {
  std::vector<double> microseconds;
  std::size_t wrong_prices = 0;
};

/// Shoppers view products, mostly the popular ones, and now and then a price changes.
template <class Shop>
Day trade(Shop& shop, std::vector<std::int64_t>& prices) {
  std::mt19937 random{1};
  std::uniform_real_distribution<double> rank;
  Day day;
  for (std::size_t view = 0; view < views; ++view) {
    const auto id = static_cast<std::int64_t>(std::pow(ProductRepository::size, rank(random)));
    std::int64_t& price = prices.at(static_cast<std::size_t>(id));
    if (view % 200 == 0) shop.set_price(id, ++price);
    const auto start = std::chrono::steady_clock::now();
    const auto product = shop.find(id);
    day.microseconds.push_back(
        std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
            .count());
    if (!product || product->cents != price) ++day.wrong_prices;
  }
  std::ranges::sort(day.microseconds);
  return day;
}

void print(const char* label, std::uint64_t queries, const Day& day) {
  const double mean =
      std::accumulate(day.microseconds.begin(), day.microseconds.end(), 0.0) / views;
  std::println("{:14} {:8} {:10.2f} {:10.2f} {:10.2f}", label,
               static_cast<unsigned long long>(queries), mean, day.microseconds[views / 2],
               day.microseconds[views * 99 / 100]);
}

void compare(ProductRepository& repository, std::shared_ptr<cw::SharedTier> remote) {
  std::vector<std::int64_t> prices(ProductRepository::size, 999);
  Catalogue catalogue{repository, std::move(remote)};
  const Day without = trade(repository, prices);
  const Day with = trade(catalogue, prices);

  std::println("{} views of {} products\n", views, prices.size());
  std::println("{:14} {:>8} {:>10} {:>10} {:>10}", "", "queries", "mean us", "median us", "p99 us");
  print("without cache", views, without);
  print("with cache", catalogue.queries(), with);
  std::println("\nThe cache saved {:.1f}% of the queries.",
               100 - 100.0 * static_cast<double>(catalogue.queries()) / views);
  check(without.wrong_prices + with.wrong_prices == 0, "no view showed an old price");
  check(catalogue.queries() < views / 2, "most views needed no query");
}

std::string from_environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw std::runtime_error{std::string{name} + " is not set"};
  return value;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 1) {
    SqliteProducts repository;
    compare(repository, nullptr);
  } else if (std::string_view{argv[1]} == "--servers") {
    MySqlProducts repository{from_environment("CACHEWRIGHT_MYSQL_URL")};
    compare(repository, cw::Redis{from_environment("CACHEWRIGHT_REDIS_URL")}.tier("products"));
  } else {
    throw std::runtime_error{"the only option is --servers"};
  }
} catch (const std::exception& error) {
  std::println(stderr, "shop: {}", error.what());
  return 1;
}
