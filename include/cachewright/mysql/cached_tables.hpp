#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cachewright/codec/text.hpp"
#include "cachewright/core/event.hpp"
#include "cachewright/mysql/cell.hpp"
#include "cachewright/runtime/listeners.hpp"

namespace cachewright::detail::mysql {

/// A cache whose store is a table.
struct CachedTable {
  std::string name;
  std::vector<std::string> key_columns;
  /// Invalidates the given keys, or all keys if it is given `nullopt`.
  std::function<void(std::optional<std::vector<Cells>>)> invalidate;
};

/// The caches whose stores are tables of one `MySql` client.
class CachedTables : public Listeners<CachedTable> {
 public:
  /// Letter case is ignored, as some servers ignore it.
  template <class Visit>
  void for_each_of(const std::string& table, Visit visit) {
    for_each([&](const CachedTable& cached) {
      if (same_letters(cached.name, table)) visit(cached);
    });
  }

  [[nodiscard]] std::vector<std::string> names() {
    std::vector<std::string> all;
    for_each([&](const CachedTable& cached) { all.push_back(cached.name); });
    return all;
  }

  /// A cache whose shared tier fails goes on trying by itself, so that is only reported.
  void clear(const std::string& table, const EventHook& on_event) {
    for_each_of(table, [&](const CachedTable& cached) { clear(cached, on_event); });
  }

  void clear_all(const EventHook& on_event) {
    for_each([&](const CachedTable& cached) { clear(cached, on_event); });
  }

 private:
  static void clear(const CachedTable& cached, const EventHook& on_event) noexcept {
    try {
      cached.invalidate(std::nullopt);
    } catch (...) {
      report_current_error(on_event);
    }
  }
};

}  // namespace cachewright::detail::mysql
