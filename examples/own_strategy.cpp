// An eviction strategy of one's own: CLOCK, which spares each entry once for having been hit.

#include <cachewright/cachewright.hpp>

#include "check.hpp"

namespace cw = cachewright;

class SecondChance {
 public:
  static void reserve(std::size_t /*slots*/) {}
  static void on_insert(cw::Entry& /*entry*/, std::uint64_t /*hash*/) noexcept {}
  static void on_erase(cw::Entry& /*entry*/, std::uint64_t /*hash*/) noexcept {}

  // The one call that runs without the lock.
  static void on_hit(cw::Entry& entry) noexcept { entry.set_mark(1); }

  cw::Slot victim(cw::Entries entries) noexcept {
    for (;;) {
      cw::Entry* entry = entries[hand_++ % entries.size()];
      if (entry == nullptr) continue;
      if (entry->mark() == 0) return entry->slot();
      entry->set_mark(0);
    }
  }

 private:
  std::size_t hand_ = 0;
};

int main() {
  cw::LocalCache<std::string, int, SecondChance> cache{{.capacity = 2}};
  cache.put("used", 1);
  cache.put("unused", 2);
  check(*cache.get("used") == 1, "a hit marks the entry");
  cache.put("new", 3);
  check(cache.get("used") && !cache.get("unused"), "the unmarked entry made room");
}
