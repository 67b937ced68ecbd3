// Each mistake must fail to compile, and the first error must say what its comment does.

#include <cachewright/cachewright.hpp>
#include <coroutine>
#include <future>

namespace cw = cachewright;

struct Plain {
  int field;
};

struct Pair {
  std::optional<int> first;
  std::string second;
};

struct Extended : Pair {
  int third;
};

/// A coroutine that starts only when it is awaited.
struct Task {
  std::suspend_always operator co_await() const;
};

Task update_later();
std::future<void> update_elsewhere();

struct Store {
  std::optional<int> load(int key);
  void save(int key, int value);
  void erase(int key);
};

struct HastyStore : Store {
  std::future<void> save(int key, int value);
};

#if MISTAKE == 20  // must list each member of Pair
CACHEWRIGHT_FIELDS(Pair, first)
#elif MISTAKE == 21  // must list each member of Pair
CACHEWRIGHT_FIELDS(Pair, second, second)
#elif MISTAKE == 22  // must list each member of Extended
CACHEWRIGHT_FIELDS(Extended, first, third)
#elif MISTAKE == 23  // must list each member of Extended
CACHEWRIGHT_FIELDS(Extended, first, second)
#elif MISTAKE == 19  // must list each member of Pair
CACHEWRIGHT_LEFT_OUT(Pair, first)
CACHEWRIGHT_FIELDS(Pair, first)
#else
CACHEWRIGHT_FIELDS(Extended, first, second, third)
#endif

int main() {
  [[maybe_unused]] const auto load = [](int) { return std::optional{1}; };
#if MISTAKE == 1  // a key must be
  cw::CacheAside<std::tuple<int, Plain>, int> cache;
#elif MISTAKE == 2   // a key must own its text
  cw::LocalCache<std::string_view, int> cache;
#elif MISTAKE == 3   // a value must be
  cw::ReadThrough<int, std::mutex> cache{load};
#elif MISTAKE == 4   // a strategy needs
  cw::LocalCache<int, int, Plain> cache;
#elif MISTAKE == 5   // a loader must
  cw::ReadThrough<int, std::string> cache{load};
#elif MISTAKE == 6   // a loader must
  static_cast<void>(cw::CacheAside<int, int>{}.get(1, [] { return 1; }));
#elif MISTAKE == 7   // a store needs
  cw::WriteThrough<int, int> cache{load};
#elif MISTAKE == 8   // a change must be over
  cw::CacheAside<int, int>{}.write(1, [] { return update_later(); });
#elif MISTAKE == 9   // a change must be over
  cw::CacheAside<int, int>{}.write([](const auto&) { return update_elsewhere(); });
#elif MISTAKE == 10  // a change must be over
  cw::transaction([] { return std::optional{update_elsewhere().share()}; });
#elif MISTAKE == 11  // a change must be over
  cw::WriteThrough<int, int>{Store{}}.update(1, [](int&) { return update_later(); });
#elif MISTAKE == 12  // a change must be over
  cw::WriteThrough<int, int> cache{HastyStore{}};
#else
  const cw::ReadThrough<int, int> cache{load};
#endif
}
