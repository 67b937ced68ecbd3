#pragma once

#include <cstdint>
#include <string>

#include "cachewright/mysql/sql_text.hpp"

namespace cachewright::detail::mysql {

/// What `information_schema` says about a column.
struct Column {
  enum class Family : std::uint8_t {
    integer,
    real,
    decimal,
    text,
    binary,
    enumeration,
    uuid,
    date,
    date_time,
    time,
    other_text,  // JSON, SET and the like: read and written as text, but no use as a key.
  };

  std::string name;
  std::string type;       // For example "int".
  std::string full_type;  // For example "int unsigned".
  Family family = Family::other_text;
  unsigned bits = 0;   // Of an integer or a real.
  unsigned scale = 0;  // Digits after the point, of a decimal or a time.
  std::uint64_t length = 0;
  std::string charset;
  std::string collation;
  bool is_nullable = false;
  bool is_generated = false;
  bool is_unsigned = false;
  std::size_t ordinal = 0;  // From 0.
  bool has_default = false;
  bool is_counter = false;       // An INSERT takes it from AUTO_INCREMENT or a sequence.
  bool is_auto_updated = false;  // ON UPDATE CURRENT_TIMESTAMP.

  [[nodiscard]] bool can_be_key() const noexcept {
    return family == Family::integer || family == Family::text || family == Family::binary ||
           family == Family::enumeration || family == Family::uuid;
  }
};

}  // namespace cachewright::detail::mysql
