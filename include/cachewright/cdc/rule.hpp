#pragma once

#include <string>
#include <vector>

#include "cachewright/core/time.hpp"

namespace cachewright {

/// What a change to a table's row invalidates in one cache. With neither a key nor tags, it clears
/// the cache. Columns match in any letter case, and hold integers, text, an `ENUM` or bytes. Text
/// is also invalidated in lower case, in upper case and trimmed.
struct CdcRule {
  std::string table;
  /// The columns that make up the cache's key, in its order.
  std::vector<std::string> key{};
  /// Tag names, in which `{column}` stands for the row's value, and `{{` for a brace.
  std::vector<std::string> tags{};
  /// Loads the keys again as the rows spell them, for a cache that owns its loader.
  bool reload = false;
  /// As `Options::double_delete_delay`, for a bare shared tier. A cache applies its own.
  Duration double_delete_delay{0};
};

}  // namespace cachewright
