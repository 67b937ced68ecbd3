// Each mistake must fail to compile, and the first error must say what its comment does.

#include <cachewright/cachewright.hpp>

namespace cw = cachewright;

struct Plain {
  int field;
};

int main() {
  [[maybe_unused]] const auto load = [](int) { return std::optional{1}; };
#if MISTAKE == 1  // a key must be
  cw::CacheAside<std::tuple<int, Plain>, int> cache;
#elif MISTAKE == 2  // a key must own its text
  cw::LocalCache<std::string_view, int> cache;
#elif MISTAKE == 3  // a value must be
  cw::ReadThrough<int, std::mutex> cache{load};
#elif MISTAKE == 4  // a strategy needs
  cw::LocalCache<int, int, Plain> cache;
#elif MISTAKE == 5  // a loader must
  cw::ReadThrough<int, std::string> cache{load};
#elif MISTAKE == 6  // a loader must
  static_cast<void>(cw::CacheAside<int, int>{}.get(1, [] { return 1; }));
#elif MISTAKE == 7  // a store needs
  cw::WriteThrough<int, int> cache{load};
#else
  const cw::ReadThrough<int, int> cache{load};
#endif
}
