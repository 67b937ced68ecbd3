#pragma once

// The fields of an encoded struct, for code that does not know its type.

#include <optional>
#include <string>
#include <string_view>

#include "cachewright/codec/wire.hpp"

namespace cachewright::detail {

/// Calls `visit(name, bytes)` for each field. A value that is not a struct has none.
template <class Visit>
void for_each_stored_field(std::string_view value, Visit visit) {
  WireReader in{value};
  std::uint64_t count = 0;
  if (!in.head(Kind::record, count)) return;
  for (std::string_view name; count > 0 && in.bytes(name); --count) {
    const std::string_view rest = value.substr(value.size() - in.remaining());
    if (!in.skip()) return;
    visit(name, rest.substr(0, rest.size() - in.remaining()));
  }
}

[[nodiscard]] inline std::optional<std::string_view> stored_field(std::string_view value,
                                                                  std::string_view wanted) {
  std::optional<std::string_view> found;
  for_each_stored_field(value, [&](std::string_view name, std::string_view bytes) {
    if (name == wanted) found = bytes;
  });
  return found;
}

/// `value` must be a struct.
[[nodiscard]] inline std::string without_field(std::string_view value, std::string_view unwanted) {
  std::string fields;
  std::uint64_t count = 0;
  for_each_stored_field(value, [&](std::string_view name, std::string_view bytes) {
    if (name == unwanted) return;
    write_bytes(fields, name);
    fields += bytes;
    ++count;
  });
  std::string record;
  write_head(record, Kind::record, count);
  return record + fields;
}

}  // namespace cachewright::detail
