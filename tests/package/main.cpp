#include "library.hpp"

#ifdef WITH_ADAPTERS
#include <cachewright/journal.hpp>
#include <cachewright/mysql.hpp>
#include <cachewright/redis.hpp>
#endif

int main() {
#ifdef WITH_ADAPTERS
  // One symbol from each library that the targets must bring.
  redisReaderFree(redisReaderCreate());
  if (mysql_get_client_version() == 0 || sqlite3_libversion_number() == 0 ||
      XXH_versionNumber() == 0)
    return 1;
#endif
  // Both libraries must see the program's transaction, in which nothing is cached.
  Reading counter{[loads = 0](int) mutable { return ++loads; }};
  cachewright::transaction([&] { return first_read(counter, 0) + second_read(counter, 0); });
  if (first_read(counter, 0) != 3 || second_read(counter, 0) != 3) return 1;

  const auto token = std::make_shared<int>();
  std::vector<Handle> handles;
  {
    Cache cache;
    cache.put("one", token);
    cache.put("two", token);
    handles.push_back(first_read(cache, "one"));
    handles.push_back(second_read(cache, "two"));
  }
  return token.use_count() == 3 ? 0 : 1;
}
